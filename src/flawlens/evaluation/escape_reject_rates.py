"""The gate, counted by whole pictures: defective ones that pass are escapes, and good ones that do not are rejects."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.model_card import BLIND_SHARE
from flawlens.core.schemas.findings import Status
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.operating_point import FOLDS, LOWEST_THRESHOLD, Rate, conformal_rank, rate
from flawlens.runtime.prediction import Prediction

STEPS = 1000  # a threshold is a multiple of one over this


class CurvePoint(msgspec.Struct, frozen=True):
    """The shares of the defective and of the good pictures, at one threshold for all classes."""

    threshold: float
    escapes: float | None
    rejects: float | None


class Pictures(msgspec.Struct, frozen=True):
    """Whole pictures, by the status that `inspect` gives them. Only `clear` passes."""

    defective: int
    defective_shown_clear: int
    clean: int
    clean_flagged: int  # stopped, by a finding or because they were not wholly assessed
    not_wholly_assessed: int = 0
    defective_missed: int | None = None  # with no finding, whatever their status
    auroc: float | None = None
    curve: list[CurvePoint] = []


class GatePoint(msgspec.Struct, frozen=True):
    """The threshold is fitted to all pictures. The rates are of each fold, at a threshold fitted to the others."""

    max_escape: float | None
    max_reject: float | None
    threshold: float
    reachable: bool
    enough_pictures: bool  # to show so low a rate
    defective_passed: Rate | None
    clean_rejected: Rate | None
    notes: list[str]


def count_pictures(
    samples: Sequence[Sample], predictions: Sequence[Prediction], statuses: Sequence[Status], flagged: Flags
) -> Pictures:
    """Count escapes and rejects among the `samples`, given the status of each and whether it has findings."""
    known, defective = _truth(samples)
    status, scores, flagged = np.array(statuses)[known], _gate_scores(predictions)[known], flagged[known]
    bad, good = np.sort(scores[defective]), np.sort(scores[~defective])
    thresholds = np.unique([0, *(_just_above(each) for each in scores if each < 1), 1])
    curve = [
        CurvePoint(each, _share_below(bad, each), None if (passed := _share_below(good, each)) is None else 1 - passed)
        for each in thresholds.tolist()
    ]
    return Pictures(
        defective=len(bad),
        defective_shown_clear=int((status[defective] == "clear").sum()),
        clean=len(good),
        clean_flagged=int((status[~defective] != "clear").sum()),
        not_wholly_assessed=int(np.isin(status, ["partial", "not_assessable"]).sum()),
        defective_missed=int((defective & ~flagged).sum()),
        auroc=_auroc(bad, good),
        curve=curve,
    )


def gate_point(
    samples: Sequence[Sample], predictions: Sequence[Prediction], max_escape: float | None, max_reject: float | None
) -> GatePoint:
    """One threshold for all classes that keeps to `max_escape` or to `max_reject`, which are shares from 0 to 1."""
    known, defective = _truth(samples)
    scores = _gate_scores(predictions)[known]
    if max_escape is not None:
        share, bounded, fit = max_escape, defective, _for_escapes
        kind, rates = "defective", "escapes"
    else:
        share, bounded, fit = max_reject or 0, ~defective, _for_rejects
        kind, rates = "good", "rejects"

    folds = np.empty(len(scores), int)
    shuffled = np.random.default_rng(0).permutation(len(scores))
    folds[shuffled[np.argsort(defective[shuffled], kind="stable")]] = np.arange(len(scores)) % FOLDS  # stratified
    held_out = np.array([fit(scores[bounded & (folds != fold)], share) for fold in range(FOLDS)])
    stopped, threshold = scores >= held_out[folds], fit(scores[bounded], share)

    count, wrong = int(bounded.sum()), int(((scores >= threshold) != defective)[bounded].sum())
    reachable, enough, notes = wrong <= share * count + 1e-9, share * (count + 1) >= 1 - 1e-9, []
    if not reachable:
        notes.append(f"Unreachable: at the best threshold, {wrong} of {count} {kind} pictures are still {rates}.")
    missed = sum(
        each.score < threshold for each, sample in zip(predictions, samples, strict=True) if len(sample.labels)
    )
    if missed > BLIND_SHARE * defective.sum():
        reachable = False
        notes.append(f"Unreachable: it misses {missed} defective pictures, so the model would never say clear.")
    if not enough:
        needed = f" That takes at least {math.ceil(1 / share - 1e-9) - 1}." if share else ""
        notes.append(f"{count} {kind} pictures are too few to show {100 * share:g} % of {rates}.{needed}")
    if defective.all():
        notes.append("There are no good pictures, so the share of rejects is unknown.")
    if not defective.any():
        notes.append("There are no defective pictures, so the share of escapes is unknown.")
    escapes, rejects = ~stopped[defective], stopped[~defective]
    return GatePoint(
        max_escape=max_escape,
        max_reject=max_reject,
        threshold=threshold,
        reachable=reachable,
        enough_pictures=enough,
        defective_passed=rate(int(escapes.sum()), len(escapes)),
        clean_rejected=rate(int(rejects.sum()), len(rejects)),
        notes=notes,
    )


def _truth(samples: Sequence[Sample]) -> tuple[Flags, Flags]:
    """Which pictures are known to be good or defective, and which of those are defective."""
    known = np.array([sample.defective is not None for sample in samples])
    return known, np.array([bool(sample.defective) for sample in samples])[known]


def _gate_scores(predictions: Sequence[Prediction]) -> Floats:
    """A picture is stopped by any threshold up to this. One that cannot be clear is stopped by all."""
    scores = [max(view.score for view in (each, *each.failed_views)) for each in predictions]
    return np.where([each.quality.status(False) == "clear" for each in predictions], scores, np.inf)


def _for_escapes(scores: Floats, share: float) -> float:
    """From the defective pictures: just below the kth lowest."""
    if not len(scores := np.sort(scores)) or not np.isfinite(scores[0]):
        return LOWEST_THRESHOLD
    finite = scores[np.isfinite(scores)]  # that a picture was refused is no reason for a higher threshold
    kth = finite[min(conformal_rank(len(scores), share), len(finite) - 1)]
    return max(math.floor(STEPS * kth) / STEPS, LOWEST_THRESHOLD)


def _for_rejects(scores: Floats, share: float) -> float:
    """From the good pictures: just above the kth highest. If refusals alone use up the share, above all others."""
    scores = np.sort(scores)[::-1]
    candidates = scores[conformal_rank(len(scores), share) :]
    kth = candidates[np.isfinite(candidates)].max(initial=0)
    return min(max(_just_above(kth), LOWEST_THRESHOLD), 1.0)


def _just_above(score: float) -> float:
    return (math.floor(STEPS * score) + 1) / STEPS


def _share_below(ranked: Floats, threshold: float) -> float | None:
    return int(np.searchsorted(ranked, threshold)) / len(ranked) if len(ranked) else None


def _auroc(bad: Floats, good: Floats) -> float | None:
    """The chance that a defective picture scores above a good one. A tie counts as half. `good` is sorted."""
    if not (len(bad) and len(good)):
        return None
    below, up_to = (np.searchsorted(good, bad, side) for side in ("left", "right"))
    return float((below + up_to).mean() / (2 * len(good)))
