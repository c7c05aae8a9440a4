"""Recording what the training pictures look like to the exported model, and how far good pictures stray from that."""

import itertools
import random
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.ood_statistics import Discriminant, Familiar, Gaussian
from flawlens.core.parallel import cores, map_in_order
from flawlens.core.steps import finish
from flawlens.datasets.dataset import Sample
from flawlens.media.corruptions import spoil_some
from flawlens.media.image_ops import pad, rescale
from flawlens.runtime.model import Detector
from flawlens.runtime.quality import fine_sharpness, sharpness, tile_sharpness
from flawlens.runtime.tiling import MUCH_LARGER, choose_scales, mean_embedding
from flawlens.training.batches import Batches
from flawlens.training.pictures import Picture
from flawlens.training.recipes import Recipe

FITTED, VALIDATED = 1000, 500  # tiles at most; fewer are fitted where they are larger than 224 px
FEWEST = 300  # tiles to fit. Few pictures are used again, flipped and lit otherwise
LIGHT = 0.75  # of the changes of brightness and white balance that training made
MOST_OF_ONE = 8  # tiles from a picture, besides its coarsest
FOLDS = 5
SHRUNK = 40  # of the larger training pictures are shrunk, to learn how that looks
HELD_OUT, WIDEST_MARGIN = 80, 0.8  # stitched tiles that set their limit; a share of the input
MARGIN, STITCHED_MARGIN, BLUR_MARGIN = 1.15, 1.25, 1.07
SOFT_MARGINS = (1.07, 1.02, 1.07)  # for each fine measure. The second is set by benchmarks/gate.py on smeared steel
LEAST_SOFTENING = 1.13  # below the median. Pictures from a rig vary so little that the margins would be too tight


class _Seen(NamedTuple):
    sample: Sample
    tiles: Floats  # the embeddings of some of them
    sharpness: float
    softest_tile: float
    fine_sharpness: Floats
    mean: Floats  # of the embeddings at its finest scale


