"""The boxes that a detector found in one picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flawlens.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Detections:
    xyxy: Floats  # [N, 4], in pixels of the upright picture
    confidence: Floats  # [N], 0 to 1
    class_id: Ints  # [N], an index into `names`
    names: list[str]  # every class of the model

    @classmethod
    def none(cls, names: list[str]) -> Self:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64), names)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*((part.xyxy, part.confidence, part.class_id) for part in parts), strict=True)
        boxes, confidence, class_id = map(np.concatenate, columns)
        return cls(boxes, confidence, class_id, parts[0].names)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Flags | Ints | slice | int) -> Self:
        if isinstance(rows, int | np.integer):
            rows = np.array([rows])
        return replace(self, xyxy=self.xyxy[rows], confidence=self.confidence[rows], class_id=self.class_id[rows])

    def above(self, thresholds: Floats) -> Self:
        """Those that reach the threshold of their class."""
        return self[self.confidence >= thresholds[self.class_id]]

    def moved(self, offset: Floats) -> Self:
        return replace(self, xyxy=self.xyxy + offset)

    def ranked(self) -> Self:
        """The most confident first."""
        return self[np.argsort(-self.confidence, kind="stable")]
