"""What training does differently for each task: its input, the scores on its curves, and the limits on its card."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from flawlens.core.model_card import TaskName
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.default_thresholds import fit_thresholds
from flawlens.evaluation.metrics import Evaluation, score, score_patches
from flawlens.runtime.model import Model
from flawlens.runtime.nms import apply_thresholds
from flawlens.runtime.prediction import Prediction
from flawlens.training.input_size_choice import InputLayout, choose_layout, patch_layout


class TaskTraining(NamedTuple):
    """One task's functions and rules."""

    layout: Callable[[Sequence[Sample], int | None], InputLayout]  # from the training samples and --input-size
    curve_scores: Callable[[Model, Sequence[Sample], Sequence[Prediction]], dict[str, float]]
    can_mix: bool = True  # whether it can learn from mosaic and mixup
    limits: tuple[str, ...] = ()  # on every card
    limit_without_clean: str | None = None  # on the card, if no training picture is clean


def _detection_scores(model: Model, samples: Sequence[Sample], predictions: Sequence[Prediction]) -> dict[str, float]:
    """Precision and recall are at the thresholds that export would fit now."""
    if not any(len(sample.labels) for sample in samples):
        return {}
    classes = model.card.classes
    found = [apply_thresholds(each.found, model.thresholds(0)) for each in predictions]
    card = replace(model.card, thresholds=fit_thresholds(samples, found, classes))
    scores = score(samples, predictions, classes, card, "val")
    return {"mAP50": scores.map50, "mAP50-95": scores.map50_95} | _precision_and_recall(scores)


def _patch_scores(model: Model, samples: Sequence[Sample], predictions: Sequence[Prediction]) -> dict[str, float]:
    scores = score_patches(samples, predictions, model.card.classes, model.card, "val")
    return dict([scores.headline]) | _precision_and_recall(scores)


def _precision_and_recall(scores: Evaluation) -> dict[str, float]:
    return {"precision": scores.precision or 0.0, "recall": scores.recall}


TRAINING: dict[TaskName, TaskTraining] = {
    "boxes": TaskTraining(choose_layout, _detection_scores),
    "patch_class": TaskTraining(
        patch_layout,
        _patch_scores,
        can_mix=False,
        limits=("Its scores are for single patches. Slid over a photo, it sees thousands and flags far more.",),
        limit_without_clean="It has seen no normal patch, so it takes every patch for a defect.",
    ),
}
