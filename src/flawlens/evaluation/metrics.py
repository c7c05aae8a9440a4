"""The scores of a detector, or of a patch classifier, on labelled pictures: the content of evaluation.json."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from flawlens.core.array_types import Floats, Ints
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.core.files import common_folder, path_in, printable
from flawlens.core.model_card import Card, ClassScore, Scores, TaskName
from flawlens.core.schemas.findings import Status
from flawlens.datasets.dataset import Sample
from flawlens.datasets.naming_conventions import nfc
from flawlens.evaluation.average_precision import SIZES, coco_precision
from flawlens.evaluation.escape_reject_rates import GatePoint, Pictures, count_pictures
from flawlens.evaluation.label_matching import confusion
from flawlens.evaluation.operating_point import OperatingPoint
from flawlens.runtime.nms import apply_thresholds
from flawlens.runtime.prediction import Prediction

EVALUATION_FORMAT = 1


class SizeScore(msgspec.Struct, frozen=True):
    """The mAP, from 0 to 1, on the labels of one size. None if there are none."""

    map50: float | None
    map50_95: float | None


class Rates(msgspec.Struct, frozen=True):
    """From the means of precision and recall over the labelled classes, as the papers give them."""

    precision: float  # a class that is never reported counts as 0
    recall: float
    f1: float
    missed_detection_rate: float
    false_alarm_rate: float


class Picture(msgspec.Struct, frozen=True):
    """One picture, as `inspect` reports it."""

    path: str  # relative to the folder that holds all that were scored
    defective: bool | None  # None if it has only ignored regions or tags
    status: Status
    score: float


class RobustnessRow(msgspec.Struct, frozen=True, kw_only=True):
    """The same pictures, corrupted by one condition at one grade."""

    condition: str
    grade: str
    amount: str
    score: float  # the headline figure
    recall: float
    precision: float | None
    not_wholly_assessed: int  # pictures that `inspect` would report as partial or not assessable
    defective_shown_clear: int  # of the others


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """The schema of evaluation.json. AP uses every detection; the rest uses those that reach the thresholds."""

    task: ClassVar[TaskName] = "boxes"

    format: int = EVALUATION_FORMAT
    split: str
    map50: float
    map50_95: float
    precision: float | None  # None where nothing was reported
    recall: float
    f1: float
    missed_detection_rate: float  # 1 - recall: the share of labelled boxes that were missed
    false_alarm_rate: float | None  # 1 - precision: the share of reported boxes that were wrong
    class_means: Rates
    pictures: Pictures
    by_size: dict[str, SizeScore]
    classes: list[ClassScore]
    unknown_to_model: list[str]  # labelled classes that the model does not have; they count as missed
    confusion: list[list[int]]  # see matching.confusion; in the order of `classes`
    curves: dict[str, list[float]]  # precision at recall 0, 0.01, ... 1
    operating_point: OperatingPoint | None = None  # if a largest share of misses was given
    gate: GatePoint | None = None  # if a largest share of escapes or of rejects was given
    robustness: list[RobustnessRow] | None = None  # if it was asked for
    blind: str | None = None  # why the model never says clear
    inputs: list[Picture] = []

    @property
    def headline(self) -> tuple[str, float]:
        """The one figure by which two models are compared, and its name."""
        return "mAP50", self.map50

    def for_card(self) -> Scores:
        """The part of it that a model's card keeps."""
        good, missed = self.pictures.clean, self.pictures.defective_missed
        pictures = self.pictures.defective + good
        return Scores(pictures, good, self.map50, self.map50_95, self.classes, defective_missed=missed)


def match_classes(
    samples: Sequence[Sample], labelled: Sequence[str], model: Sequence[str]
) -> tuple[list[Sample], list[str]]:
    """The `samples` with their labels renumbered from the names `labelled` to those of the `model`, and the classes.

    The model's classes come first, then those that only the labels have.
    """
    spelt = {nfc(name): name for name in [*labelled, *model]}
    labelled = [spelt[nfc(name)] for name in labelled]
    present = [labelled[index] for index in sorted({i for sample in samples for i in sample.labels.class_id.tolist()})]
    if present and not set(present) & set(model):
        raise FlawlensError(
            f"The labels ({', '.join(present)}) share no class name with the model ({', '.join(model)}). "
            "Classes are matched by their exact names."
        )
    classes = list(dict.fromkeys([*model, *present]))
    ids = np.array([classes.index(name) if name in classes else -1 for name in labelled])
    renumbered = [Detections.labels(each.labels.xyxy, ids[each.labels.class_id], classes) for each in samples]
    return [replace(sample, labels=labels) for sample, labels in zip(samples, renumbered, strict=True)], classes


