"""What training does differently for each task: its input, the scores on its curves, and the limits on its card."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flawlens.core.model_card import TaskName
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.average_precision import coco_precision
from flawlens.evaluation.metrics import score_patches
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
    found = [apply_thresholds(each.found, model.thresholds(0)) for each in predictions]
    precision = coco_precision(samples, found, len(model.card.classes))
    scores = {"mAP50": precision.average(iou50=True), "mAP50-95": precision.average(iou50=False)}
    return {name: value for name, value in scores.items() if value is not None}


def _patch_scores(model: Model, samples: Sequence[Sample], predictions: Sequence[Prediction]) -> dict[str, float]:
    name, value = score_patches(samples, predictions, model.card.classes, model.card, "val").headline
    return {name: value}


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
