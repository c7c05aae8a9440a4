"""The boxes in one picture: a model's predictions, or labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flawlens.core.array_types import Flags, Floats, Ints

if TYPE_CHECKING:
    import supervision


@dataclass(frozen=True, eq=False)
class Detections:
    """N boxes with their classes. Index it as an array: `found[found.confidence > 0.5]`.

    Attributes:
        xyxy: [N, 4] left, top, right and bottom, in pixels of the upright picture.
        confidence: [N] from 0 to 1. A label has 1.
        class_id: [N] indices into `names`.
        names: every class of the model, or of the data set.
    """

    xyxy: Floats
    confidence: Floats
    class_id: Ints
    names: list[str]

    @staticmethod
    def labels(xyxy: Floats, class_id: Ints, names: list[str]) -> "Detections":
        """Boxes [N, 4] of the classes [N], each with a confidence of 1."""
        return Detections(xyxy, np.ones(len(xyxy), np.float32), class_id, names)

    @staticmethod
    def none(names: list[str]) -> "Detections":
        """No boxes, for a model with these classes."""
        return Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64), names)

    @staticmethod
    def concatenate(parts: Sequence["Detections"]) -> "Detections":
        """The boxes of one or more `parts`, in their order. All must have the same `names`."""
        columns = zip(*((part.xyxy, part.confidence, part.class_id) for part in parts), strict=True)
        boxes, confidence, class_id = map(np.concatenate, columns)
        return Detections(boxes, confidence, class_id, parts[0].names)

    @staticmethod
    def from_supervision(found: "supervision.Detections", names: Sequence[str] | None = None) -> "Detections":
        """Convert supervision's detections. Missing classes become 0, and missing confidences 1.

        Without `names`, the names of the classes come from its `class_name` data.
        """
        class_id = np.zeros(len(found), np.int64) if found.class_id is None else np.array(found.class_id, np.int64)
        confidence = np.ones(len(found)) if found.confidence is None else found.confidence
        if names is None:
            known = dict(zip(class_id.tolist(), map(str, found.data.get("class_name", ())), strict=False))
            known = dict(enumerate(found.metadata.get("class_names", ()))) | known
            names = [known.get(index, str(index)) for index in range(max([*known, *class_id], default=-1) + 1)]
        return Detections(np.array(found.xyxy, np.float32), np.array(confidence, np.float32), class_id, list(names))

    def to_supervision(self) -> "supervision.Detections":
        """A copy as supervision's detections. It needs that package, which Flawlens does not install."""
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
        """The boxes whose confidence reaches the threshold of their class. `thresholds` has one for each class."""
        reaching = self.confidence >= thresholds[self.class_id]
        return self if reaching.all() else self[reaching]

    def with_boxes(self, xyxy: Floats) -> "Detections":
        """The same classes and confidences, with the boxes `xyxy` [N, 4]."""
        return Detections(xyxy, self.confidence, self.class_id, self.names)

    def transform(self, scale: Sequence[float] = (1, 1), offset: Sequence[float] = (0, 0)) -> "Detections":
        """Multiply the boxes by `scale` (x, y), which must be above 0, and then move them by `offset` (x, y) pixels."""
        if not len(self):
            return self
        factors, shift = np.array([*scale, *scale], np.float32), np.array([*offset, *offset], np.float32)
        return self.with_boxes(self.xyxy * factors + shift)

    def ranked(self) -> "Detections":
        """The same boxes, the most confident first."""
        return self[np.argsort(-self.confidence, kind="stable")]
