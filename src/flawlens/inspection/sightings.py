"""From a model's boxes to observations, and from a defect's observations to its finding with its sightings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flawlens.core.schemas.findings import Finding, Input, Sighting
from flawlens.inspection.measure import measure, whole_pixels
from flawlens.runtime.prediction import Result


class Observation(NamedTuple):
    """One box in one photo or frame. The results show it, rounded, as a `Sighting`."""

    box: list[float]  # left, top, right and bottom, in pixels of the picture
    confidence: float
    class_name: str
    other_classes: dict[str, float]  # that also reached their thresholds on it, with their confidences
    doubtful: bool
    time: float | None  # seconds into a video; None for a photo

    def sighting(self, path: str) -> Sighting:
        """As the results show it, for the input that they call `path`."""
        time = None if self.time is None else round(self.time, 3)
        return Sighting(path, whole_pixels(self.box), round(self.confidence, 4), time)


@dataclass(frozen=True)
class Outcome:
    """The result of one photo or video."""

    input: Input
    findings: list[Finding] = field(default_factory=list)  # not graded or numbered yet
    thumbnails: dict[str, bytes] = field(default_factory=dict)  # JPEG files for the report, by their names


def observations_in(result: Result, time: float | None = None) -> list[Observation]:
    """One observation for each box of a model's `result`. A frame has a `time`, in seconds."""
    columns = result.xyxy.tolist(), result.confidence.tolist(), result.class_id.tolist(), result.doubtful.tolist()
    return [
        Observation(box, confidence, result.names[class_id], others, doubtful, time)
        for box, confidence, class_id, doubtful, others in zip(*columns, result.other_classes, strict=True)
    ]


def make_finding(entry: Input, observations: Sequence[Observation], summary: Observation | None = None) -> Finding:
    """The finding of one defect in the input `entry`. Its `observations`, the best first, become its sightings.

    Its class, confidence and size come from the `summary` of all frames, or else from the best observation.
    """
    sightings = [each.sighting(entry.path) for each in observations]
    defect = summary or observations[0]
    return Finding(
        class_name=defect.class_name,
        confidence=round(defect.confidence, 4),
        other_classes={name: round(each, 4) for name, each in defect.other_classes.items()},
        doubtful=defect.doubtful,
        size=measure(whole_pixels(summary.box) if summary else sightings[0].box, entry),
        sightings=sightings,
    )
