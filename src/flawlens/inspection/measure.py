"""A finding's box in whole pixels, and its size."""

import math
from collections.abc import Sequence

from flawlens.core.schemas.findings import Box, Input, Size


def measure(box: Sequence[float], entry: Input) -> Size:
    """The size of a `box` in pixels, and in millimetres if the input `entry` has a scale."""
    width, height = round(box[2] - box[0]), round(box[3] - box[1])
    if entry.mm_per_px is None:
        return Size((width, height))
    across, down = (float(f"{side * entry.mm_per_px:.6g}") for side in (width, height))
    return Size((width, height), (across, down), entry.scale_approximate)


def whole_pixels(box: Sequence[float]) -> Box:
    """The `box` with its edges rounded. They are at least a pixel apart, and still inside the picture."""

    def edges(low: float, high: float) -> tuple[int, int]:
        if round(high) > round(low):
            return round(low), round(high)
        end = max(1, math.ceil(high - 0.01))
        return end - 1, end

    (left, right), (top, bottom) = edges(box[0], box[2]), edges(box[1], box[3])
    return left, top, right, bottom
