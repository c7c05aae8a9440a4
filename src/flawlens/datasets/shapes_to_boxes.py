"""The upright box around each shape that labelling tools draw. Angles are clockwise, in degrees."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from flawlens.core.boxes import enclose
from flawlens.datasets.dataset import IGNORE, Label
from flawlens.datasets.unicode_names import nfc


def number(text: str | None) -> float:
    """With a decimal point or a decimal comma."""
    if text is None:
        raise ValueError("a coordinate is missing")
    return float(re.sub(r"^(\s*[-+]?\d*),(\d+\s*)$", r"\1.\2", text))


def around_points(points: Sequence[float] | Sequence[Sequence[float]]) -> list[float]:
    if not np.size(points) or np.size(points) % 2:
        raise ValueError("a shape has no points, or an x without its y")
    return enclose(np.array(points, float)).tolist()


def around_rectangle(x: float, y: float, width: float, height: float, angle: float = 0) -> list[float]:
    """It is turned about its middle, (x, y)."""
    cos, sin = _turn(angle)
    return _around(x, y, (abs(width * cos) + abs(height * sin)) / 2, (abs(width * sin) + abs(height * cos)) / 2)


def around_ellipse(x: float, y: float, across: float, down: float, angle: float = 0) -> list[float]:
    """`across` and `down` are its radii."""
    cos, sin = _turn(angle)
    return _around(x, y, math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos))


def join_groups(labels: Sequence[Label], groups: Sequence[object]) -> list[Label]:
    """Shapes with one class and one group are parts of one defect. A group of None is no group."""
    members: dict[object, list[Label]] = defaultdict(list)
    for place, (label, group) in enumerate(zip(labels, groups, strict=True)):
        members[place if group is None or label[0] == IGNORE else (nfc(label[0]), group)].append(label)
    return [(parts[0][0], around_points([box for _, box in parts])) for parts in members.values()]


def middle_after_turning(left: float, top: float, width: float, height: float, angle: float) -> tuple[float, float]:
    """Of a rectangle that is turned about its top left corner."""
    cos, sin = _turn(angle)
    return left + (width * cos - height * sin) / 2, top + (width * sin + height * cos) / 2


def _turn(angle: float) -> tuple[float, float]:
    return math.cos(math.radians(angle)), math.sin(math.radians(angle))


def _around(x: float, y: float, across: float, down: float) -> list[float]:
    return [x - across, y - down, x + across, y + down]
