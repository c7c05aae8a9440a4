"""The lines of a YOLO label file: a class, then a box or a polygon, then perhaps a confidence and a track number."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from flawlens.core.errors import FlawlensError
from flawlens.core.text import read_text, reading
from flawlens.datasets.dataset import Label
from flawlens.datasets.folder import Folder, holds_labels
from flawlens.datasets.problems import DataError
from flawlens.datasets.shapes import around_points, number

_LARGEST_FRACTION = 1.5  # boxes may overhang the picture a little; far more means that they are in pixels
_EDGES = (0, 1)
_ROUNDING = 0.002  # of the picture's side


class LabelReader:
    """Reads the label files of one data set."""

    def __init__(self, names: dict[int, str], folder: Folder) -> None:
        self.names, self.folder = names, folder

    def read(self, path: Path) -> list[Label]:
        labels: list[Label] = []
        for count, words in _lines(path):
            with reading(place := f"{path}, line {count},"):
                class_id, *values = map(number, words)
                name = self._name(class_id, place)
                if len(values) % 2:  # the last is a confidence, or a track number
                    shape = values[:-1]
                else:
                    shape = values[:-2] if self._is_tracked(values, words[-1], path) else values
                _refuse_key_points(values)
                labels.append((name, _box(shape)))
        return labels

    def _name(self, class_id: float, place: str) -> str:
        if class_id not in self.names:
            raise DataError(
                "unknown_class",
                f"{place} cannot be used: class {class_id:g} has no name; the names cover {min(self.names)} to "
                f"{max(self.names)}. Add the missing names to the class list, in order. If the labels count from 1, "
                "put a spare name first.",
            )
        return self.names[int(class_id)]

    def _is_tracked(self, values: list[float], last_word: str, path: Path) -> bool:
        """Whether the last two values are a confidence and a track number.

        With track 0 or 1, they could also be a polygon's corner on the picture's edge. The other lines then decide.
        """
        if not _may_be_tracked(values):
            return False
        if values[-1] not in _EDGES:
            return True
        tracked = _shows_tracking([path])
        if tracked is None:
            tracked = self._is_tracked_set
        if tracked is not None:
            return tracked
        if not last_word.isdigit():  # `1.0` is a coordinate
            return False
        if len(values) == 6:
            return _lies_in_picture(*values[:4])  # as a tracker's box does
        if _box(values) != _box(values[:-2]):
            raise ValueError(
                "its last two values may be a corner, or a confidence and a track number. Write the last as "
                f"{last_word}.0 if they are a corner, and remove them if not"
            )
        return True

    @cached_property
    def _is_tracked_set(self) -> bool | None:
        return _shows_tracking(filter(holds_labels, self.folder.with_suffix(".txt")))


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has any."""
    for count, whole in enumerate(read_text(path).splitlines(), 1):
        line = whole.partition("#")[0]
        # Beside decimal points, a comma separates; without any, it is the decimal mark.
        if words := re.findall(r"[^\s;,]+" if "." in line else r"[^\s;]+", line):
            yield count, words


def _may_be_tracked(values: list[float]) -> bool:
    return len(values) >= 6 and len(values) % 2 == 0 and 0 < values[-2] <= 1 and values[-1].is_integer()


def _lies_in_picture(x: float, y: float, width: float, height: float) -> bool:
    return all(0 < side <= 2 * min(middle, 1 - middle) + _ROUNDING for middle, side in ((x, width), (y, height)))


def _shows_tracking(paths: Iterable[Path]) -> bool | None:
    """True if a line of these files surely has a track number, else False if one is surely a plain polygon."""
    shown = None
    for path in paths:
        with suppress(FlawlensError, ValueError):  # that is reported when the file is read
            for _, words in _lines(path):
                values = list(map(number, words[1:]))
                if not _may_be_tracked(values):
                    shown = False if len(values) >= 6 and len(values) % 2 == 0 else shown
                elif values[-1] not in _EDGES:
                    return True
    return shown


def _refuse_key_points(values: list[float]) -> None:
    """Those follow a box, each as `x y visibility`. A visibility is 0, 1 or 2."""
    seen = set(values[6::3])
    if len(values) % 3 == 1 and seen and seen <= {0, 1, 2} and (2 in seen or len(values) % 2):
        raise ValueError("it seems to hold key points, which would pass for a polygon. Export the labels as boxes")


def _box(values: list[float]) -> list[float]:
    if any(abs(value) > _LARGEST_FRACTION for value in values):
        raise ValueError("the values must be fractions of the picture, from 0 to 1, not pixels")
    if len(values) < 4:
        raise ValueError("expected a class and then `centre_x centre_y width height`, or the points of a polygon")
    x, y, width, height = values[:4]
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    # Some converters write a polygon's box before its points.
    if len(values) == 4 or (len(values) >= 10 and np.allclose(box, around_points(values[4:]), atol=_ROUNDING)):
        return box
    return around_points(values)
