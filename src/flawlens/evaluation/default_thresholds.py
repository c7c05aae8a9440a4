"""Fitting each class's default threshold, favouring recall."""

from collections.abc import Sequence

import numpy as np

from flawlens.core.detections import Detections
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.label_matching import UNMATCHED, drop_ignored, match

CANDIDATES = np.arange(5, 51) / 100
RECALL_WEIGHT = 2  # F2: a miss counts as four false alarms
TOLERANCE = 0.98  # of the best F2. Validation sets are small, so a near tie goes to the lower threshold
WITHOUT_EVIDENCE = 0.1  # for a class that validation never showed, or the model never found
EVEN_ODDS = 0.5


def fit_thresholds(samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str]) -> dict[str, float]:
    """The threshold of each of the `classes` with about the best F2, for what was `found` in each of the `samples`."""
    found = list(map(drop_ignored, samples, found))
    labelled = np.bincount(np.concatenate([sample.labels.class_id for sample in samples]), minlength=len(classes))
    correct = np.concatenate(
        [match(sample.labels, each) != UNMATCHED for sample, each in zip(samples, found, strict=True)]
    )
    confidence = np.concatenate([each.confidence for each in found])
    class_id = np.concatenate([each.class_id for each in found])

    thresholds = {}
    for index, name in enumerate(classes):
        reported = confidence[class_id == index] >= CANDIDATES[:, None]
        hits = (reported & correct[class_id == index]).sum(axis=1)
        if hits.any():
            f_score = hits / (RECALL_WEIGHT**2 * labelled[index] + reported.sum(axis=1))  # to within a factor
            thresholds[name] = float(CANDIDATES[np.argmax(f_score >= TOLERANCE * f_score.max())])
        else:
            thresholds[name] = WITHOUT_EVIDENCE
    return thresholds


def even_odds_thresholds(
    samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str]
) -> dict[str, float]:
    """A classifier's thresholds, whatever its results: it reports a defect where that is likelier than not."""
    return dict.fromkeys(classes, EVEN_ODDS)
