"""The quality of one tile: whether it is blank, blurred or unfamiliar, so that the model could miss a defect in it."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.model_card import Card
from flawlens.runtime.ood import ood_score

Fault = Literal["black", "blown out", "plain", "blurred", "unfamiliar"]

# docs/tuning.md has the sweep of each constant.
BLACK, WHITE = 20, 250  # grey levels; 12 bits stored in 16 stay below BLACK
NEARLY_ALL = 0.99  # of a tile's pixels, for it to be black, blown out or plain
PLAIN = 3  # grey levels between neighbouring blocks of 8 x 8 pixels, at most, in a plain tile such as sky
LEAST_CONTRAST = 30  # squared grey levels. With less, one tile cannot show whether it is blurred

# The cards' sharpness limits were fitted with these two, so they are part of the stored format.
LINES = 40  # rows, and columns, that are read for sharpness
LAGS = (1, 2, 4, 8, 16)  # pixels

Differences = Sequence[float]  # the mean squared difference of the greys that lie each of LAGS apart
NO_DIFFERENCES = (0.0,) * len(LAGS)


class TileQuality(NamedTuple):
    """What is wrong with a tile, if anything, and the measurements behind that."""

    fault: Fault | None = None
    ood_score: float = 0.0  # above 1 is out of distribution
    across: Differences = NO_DIFFERENCES
    down: Differences = NO_DIFFERENCES


def pixel_stats(tile: Pixels) -> TileQuality:
    """What the pixels of a `tile` [H, W, 3] tell without the network: whether it is blank, and how sharp it is."""
    height, width = tile.shape[:2]
    rows, columns = _grey_lines(tile, width, min(height, LINES)), _grey_lines(tile, min(width, LINES), height)
    if _blank(rows) and (fault := _blank(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY))):
        return TileQuality(fault, np.inf)
    return TileQuality(across=_differences(cv2.transpose(rows)), down=_differences(columns))


def check_quality(
    stats: TileQuality, tile: Pixels, embedding: Floats, card: Card, may_be_stitched: bool
) -> TileQuality:
    """Complete a tile's `pixel_stats` with the OOD check on its `embedding`; see `ood_score`.

    A tile that is like the training pictures has no fault, even if they were plain or soft.
    """
    if stats.fault or not card.ood:
        return stats
    fill = tile.shape[0] * tile.shape[1] / card.input_size**2
    quality = stats._replace(ood_score=ood_score(embedding, card.ood, fill, may_be_stitched))
    if tile_sharpness(quality) < card.ood.least_tile_sharpness:
        return quality._replace(fault="blurred")
    if quality.ood_score <= 1:
        return quality
    if _plain(tile):
        return quality._replace(fault="plain")
    return quality._replace(fault="blurred" if sharpness([quality]) < card.ood.least_sharpness else "unfamiliar")


def sharpness(tiles: Iterable[TileQuality]) -> float:
    """The sharpness of some `tiles` together. It is 0.25 if they are wholly smooth, at any contrast and noise."""
    differences = _summed([each for tile in tiles for each in (tile.across, tile.down)])
    return _ratio(*_edges(differences))


def tile_sharpness(tile: TileQuality) -> float:
    """The `sharpness` of one tile. It is infinite if the tile has too little contrast to tell."""
    fine, coarse = map(operator.add, _edges(tile.across), _edges(tile.down))
    return _ratio(fine, coarse) if coarse >= LEAST_CONTRAST else math.inf


def fine_sharpness(tiles: Sequence[TileQuality]) -> list[float]:
    """Three measures of some `tiles` together, each in the softer direction. They show slight blur, and motion.

    Each measure is blind on some kind of surface, so a picture is soft if any of them says so.
    """
    across, down = _summed([each.across for each in tiles]), _summed([each.down for each in tiles])
    return [min(_ratio(*measure(across)), _ratio(*measure(down))) for measure in (_edges, _grain, _texture)]


def _grey_lines(tile: Pixels, width: int, height: int) -> Pixels:
    return cv2.cvtColor(cv2.resize(tile, (width, height), interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)


def _differences(lines: Pixels) -> Differences:
    """Down the columns."""
    length, count = lines.shape
    if length <= 2 * LAGS[-1]:
        return NO_DIFFERENCES
    return [cv2.norm(lines[lag:], lines[:-lag], cv2.NORM_L2SQR) / ((length - lag) * count) for lag in LAGS]


def _summed(differences: Sequence[Differences]) -> Differences:
    return differences[0] if len(differences) == 1 else list(map(sum, zip(*differences, strict=True)))


def _ratio(fine: float, coarse: float) -> float:
    return math.sqrt(max(fine, 0) / coarse) if coarse > 0 else math.inf


# Each measure gives finer detail and coarser detail. Noise adds the same at every lag, so it cancels.


def _edges(differences: Differences) -> tuple[float, float]:
    _, two, four, eight, sixteen = differences
    return four - two, sixteen - eight


def _grain(differences: Differences) -> tuple[float, float]:
    one, two, four, eight, _ = differences
    return two - one, eight - four


def _texture(differences: Differences) -> tuple[float, float]:
    """These weights also cancel an even slope of the greys, which a curved part has."""
    one, two, four, eight, _ = differences
    return 5 * two - 4 * one - four, 5 * four - 4 * two - eight


def _blank(grey: Pixels) -> Fault | None:
    darkest, brightest, *_ = cv2.minMaxLoc(grey)
    if darkest < BLACK and np.count_nonzero(grey < BLACK) >= NEARLY_ALL * grey.size:
        return "black"
    if brightest > WHITE and np.count_nonzero(grey > WHITE) >= NEARLY_ALL * grey.size:
        return "blown out"
    return "plain" if brightest - darkest < 2 else None


def _plain(tile: Pixels) -> bool:
    size = max(1, tile.shape[1] // 8), max(1, len(tile) // 8)
    blocks = cv2.resize(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    steps = cv2.morphologyEx(blocks, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return bool(np.count_nonzero(steps <= PLAIN) >= NEARLY_ALL * steps.size)
