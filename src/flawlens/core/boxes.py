"""Box arithmetic. A box is (left, top, right, bottom) on pixel edges: the first pixel is (0, 0, 1, 1).

Every function broadcasts, so `iou(a[:, None], b)` is the matrix of all pairs.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from flawlens.core.array_types import Flags, Floats, Ints

OUTWARDS = np.array([-1, -1, 1, 1])  # added to a box, it moves every edge out by one
PATCH_SIDE = 56  # pixels: the input of a patch classifier
WINDOW_MARGIN = 1.3  # a window is this many times as long as its defect


def sides(boxes: Floats) -> Floats:
    """The width and the height [..., 2] of `boxes` [..., 4]; 0 for an empty box."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def xywh(boxes: Floats) -> Floats:
    """`boxes` [..., 4] as left, top, width and height, as COCO and OpenCV take them."""
    return np.concatenate([boxes[..., :2], sides(boxes)], axis=-1)


def area(boxes: Floats) -> Floats:
    """The area [...] of `boxes` [..., 4], in square pixels."""
    extent = sides(boxes)
    return extent[..., 0] * extent[..., 1]


def intersect(a: Floats, b: Floats) -> Floats:
    """The boxes [..., 4] that both `a` and `b` cover. The area is 0 where they are apart."""
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def clip(boxes: Floats, width: int, height: int) -> Floats:
    """`boxes` [..., 4], cut to a picture of `width` x `height` pixels."""
    return np.minimum(np.maximum(boxes, 0), np.array([width, height] * 2, np.float32))


def iou(a: Floats, b: Floats) -> Floats:
    # Axis by axis: NumPy is slow on the short last axis that `intersect` would make for every pair.
    """The intersection over union [...] of the boxes `a` and `b` [..., 4], from 0 to 1."""
    across, down = (np.minimum(a[..., i + 2], b[..., i + 2]) - np.maximum(a[..., i], b[..., i]) for i in (0, 1))
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def lies_in(inner: Floats, outer: Floats, share: float) -> Flags:
    """Whether `outer` covers at least this share of `inner`."""
    return area(intersect(inner, outer)) >= share * area(inner)


def overlap_by(a: Floats, b: Floats, share: float) -> Flags:
    """Whether the part that both cover is at least this share of the smaller."""
    return area(intersect(a, b)) >= share * np.minimum(area(a), area(b))


def enclose(points: Floats) -> Floats:
    """The smallest box around points [N, 2], or around boxes [N, 4]."""
    corners = np.reshape(points, (-1, 2))
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


class BoxIndex:
    """Finds which of `boxes` [N, 4] lie near a box, by a grid of `cell` pixels. Its time does not grow with N."""

    def __init__(self, boxes: Floats, cell: float) -> None:
        self._cell = cell
        self._rows: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for row, box in enumerate(boxes):
            for key in self._cells(box):
                self._rows[key].append(row)

    def near(self, box: Floats) -> Ints:
        """In order, the rows of all boxes that touch this one, and of some that are only close."""
        return np.array(sorted({row for key in self._cells(box) for row in self._rows.get(key, ())}), int)

    def _cells(self, box: Floats) -> Iterator[tuple[int, ...]]:
        left, top, right, bottom = (int(edge // self._cell) for edge in box.tolist())
        return itertools.product(range(left, right + 1), range(top, bottom + 1))


def windows_around(boxes: Floats, width: int, height: int, smallest: int = PATCH_SIDE) -> Ints:
    """A square [N, 4] around each box, moved into the picture, and cut short where the picture is narrower."""
    size = np.array([width, height])
    extent = np.minimum(np.maximum(smallest, WINDOW_MARGIN * sides(boxes).max(axis=1, keepdims=True)), size).astype(int)
    corner = np.clip((boxes[:, :2] + boxes[:, 2:] - extent) / 2, 0, size - extent).round().astype(int)
    return np.hstack([corner, corner + extent])
