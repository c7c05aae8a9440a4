"""The thresholds that miss at most a given share of the defects, and what they cost in rejected parts."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from flawlens.core.array_types import Floats, Ints
from flawlens.core.detections import Detections
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.label_matching import UNMATCHED, match
from flawlens.runtime.nms import apply_thresholds
from flawlens.runtime.prediction import Prediction

LOWEST_THRESHOLD = 0.01  # below this, boxes are everywhere
FOLDS = 5
Z = 1.96


class Rate(msgspec.Struct, frozen=True):
    """A count among a total, with the 95 % Wilson interval of its share."""

    count: int
    total: int
    share: float
    low: float
    high: float


class ClassPoint(msgspec.Struct, frozen=True):
    """One class's threshold, and the share of its labels that is then missed."""

    name: str
    threshold: float
    reachable: bool | None  # None without labels; the model's own threshold then stays
    missed: Rate | None


class OperatingPoint(msgspec.Struct, frozen=True):
    """The thresholds are fitted to all pictures. The rates are of each fold, at thresholds fitted to the others."""

    max_miss: float
    classes: list[ClassPoint]
    missed: Rate | None
    defective_passed: Rate | None
    clean_rejected: Rate | None  # None where there are no clean images
    notes: list[str]


def rate(count: int, total: int) -> Rate | None:
    """`count` among `total`, with its interval. None if `total` is 0."""
    if not total:
        return None
    middle = (count + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(count * (total - count) / total + Z**2 / 4) / (total + Z**2)
    return Rate(
        int(count), int(total), float(count / total), max(0.0, float(middle - half)), min(1.0, float(middle + half))
    )


def conformal_rank(count: int, share: float) -> int:
    """The rank k, from 0, among `count` sorted values, such that a new value falls below the kth in at most `share`.

    A new value is below the kth lowest of n with a chance of (k + 1) / (n + 1).
    """
    return max(int(share * (count + 1) + 1e-9) - 1, 0)


def operating_point(
    samples: Sequence[Sample], predictions: Sequence[Prediction], classes: Sequence[str], own: Floats, max_miss: float
) -> OperatingPoint:
    """The thresholds at which the `predictions` miss at most the share `max_miss` of each class in the `samples`.

    `own` are the model's thresholds, for the first of `classes`. The rest are classes that it lacks.
    """
    own = np.append(own, np.ones(len(classes) - len(own)))
    found = [each.found[each.found.confidence >= LOWEST_THRESHOLD] for each in predictions]
    class_id = np.concatenate([sample.labels.class_id for sample in samples])
    confidence = np.concatenate([_found_at(*pair, 0 * own) for pair in zip(samples, found, strict=True)])

    folds = np.random.default_rng(0).permutation(len(samples)) % FOLDS
    of_label = np.repeat(folds, [len(sample.labels) for sample in samples])
    fitted = [_fit(confidence[of_label != fold], class_id[of_label != fold], own, max_miss) for fold in range(FOLDS)]
    held_out = [(sample, each, fitted[fold]) for sample, each, fold in zip(samples, found, folds, strict=True)]
    missed = np.concatenate([_found_at(*each) == 0 for each in held_out])
    standing = [(each.at(fitted[fold]), fitted[fold]) for each, fold in zip(predictions, folds, strict=True)]
    statuses = [each.quality.status(each.has_findings(thresholds)) for each, thresholds in standing]
    rejected = np.array(statuses) != "clear"
    clean = np.array([sample.is_clean for sample in samples])
    defective = np.array([bool(sample.defective) for sample in samples])

    points, notes = [], []
    for index, (name, threshold) in enumerate(zip(classes, _fit(confidence, class_id, own, max_miss), strict=True)):
        labels = class_id == index
        count, never = int(labels.sum()), int((confidence[labels] == 0).sum())
        reachable = never <= max_miss * count + 1e-9 if count else None
        points.append(ClassPoint(name, float(threshold), reachable, rate(missed[labels].sum(), count)))
        if not count:
            notes.append(f"{name}: no labels, so it keeps the model's threshold.")
        elif not reachable:
            notes.append(
                f"{name}: unreachable. Even at a threshold of {LOWEST_THRESHOLD}, {never} of {count} are missed."
            )
        elif max_miss * (count + 1) < 1:
            notes.append(f"{name}: {count} labels are too few to show so low a share of misses.")
    if not clean.any():
        notes.append("There are no clean images, so the share of good parts rejected is unknown.")
    passed, wrongly_rejected = (
        rate((defective & ~rejected).sum(), defective.sum()),
        rate(rejected[clean].sum(), clean.sum()),
    )
    return OperatingPoint(max_miss, points, rate(missed.sum(), len(missed)), passed, wrongly_rejected, notes)


def _found_at(sample: Sample, found: Detections, thresholds: Floats) -> Floats:
    """For each label, the confidence of the finding on it, or 0."""
    reported = apply_thresholds(found, thresholds)
    labels, confidence = match(sample.labels, reported), np.zeros(len(sample.labels))
    confidence[labels[labels != UNMATCHED]] = reported.confidence[labels != UNMATCHED]
    return confidence


def _fit(confidence: Floats, class_id: Ints, own: Floats, max_miss: float) -> Floats:
    """Each class's threshold is at its `conformal_rank`. If that label is never found, at the faintest that is."""
    thresholds = own.copy()
    for index in np.unique(class_id):
        ranked = np.sort(confidence[class_id == index])
        hopeful = ranked[conformal_rank(len(ranked), max_miss) :]
        if hopeful.any():
            thresholds[index] = math.floor(1000 * hopeful[hopeful > 0][0]) / 1000
    return thresholds
