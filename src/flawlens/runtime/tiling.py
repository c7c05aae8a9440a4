"""Cutting a picture into overlapping tiles, and running a batch of tiles through the network."""

import itertools
import math
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import sides
from flawlens.core.detections import Detections
from flawlens.core.schemas.findings import Box
from flawlens.media.image_ops import rescale
from flawlens.runtime.engines.interface import Engine, Outputs
from flawlens.runtime.nms import best_score
from flawlens.runtime.quality import TileQuality, check_quality, pixel_stats
from flawlens.runtime.tasks import Task


class Tile(NamedTuple):
    """A tile that is still to be run."""

    level: Pixels  # the picture, shrunk to this scale. It is never enlarged, so that it cannot grow in memory
    box: Box  # the tile, in pixels of the level
    scale: float
    to_picture: tuple[float, float]  # the picture's pixels to one of the level, across and down
    origin: tuple[int, int]  # where the level starts in the picture
    min_confidence: float
    may_be_stitched: bool


@dataclass(frozen=True, eq=False)
class TileResult:
    """What the model saw in one tile. All boxes are in pixels of the picture."""

    window: Floats  # [4], the tile itself
    scale: float
    found: Detections
    quality: TileQuality = field(default_factory=TileQuality)
    embedding: Floats = field(default_factory=lambda: np.zeros(0))
    faint_score: float = 0  # if nothing was strong enough for `found`, the highest confidence

    @property
    def side(self) -> float:
        """The tile's long side, in pixels of the picture."""
        return float(sides(self.window).max())


Level = Sequence[TileResult]  # the tiles of one scale


def plan_tiles(pixels: Pixels, shown: Box, scales: Sequence[float], task: Task, min_confidence: float) -> list[Tile]:
    """The tiles that cover the part `shown` of a picture at each of `scales`, in the order of the scales."""
    side, part = task.card.input_size, pixels[shown[1] : shown[3], shown[0] : shown[2]]
    height, width = part.shape[:2]
    tiles = []
    for scale in scales:
        level = rescale(part, min(scale, 1))
        to_picture = width / level.shape[1], height / level.shape[0]
        may_be_stitched = scale == scales[-1] and needs_tiles(max(width, height), scale, side)
        rows, columns = (_spans(length, round(side / max(scale, 1)), task.overlap) for length in level.shape[:2])
        tiles += [
            Tile(level, (left, top, right, bottom), scale, to_picture, shown[:2], min_confidence, may_be_stitched)
            for (top, bottom), (left, right) in itertools.product(rows, columns)
        ]
    return tiles


def needs_tiles(long_side: int, scale: float, input_size: int) -> bool:
    """Whether a picture of `long_side` pixels, at `scale`, is longer than the network's `input_size`."""
    return long_side * scale > input_size + 0.5


def run_tiles(
    engine: Engine, task: Task, tiles: Sequence[Tile], cancel: threading.Event | None = None
) -> list[TileResult]:
    """Run a batch of `tiles`, one stage at a time, and return a result for each. Raises CancelledError on `cancel`."""
    crops = [crop_tile(tile.level, tile.box, max(tile.scale, 1), task.card.input_size) for tile in tiles]
    stats = [pixel_stats(crop) for crop in crops]
    inputs = [task.pad(crop) for crop in crops]
    outputs = []
    for pixels in inputs:
        if cancel and cancel.is_set():
            raise CancelledError
        outputs.append(engine(pixels[None]))
    return [_decode(task, *each) for each in zip(tiles, crops, stats, outputs, strict=True)]


def crop_tile(pixels: Pixels, box: Sequence[int], scale: float, input_size: int) -> Pixels:
    """The part `box` of a picture at `scale`, but no longer than `input_size` pixels."""
    left, top, right, bottom = box
    return rescale(pixels[top:bottom, left:right], min(scale, input_size / max(right - left, bottom - top)))


def mean_embedding(level: Level) -> Floats:
    """The mean [features] over the tiles of a `level`."""
    return np.mean([tile.embedding for tile in level], axis=0)


def _decode(task: Task, tile: Tile, crop: Pixels, stats: TileQuality, outputs: Outputs) -> TileResult:
    height, width = crop.shape[:2]
    left, top, right, bottom = tile.box
    embedding, best = outputs.embedding[0], best_score(outputs, width, height)
    quality = check_quality(stats, crop, embedding, task.card, tile.may_be_stitched)
    if best >= tile.min_confidence:
        found = task.decode(outputs, width, height, tile.min_confidence)
    else:  # as in most tiles
        found = Detections.none(task.card.classes)
    found = found.transform(((right - left) / width, (bottom - top) / height), (left, top))
    found = found.transform(tile.to_picture, tile.origin)
    window = np.array(tile.box, np.float32) * np.array(tile.to_picture * 2, np.float32)
    window += tile.origin * 2
    return TileResult(window, tile.scale, found, quality, embedding, 0 if len(found) else best)


def _spans(length: int, side: int, overlap: float) -> list[tuple[int, int]]:
    """The start and the end of each tile along one axis."""
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - side) / (side * (1 - overlap))) + 1
    starts = (round(index * (length - side) / (count - 1)) for index in range(count))
    return [(start, start + side) for start in starts]
