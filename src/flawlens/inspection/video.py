"""From the results of a video's frames to its status and its findings."""

from typing import NamedTuple

from flawlens.core.schemas.findings import Input, Sighting
from flawlens.inspection.association.camera_motion import Camera
from flawlens.inspection.association.registration import Keypoints
from flawlens.inspection.association.tracker import Tracker
from flawlens.inspection.sightings import Outcome, make_finding, observations_in
from flawlens.media.video import Frame, LiveSource, VideoFile
from flawlens.runtime.prediction import Result
from flawlens.runtime.status import VideoQuality


class InspectedFrame(NamedTuple):
    """A frame, with the model's result and the keypoints that place it."""

    frame: Frame
    result: Result
    keypoints: Keypoints


class VideoInspection:
    """Takes the frames of the video `source` in order, and links their boxes into one finding for each defect."""

    def __init__(self, source: VideoFile | LiveSource, name: str, mm_per_px: float | None) -> None:
        self.digest = source.digest()
        self._source, self._name, self._mm_per_px = source, name, mm_per_px
        self._camera, self._tracker, self._quality = Camera(), Tracker(), VideoQuality()
        self._score = 0.0
        self._last: InspectedFrame | None = None

    @property
    def finding_count(self) -> int:
        """The number of defects so far."""
        return len(self._tracker.tracks)

    def add(self, inspected: InspectedFrame) -> list[Sighting]:
        """Take the next frame. Returns its sightings that are now the best of their defects."""
        frame, result, keypoints = self._last = inspected
        self._quality.add(result.quality, frame.time)
        self._score = max(self._score, result.score)
        pose, observations = self._camera.locate(keypoints), observations_in(result, frame.time)
        assessed = result.quality.fault != "not_assessable"
        best = self._tracker.update(frame, pose, observations, result.window, assessed=assessed)
        return [each.sighting(self._name) for each in best]

    def finish(self) -> Outcome:
        """The outcome, once the last frame has been added."""
        if self._last is None:
            return Outcome(Input(self._name, "not_assessable", "It sent no frame."))
        frame, tracks = self._last.frame, self._tracker.finish()
        quality = self._quality.total(self._source.fault, self._source.dropped)
        entry = Input(
            self._name,
            quality.status(bool(tracks)),
            quality.reason,
            width=frame.pixels.shape[1],
            height=frame.pixels.shape[0],
            score=self._score,
            conclusive=quality.conclusive,
            has_fault=bool(quality.fault),
            digest=self.digest,
            frames=self._quality.frames,
            dropped_frames=self._source.dropped,
            seconds=round(frame.time, 3),
            mm_per_px=self._mm_per_px,
        )
        return Outcome(entry, [make_finding(entry, track.shown(), track.summary()) for track in tracks])
