"""A detector's scores on labelled pictures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from flawlens.core.arrays import Ints
from flawlens.core.card import ClassScore, Scores
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.core.parallel import cores, map_in_order
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.coco import SIZES, coco_precision
from flawlens.evaluation.matching import confusion
from flawlens.evaluation.operating import OperatingPoint
from flawlens.runtime.detector import Detector
from flawlens.runtime.suppression import decide, thin_out

EVALUATION_FORMAT = 1
MOST_FAINT = 2000  # in a picture; far more than average precision counts


class SizeScore(msgspec.Struct, frozen=True):
    map50: float | None
    map50_95: float | None


class Rates(msgspec.Struct, frozen=True):
    """From the means of precision and recall over the labelled classes, as the papers give them."""

    precision: float  # a class that is never reported counts as 0
    recall: float
    f1: float
    missed_detection_rate: float
    false_alarm_rate: float


class PictureCounts(msgspec.Struct, frozen=True):
    """Whole pictures. One is flagged if anything in it is reported, rightly or not."""

    defective: int
    defective_shown_clear: int
    clean: int
    clean_flagged: int


class Degraded(msgspec.Struct, frozen=True, kw_only=True):
    """The same pictures, spoilt by one condition at one grade."""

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
    pictures: PictureCounts
    by_size: dict[str, SizeScore]
    classes: list[ClassScore]
    unknown_to_model: list[str]  # labelled classes that the model does not have; they count as missed
    confusion: list[list[int]]  # see matching.confusion; in the order of `classes`
    curves: dict[str, list[float]]  # precision at recall 0, 0.01, ... 1
    operating_point: OperatingPoint | None = None  # if a largest share of misses was given
    robustness: list[Degraded] | None = None  # if it was asked for

    @property
    def headline(self) -> tuple[str, float]:
        """The one figure by which two models are compared, and its name."""
        return "mAP50", self.map50

    def for_card(self) -> Scores:
        pictures = self.pictures.defective + self.pictures.clean
        return Scores(pictures, self.pictures.clean, self.map50, self.map50_95, self.classes)


def match_classes(
    samples: Sequence[Sample], labelled: Sequence[str], model: Sequence[str]
) -> tuple[list[Sample], list[str]]:
    """Renumber the labels by name. The model's classes come first, then those that only the labels have."""
    present = [labelled[index] for index in sorted({i for sample in samples for i in sample.class_id.tolist()})]
    if not present:
        raise FlawlensError("These pictures have no labelled defects, so there is nothing to score against.")
    if not set(present) & set(model):
        raise FlawlensError(
            f"The labels ({', '.join(present)}) share no class name with the model ({', '.join(model)}). "
            "Classes are matched by their exact names."
        )
    classes = list(dict.fromkeys([*model, *present]))
    ids = np.array([classes.index(name) if name in classes else -1 for name in labelled])
    return [replace(sample, class_id=ids[sample.class_id]) for sample in samples], classes


def detect_all(detector: Detector, samples: Sequence[Sample], tile: str | int = "auto") -> Iterator[Detections]:
    """Everything that the detector sees, however faintly, by the code that `inspect` runs."""
    tile = "off" if detector.card.classifies_patches else tile  # its samples are patches, however large
    return map_in_order(
        lambda sample: thin_out(detector.survey(sample.read(), tile=tile), MOST_FAINT), samples, cores()
    )


def score(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    classes: Sequence[str],
    thresholds: Mapping[str, float],
    split: str,
) -> Evaluation:
    """`thresholds` has an entry for each class of the model."""
    limits = np.array([thresholds.get(name, 1.0) for name in classes])
    reported = [decide(each, limits) for each in found]
    matrix = confusion(samples, reported, len(classes))
    hits, labelled, claimed = matrix.diagonal()[:-1], matrix[:-1].sum(axis=1), matrix[:, :-1].sum(axis=0)
    precision = coco_precision(samples, [decide(each, 0 * limits) for each in found], len(classes))
    defective = np.array([len(sample.boxes) > 0 for sample in samples])
    flagged = np.array([len(each) > 0 for each in reported])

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
        pictures=PictureCounts(
            *(int(each.sum()) for each in (defective, defective & ~flagged, ~defective, ~defective & flagged))
        ),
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
        unknown_to_model=[name for name in classes if name not in thresholds],
        confusion=matrix.tolist(),
        curves={name: precision.curve(index) for index, name in enumerate(classes) if labelled[index]},
    )


def _class_means(hits: Ints, labelled: Ints, claimed: Ints) -> Rates:
    precision, recall = float(np.mean(hits / np.maximum(claimed, 1))), float(np.mean(hits / labelled))
    return Rates(
        precision, recall, _share(2 * precision * recall, precision + recall) or 0.0, 1 - recall, 1 - precision
    )


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
