"""One photo or video, from its file to its status and its findings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

from flawlens.core.array_types import Pixels
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.parallel import cores, map_in_order
from flawlens.core.schemas.findings import Finding, Input, Sighting, Status, status_of
from flawlens.core.steps import Steps, finish, in_step
from flawlens.inspection.assessing import Assessor
from flawlens.inspection.association.camera_motion import Camera
from flawlens.inspection.association.registration import Landmarks, find_landmarks
from flawlens.inspection.association.track import Glimpse, Track
from flawlens.inspection.association.tracker import Tracker
from flawlens.inspection.measure import measure, whole_pixels
from flawlens.inspection.photos import Photo
from flawlens.media.decoding import PictureFile
from flawlens.media.file_digest import digest_of
from flawlens.media.metadata import Metadata, read_metadata
from flawlens.media.out_of_memory import within_memory
from flawlens.media.video import Frame, LiveSource, VideoFile
from flawlens.runtime.prediction import Assessment

Keep = Callable[[Pixels, str, Sequence[Sighting]], None]  # takes the pictures of findings, by their file's digest
LARGEST_WAITING = 2**22  # bytes of a picture that stays in memory while the others of its handful catch up


@dataclass(frozen=True)
class Outcome:
    input: Input
    findings: list[Finding] = field(default_factory=list)  # not numbered yet


@dataclass(frozen=True)
class Examiner:
    assess: Assessor
    mm_per_px: float | None
    keep: Keep
    wanted: Callable[[], bool] = lambda: True  # once it is not, the work on photos ends with a CancelledError

    def photos(self, handful: Sequence[Photo]) -> list[Outcome]:
        """They go through each stage together."""
        return finish(in_step(starmap(self.photo, handful)), self.wanted)

    def photo(self, path: Path, name: str, page: int = 0) -> Steps[Outcome]:
        try:
            with within_memory(path):
                return (yield from self._photo(path, name, page))
        except UnreadablePictureError as error:
            return Outcome(Input(name, "not_assessable", error.reason, page=page + 1))

    def _photo(self, path: Path, name: str, page: int) -> Steps[Outcome]:
        file = PictureFile(path)
        digest = digest_of(path, file.content)
        metadata = Metadata() if file.bare else read_metadata(path)
        yield
        pixels = file.pixels(page)
        scale = self.mm_per_px or metadata.mm_per_px
        stages = self.assess.in_stages(pixels, scale)
        seen = (yield from stages) if pixels.nbytes <= LARGEST_WAITING else finish(stages, self.wanted)
        entry = Input(
            name,
            seen.status,
            seen.reason,
            width=pixels.shape[1],
            height=pixels.shape[0],
            score=round(seen.survey.score, 4),
            conclusive=seen.quality.conclusive or bool(seen.quality.fault),
            gaps=list(seen.quality.gaps),
            page=page + 1,
            digest=digest,
            taken=metadata.taken,
            position=metadata.position,
            mm_per_px=scale,
            scale_approximate=scale != self.mm_per_px,
        )
        if findings := list(_photo_findings(entry, seen)):
            self.keep(pixels, digest, [finding.sightings[0] for finding in findings])
        return Outcome(entry, findings)

    def video(self, source: VideoFile | LiveSource, name: str, on_frame: Callable[[float, int], None]) -> Outcome:
        """`on_frame(seconds, findings)` is told how far it has come."""
        camera, tracker = (
            Camera(),
            Tracker(lambda pixels, glimpse: self.keep(pixels, digest, [_sighting(name, glimpse)])),
        )
        statuses: Counter[Status] = Counter()
        first_gap = remark = frame = None
        score, conclusive = 0.0, True
        try:
            digest = source.digest()
            for frame, seen, landmarks in self._frames(source):
                tracker.update(frame, camera.locate(landmarks), seen)
                statuses[seen.quality.fault or "clear"] += 1
                score = max(score, seen.survey.score)
                if seen.quality.fault:
                    first_gap = first_gap or f"At {frame.time:.1f} s: {seen.reason}"
                elif conclusive and not seen.quality.conclusive:
                    remark, conclusive = f"At {frame.time:.1f} s: {seen.reason}", False
                else:
                    remark = remark or seen.reason
                on_frame(frame.time, len(tracker.tracks))
        except UnreadablePictureError as error:
            return Outcome(Input(name, "not_assessable", error.reason))
        if frame is None:
            return Outcome(Input(name, "not_assessable", "It sent no frame."))

        frames, gaps = statuses.total(), statuses["partial"] + statuses["not_assessable"]
        faults = [
            source.fault,
            source.dropped and f"{source.dropped} of {frames + source.dropped} frames were dropped to keep up.",
            gaps and f"{gaps} of {frames} frames were not wholly assessed. {first_gap}",
        ]
        status: Status = "partial" if any(faults) else status_of(bool(tracker.tracks), conclusive=conclusive)
        entry = Input(
            name,
            "not_assessable" if statuses["not_assessable"] == frames else status,
            " ".join(str(each) for each in (*faults, remark) if each) or None,
            width=frame.pixels.shape[1],
            height=frame.pixels.shape[0],
            score=round(score, 4),
            conclusive=conclusive or any(faults),
            digest=digest,
            frames=frames,
            dropped_frames=source.dropped,
            seconds=round(frame.time, 3),
            mm_per_px=self.mm_per_px,
        )
        findings = [_track_finding(track, entry, self.assess.detector.card.classes) for track in tracker.finish()]
        return Outcome(entry, findings)

    def _frames(self, source: VideoFile | LiveSource) -> Iterator[tuple[Frame, Assessment, Landmarks]]:
        def examine(frame: Frame) -> tuple[Frame, Assessment, Landmarks]:
            seen = self.assess(frame.pixels, self.mm_per_px)
            return frame, seen, find_landmarks(frame.pixels, seen.survey.window)

        # Few frames wait, since they are large and a live source must not fall behind.
        return map_in_order(examine, source, cores(), ahead=cores() + 1)


def _photo_findings(entry: Input, seen: Assessment) -> Iterator[Finding]:
    found = seen.found
    columns = found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist()
    for box, confidence, class_id, others, doubtful in zip(*columns, seen.other_classes, seen.doubtful, strict=True):
        sighting = Sighting(entry.path, whole_pixels(box), round(confidence, 4))
        yield Finding(
            class_name=found.names[class_id],
            confidence=sighting.confidence,
            other_classes={name: round(each, 4) for name, each in others.items()},
            doubtful=bool(doubtful),
            size=measure(sighting.box, entry),
            sightings=[sighting],
        )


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
