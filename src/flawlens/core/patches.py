"""The square around a defect that a patch classifier is shown, in training and as a second opinion."""

import numpy as np

from flawlens.core.array_types import Floats, Ints
from flawlens.core.boxes import sides

PATCH_SIDE = 56  # pixels
MARGIN = 1.3  # a window is this many times as long as its defect


def windows_around(boxes: Floats, width: int, height: int, smallest: int = PATCH_SIDE) -> Ints:
    """A square [N, 4] around each box, moved into the picture, and cut short where the picture is narrower."""
    size = np.array([width, height])
    extent = np.minimum(np.maximum(smallest, MARGIN * sides(boxes).max(axis=1, keepdims=True)), size).astype(int)
    corner = np.clip((boxes[:, :2] + boxes[:, 2:] - extent) / 2, 0, size - extent).round().astype(int)
    return np.hstack([corner, corner + extent])
