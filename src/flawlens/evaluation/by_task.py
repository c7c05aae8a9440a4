"""How the model of each task is scored, and how its default thresholds are set."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flawlens.core.detections import Detections
from flawlens.core.model_card import Card, TaskName
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.default_thresholds import even_odds_thresholds, fit_thresholds
from flawlens.evaluation.metrics import Evaluation, PatchEvaluation, score, score_patches
from flawlens.runtime.prediction import Prediction


class Scoring(NamedTuple):
    """One task's type of evaluation, the function that makes it, and the one that gives its thresholds."""

    evaluation: type[Evaluation]
    score: Callable[[Sequence[Sample], Sequence[Prediction], Sequence[str], Card, str], Evaluation]
    thresholds: Callable[[Sequence[Sample], Sequence[Detections], Sequence[str]], dict[str, float]]


SCORING: dict[TaskName, Scoring] = {
    "boxes": Scoring(Evaluation, score, fit_thresholds),
    "patch_class": Scoring(PatchEvaluation, score_patches, even_odds_thresholds),
}


def score_model(
    samples: Sequence[Sample], predictions: Sequence[Prediction], classes: Sequence[str], card: Card, split: str
) -> Evaluation:
    """The scores that suit the task on the `card`. The arguments are those of `metrics.score`."""
    return SCORING[card.task].score(samples, predictions, classes, card, split)
