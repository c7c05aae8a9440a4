"""The axis-aligned xyxy box around each shape that labelling tools draw. Angles are clockwise, in degrees."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from flawlens.core.boxes import enclose
from flawlens.datasets.dataset_builder import Label
from flawlens.datasets.naming_conventions import IGNORE, nfc


def parse_number(text: str | None) -> float:
    """`text` as a number, with a decimal point or a decimal comma."""
    if text is None:
        raise ValueError("a coordinate is missing")
    return float(re.sub(r"^(\s*[-+]?\d*),(\d+\s*)$", r"\1.\2", text))


def box_of_points(points: Sequence[float] | Sequence[Sequence[float]]) -> list[float]:
    """The box around `points`, given as pairs or as x, y, x, y and so on."""
    if not np.size(points) or np.size(points) % 2:
        raise ValueError("a shape has no points, or an x without its y")
    return enclose(np.array(points, float)).tolist()


def box_of_rectangle(x: float, y: float, width: float, height: float, angle: float = 0) -> list[float]:
    """The box around a `width` x `height` rectangle, rotated by `angle` about its centre (`x`, `y`)."""
    cos, sin = _cos_sin(angle)
    return _around(x, y, (abs(width * cos) + abs(height * sin)) / 2, (abs(width * sin) + abs(height * cos)) / 2)


def box_of_ellipse(x: float, y: float, radius_x: float, radius_y: float, angle: float = 0) -> list[float]:
    """The box around an ellipse with these radii, rotated by `angle` about its centre (`x`, `y`)."""
    cos, sin = _cos_sin(angle)
    return _around(x, y, math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos))


def join_groups(labels: Mapping[str, tuple[Label, object]]) -> dict[str, Label]:
    """One label for all `labels` that share a class and a group's id. An id of None is no group.

    Each label comes with its id, by its place in the file. A joined label has the place of its first part.
    """
    members: dict[object, list[tuple[str, Label]]] = defaultdict(list)
    for place, (label, group) in labels.items():
        members[place if group is None or label[0] == IGNORE else (nfc(label[0]), group)].append((place, label))
    joined: dict[str, Label] = {}
    for parts in members.values():
        place, (name, _) = parts[0]
        joined[place] = name, box_of_points([box for _, (_, box) in parts])
    return joined


def rotated_centre(left: float, top: float, width: float, height: float, angle: float) -> tuple[float, float]:
    """The centre of a `width` x `height` rectangle, rotated by `angle` about its corner (`left`, `top`)."""
    cos, sin = _cos_sin(angle)
    return left + (width * cos - height * sin) / 2, top + (width * sin + height * cos) / 2


def _cos_sin(angle: float) -> tuple[float, float]:
    return math.cos(math.radians(angle)), math.sin(math.radians(angle))


def _around(x: float, y: float, radius_x: float, radius_y: float) -> list[float]:
    return [x - radius_x, y - radius_y, x + radius_x, y + radius_y]
