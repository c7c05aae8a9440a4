"""Which views of a picture a model needs, so that its defects appear at the size that it learnt them."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import sides
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card
from flawlens.core.parallel import map_in_order
from flawlens.core.steps import HANDFUL, Steps, finish, in_step
from flawlens.media.image_ops import rescale
from flawlens.runtime.quality import Verdict

Tiling: TypeAlias = Literal["auto", "off"] | int  # an int is a tile's side in source pixels

MUCH_LARGER = 1.5  # times the size of the larger training pictures; training varies the scale about this much
MUCH_SMALLER = 1.15  # the smaller training pictures are this many times as large
COARSEST = 3  # times the millimetres to a pixel of the training pictures; beyond it, the detail is not there
NEARLY_FITS = 1.15  # a picture so much larger than the input is shrunk to fit, rather than tiled
LARGEST_STEP = 2.5  # between the scales of two levels
OVERLAP = 0.2  # of a tile, at least
PATCH_OVERLAP = 0.6  # a classifier has learnt defects near the middle of its input
SMALLEST_TILE = 32


@dataclass(frozen=True, eq=False)
class View:
    """What was found in one window of a picture, in source pixels."""

    window: Floats  # [4]
    scale: float  # input pixels to a source pixel
    found: Detections
    verdict: Verdict = field(default_factory=Verdict)
    embedding: Floats = field(default_factory=lambda: np.zeros(0))
    faint: float = 0  # if nothing was strong enough for `found`, the highest confidence

    @property
    def side(self) -> float:
        return float(sides(self.window).max())


def parse_tiling(tile: str | int) -> Tiling:
    if tile == "auto":
        return "auto"
    if tile == "off":
        return "off"
    if not str(tile).isdecimal() or int(tile) < SMALLEST_TILE:
        raise FlawlensError(f"The tile must be auto, off or a size of at least {SMALLEST_TILE} pixels, not {tile!r}.")
    return int(tile)


def choose_scales(card: Card, long_side: int, tile: Tiling, mm_per_px: float | None = None) -> list[float]:
    """The scales to look at a picture in, coarsest first, as input pixels to a source pixel."""
    whole = card.input_size / long_side
    if tile == "off":
        return [whole]
    if tile != "auto":
        return [whole, card.input_size / tile] if tile < long_side else [whole]

    zoom = min(known, COARSEST) if (known := card.zoom_at(mm_per_px)) else None
    much_larger = long_side > MUCH_LARGER * card.picture_size.high
    if card.task == "patch_class":  # windows of the sizes that its patches had in their photos
        longest, shortest = (
            min(side / (zoom or 1), long_side) for side in (card.defect_size.high, card.defect_size.low)
        )
        return _between(card.input_size / longest, card.input_size / shortest) if much_larger else [whole]
    if zoom:
        scales = [scale * zoom for scale in choose_scales(card, round(card.picture_size.median), "auto")]
        return [whole if whole < scale <= NEARLY_FITS * whole else scale for scale in scales]

    # A much larger photo either shows more of the part or shows it in more detail, so both are tried.
    if card.crop_scale is None:
        return _between(whole, card.input_size / card.picture_size.median) if much_larger else [whole]
    fine = card.crop_scale
    scales = _between(fine * card.picture_size.median / long_side, fine) if much_larger else [fine]
    # Likewise, a smaller one shows either less of the part or the same in less detail.
    if may_be_shrunk(card, long_side, mm_per_px):
        scales = scales_if_shrunk(card, long_side, card.picture_size.median)
    return [whole, *scales] if card.whole_pictures and whole < scales[0] else scales


def may_be_shrunk(card: Card, long_side: int, mm_per_px: float | None) -> bool:
    """Whether a picture is smaller than the training pictures, with no scale to say how much of the part it shows."""
    return MUCH_SMALLER * long_side < card.picture_size.low and not (
        card.zoom_at(mm_per_px) or (card.task == "patch_class")
    )


def scales_if_shrunk(card: Card, long_side: int, original: float) -> list[float]:
    """For a model trained on crops, and a picture whose long side may once have been `original`."""
    fine = card.crop_scale or 1
    return _between(fine, fine * min(original / long_side, COARSEST))


def mean_embedding(level: Sequence[View]) -> Floats:
    return np.mean([view.embedding for view in level], axis=0)


def coarsest_scale(card: Card, long_side: int, mm_per_px: float | None) -> float:
    """The least scale at which the model's small defects may still have the size that it learnt."""
    finest = choose_scales(card, long_side, "auto", mm_per_px)[-1]
    if card.zoom_at(mm_per_px) or long_side <= MUCH_LARGER * card.picture_size.high:
        return finest
    return finest * card.picture_size.median / long_side  # it may show the same part in more detail


def look(
    pixels: Pixels,
    scale: float,
    side: int,
    detect: Callable[[Pixels], Steps[tuple[Detections, Verdict, Floats, float]]],
    overlap: float = OVERLAP,
    workers: int = 1,
) -> Steps[list[View]]:
    """Run `detect` on tiles of at most `side` pixels that cover the picture at this scale."""
    height, width = pixels.shape[:2]
    # A picture is shrunk once and then cut, but cut first where it is enlarged, so that it never grows in memory.
    zoom = max(scale, 1)
    level = rescale(pixels, scale / zoom)
    to_source = np.array([width / level.shape[1], height / level.shape[0]] * 2, np.float32)

    def view(spans: tuple[tuple[int, int], ...]) -> Steps[View]:
        (top, bottom), (left, right) = spans
        tile = rescale(level[top:bottom, left:right], min(zoom, side / max(right - left, bottom - top)))
        found, verdict, embedding, faint = yield from detect(tile)
        to_level = np.array([(right - left) / tile.shape[1], (bottom - top) / tile.shape[0]] * 2, np.float32)
        boxes = (found.xyxy * to_level + np.array([left, top] * 2, np.float32)) * to_source
        window = np.array([left, top, right, bottom], np.float32) * to_source
        return View(window, scale, found.with_boxes(boxes), verdict, embedding, faint)

    tiles = list(itertools.product(*(_spans(length, round(side / zoom), overlap) for length in level.shape[:2])))
    if len(tiles) == 1:
        return [(yield from view(tiles[0]))]
    size = min(HANDFUL, math.ceil(len(tiles) / (4 * workers - 3)))
    handfuls = (in_step(map(view, tiles[start : start + size])) for start in range(0, len(tiles), size))
    views = []
    for handful in map_in_order(finish, handfuls, workers) if workers > 1 else map(finish, handfuls):
        views += handful
        yield
    return views


def _between(coarse: float, fine: float) -> list[float]:
    count = math.ceil(math.log(fine / coarse, LARGEST_STEP))
    return np.geomspace(coarse, fine, count + 1).tolist()


def _spans(length: int, side: int, overlap: float) -> list[tuple[int, int]]:
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - side) / (side * (1 - overlap))) + 1
    starts = (round(index * (length - side) / (count - 1)) for index in range(count))
    return [(start, start + side) for start in starts]
