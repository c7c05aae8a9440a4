"""The region of interest (ROI): the rectangle of each picture that is inspected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flawlens.core.boxes import intersect, sides
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.core.schemas.findings import Box

LEAST_REACH = 2  # pixels that a box must reach into a region, unless it lies wholly in it; see docs/tuning.md


@dataclass(frozen=True)
class Region:
    """The option --roi."""

    edges: tuple[float, ...]  # left, top, right, bottom
    in_percent: bool  # of the picture's width and height; otherwise in pixels

    @classmethod
    def parse(cls, given: str | Sequence[float]) -> Self:
        """From four edges in pixels, or text such as `0,120,800,480` or `0%,25%,100%,75%`. Raises FlawlensError."""
        words = [word.strip() for word in (given.split(",") if isinstance(given, str) else map(str, given))]
        in_percent = any(word.endswith("%") for word in words)
        try:
            left, top, right, bottom = edges = tuple(float(word.removesuffix("%")) for word in words)
            valid = 0 <= left < right and 0 <= top < bottom
        except ValueError:
            valid = False
        if valid and in_percent:
            all_marked = all(word.endswith("%") or not edge for word, edge in zip(words, edges, strict=True))
            valid = all_marked and max(edges) <= 100
        elif valid:
            valid = all(edge.is_integer() for edge in edges) and max(edges) > 1
        if not valid:
            raise FlawlensError(
                "The region is LEFT,TOP,RIGHT,BOTTOM, all in whole pixels or all in percent, such as 0,120,800,480 "
                f"or 0%,25%,100%,75%. It is not {given!r}."
            )
        return cls(edges, in_percent)

    def within(self, width: int, height: int, limits: Box | None = None) -> Box:
        """The region in a picture of `width` x `height` pixels, cut to the box `limits`, or else to the picture."""
        left, top, right, bottom = (
            min(side, round(edge * side / 100 if self.in_percent else edge))
            for edge, side in zip(self.edges, (width, height) * 2, strict=True)
        )
        limits = limits or (0, 0, width, height)
        return max(left, limits[0]), max(top, limits[1]), min(right, limits[2]), min(bottom, limits[3])

    def __str__(self) -> str:
        return ",".join(f"{edge:.10g}{'%' * self.in_percent}" for edge in self.edges)


def in_region(found: Detections, region: Box) -> Detections:
    """The boxes of `found` that reach into `region`, cut to it."""
    cut = intersect(found.xyxy, np.array(region, np.float32))
    reaches = np.all(sides(cut) >= np.minimum(sides(found.xyxy), LEAST_REACH), axis=1)
    return found.with_boxes(cut)[reaches]


def with_surroundings(region: Box, side: int, limits: Box) -> Box:
    """The `region`, grown until each of its sides is `side` pixels long, but within the box `limits`."""

    def span(low: int, high: int, first: int, last: int) -> tuple[int, int]:
        length = min(max(side, high - low), last - first)
        start = min(max((low + high - length) // 2, first), last - length)
        return start, start + length

    (left, right), (top, bottom) = span(*region[::2], *limits[::2]), span(*region[1::2], *limits[1::2])
    return left, top, right, bottom


def sides_of(box: Box) -> tuple[int, int]:
    """The width and the height of a `box` in whole pixels; 0 if it is empty."""
    return max(box[2] - box[0], 0), max(box[3] - box[1], 0)


def pixel_count(box: Box) -> int:
    """The area of a `box` in whole pixels."""
    width, height = sides_of(box)
    return width * height
