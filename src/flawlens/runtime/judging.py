"""Whether a model could have seen a defect in one tile."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import cv2
import numpy as np

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.card import Card

Fault = Literal["black", "blown out", "plain", "blurred", "unfamiliar"]

BLACK, WHITE = 20, 250  # grey levels; 12 bits stored in 16 stay below BLACK
NEARLY_ALL = 0.99
PLAIN = 3  # grey levels between neighbouring blocks of 8 x 8 pixels, nearly everywhere
TELLING = 30  # squared grey levels
LINES = 40  # rows, and columns, that are read for sharpness
LAGS = (1, 2, 4, 8, 16)  # pixels


class Verdict(NamedTuple):
    fault: Fault | None = None
    strangeness: float = 0.0  # above 1 is unfamiliar
    detail: tuple[float, float] = (0.0, 0.0)  # see `_detail`
    fine_detail: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)  # see `_fine_detail`; across, then down


def glance(tile: Pixels) -> Verdict:
    """What the pixels alone tell. It is quicker before the network has pushed them out of the cache."""
    height, width = tile.shape[:2]
    rows, columns = (
        cv2.cvtColor(cv2.resize(tile, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        for size in ((width, min(height, LINES)), (min(width, LINES), height))
    )
    if _blank(rows) and (fault := _blank(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY))):
        return Verdict(fault, np.inf)
    across, down = _differences(cv2.transpose(rows)), _differences(columns)
    return Verdict(detail=_detail(across, down), fine_detail=(*_fine_detail(across), *_fine_detail(down)))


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
    fine, coarse = map(sum, zip(*(verdict.detail for verdict in verdicts), strict=True))
    return _ratio(fine, coarse)


def tile_sharpness(verdict: Verdict) -> float:
    """Infinite if the tile alone has too little contrast to tell."""
    return sharpness([verdict]) if verdict.detail[1] >= TELLING else math.inf


def fine_sharpness(verdicts: Iterable[Verdict]) -> float:
    """Of some tiles together, in the softer of two directions. It shows a slight blur, and a blur by motion."""
    across, coarse_across, down, coarse_down = map(sum, zip(*(each.fine_detail for each in verdicts), strict=True))
    return min(_ratio(across, coarse_across), _ratio(down, coarse_down))


def _ratio(fine: float, coarse: float) -> float:
    return math.sqrt(max(fine, 0) / coarse) if coarse > 0 else math.inf


def _differences(lines: Pixels) -> dict[int, float]:
    """The mean squared difference of the greys that lie each of LAGS apart, down the columns."""
    if len(lines) <= 2 * max(LAGS):
        return dict.fromkeys(LAGS, 0.0)
    return {lag: cv2.norm(lines[lag:], lines[:-lag], cv2.NORM_L2SQR) / lines[lag:].size for lag in LAGS}


def _detail(across: dict[int, float], down: dict[int, float]) -> tuple[float, float]:
    """How much more the greys differ over 4 pixels than over 2, and over 16 than over 8. Noise cancels in each."""
    return across[4] - across[2] + down[4] - down[2], across[16] - across[8] + down[16] - down[8]


def _fine_detail(over: dict[int, float]) -> tuple[float, float]:
    """The texture about 2 pixels wide, and that about 4. These weights cancel noise, and an even slope of the greys."""
    return 5 * over[2] - 4 * over[1] - over[4], 5 * over[4] - 4 * over[2] - over[8]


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
