"""The lines of a YOLO label file: a class, then a box or a polygon, then perhaps a confidence and a track number."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_text
from flawlens.datasets.dataset_builder import Label
from flawlens.datasets.picture_lookup import Folder, has_labels
from flawlens.datasets.problem_log import DataError
from flawlens.datasets.shapes_to_boxes import box_of_points, box_of_rectangle, parse_number

_LARGEST_FRACTION = 1.5  # boxes may overhang the picture a little; far more means that they are in pixels
_EDGES = (0, 1)  # of the picture, as fractions
_TWO_KEY_POINTS = 8  # values, with their box
_ROUNDING = 0.002  # of the picture's side
_LARGEST_OVERHANG = 0.25  # of the picture's side; no tracker's box sticks out further


class LabelReader:
    """Reads the label files in `folder`. `names` has the name of each class id."""

    def __init__(self, names: dict[int, str], folder: Folder) -> None:
        self.names, self.folder = names, folder

    def read(self, path: Path) -> tuple[dict[str, Label], bool]:
        """The labels in the file `path`, by their lines, and whether any line was bad. Each bad line is logged.

        Boxes are fractions of the picture.
        """
        lines = {f"line {count}": words for count, words in _lines(path)}
        labels = self.folder.problems.read_each(path, lines, partial(self._label, path))
        return labels, len(labels) < len(lines)

    def _label(self, path: Path, words: list[str]) -> Label:
        class_id, *values = map(parse_number, words)
        name = self._name(class_id)
        if len(values) % 2:  # the last is a confidence, or a track number
            shape = values[:-1]
        elif self._is_tracked(values, words[-1], path):
            shape = values[:-2]
        else:
            shape = values
        if _has_visibilities(values) or (_seems_key_points(values) and self._is_key_point_set):
            raise ValueError(
                "it seems to hold key points, which would pass for a polygon. Export the labels as boxes, "
                "or, if it is a polygon, start it at another corner"
            )
        return name, _box(shape)

    def _name(self, class_id: float) -> str:
        if class_id not in self.names:
            raise DataError(
                "unknown_class",
                f"class {class_id:g} has no name; the names cover {min(self.names)} to "
                f"{max(self.names)}. Add the missing names to the class list, in order. If the labels count from 1, "
                "put a spare name first.",
            )
        return self.names[int(class_id)]

    def _is_tracked(self, values: list[float], last_word: str, path: Path) -> bool:
        """Whether the last two values are a confidence and a track number.

        With track 0 or 1, they could also be a polygon's corner on the picture's edge. The other lines and the
        line's own shape then decide. If they do not, or disagree, the line is refused.
        """
        if not _may_be_tracked(values):
            return False
        if values[-1] not in _EDGES:
            return True
        as_tracked, as_polygon = _box(values[:-2]), _box(values)
        if as_tracked == as_polygon:
            return True
        tracked = _shows_tracking(_rows([path]))
        if tracked is None:
            tracked = self._is_tracked_set
        if tracked:
            return True
        if _overhang(as_tracked) > _LARGEST_OVERHANG:
            return False
        # A box's width and height, taken for a corner, lie far from its middle and make a much larger shape.
        seems_a_box = len(values) == 6 and 2 * _area(as_tracked) < _area(as_polygon)
        if tracked is False and not seems_a_box:
            return False
        if tracked is None and seems_a_box and last_word.isdigit() and _overhang(as_tracked) <= _ROUNDING:
            return True
        raise ValueError(
            "its last two values may be a corner, or a confidence and a track number. Write the pair twice if it is "
            "a corner, and remove it if not"
        )

    def _all_rows(self) -> Iterator[list[float]]:
        return _rows(filter(has_labels, self.folder.with_suffix(".txt")))

    @cached_property
    def _is_tracked_set(self) -> bool | None:
        return _shows_tracking(self._all_rows())

    @cached_property
    def _is_key_point_set(self) -> bool:
        """Whether every long line may be a box with key points, and most seem to be."""
        rows = [values for values in self._all_rows() if len(values) >= _TWO_KEY_POINTS]
        return all(map(_may_be_key_points, rows)) and 2 * sum(map(_seems_key_points, rows)) >= len(rows)


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has any."""
    for count, whole in enumerate(read_text(path).splitlines(), 1):
        line = whole.partition("#")[0]
        # Beside decimal points, a comma separates; without any, it is the decimal mark.
        if words := re.findall(r"[^\s;,]+" if "." in line else r"[^\s;]+", line):
            yield count, words


def _may_be_tracked(values: list[float]) -> bool:
    return len(values) >= 6 and len(values) % 2 == 0 and 0 < values[-2] <= 1 and values[-1].is_integer()


def _rows(paths: Iterable[Path]) -> Iterator[list[float]]:
    """The values after the class, for each line of these files."""
    for path in paths:
        with suppress(FlawlensError, ValueError):  # that is reported when the file is read
            for _, words in _lines(path):
                yield list(map(parse_number, words[1:]))


def _overhang(box: list[float]) -> float:
    return max(-box[0], -box[1], box[2] - 1, box[3] - 1)


def _area(box: list[float]) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _shows_tracking(rows: Iterable[list[float]]) -> bool | None:
    """True if a row surely has a track number, else False if one is surely a plain polygon."""
    shown = None
    for values in rows:
        if not _may_be_tracked(values):
            shown = False if len(values) >= 6 and len(values) % 2 == 0 else shown
        elif values[-1] not in _EDGES:
            return True
    return shown


def _has_visibilities(values: list[float]) -> bool:
    """Key points follow a box, often each as `x y visibility`. A visibility is 0, 1 or 2."""
    seen = set(values[6::3])
    return len(values) % 3 == 1 and bool(seen) and seen <= {0, 1, 2} and (2 in seen or len(values) % 2 == 1)


def _may_be_key_points(values: list[float]) -> bool:
    """Whether a box is followed by points inside it, as `x y` or `x y confidence`. A hidden point is `0 0`."""
    return len(values) >= _TWO_KEY_POINTS and any(
        all(x == y == 0 or _in_box(x, y, values) for x, y in zip(values[4::step], values[5::step], strict=False))
        for step in (2, 3)
        if (len(values) - 4) % step <= 1  # a confidence may end the line
    )


def _seems_key_points(values: list[float]) -> bool:
    """A small polygon also lies in the box of its first four values, but then so does its second corner."""
    return _may_be_key_points(values) and not _in_box(values[2], values[3], values) and not _starts_with_its_box(values)


def _in_box(x: float, y: float, values: list[float]) -> bool:
    """Whether a point lies in the box of the first four values."""
    return abs(x - values[0]) <= values[2] / 2 + _ROUNDING and abs(y - values[1]) <= values[3] / 2 + _ROUNDING


def _starts_with_its_box(values: list[float]) -> bool:
    """Some converters write a polygon's box before its points."""
    points = values[4 : len(values) // 2 * 2]
    return len(points) >= 6 and np.allclose(box_of_rectangle(*values[:4]), box_of_points(points), atol=_ROUNDING)


def _box(values: list[float]) -> list[float]:
    if any(abs(value) > _LARGEST_FRACTION for value in values):
        raise ValueError("the values must be fractions of the picture, from 0 to 1, not pixels")
    if len(values) < 4:
        raise ValueError("expected a class and then `centre_x centre_y width height`, or the points of a polygon")
    if len(values) == 4 or _starts_with_its_box(values):
        x, y, width, height = values[:4]
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return box_of_points(values)
