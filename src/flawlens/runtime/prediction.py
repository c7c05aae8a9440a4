"""What a model saw in one picture, and what follows from that at given thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.detections import Detections
from flawlens.core.model_card import Card
from flawlens.core.schemas.findings import Box, Status
from flawlens.runtime.nms import one_class_each, other_classes
from flawlens.runtime.ood import Coverage
from flawlens.runtime.status import Quality


@dataclass(frozen=True, eq=False)
class Survey:
    """It holds for any thresholds above the floor that it was made with."""

    found: Detections  # in pixels of the whole picture
    score: float  # the highest confidence, also below the floor
    quality: Quality  # of the picture alone, whether or not the model is blind
    window: Box = (0, 0, 0, 0)  # the part of the picture that was inspected
    coverage: Coverage | None = None  # None if no tile's findings can be trusted
    origin: tuple[int, int] = (0, 0)  # where the pixels of `coverage` start in the picture

    def flags(self, thresholds: Floats) -> bool:
        """Whether anything reaches the threshold of its class."""
        return len(self.found.above(thresholds)) > 0


@dataclass(frozen=True, eq=False)
class Assessment:
    survey: Survey
    quality: Quality
    found: Detections  # one box for each defect, most confident first
    doubtful: Flags  # for each of `found`: it was seen only where the picture could not be assessed
    other_classes: list[dict[str, float]]  # and the less confident classes that also reached their thresholds on it

    @classmethod
    def of(cls, survey: Survey, card: Card, thresholds: Floats) -> Self:
        claimed = survey.found.above(thresholds)
        found = one_class_each(claimed)
        doubtful = survey.coverage.doubts(found, survey.origin) if survey.coverage else np.ones(len(found), bool)
        return cls(survey, survey.quality.with_model(card), found, doubtful, other_classes(found, claimed))

    @property
    def status(self) -> Status:
        return self.quality.status(len(self.found) > 0)

    @property
    def reason(self) -> str | None:
        return self.quality.reason


@dataclass(frozen=True, eq=False)
class Result(Detections):
    """A picture's detections, with the status, reason and score that `inspect` gives it. Only `clear` is a pass."""

    status: Status = "not_assessable"
    reason: str | None = None
    score: float = 0
