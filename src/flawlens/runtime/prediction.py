"""What a model returns for one picture: a `Prediction` before the thresholds, and a `Result` after them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.detections import Detections
from flawlens.core.model_card import Card
from flawlens.core.schemas.findings import Box, Status
from flawlens.runtime.nms import apply_thresholds, other_classes
from flawlens.runtime.status import Coverage, Quality, refused
from flawlens.runtime.views import View


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Detections):
    """The detections that are reported for a picture, the most confident first, with its `status`.

    Attributes:
        status: `findings`, `clear`, `partial` or `not_assessable`, as `inspect` gives it. Only `clear` is a pass.
        reason: why it was not wholly assessed, or a remark; otherwise None.
        score: the highest confidence of anything in the picture, also below the threshold.
        doubtful: [N], whether each box was seen only in places that could not be assessed.
        other_classes: for each box, the less confident classes that also reached their thresholds on it.
        window: the part of the picture that was inspected, in pixels.
        quality: what the status follows from.
    """

    status: Status
    reason: str | None
    score: float
    doubtful: Flags = field(repr=False)
    other_classes: list[dict[str, float]] = field(repr=False)
    window: Box = field(repr=False)
    quality: Quality = field(repr=False)


@dataclass(frozen=True, eq=False)
class Prediction:
    """All that a model saw in a picture. It holds for any thresholds above the `min_confidence` it was made with."""

    found: Detections  # in pixels of the picture
    score: float  # the highest confidence, also below `min_confidence`
    quality: Quality  # of the picture alone, whether or not the model is blind
    view: View | None = None  # None if the model saw nothing of the picture
    coverage: Coverage | None = None
    failed_views: Sequence["Prediction"] = ()  # those that were tried before this one, and were not wholly assessed

    @classmethod
    def refusal(cls, card: Card, reason: str) -> "Prediction":
        """For a picture that the model with this `card` could not be shown, for this `reason`."""
        return cls(Detections.none(card.classes), 0.0, refused(reason))

    def has_findings(self, thresholds: Floats) -> bool:
        """Whether anything reaches the threshold of its class. `thresholds` has one for each class."""
        return len(self.found.above(thresholds)) > 0

    def at(self, thresholds: Floats) -> "Prediction":
        """The prediction that stands at `thresholds`. A later view must not clear what a failed one has found."""
        if not self.failed_views:
            return self
        return next((each for each in (self, *self.failed_views) if each.has_findings(thresholds)), self)

    def result(self, card: Card, thresholds: Floats) -> Result:
        """What is reported at `thresholds`, one for each class, by the model with this `card`."""
        standing = self.at(thresholds)
        reaching = standing.found.above(thresholds)
        found, quality = apply_thresholds(reaching, thresholds), standing.quality.with_model(card)
        return Result(
            found.xyxy,
            found.confidence,
            found.class_id,
            found.names,
            status=quality.status(len(found) > 0),
            reason=quality.reason,
            score=round(standing.score, 4),
            doubtful=standing.coverage.doubtful(found) if standing.coverage else np.ones(len(found), bool),
            other_classes=other_classes(found, reaching),
            window=standing.view.window if standing.view else (0, 0, 0, 0),
            quality=quality,
        )
