"""Fitting the out-of-distribution (OOD) limits of a model's card: how unlike its training pictures a tile may be."""

import itertools
import random
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.ood_statistics import Discriminant, Gaussian, OodStatistics
from flawlens.datasets.dataset import Sample
from flawlens.media.corruptions import corrupt_randomly
from flawlens.media.image_ops import pad, rescale
from flawlens.runtime.model import Model
from flawlens.runtime.quality import fine_sharpness, sharpness, tile_sharpness
from flawlens.runtime.scales import MUCH_LARGER
from flawlens.runtime.tiling import mean_embedding

# The OOD limit is MARGIN times the distance that passes these percentages of the tiles.
TRAIN_PERCENTILE, VAL_PERCENTILE, MARGIN = 97, 99, 1.15  # each training tile is scored by a fit that leaves it out
STITCHED_PERCENTILE, STITCHED_MARGIN = 90, 1.25
BLUR_MARGIN = 1.07  # below the sharpness that passes 99 % of the pictures
SOFT_MARGINS = (1.07, 1.02, 1.07)  # for each fine measure. The second is set by benchmarks/gate.py on smeared steel
LEAST_SOFTENING = 1.13  # below the median. Pictures from a rig vary so little that the margins would be too tight

TRAIN_TILES, VAL_TILES = 1000, 500  # at most; fewer are fitted where they are larger than 224 px
FEWEST_TILES = 300  # to fit. Few pictures are used again, flipped and lit otherwise
TILES_OF_A_PICTURE = 8  # at most, besides its coarsest
LIGHT = 0.75  # of the changes of brightness and white balance that training made
FOLDS = 5
SHRUNK_PICTURES = 40  # of the larger training pictures are shrunk, to learn how that looks
STITCHED_HELD_OUT = 80  # stitched tiles that set their limit
WIDEST_SEAM = 0.8  # the blank margin between stitched pictures, as a share of the input


class OodData(NamedTuple):
    """The pictures of a training run, and how training varied them."""

    train: Sequence[Sample]
    val: Sequence[Sample]
    at_input_scale: Sequence[Pixels]  # the training pictures, at the scale that the network saw them in
    quarter_turns: bool
    brightness: float  # the largest change, as a share
    white_balance: float


class _Measured(NamedTuple):
    sample: Sample
    tiles: Floats  # the embeddings of some of them
    sharpness: float
    softest_tile: float
    fine_sharpness: Floats
    mean: Floats  # of the embeddings at its finest scale


