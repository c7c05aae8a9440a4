"""Turning what was seen into findings, with their sizes."""

import math
from collections.abc import Iterator, Sequence

from flawlens.core.findings import Box, Finding, Input, Sighting, Size
from flawlens.inspection.assessing import Assessment


def photo_findings(entry: Input, seen: Assessment) -> Iterator[Finding]:
    """They are not numbered yet."""
    found = seen.found
    rows = zip(found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist(), seen.doubtful, strict=True)
    for box, confidence, class_id, doubtful in rows:
        sighting = Sighting(entry.path, whole_pixels(box), round(confidence, 4))
        yield Finding(
            class_name=found.names[class_id],
            confidence=sighting.confidence,
            doubtful=bool(doubtful),
            size=measure(sighting.box, entry),
            sightings=[sighting],
        )


def measure(box: Sequence[float], entry: Input) -> Size:
    width, height = round(box[2] - box[0]), round(box[3] - box[1])
    if entry.mm_per_px is None:
        return Size((width, height))
    across, down = (float(f"{side * entry.mm_per_px:.6g}") for side in (width, height))
    return Size((width, height), (across, down), entry.scale_approximate)


def whole_pixels(box: Sequence[float]) -> Box:
    """The nearest edges, at least a pixel apart and still inside the picture."""

    def edges(low: float, high: float) -> tuple[int, int]:
        if round(high) > round(low):
            return round(low), round(high)
        end = max(1, math.ceil(high - 0.01))
        return end - 1, end

    (left, right), (top, bottom) = edges(box[0], box[2]), edges(box[1], box[3])
    return left, top, right, bottom
