"""A patch classifier's scores, as ED Net's paper defines them."""

from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec
import numpy as np

from flawlens.core.model_card import Card, Scores, TaskName
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.metrics import Evaluation, score
from flawlens.runtime.prediction import Prediction


class PatchEvaluation(Evaluation, frozen=True, kw_only=True):
    """Here precision, recall and F1 are means over the classes, `normal` among them (Eqs. 13 to 15).

    The last row and column of the confusion matrix are `normal`.
    """

    task: ClassVar[TaskName] = "patch_class"

    accuracy: float
    balanced_accuracy: float  # the mean recall

    @property
    def headline(self) -> tuple[str, float]:
        return "balanced accuracy", self.balanced_accuracy

    def for_card(self) -> Scores:
        return msgspec.structs.replace(super().for_card(), balanced_accuracy=self.balanced_accuracy)


def score_patches(
    samples: Sequence[Sample], predictions: Sequence[Prediction], classes: Sequence[str], card: Card, split: str
) -> PatchEvaluation:
    """A patch classifier's scores. The arguments are those of `metrics.score`."""
    as_boxes = score(samples, predictions, classes, card, split)
    matrix = np.array(as_boxes.confusion)
    present = matrix.sum(axis=1) > 0
    hits, labelled, claimed = (each[present] for each in (matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)))
    recall = float(np.mean(hits / labelled))
    means: dict[str, Any] = {
        "precision": float(np.mean(hits / np.maximum(claimed, 1))),
        "recall": recall,
        "f1": float(np.mean(2 * hits / (labelled + claimed))),
    }
    accuracy = float(hits.sum() / labelled.sum())
    return PatchEvaluation(**msgspec.structs.asdict(as_boxes) | means, accuracy=accuracy, balanced_accuracy=recall)
