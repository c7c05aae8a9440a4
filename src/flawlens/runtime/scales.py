"""The scales at which a picture is run, so that its defects appear at the size that the model learnt.

A scale is the number of input pixels to one pixel of the picture. Lists of scales start with the coarsest.
"""

import math
from typing import Literal, TypeAlias

import numpy as np

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card

Tiling: TypeAlias = Literal["auto", "off"] | int  # the option --tile. An int is a tile's side in the picture's pixels

SMALLEST_TILE = 32  # pixels: one cell of the network's coarsest map

# docs/tuning.md has the sweep of each constant.
MUCH_LARGER = 1.5  # times the larger training pictures, before a picture gets a pyramid; training zooms about as far
MUCH_SMALLER = 1.15  # times smaller than the smaller training pictures, before a picture may have been shrunk
MOST_ENLARGED = 3  # times. Beyond that, the detail that the model needs is not there
NEARLY_FITS = 1.15  # times the input. Such a picture is shrunk to fit, which takes one tile in place of four
LARGEST_STEP = 2.5  # between two neighbouring scales


def parse_tiling(tile: str | int) -> Tiling:
    """The option --tile, checked: `auto`, `off`, or a tile's side in pixels. Raises FlawlensError otherwise."""
    if tile == "auto":
        return "auto"
    if tile == "off":
        return "off"
    if not str(tile).isdecimal() or int(tile) < SMALLEST_TILE:
        raise FlawlensError(f"The tile must be auto, off or a size of at least {SMALLEST_TILE} pixels, not {tile!r}.")
    return int(tile)


def auto_scales(card: Card, long_side: int, mm_per_px: float | None) -> list[float]:
    """The scales for a picture of `long_side` pixels, under `--tile auto`. `mm_per_px` is its own scale, if known."""
    whole, usual_side = card.input_size / long_side, card.picture_size.median
    if zoom := known_zoom(card, mm_per_px):
        scales = [scale * zoom for scale in auto_scales(card, round(usual_side), None)]
        return [whole if whole < scale <= NEARLY_FITS * whole else scale for scale in scales]

    # A much larger photo shows either more of the part, or the same in more detail. Both are tried.
    much_larger = is_much_larger(card, long_side)
    if card.crop_scale is None:
        return scales_between(whole, card.input_size / usual_side) if much_larger else [whole]
    if may_be_shrunk(card, long_side, mm_per_px):  # likewise: it shows less of the part, or the same in less detail
        scales = scales_if_shrunk(card, long_side, usual_side)
    elif much_larger:
        scales = scales_between(card.crop_scale * usual_side / long_side, card.crop_scale)
    else:
        scales = [card.crop_scale]
    return [whole, *scales] if card.whole_pictures and whole < scales[0] else scales


def known_zoom(card: Card, mm_per_px: float | None) -> float | None:
    """How much to enlarge a picture at `mm_per_px` to match the training pictures. None unless both have a scale."""
    return min(mm_per_px / card.mm_per_px, MOST_ENLARGED) if mm_per_px and card.mm_per_px else None


def is_much_larger(card: Card, long_side: int) -> bool:
    """Whether a picture of `long_side` pixels is much larger than the training pictures."""
    return long_side > MUCH_LARGER * card.picture_size.high


def may_be_shrunk(card: Card, long_side: int, mm_per_px: float | None) -> bool:
    """Whether a picture is smaller than the training pictures, with no `mm_per_px` to say how much it shows."""
    return MUCH_SMALLER * long_side < card.picture_size.low and not known_zoom(card, mm_per_px)


def scales_if_shrunk(card: Card, long_side: int, original: float) -> list[float]:
    """The scales of a model trained on crops, for a picture whose long side may once have been `original` pixels."""
    fine = card.crop_scale or 1
    return scales_between(fine, fine * min(original / long_side, MOST_ENLARGED))


def scales_between(coarse: float, fine: float) -> list[float]:
    """The scales from `coarse` to `fine`, both included, in equal steps of at most LARGEST_STEP times."""
    steps = math.ceil(math.log(fine / coarse, LARGEST_STEP))
    return np.geomspace(coarse, fine, steps + 1).tolist()