def class_limits(card: Card, classes: Sequence[str]) -> Floats:
    """The threshold on the `card` for each of the `classes`, from 0 to 1. It is 1 for a class that the model lacks."""
    return np.array([card.thresholds.get(name, 1.0) for name in classes])


def score(
    samples: Sequence[Sample], predictions: Sequence[Prediction], classes: Sequence[str], card: Card, split: str
) -> Evaluation:
    """Score the `predictions` of the `samples` at the thresholds on the `card`. `split` is the name of the samples.

    `classes` are the card's, and then those that only the labels have.
    """
    limits = class_limits(card, classes)
    standing = [each.at(limits) for each in predictions]
    found = [each.found for each in standing]
    reported = [apply_thresholds(each, limits) for each in found]
    matrix = confusion(samples, reported, len(classes))
    hits, labelled, claimed = matrix.diagonal()[:-1], matrix[:-1].sum(axis=1), matrix[:, :-1].sum(axis=0)
    precision = coco_precision(samples, [apply_thresholds(each, 0 * limits) for each in found], len(classes))
    flagged = np.array([len(each) > 0 for each in reported])
    statuses = [each.quality.with_model(card).status(flag) for each, flag in zip(standing, flagged, strict=True)]
    root = common_folder([sample.path.absolute().parent for sample in samples])

    return Evaluation(
        split=split,
        map50=precision.average(iou50=True) or 0.0,
        map50_95=precision.average(iou50=False) or 0.0,
        precision=_share(hits.sum(), claimed.sum()),
        recall=_share(hits.sum(), labelled.sum()) or 0.0,
        f1=_share(2 * hits.sum(), labelled.sum() + claimed.sum()) or 0.0,
        missed_detection_rate=_share(labelled.sum() - hits.sum(), labelled.sum()) or 0.0,
        false_alarm_rate=_share(claimed.sum() - hits.sum(), claimed.sum()),
        class_means=_class_means(hits[labelled > 0], labelled[labelled > 0], claimed[labelled > 0]),
        pictures=count_pictures(samples, predictions, statuses, flagged),
        by_size={
            size: SizeScore(precision.average(iou50=True, size=size), precision.average(iou50=False, size=size))
            for size in SIZES[1:]
        },
        classes=[
            ClassScore(
                name=name,
                threshold=float(limits[index]),
                labelled=int(labelled[index]),
                found=int(hits[index]),
                false_alarms=int(claimed[index] - hits[index]),
                precision=_share(hits[index], claimed[index]),
                recall=_share(hits[index], labelled[index]),
                ap50=precision.average(iou50=True, class_id=index),
                ap50_95=precision.average(iou50=False, class_id=index),
            )
            for index, name in enumerate(classes)
        ],
        unknown_to_model=[name for name in classes if name not in card.thresholds],
        confusion=matrix.tolist(),
        curves={name: precision.curve(index) for index, name in enumerate(classes) if labelled[index]},
        blind=card.blindness,
        inputs=[
            Picture(_name(sample, root), sample.defective, status, round(prediction.score, 4))
            for sample, prediction, status in zip(samples, standing, statuses, strict=True)
        ],
    )


def _name(sample: Sample, root: Path) -> str:
    return printable(path_in(root, sample.path.absolute()).as_posix())


def _class_means(hits: Ints, labelled: Ints, claimed: Ints) -> Rates:
    if not len(labelled):
        return Rates(0, 0, 0, 0, 0)
    precision, recall = float(np.mean(hits / np.maximum(claimed, 1))), float(np.mean(hits / labelled))
    return Rates(
        precision, recall, _share(2 * precision * recall, precision + recall) or 0.0, 1 - recall, 1 - precision
    )


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class PatchEvaluation(Evaluation, frozen=True, kw_only=True):
    """A patch classifier's scores, as ED Net's paper defines them (Eqs. 13 to 15).

    Precision, recall and F1 are means over the classes, with `normal`, which is last in the confusion matrix.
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
