"""Finding the boxes near a box, in a time that does not grow with the picture."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from flawlens.core.arrays import Floats, Ints


class BoxIndex:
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
