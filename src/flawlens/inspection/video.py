"""From the results of a video's frames to its status and its findings."""

from typing import NamedTuple

from flawlens.core.schemas.findings import Finding, Input, Sighting
from flawlens.inspection.association.camera_motion import Camera
from flawlens.inspection.association.registration import Landmarks
from flawlens.inspection.association.track import Glimpse, Track
from flawlens.inspection.association.tracker import Tracker
from flawlens.inspection.measure import measure, whole_pixels
from flawlens.inspection.sightings import Outcome
from flawlens.media.video import Frame, LiveSource, VideoFile
from flawlens.runtime.prediction import Result
from flawlens.runtime.status import VideoQuality


class InspectedFrame(NamedTuple):
    """A frame, with the model's result and the keypoints that place it."""

    frame: Frame
    result: Result
    keypoints: Landmarks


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
        """So far."""
        return len(self._tracker.tracks)

    def add(self, inspected: InspectedFrame) -> list[Sighting]:
        """Take the next frame. Returns its sightings that are now the best of their defects."""
        frame, result, keypoints = self._last = inspected
        self._quality.add(result.quality, frame.time)
        self._score = max(self._score, result.score)
        best = self._tracker.update(frame, self._camera.locate(keypoints), result)
        return [_sighting(self._name, each) for each in best]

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
            digest=self.digest,
            frames=self._quality.frames,
            dropped_frames=self._source.dropped,
            seconds=round(frame.time, 3),
            mm_per_px=self._mm_per_px,
        )
        return Outcome(entry, [_track_finding(track, entry, self._last.result.names) for track in tracks])


def _sighting(path: str, glimpse: Glimpse) -> Sighting:
    return Sighting(path, whole_pixels(glimpse.box.tolist()), round(glimpse.confidence, 4), round(glimpse.time, 3))


def _track_finding(track: Track, entry: Input, classes: list[str]) -> Finding:
    """The best view comes first, then the first and the last."""
    glimpses = {id(each): each for each in (track.best, track.first, track.last)}.values()
    sightings = [_sighting(entry.path, each) for each in glimpses]
    return Finding(
        class_name=classes[track.class_id],
        confidence=round(track.confidence, 4),
        other_classes={name: round(each, 4) for name, each in track.classes.items() if name != classes[track.class_id]},
        doubtful=track.doubtful,
        size=measure(whole_pixels(track.extent.tolist()), entry),
        sightings=sightings,
    )