def fit_familiar(detector: Detector, batches: Batches, train: Sequence[Sample], val: Sequence[Sample]) -> Familiar:
    """The limit passes 99 % of the validation tiles, and 97 % of the training tiles when each is left out.

    The training batches will not do: their borders and zooms spread the Gaussian until anything passes.
    """
    card, pictures = detector.card, batches.cropped or batches.whole
    dividing_size = card.picture_size.high / MUCH_LARGER  # between the smaller and the larger training pictures

    def see(job: tuple[int, Sample], *, varied: bool = True, shrunk: bool = False) -> _Seen:
        number, sample = job
        pixels, rng = sample.read(), np.random.default_rng(number)
        if varied:
            pixels = spoil_some(_varied(pixels, batches.recipe, rng), card.hardened, "moderate", rng)
        if shrunk:
            pixels = rescale(pixels, rng.uniform(card.picture_size.low, dividing_size) / sample.long_side)
        scales = choose_scales(card, max(pixels.shape[:2]), "off" if (card.task == "patch_class") else "auto")
        levels = finish(detector.look_at(pixels, scales, 1))[1].levels
        tiles = np.stack([view.embedding for level in levels for view in level])
        kept = (np.arange(len(tiles)) == 0) | (rng.permutation(len(tiles)) < MOST_OF_ONE)
        softest = min(sharpness(view.verdict for view in level) for level in levels)
        softest_tile = min(tile_sharpness(view.verdict) for level in levels for view in level)
        fine = np.minimum(fine_sharpness([view.verdict for view in levels[-1]]), 1)
        return _Seen(sample, tiles[kept], min(softest, 1), min(softest_tile, 1), fine, mean_embedding(levels[-1]))

    wanted = max(FEWEST, min(FITTED, FITTED * 224**2 // card.input_size**2))
    fitted = _enough(map_in_order(see, enumerate(itertools.cycle(_shuffled(train))), cores(), cores()), wanted)
    validated = _enough(map_in_order(partial(see, varied=False), enumerate(_shuffled(val)), cores()), VALIDATED)
    tiles = np.concatenate([each.tiles for each in fitted])
    gaussian = Gaussian.of(tiles)

    folds = {sample: place % FOLDS for place, sample in enumerate(_shuffled(train))}
    fold = np.concatenate([np.full(len(each.tiles), folds[each.sample]) for each in fitted])
    left_out = [Gaussian.of(tiles[fold != each]).strangeness(tiles[fold == each]) for each in set(fold) if fold.any()]
    unseen = [gaussian.strangeness(each.tiles) for each in validated]
    usual = max(
        float(np.percentile(np.concatenate(each), share)) for each, share in ((left_out, 97), (unseen, 99)) if each
    )
    stitched = None if (card.task == "patch_class") else _fit_stitched(detector, pictures, max(FEWEST, wanted // 2))
    familiar = Familiar(_limited(gaussian, MARGIN * usual), stitched, *_least_sharpness(fitted, validated))

    smaller = [each.mean for each in (*fitted, *validated) if each.sample.long_side <= dividing_size]
    if not (card.crop_scale and smaller and card.picture_size.low < dividing_size):
        return familiar
    larger = itertools.cycle(sample for sample in _shuffled(train) if sample.long_side > dividing_size)
    jobs = enumerate(itertools.islice(larger, SHRUNK))
    shrunk = [each.mean for each in map_in_order(partial(see, shrunk=True), jobs, cores())]
    return replace(familiar, shrunk=Discriminant.of(np.stack(smaller), np.stack(shrunk), gaussian))


def _least_sharpness(*groups: Sequence[_Seen]) -> tuple[float, float, tuple[float, ...]]:
    """Of a picture, of a tile, and by the fine measures. They pass 99 % of each group, and every tile."""
    picture = min(float(np.percentile([each.sharpness for each in seen], 1)) for seen in groups)
    tile = min(picture, *(each.softest_tile for seen in groups for each in seen))
    fine = np.min([np.percentile([each.fine_sharpness for each in seen], 1, axis=0) for seen in groups], axis=0)
    usual = np.median([each.fine_sharpness for seen in groups for each in seen], axis=0)
    fine = np.minimum(fine / SOFT_MARGINS, usual / LEAST_SOFTENING)
    return round(picture / BLUR_MARGIN, 3), round(tile / BLUR_MARGIN, 3), tuple(fine.round(3).tolist())


def _varied(pixels: Pixels, recipe: Recipe, rng: np.random.Generator) -> Pixels:
    """Flipped, turned and lit otherwise, but less than training has prepared the model for."""
    pixels = pixels[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    pixels = cv2.transpose(pixels) if recipe.quarter_turns and rng.random() < 0.5 else pixels
    brightness, red, blue = 1 + LIGHT * rng.uniform(-1, 1, 3) * (recipe.brightness, *[recipe.white_balance] * 2)
    return cv2.transform(pixels, brightness * np.diag([red, 1, blue]))


def _fit_stitched(detector: Detector, pictures: Sequence[Picture], count: int) -> Gaussian:
    """From tiles at the meeting of four pictures, half of them with a blank margin between."""
    side = detector.card.input_size

    def embed(number: int) -> Floats:
        rng = np.random.default_rng(number)
        margin = int(rng.uniform(0, WIDEST_MARGIN) * side) * (number % 2)
        canvas = np.full((2 * side + margin, 2 * side + margin, 3), rng.integers(60, 200), np.uint8)
        for top, left in itertools.product((0, side + margin), repeat=2):
            pixels = pictures[int(rng.integers(len(pictures)))].pixels
            y, x = rng.integers(0, np.maximum(np.subtract(pixels.shape[:2], side), 0) + 1)
            canvas[top : top + side, left : left + side] = pad(pixels[y : y + side, x : x + side], side, mirror=True)
        y, x = rng.integers(0, side + margin, 2)
        return detector.engine(canvas[None, y : y + side, x : x + side].copy()).embedding[0]

    tiles = np.stack(list(map_in_order(embed, range(count + HELD_OUT), cores())))
    gaussian = Gaussian.of(tiles[HELD_OUT:])
    return _limited(gaussian, STITCHED_MARGIN * float(np.percentile(gaussian.strangeness(tiles[:HELD_OUT]), 90)))


def _limited(gaussian: Gaussian, limit: float) -> Gaussian:
    return replace(gaussian, limit=round(limit, 3) or 1.0)


def _shuffled(samples: Sequence[Sample]) -> list[Sample]:
    return random.Random(0).sample(list(samples), len(samples))


def _enough(pictures: Iterable[_Seen], wanted: int) -> list[_Seen]:
    taken = []
    for picture in pictures:
        taken.append(picture)
        if (wanted := wanted - len(picture.tiles)) <= 0:
            break
    return taken
