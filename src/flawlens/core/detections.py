"""The boxes that a detector found in one picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from flawlens.core.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    import supervision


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

    @classmethod
    def from_supervision(cls, found: "supervision.Detections", names: Sequence[str] | None = None) -> Self:
        """Without `names`, they come from its `class_name`s. What it lacks is class 0, and confidence 1."""
        class_id = np.zeros(len(found), np.int64) if found.class_id is None else np.array(found.class_id, np.int64)
        confidence = np.ones(len(found)) if found.confidence is None else found.confidence
        if names is None:
            known = dict(zip(class_id.tolist(), map(str, found.data.get("class_name", ())), strict=False))
            known = dict(enumerate(found.metadata.get("class_names", ()))) | known
            names = [known.get(index, str(index)) for index in range(max([*known, *class_id], default=-1) + 1)]
        return cls(np.array(found.xyxy, np.float32), np.array(confidence, np.float32), class_id, list(names))

    def to_supervision(self) -> "supervision.Detections":
        """Needs the `supervision` package, which Flawlens does not install."""
        import supervision

        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.copy(),
            data={"class_name": np.array(self.names)[self.class_id]},
            metadata={"class_names": list(self.names)},
        )

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Flags | Ints | slice | int) -> "Detections":
        if isinstance(rows, int | np.integer):
            rows = np.array([rows])
        return Detections(self.xyxy[rows], self.confidence[rows], self.class_id[rows], self.names)

    def above(self, thresholds: Floats) -> "Detections":
        """Those that reach the threshold of their class."""
        reaching = self.confidence >= thresholds[self.class_id]
        return self if reaching.all() else self[reaching]

    def with_boxes(self, xyxy: Floats) -> "Detections":
        return Detections(xyxy, self.confidence, self.class_id, self.names)

    def moved(self, offset: Floats) -> "Detections":
        return self.with_boxes(self.xyxy + offset)

    def ranked(self) -> "Detections":
        """The most confident first."""
        return self[np.argsort(-self.confidence, kind="stable")]
