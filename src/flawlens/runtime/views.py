"""Which rectangle of a picture the model is shown: without black bars, and a small region with its surroundings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Ints, Pixels
from flawlens.core.boxes import intersect, sides
from flawlens.core.detections import Detections
from flawlens.core.model_card import Card
from flawlens.core.schemas.findings import Box
from flawlens.runtime.quality import BLACK, glance
from flawlens.runtime.roi import Region
from flawlens.runtime.tiling import Tiling, choose_scales, may_be_shrunk

NARROW = 0.75  # of a tile. A narrower region is unlike the training pictures, unless its surroundings are shown too
IN_REGION = 2  # pixels. A box belongs to a region if it reaches so far into it, or lies wholly in it
BAR_LEVEL = 24  # the lightest grey of a bar. In video, black is often 16
BAR_NOISE = 3  # grey levels. A bar is flat; a shadow is not, and may hide a defect
BAR_RINGING, BRIGHTEST_RINGING = 16, 90  # compression disturbs a bar for so many pixels, up to this grey level
BAR_SAMPLES = 64  # places in each row
LIT_EDGE = 0.3  # the picture starts at the first row that is lit at this share of the most places


class Window(NamedTuple):
    asked: Box  # the status and the findings are of this
    shown: Box  # to the model
    length: int  # the long side from which the scales are chosen
    within_bars: float = 1  # the share of the picture that is not black bars


def windows_to_try(
    pixels: Pixels, card: Card, tile: Tiling, region: Region | None, mm_per_px: float | None
) -> Iterator[Window]:
    """The best first."""
    height, width = pixels.shape[:2]
    for picture in _with_and_without_bars(pixels, card, mm_per_px):
        asked = _shared(region.within(width, height), picture) if region else picture
        if not pixel_count(asked):
            continue
        # A small region is not enlarged beyond the size that the picture, or the training pictures, would give it.
        length = max(*sides_of(asked), min(max(sides_of(picture)), round(card.picture_size.median)))
        share = pixel_count(picture) / (width * height)
        if asked != picture and card.task != "patch_class":
            side, (left, top, right, bottom) = card.input_size / choose_scales(card, length, tile, mm_per_px)[-1], asked
            if min(sides_of(asked)) < NARROW * side and not glance(pixels[top:bottom, left:right]).fault:
                yield Window(asked, _grown(asked, int(side), picture), length, share)
        yield Window(asked, asked, length, share)


def in_region(found: Detections, region: Box) -> Detections:
    """Those that reach into the region, cut to it."""
    cut = intersect(found.xyxy, np.array(region, np.float32))
    reaches = np.all(sides(cut) >= np.minimum(sides(found.xyxy), IN_REGION), axis=1)
    return found.with_boxes(cut)[np.flatnonzero(reaches)]


def sides_of(box: Box) -> tuple[int, int]:
    return max(box[2] - box[0], 0), max(box[3] - box[1], 0)


def pixel_count(box: Box) -> int:
    width, height = sides_of(box)
    return width * height


def within_bars(pixels: Pixels) -> Box:
    """The picture without the black bars that a camera or a converter has put on two opposite sides, or on all."""
    height, width = pixels.shape[:2]
    if max(*pixels[0, 0].tolist(), *pixels[-1, -1].tolist()) > BAR_LEVEL:
        return 0, 0, width, height
    (top, bottom), (left, right) = _bars(pixels), _bars(pixels.transpose(1, 0, 2))
    return left, top, width - right, height - bottom


def _with_and_without_bars(pixels: Pixels, card: Card, mm_per_px: float | None) -> list[Box]:
    """The training pictures may have had the bars too. That is likelier if the picture is too small without them."""
    whole, inner = (0, 0, pixels.shape[1], pixels.shape[0]), within_bars(pixels)
    if inner == whole:
        return [whole]
    length = max(sides_of(inner))
    enlarged = not card.crop_scale and length < max(whole) and may_be_shrunk(card, length, mm_per_px)
    return [whole, inner] if enlarged else [inner, whole]


def _grown(window: Box, side: int, limits: Box) -> Box:
    """The window with as much around it as makes each of its sides this long, within the limits."""

    def span(low: int, high: int, first: int, last: int) -> tuple[int, int]:
        length = min(max(side, high - low), last - first)
        start = min(max((low + high - length) // 2, first), last - length)
        return start, start + length

    (left, right), (top, bottom) = span(*window[::2], *limits[::2]), span(*window[1::2], *limits[1::2])
    return left, top, right, bottom


def _shared(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def _bars(pixels: Pixels) -> tuple[int, int]:
    """The rows of the bars above and below. Black on one side alone is no bar: the file may be cut short."""
    if pixels[0].max() > BRIGHTEST_RINGING:
        return 0, 0
    red, green, blue = pixels[:, :: max(1, pixels.shape[1] // BAR_SAMPLES)].transpose(2, 0, 1)
    lit = np.count_nonzero(np.maximum(np.maximum(red, green), blue) >= int(pixels[0, 0].max()) + BLACK, axis=1)
    above, below = _bar(pixels, lit), _bar(pixels[::-1], lit[::-1])
    return (above, below) if 2 * min(above, below) >= max(above, below) else (0, 0)


def _bar(pixels: Pixels, lit: Ints) -> int:
    """The rows of the bar at the top, or 0. `lit` says for each row at how many places it is not black."""
    rows = int(np.argmax(lit >= LIT_EDGE * lit.max()))
    if not rows or lit[:rows].max() > lit[rows] / 2:  # a bar ends at once, unlike the black around a round part
        return 0
    far, near = pixels[: max(rows - BAR_RINGING, 0)], pixels[max(rows - BAR_RINGING, 0) : rows]
    flat = not far.size or int(far.max()) - int(far.min()) <= BAR_NOISE
    return rows if flat and near.max() <= BRIGHTEST_RINGING else 0
