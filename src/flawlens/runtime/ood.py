"""Out-of-distribution (OOD) checks: whether a tile, or a scale, is like the model's training pictures.

Users read "unfamiliar" for OOD. The limit that a score of 1 stands for is set by `export/fit_ood.py`.
"""

from collections.abc import Sequence

from flawlens.core.array_types import Floats
from flawlens.core.ood_statistics import OodStatistics

# docs/tuning.md has the sweep of each constant.
IN_DISTRIBUTION_SHARE = 0.4  # of a scale's tiles that show anything, for the scale to suit the model
CLEARLY_IN = 0.76  # OOD score. Among many foreign tiles some are just below 1, and must not carry their scale
MANY_TILES = 4  # from this count on, CLEARLY_IN applies
CLEARLY_OUT = 1.5  # OOD score. One tile in a hundred is above 1 by chance, and a photo may have thousands


def ood_score(embedding: Floats, statistics: OodStatistics, fill: float, may_be_stitched: bool) -> float:
    """How unlike the training tiles one tile is. Above 1 is OOD.

    Args:
        embedding: [features], the network's output for the tile.
        statistics: from the model's card.
        fill: the share of the network's square input that the tile fills. A small tile's embedding scatters more.
        may_be_stitched: the tile is one of the finest of a large picture, which may be made of many.
    """
    score = float(statistics.tiles.ood_score(embedding))
    if may_be_stitched and statistics.stitched:
        score = min(score, float(statistics.stitched.ood_score(embedding)))
    return min(1, 2 * fill) ** 0.25 * score


def scale_suits_model(scores: Sequence[float], tiles: int) -> bool:
    """Whether a scale with so many `tiles` is in distribution. `scores` are of those that show anything."""
    limit = CLEARLY_IN if tiles >= MANY_TILES else 1
    return sum(score <= limit for score in scores) >= max(1, IN_DISTRIBUTION_SHARE * len(scores))


def may_be_chance(score: float, tiles: int) -> bool:
    """Whether this OOD score of one tile may be chance, at a scale that suits the model and has so many `tiles`."""
    return tiles > 1 and score < CLEARLY_OUT
