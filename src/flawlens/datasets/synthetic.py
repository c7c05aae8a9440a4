"""Synthetic steel plates with known defects, for the demo and for tests. No photo goes into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import enclose

CELL = 200  # pixels; each defect is drawn in a square of its own, so that none overlaps another


@dataclass(frozen=True, eq=False)
class Plate:
    """A synthetic RGB picture and its labels."""

    pixels: Pixels
    labels: list[tuple[str, list[float]]]  # a class name and its box


def draw_plate(defects: Sequence[str], seed: int, columns: int = 1, rows: int = 1) -> Plate:
    """A plate of `columns` x `rows` cells, with each of `defects` (keys of DEFECTS) in a cell that `seed` picks."""
    rng = np.random.default_rng(seed)
    shape = rows * CELL, columns * CELL
    grain = 2.2 * _noise(shape, 0.7, 0.7, rng) + 1.5 * _noise(shape, 2, 25, rng) + 3 * _noise(shape, 30, 60, rng)
    grey = rng.uniform(105, 135) + grain
    labels = []
    for name, cell in zip(defects, rng.choice(columns * rows, len(defects), replace=False).tolist(), strict=True):
        left, top = cell % columns * CELL, cell // columns * CELL
        change = DEFECTS[name](rng)
        grey[top : top + CELL, left : left + CELL] += change
        changed = np.argwhere(np.abs(change) > 0.2 * np.abs(change).max())[:, ::-1] + np.array([left, top], float)
        labels.append((name, (enclose(changed) + np.array([-3, -3, 4, 4])).tolist()))
    return Plate(cv2.cvtColor(np.clip(grey, 0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB), labels)


def _noise(shape: tuple[int, int], across: float, down: float, rng: np.random.Generator) -> Floats:
    """Noise of unit spread, smoothed over these distances."""
    field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), across, sigmaY=down)
    return np.asarray((field - field.mean()) / field.std(), np.float32)


def _ellipse(half_width: float, half_length: float, tilt: float, rng: np.random.Generator) -> Floats:
    """The distance from a random centre, in units in which this ellipse has radius 1."""
    reach = np.array([half_width + abs(tilt) * half_length, half_length]) * 1.2 + 10
    centre = rng.uniform(reach, CELL - reach)
    y, x = np.mgrid[:CELL, :CELL] - centre[::-1, None, None]
    return np.hypot((x - tilt * y) / half_width, y / half_length)


def _scratch(rng: np.random.Generator) -> Floats:
    """A thin bright groove along the rolling direction."""
    distance = _ellipse(rng.uniform(2.2, 3.2), rng.uniform(55, 72), rng.uniform(-0.06, 0.06), rng)
    return np.exp(-(distance**4)) * (75 + 14 * _noise((CELL, CELL), 1, 4, rng))


def _inclusion(rng: np.random.Generator) -> Floats:
    """A dark streak with a ragged edge."""
    distance = _ellipse(rng.uniform(6, 9), rng.uniform(28, 50), rng.uniform(-0.04, 0.04), rng)
    ragged = np.maximum(distance + 0.16 * _noise((CELL, CELL), 1.5, 5, rng), 0)
    return -np.exp(-(ragged**4)) * (34 + 5 * _noise((CELL, CELL), 1, 3, rng))


def _patch(rng: np.random.Generator) -> Floats:
    """A large, nearly black, mottled blot."""
    distance = _ellipse(rng.uniform(22, 34), rng.uniform(34, 52), rng.uniform(-0.2, 0.2), rng)
    ragged = distance + 0.1 * _noise((CELL, CELL), 5, 7, rng) + 0.1 * _noise((CELL, CELL), 1, 1.5, rng)
    return -np.exp(-(np.maximum(ragged, 0) ** 4)) * (85 + 8 * _noise((CELL, CELL), 1, 1, rng))


DEFECTS: dict[str, Callable[[np.random.Generator], Floats]] = {
    "inclusion": _inclusion,
    "patches": _patch,
    "scratches": _scratch,
}
