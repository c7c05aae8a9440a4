"""Whether a model could have seen a defect in one tile."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.model_card import Card

Fault = Literal["black", "blown out", "plain", "blurred", "unfamiliar"]

BLACK, WHITE = 20, 250  # grey levels; 12 bits stored in 16 stay below BLACK
NEARLY_ALL = 0.99
PLAIN = 3  # grey levels between neighbouring blocks of 8 x 8 pixels, nearly everywhere
TELLING = 30  # squared grey levels
LINES = 40  # rows, and columns, that are read for sharpness
LAGS = (1, 2, 4, 8, 16)  # pixels

Differences = Sequence[float]  # the mean squared difference of the greys that lie each of LAGS apart
NO_DIFFERENCES = (0.0,) * len(LAGS)


class Verdict(NamedTuple):
    fault: Fault | None = None
    strangeness: float = 0.0  # above 1 is unfamiliar
    across: Differences = NO_DIFFERENCES
    down: Differences = NO_DIFFERENCES


def glance(tile: Pixels) -> Verdict:
    """What the pixels alone tell. It is quicker before the network has pushed them out of the cache."""
    height, width = tile.shape[:2]
    rows, columns = (
        cv2.cvtColor(cv2.resize(tile, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        for size in ((width, min(height, LINES)), (min(width, LINES), height))
    )
    if _blank(rows) and (fault := _blank(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY))):
        return Verdict(fault, np.inf)
    return Verdict(across=_differences(cv2.transpose(rows)), down=_differences(columns))


def judge(verdict: Verdict, tile: Pixels, embedding: Floats, card: Card, may_be_stitched: bool) -> Verdict:
    """Completes a `glance`. A tile that is like the training pictures is sound, even if they were plain or soft."""
    if verdict.fault or not (familiar := card.familiar):
        return verdict
    # The statistics of a small tile, such as a narrow region, scatter more.
    allowance = min(1, 2 * len(tile) * tile.shape[1] / card.input_size**2) ** 0.25
    verdict = verdict._replace(strangeness=allowance * familiar.strangeness(embedding, may_be_stitched))
    if tile_sharpness(verdict) < familiar.least_tile_sharpness:
        return verdict._replace(fault="blurred")
    if verdict.strangeness <= 1:
        return verdict
    blurred = sharpness([verdict]) < familiar.least_sharpness
    return verdict._replace(fault="plain" if _plain(tile) else "blurred" if blurred else "unfamiliar")


def sharpness(verdicts: Iterable[Verdict]) -> float:
    """Of some tiles together. It is 0.25 if they are wholly smooth, whatever their contrast and their noise."""
    return _ratio(*_edges(_summed([each for verdict in verdicts for each in (verdict.across, verdict.down)])))


def tile_sharpness(verdict: Verdict) -> float:
    """Infinite if the tile alone has too little contrast to tell."""
    fine, coarse = map(operator.add, _edges(verdict.across), _edges(verdict.down))
    return _ratio(fine, coarse) if coarse >= TELLING else math.inf


def fine_sharpness(verdicts: Sequence[Verdict]) -> list[float]:
    """Of some tiles together, by three measures, each in the softer direction. They show slight blur, and motion.

    Each measure is blind on some kind of surface, so a picture is soft if any of them says so.
    """
    across, down = _summed([each.across for each in verdicts]), _summed([each.down for each in verdicts])
    return [min(_ratio(*measure(across)), _ratio(*measure(down))) for measure in (_edges, _grain, _texture)]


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
