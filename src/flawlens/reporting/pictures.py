"""The pictures in a report. Outlines are laid over them by the page, so the pixels stay as they were taken."""

import base64
from dataclasses import dataclass

import numpy as np

from flawlens.core.arrays import Floats, Ints, Pixels
from flawlens.core.boxes import sides
from flawlens.media.images import encode_jpeg, rescale

OVERVIEW_SIDE, CROP_SIDE = 480, 224  # at most, in pixels
SMALLEST_CROP = 64  # source pixels, so that a tiny defect is seen in its surroundings
MARGIN = 1.3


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
    crops: list[Cutout]  # one for each box


def illustrate(pixels: Pixels, boxes: Floats) -> Illustration:
    size = np.array(pixels.shape[1::-1])
    crops = []
    for box in boxes:
        extent = np.minimum(max(SMALLEST_CROP, MARGIN * sides(box).max()), size).astype(int)
        corner = np.clip((box[:2] + box[2:] - extent) / 2, 0, size - extent).round().astype(int)
        crops.append(_cut(pixels, corner, corner + extent, CROP_SIDE))
    return Illustration(_cut(pixels, 0 * size, size, OVERVIEW_SIDE), crops)


def _cut(pixels: Pixels, start: Ints, end: Ints, side: int) -> Cutout:
    (left, top), (right, bottom) = start.tolist(), end.tolist()
    part = pixels[top:bottom, left:right]
    return Cutout(encode_jpeg(rescale(part, min(1, side / max(part.shape[:2])))), (left, top, right, bottom))
