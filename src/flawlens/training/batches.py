"""Training batches. Each is a function of the seed and its step alone, so a resumed run sees the same ones."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flawlens.core.model_card import STRIDE
from flawlens.media.corruptions import corrupt_randomly
from flawlens.training.augment import Sketch, compose, paint, to_bytes
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import Recipe

CROPS_ON_DEFECTS = 0.6  # left to chance, most crops of a large photo would show none
MOST_CROPS = 8  # from one picture in an epoch
CPU = torch.device("cpu")
WHOLE_SHARE = 0.3  # of the samples, when whole pictures and crops are mixed


@dataclass
class Batch:
    pixels: Tensor  # [B, H, W, 3] uint8
    boxes: Tensor  # [B, M, 4], padded with empty boxes
    class_id: Tensor  # [B, M], padded with -1
    seed: int = 0  # for whatever else the step draws at random
    first: int = 0  # where these samples start in the batch of the whole team

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.pixels.to(device), self.boxes.to(device), self.class_id.to(device), self.seed, self.first)

    def shares(self) -> Tensor:
        """The boxes as shares of the width and the height."""
        return self.boxes / self.boxes.new_tensor(self.pixels.shape[2:0:-1] * 2)


class Batches:
    def __init__(
        self,
        whole: list[Picture],
        cropped: list[Picture],
        side: int,
        recipe: Recipe,
        seed: int,
        *,
        square: bool = False,
    ) -> None:
        """`side` is the long side of a batch. Unless it must be square, the other is as short as the pictures allow."""
        self.whole, self.cropped, self.recipe, self.seed = whole, cropped, recipe, seed
        shapes = np.array([picture.pixels.shape[:2] for picture in cropped or whole])
        self.height, self.width = np.minimum(-(-shapes.max(axis=0) // STRIDE) * STRIDE, side).tolist()
        if square:
            self.height = self.width = side
        self.pictures = len(shapes)
        # An epoch shows each picture once or, in crops, about as many pixels as it has.
        views = np.clip(np.median(shapes.prod(axis=1)) / (self.height * self.width), 1, MOST_CROPS)
        self.per_epoch = math.ceil(self.pictures * views / recipe.batch_size)

    def at(self, step: int, progress: float, device: torch.device = CPU, part: slice = slice(0, None)) -> Batch:
        """All of it is sketched, and `part` is painted, on the device."""
        rng = np.random.default_rng([self.seed, 0, step])
        mosaic = self.recipe.mosaic if progress < self.recipe.mosaic_until else 0
        samples = []
        for index in self._indices(step):
            crop = bool(self.cropped) and not (self.whole and rng.random() < WHOLE_SHARE)
            others = rng.integers(self.pictures, size=3).tolist() if rng.random() < mosaic else []
            sources = [(self.cropped if crop else self.whole)[each] for each in [index, *others]]
            on_defects = CROPS_ON_DEFECTS if crop or others else 0
            samples.append(compose(sources, self.width, self.height, on_defects, self.recipe, rng))
        places, own_rngs = range(len(samples))[part], rng.spawn(len(samples))
        mixed = progress < self.recipe.mixup_until and rng.random() < self.recipe.mixup  # each over the one before it
        painted = {
            place: self._painted(samples[place], device, own_rngs[place])
            for place in {each % len(samples) for each in range(places.start - mixed, places.stop)}
        }
        pixels, layers = torch.stack([painted[place] for place in places]), [[each] for each in samples]
        if mixed:
            under = torch.stack([painted[(place - 1) % len(samples)] for place in places])
            pixels = to_bytes(under.float().lerp(pixels.float(), rng.uniform(0.45, 0.55)))
            layers = [[sample, samples[index - 1]] for index, sample in enumerate(samples)]
        boxes, class_id = _collate(layers)
        # A square sample is turned on its own. Others must all have one shape, so they are turned together.
        if self.recipe.quarter_turns and self.width != self.height and rng.random() < 0.5:
            pixels, boxes = pixels.transpose(1, 2).contiguous(), boxes[..., [1, 0, 3, 2]]
        return Batch(pixels, boxes[part], class_id[part], int(rng.integers(2**62)), places.start)

    def _painted(self, sample: Sketch, device: torch.device, rng: np.random.Generator) -> Tensor:
        pixels, side = paint(sample, device), max(sample.pieces[0].source.shape[:2])
        if not self.recipe.harden:
            return pixels
        return torch.from_numpy(corrupt_randomly(pixels.cpu().numpy(), self.recipe.harden, "severe", rng, side)).to(
            device
        )

    def _indices(self, step: int) -> list[int]:
        """The next pictures of an endless series of shuffles."""
        first = step * self.recipe.batch_size
        places = [divmod(position, self.pictures) for position in range(first, first + self.recipe.batch_size)]
        laps = {lap for lap, _ in places}
        orders = {lap: np.random.default_rng([self.seed, 1, lap]).permutation(self.pictures) for lap in laps}
        return [int(orders[lap][place]) for lap, place in places]


def _collate(samples: list[list[Sketch]]) -> tuple[Tensor, Tensor]:
    """The boxes and classes. A sample has the labels of all its layers."""
    counts = [sum(len(layer.boxes) for layer in layers) for layers in samples]
    boxes = np.zeros((len(samples), max(1, *counts), 4), np.float32)
    class_id = np.full(boxes.shape[:2], -1, np.int64)
    for row, (layers, count) in enumerate(zip(samples, counts, strict=True)):
        boxes[row, :count] = np.concatenate([layer.boxes for layer in layers])
        class_id[row, :count] = np.concatenate([layer.class_id for layer in layers])
    return torch.from_numpy(boxes), torch.from_numpy(class_id)
