"""Training batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flawlens.core.detections import Detections
from flawlens.core.model_card import STRIDE
from flawlens.media.corruptions import corrupt_randomly
from flawlens.training.augment import AugmentParams, apply_params, random_params, to_uint8
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import Recipe

CROPS_ON_DEFECTS = 0.6  # placed at random, most crops of a large photo would show no defect
MOST_CROPS = 8  # from one picture in an epoch
WHOLE_SHARE = 0.3  # of the samples, when whole pictures and crops are mixed
CPU = torch.device("cpu")


@dataclass
class Batch:
    """The pixels and labels of one step. Under DDP, this process's shard of them."""

    pixels: Tensor  # [B, H, W, 3] uint8
    boxes: Tensor  # [B, M, 4] as xyxy in pixels, padded with empty boxes
    class_id: Tensor  # [B, M], padded with -1
    seed: int = 0  # for whatever else the step draws at random
    shard_start: int = 0  # the index of the first sample in the batch of all processes

    def to(self, device: torch.device) -> "Batch":
        """The same batch on the `device`."""
        pixels, boxes, class_id = (each.to(device) for each in (self.pixels, self.boxes, self.class_id))
        return replace(self, pixels=pixels, boxes=boxes, class_id=class_id)

    def normalised_boxes(self) -> Tensor:
        """The boxes [B, M, 4] as shares of the width and the height."""
        height, width = self.pixels.shape[1:3]
        return self.boxes / self.boxes.new_tensor([width, height, width, height])


class Batches:
    """The endless series of augmented batches from the pictures to show `whole` and those to be `cropped`.

    A batch's long side is `side` pixels. Unless it must be `square`, the other is as short as the pictures allow.
    """

    def __init__(
        self, whole: list[Picture], cropped: list[Picture], side: int, recipe: Recipe, seed: int, square: bool = False
    ) -> None:
        self.whole, self.cropped, self.recipe, self.seed = whole, cropped, recipe, seed
        shapes = np.array([picture.pixels.shape[:2] for picture in cropped or whole])
        largest = STRIDE * np.ceil(shapes.max(axis=0) / STRIDE).astype(int)
        self.height, self.width = np.minimum(largest, side).tolist()
        if square:
            self.height = self.width = side
        self.picture_count = len(shapes)
        # An epoch shows each picture once or, in crops, about as many pixels as it has.
        views = np.clip(np.median(shapes.prod(axis=1)) / (self.height * self.width), 1, MOST_CROPS)
        self.per_epoch = math.ceil(self.picture_count * views / recipe.batch_size)

    def at(self, step: int, progress: float, device: torch.device = CPU, shard: slice = slice(0, None)) -> Batch:
        """The `shard` of the batch of this `step`, with its pixels on the `device`.

        `progress` is the share of the run that is done. It ends mosaic and mixup.
        """
        recipe, rng = self.recipe, np.random.default_rng([self.seed, 0, step])
        mosaic = recipe.mosaic if progress < recipe.mosaic_until else 0
        samples = [self._draw_sample(index, mosaic, rng) for index in self._indices(step)]
        rows, sample_rngs = range(len(samples))[shard], rng.spawn(len(samples))
        mixup = progress < recipe.mixup_until and rng.random() < recipe.mixup
        partners = [(row - 1) % len(samples) for row in rows] if mixup else []
        rendered = {row: self._render(samples[row], device, sample_rngs[row]) for row in {*rows, *partners}}
        pixels, labels = torch.stack([rendered[row] for row in rows]), [each.labels for each in samples]
        if mixup:  # each sample is blended with the one before it
            others = torch.stack([rendered[row] for row in partners])
            pixels = to_uint8(others.float().lerp(pixels.float(), rng.uniform(0.45, 0.55)))
            labels = [Detections.concatenate([own, labels[row - 1]]) for row, own in enumerate(labels)]
        boxes, class_id = _collate(labels)
        # A square sample is turned on its own. Others must all have one shape, so they are turned together.
        if recipe.quarter_turns and self.width != self.height and rng.random() < 0.5:
            pixels, boxes = pixels.transpose(1, 2).contiguous(), boxes[..., [1, 0, 3, 2]]
        return Batch(pixels, boxes[shard], class_id[shard], int(rng.integers(2**62)), rows.start)

    def _draw_sample(self, index: int, mosaic: float, rng: np.random.Generator) -> AugmentParams:
        crop = bool(self.cropped) and not (self.whole and rng.random() < WHOLE_SHARE)
        others = rng.integers(self.picture_count, size=3).tolist() if rng.random() < mosaic else []
        sources = [(self.cropped if crop else self.whole)[each] for each in [index, *others]]
        on_defects = CROPS_ON_DEFECTS if crop or others else 0
        return random_params(sources, self.width, self.height, on_defects, self.recipe, rng)

    def _render(self, sample: AugmentParams, device: torch.device, rng: np.random.Generator) -> Tensor:
        pixels = apply_params(sample, device)
        if not self.recipe.harden:
            return pixels
        side = max(sample.crops[0].source.shape[:2])
        corrupted = corrupt_randomly(pixels.cpu().numpy(), self.recipe.harden, "severe", rng, side)
        return torch.from_numpy(corrupted).to(device)

    def _indices(self, step: int) -> list[int]:
        """The next pictures of an endless series of shuffles."""
        first, count = step * self.recipe.batch_size, self.picture_count
        places = [divmod(position, count) for position in range(first, first + self.recipe.batch_size)]
        shuffles = {shuffle for shuffle, _ in places}
        orders = {shuffle: np.random.default_rng([self.seed, 1, shuffle]).permutation(count) for shuffle in shuffles}
        return [int(orders[shuffle][place]) for shuffle, place in places]


def _collate(labels: list[Detections]) -> tuple[Tensor, Tensor]:
    boxes = np.zeros((len(labels), max(1, *map(len, labels)), 4), np.float32)
    class_id = np.full(boxes.shape[:2], -1, np.int64)
    for row, each in enumerate(labels):
        boxes[row, : len(each)], class_id[row, : len(each)] = each.xyxy, each.class_id
    return torch.from_numpy(boxes), torch.from_numpy(class_id)
