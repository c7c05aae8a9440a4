"""A run's main scores on bootstrap resamples of the pictures. Runs on the same pictures get the same resamples."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Floats, Ints
from flawlens.core.detections import Detections
from flawlens.core.model_card import Card
from flawlens.datasets.dataset import Sample
from flawlens.datasets.patches import photo_of
from flawlens.evaluation.average_precision import coco_matches, weighted_ap
from flawlens.evaluation.label_matching import confusion
from flawlens.evaluation.metrics import class_limits
from flawlens.evaluation.study_schema import CLASS_AP50
from flawlens.runtime.nms import apply_thresholds
from flawlens.runtime.prediction import Prediction

RESAMPLES = 1000
AT_ONCE = 64  # resamples, which bounds the memory


class Resampled(NamedTuple):
    """One score of one run, from 0 to 1."""

    values: Floats  # [1 + RESAMPLES]: on the pictures as they are, then on each resample; NaN where it has no labels
    groups: int  # the effective number of independent groups of pictures that have labels for this score


def resample_scores(
    samples: Sequence[Sample],
    predictions: Sequence[Prediction],
    classes: Sequence[str],
    card: Card,
    groups: Sequence[Hashable] | None = None,
) -> dict[str, Resampled]:
    """Score one run on each resample of the pictures, for `differences.paired_differences`.

    Args:
        samples, predictions, classes, card: as for `metrics.score`.
        groups: a key for each sample. Those with one key are drawn together. By default the photo that it is from.

    Returns:
        `map50`, `map50_95` and `ap50:NAME` for each labelled class; for a patch classifier, `accuracy` and
        `balanced_accuracy`. Nothing for a detector if there are no labels.
    """
    keys = list(map(photo_of, samples) if groups is None else groups)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    group = np.array([numbers[key] for key, _ in zip(keys, samples, strict=True)])
    weights, limits = draw_weights(len(numbers))[:, group], class_limits(card, classes)
    found = [each.at(limits).found for each in predictions]
    if card.task == "patch_class":
        return _accuracies(samples, [apply_thresholds(each, limits) for each in found], len(classes), weights, group)
    return _average_precisions(samples, [apply_thresholds(each, 0 * limits) for each in found], classes, weights, group)


def draw_weights(groups: int) -> Ints:
    """How often each of that many `groups` is drawn: [1 + RESAMPLES, groups]. The first row has each once."""
    drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    return np.vstack([np.ones(groups), drawn]).astype(np.int32)


def _average_precisions(
    samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str], weights: Ints, group: Ints
) -> dict[str, Resampled]:
    matches = {classes[index]: each for index, each in coco_matches(samples, found, len(classes)).items()}
    if not matches:
        return {}
    parts = np.split(weights, range(AT_ONCE, len(weights), AT_ONCE))
    aps = np.array([np.vstack([weighted_ap(each, part) for part in parts]) for each in matches.values()])
    groups = _effective_groups([each.labels for each in matches.values()], group)
    return {
        "map50": Resampled(_class_mean(aps[..., 0]), groups),
        "map50_95": Resampled(_class_mean(aps.mean(axis=2)), groups),
    } | {
        CLASS_AP50 + name: Resampled(ap[:, 0], _effective_groups([each.labels], group))
        for (name, each), ap in zip(matches.items(), aps, strict=True)
    }


def _accuracies(
    samples: Sequence[Sample], reported: Sequence[Detections], classes: int, weights: Ints, group: Ints
) -> dict[str, Resampled]:
    matrices = np.array([confusion([sample], [each], classes) for sample, each in zip(samples, reported, strict=True)])
    labels = matrices.sum(axis=2)  # [samples, classes and normal]
    hits, labelled = (weights @ matrices.diagonal(axis1=1, axis2=2)).T, (weights @ labels).T
    accuracy = _ratio(hits.sum(axis=0), labelled.sum(axis=0))
    return {
        "accuracy": Resampled(accuracy, _effective_groups([labels.sum(axis=1)], group)),
        "balanced_accuracy": Resampled(_class_mean(_ratio(hits, labelled)), _effective_groups(labels.T, group)),
    }


def _effective_groups(labels: Iterable[Ints], group: Ints) -> int:
    """Kish's effective sample size of a mean over classes. Each of `labels` counts one class's in every sample.

    It is the number of groups if they have equal shares of the labels, and less if a few of them have most.
    """
    shares = np.sum([np.bincount(group, each) / each.sum() for each in labels if each.any()], axis=0)
    return round(shares.sum() ** 2 / (shares**2).sum())


def _class_mean(scores: Floats) -> Floats:
    """Of [classes, resamples]. As in an evaluation, a class without labels is left out."""
    return _ratio(np.nansum(scores, axis=0), np.isfinite(scores).sum(axis=0))


def _ratio(part: Floats | Ints, whole: Ints) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