def fit_ood(model: Model, data: OodData) -> OodStatistics:
    """The OOD statistics of an exported `model`, whose card has none yet, on the `data` that it was trained with.

    The training batches will not do: their borders and zooms spread the Gaussian until anything passes.
    """
    card, train = model.card, _shuffled(data.train)
    dividing_side = card.picture_size.high / MUCH_LARGER  # between the smaller and the larger training pictures

    def measure(job: tuple[int, Sample], *, varied: bool = True, shrunk: bool = False) -> _Measured:
        number, sample = job
        pixels, rng = sample.read(), np.random.default_rng(number)
        if varied:
            pixels = corrupt_randomly(_varied(pixels, data, rng), card.hardened, "moderate", rng)
        if shrunk:
            pixels = rescale(pixels, rng.uniform(card.picture_size.low, dividing_side) / sample.long_side)
        return _measure(model, sample, pixels, rng)

    wanted = max(FEWEST_TILES, min(TRAIN_TILES, TRAIN_TILES * 224**2 // card.input_size**2))
    fitted = _enough(map_in_order(measure, enumerate(itertools.cycle(train)), cores(), cores()), wanted)
    unvaried = map_in_order(partial(measure, varied=False), enumerate(_shuffled(data.val)), cores())
    validated = _enough(unvaried, VAL_TILES)
    gaussian = _fit_tiles(train, fitted, validated)
    stitched = (
        _fit_stitched(model, data.at_input_scale, max(FEWEST_TILES, wanted // 2)) if model.task.uses_context else None
    )
    statistics = OodStatistics(gaussian, stitched, *_least_sharpness(fitted, validated))

    smaller = [each.mean for each in (*fitted, *validated) if each.sample.long_side <= dividing_side]
    if not (card.crop_scale and smaller and card.picture_size.low < dividing_side):
        return statistics
    larger = itertools.cycle(sample for sample in train if sample.long_side > dividing_side)
    jobs = enumerate(itertools.islice(larger, SHRUNK_PICTURES))
    shrunk = [each.mean for each in map_in_order(partial(measure, shrunk=True), jobs, cores())]
    return replace(statistics, shrunk=Discriminant.fit(np.stack(smaller), np.stack(shrunk), gaussian))


def _measure(model: Model, sample: Sample, pixels: Pixels, rng: np.random.Generator) -> _Measured:
    [prediction] = model.predict([pixels], min_confidence=1, tile=model.task.sample_tiling or "auto")
    assert prediction.coverage is not None
    levels = prediction.coverage.levels
    tiles = list(itertools.chain(*levels))
    kept = (np.arange(len(tiles)) == 0) | (rng.permutation(len(tiles)) < TILES_OF_A_PICTURE)
    return _Measured(
        sample=sample,
        tiles=np.stack([tile.embedding for tile in tiles])[kept],
        sharpness=min(1, *(sharpness(tile.quality for tile in level) for level in levels)),
        softest_tile=min(1, *(tile_sharpness(tile.quality) for tile in tiles)),
        fine_sharpness=np.minimum(fine_sharpness([tile.quality for tile in levels[-1]]), 1),
        mean=mean_embedding(levels[-1]),
    )


def _fit_tiles(train: Sequence[Sample], fitted: Sequence[_Measured], validated: Sequence[_Measured]) -> Gaussian:
    tiles = np.concatenate([each.tiles for each in fitted])
    gaussian = Gaussian.fit(tiles)
    usual = [np.percentile(np.concatenate([gaussian.ood_score(each.tiles) for each in validated]), VAL_PERCENTILE)]
    folds = {sample: place % FOLDS for place, sample in enumerate(train)}
    fold = np.concatenate([np.full(len(each.tiles), folds[each.sample]) for each in fitted])
    if fold.any():  # one picture cannot be left out
        left_out = [Gaussian.fit(tiles[fold != each]).ood_score(tiles[fold == each]) for each in set(fold)]
        usual.append(np.percentile(np.concatenate(left_out), TRAIN_PERCENTILE))
    return _limited(gaussian, MARGIN * float(max(usual)))


def _least_sharpness(*groups: Sequence[_Measured]) -> tuple[float, float, tuple[float, ...]]:
    """Of a picture, of a tile, and by the fine measures. They pass 99 % of each group, and every tile."""
    everything = list(itertools.chain(*groups))
    picture = min(float(np.percentile([each.sharpness for each in group], 1)) for group in groups)
    tile = min(picture, *(each.softest_tile for each in everything))
    fine = np.min([np.percentile([each.fine_sharpness for each in group], 1, axis=0) for group in groups], axis=0)
    usual = np.median([each.fine_sharpness for each in everything], axis=0)
    fine = np.minimum(fine / SOFT_MARGINS, usual / LEAST_SOFTENING)
    return round(picture / BLUR_MARGIN, 3), round(tile / BLUR_MARGIN, 3), tuple(fine.round(3).tolist())


def _varied(pixels: Pixels, data: OodData, rng: np.random.Generator) -> Pixels:
    """Flipped, turned and lit otherwise, but less than training has prepared the model for."""
    pixels = pixels[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    pixels = cv2.transpose(pixels) if data.quarter_turns and rng.random() < 0.5 else pixels
    brightness, red, blue = 1 + LIGHT * rng.uniform(-1, 1, 3) * (
        data.brightness,
        data.white_balance,
        data.white_balance,
    )
    return cv2.transform(pixels, brightness * np.diag([red, 1, blue]))


def _fit_stitched(model: Model, pictures: Sequence[Pixels], count: int) -> Gaussian:
    """From tiles at the meeting of four pictures, half of them with a blank margin between."""
    side = model.card.input_size

    def embed(number: int) -> Floats:
        rng = np.random.default_rng(number)
        margin = int(rng.uniform(0, WIDEST_SEAM) * side) * (number % 2)
        canvas = np.full((2 * side + margin, 2 * side + margin, 3), rng.integers(60, 200), np.uint8)
        for top, left in itertools.product((0, side + margin), repeat=2):
            pixels = pictures[int(rng.integers(len(pictures)))]
            y, x = rng.integers(0, np.maximum(np.subtract(pixels.shape[:2], side), 0) + 1)
            canvas[top : top + side, left : left + side] = pad(pixels[y : y + side, x : x + side], side, mirror=True)
        y, x = rng.integers(0, side + margin, 2)
        return model.engine(canvas[None, y : y + side, x : x + side].copy()).embedding[0]

    tiles = np.stack(list(map_in_order(embed, range(count + STITCHED_HELD_OUT), cores())))
    gaussian = Gaussian.fit(tiles[STITCHED_HELD_OUT:])
    usual = np.percentile(gaussian.ood_score(tiles[:STITCHED_HELD_OUT]), STITCHED_PERCENTILE)
    return _limited(gaussian, STITCHED_MARGIN * float(usual))


def _limited(gaussian: Gaussian, limit: float) -> Gaussian:
    return replace(gaussian, limit=round(limit, 3) or 1.0)


def _shuffled(samples: Sequence[Sample]) -> list[Sample]:
    return random.Random(0).sample(list(samples), len(samples))


def _enough(pictures: Iterable[_Measured], tiles: int) -> list[_Measured]:
    """The first pictures that together have so many tiles."""
    taken = []
    for picture in pictures:
        taken.append(picture)
        tiles -= len(picture.tiles)
        if tiles <= 0:
            break
    return taken
