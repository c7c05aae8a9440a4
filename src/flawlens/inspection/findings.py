"""Turning a picture's detections into numbered findings."""

import math
from collections.abc import Iterator

from flawlens.core.detections import Detections
from flawlens.core.findings import Finding, Input, Sighting


def number_findings(entry: Input, found: Detections, first: int) -> Iterator[Finding]:
    rows = zip(found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist(), strict=True)
    for number, (box, confidence, class_id) in enumerate(rows, first):
        confidence = round(confidence, 4)
        yield Finding(
            id=f"F-{number:03}",
            class_name=found.names[class_id],
            confidence=confidence,
            doubtful=entry.status == "not_assessable",
            sightings=[Sighting(entry.path, _whole_pixels(*box), confidence)],
        )


def _whole_pixels(left: float, top: float, right: float, bottom: float) -> tuple[int, int, int, int]:
    """The nearest edges, at least a pixel apart and still inside the picture."""

    def edges(low: float, high: float) -> tuple[int, int]:
        if round(high) > round(low):
            return round(low), round(high)
        end = max(1, math.ceil(high - 0.01))
        return end - 1, end

    (x0, x1), (y0, y1) = edges(left, right), edges(top, bottom)
    return x0, y0, x1, y1
