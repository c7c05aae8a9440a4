"""From a model's boxes to sightings, and from a defect's sightings to its finding."""

from dataclasses import dataclass, field

from flawlens.core.schemas.findings import Finding, Input, Sighting
from flawlens.inspection.measure import measure, whole_pixels
from flawlens.runtime.prediction import Result


@dataclass(frozen=True)
class Outcome:
    """The result of one photo or video."""

    input: Input
    findings: list[Finding] = field(default_factory=list)  # not graded or numbered yet
    thumbnails: dict[str, bytes] = field(default_factory=dict)  # JPEG files for the report, by their names


def photo_findings(entry: Input, result: Result) -> list[Finding]:
    """One finding, with one sighting, for each box in the `result` of the photo `entry`."""
    findings = []
    columns = result.xyxy.tolist(), result.confidence.tolist(), result.class_id.tolist(), result.doubtful.tolist()
    for box, confidence, class_id, doubtful, others in zip(*columns, result.other_classes, strict=True):
        sighting = Sighting(entry.path, whole_pixels(box), round(confidence, 4))
        finding = Finding(
            class_name=result.names[class_id],
            confidence=sighting.confidence,
            other_classes={name: round(each, 4) for name, each in others.items()},
            doubtful=doubtful,
            size=measure(sighting.box, entry),
            sightings=[sighting],
        )
        findings.append(finding)
    return findings
