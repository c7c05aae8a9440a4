"""The pictures in a report. Outlines are laid over them by the page, so the pixels stay as they were taken."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.patches import windows_around
from flawlens.media.images import encode_jpeg, rescale

OVERVIEW_SIDE, CROP_SIDE = 480, 224  # at most, in pixels
SMALLEST_CROP = 64  # source pixels, so that a tiny defect is seen in its surroundings


@dataclass(frozen=True)
class Cutout:
    jpeg: bytes
    window: tuple[int, int, int, int]  # the part of the source that it shows

    @property
    def uri(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg).decode()

    @property
    def aspect(self) -> float:
        return (self.window[2] - self.window[0]) / (self.window[3] - self.window[1])

    def place(self, box: tuple[int, int, int, int]) -> str:
        """CSS that puts an element on a box given in source pixels."""
        left, top, right, bottom = self.window
        width, height = right - left, bottom - top
        return (
            f"left:{(box[0] - left) / width:.2%};top:{(box[1] - top) / height:.2%};"
            f"width:{(box[2] - box[0]) / width:.2%};height:{(box[3] - box[1]) / height:.2%}"
        )


@dataclass(frozen=True)
class Illustration:
    overview: Cutout
    crop: Cutout


def illustrate(pixels: Pixels, boxes: Floats) -> list[Illustration]:
    """One for each box. They share their overview."""
    height, width = pixels.shape[:2]
    overview = _cut(pixels, (0, 0, width, height), OVERVIEW_SIDE)
    windows = windows_around(boxes, width, height, SMALLEST_CROP).tolist()
    return [Illustration(overview, _cut(pixels, window, CROP_SIDE)) for window in windows]


def _cut(pixels: Pixels, window: Sequence[int], side: int) -> Cutout:
    left, top, right, bottom = window
    part = pixels[top:bottom, left:right]
    return Cutout(encode_jpeg(rescale(part, min(1, side / max(part.shape[:2])))), (left, top, right, bottom))
