"""The difference between two models' mean scores, with a 95 % interval over seeds and pictures.

The pictures are resampled, the same for both models. Three runs are too few to resample in that way: the interval
would be far too narrow. So the error of their mean is drawn from Student's t, with Welch's degrees of freedom.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from flawlens.core.array_types import Floats
from flawlens.evaluation.bootstrap import Resampled
from flawlens.evaluation.study_schema import FEWEST_GROUPS, Difference

CONFIDENCE = 0.95
DRAWS = 20  # of the seeds' error, for each resample of the pictures

Runs = Sequence[Mapping[str, Resampled]]


def paired_differences(runs: Runs, baseline: Runs) -> dict[str, Difference]:
    """For each score, the mean of the `runs` minus that of the `baseline`'s runs, from -1 to 1, with its interval.

    Each run is a result of `bootstrap.resample_scores`, and all are for the same samples and groups.
    """

    def values(side: Runs, key: str) -> Floats:
        return np.array([run[key].values for run in side])

    return {key: difference(values(runs, key), values(baseline, key), each.groups) for key, each in runs[0].items()}


def difference(scores: Floats, baseline: Floats, groups: int) -> Difference:
    """The difference in one score. `scores` and `baseline` are [runs, 1 + resamples]; see `Resampled` for `groups`."""
    known = np.isfinite(scores[0])
    sides = scores[:, known], baseline[:, known]
    gaps = sides[0].mean(axis=0) - sides[1].mean(axis=0)
    mean, covers_seeds = float(gaps[0]), min(map(len, sides)) > 1
    if groups < FEWEST_GROUPS:
        return Difference(mean, None, None, "no clear difference", covers_seeds)
    rng, shape = np.random.default_rng(0), (DRAWS, len(gaps) - 1)
    from_pictures = (gaps[1:] - mean) * np.sqrt(groups / rng.chisquare(groups - 1, shape))  # t again, for few groups
    from_seeds = _seed_errors([side for side in sides if len(side) > 1], rng, shape)
    margin = float(np.quantile(np.abs(from_pictures + from_seeds), CONFIDENCE))
    low, high = max(mean - margin, -1.0), min(mean + margin, 1.0)
    return Difference(
        mean, low, high, "better" if low > 0 else "worse" if high < 0 else "no clear difference", covers_seeds
    )


def _seed_errors(sides: Sequence[Floats], rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    variances = np.array([side[:, 0].var(ddof=1) / len(side) for side in sides])
    if not (total := variances.sum()):
        return np.zeros(shape)
    freedom = 1 / sum((part / total) ** 2 / (len(side) - 1) for part, side in zip(variances, sides, strict=True))
    # Runs also differ by their luck on single pictures. The resamples hold that part already.
    counted = sum((side[:, 1:] - side[:, :1]).var(axis=0, ddof=1).mean() / len(side) for side in sides)
    variance = np.maximum(total * freedom / rng.chisquare(freedom, shape) - counted, 0)
    return rng.normal(0, np.sqrt(variance))
