"""Data augmentation: mosaic, zoom, flips, turns, colour and noise.

`random_params` draws all the random numbers and moves the labels. `apply_params` then makes the pixels, with OpenCV on
a CPU and with PyTorch on a GPU. Under DDP every process draws the whole batch, and makes only its own pixels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import area, intersect, sides
from flawlens.core.detections import Detections
from flawlens.core.model_card import PADDING_GREY
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import Recipe

VISIBLE_SHARE = 0.2  # a cut box stays labelled with this much of itself, or of the crop, in view
_LUMA = np.array([0.299, 0.587, 0.114])

Region = tuple[int, int, int, int]  # left, top, right and bottom, in pixels of the sample


@dataclass(frozen=True, eq=False)
class CropParams:
    """How one source picture is zoomed, flipped and recoloured to fill a region of the sample."""

    source: Pixels
    region: Region
    scale: Floats  # [2]; a point of the source goes to point * scale + offset in the crop
    offset: Floats
    colour_matrix: Floats  # [3, 3]
    colour_bias: Floats  # [3]; these shares of the crop's mean are added

    @property
    def size(self) -> tuple[int, int]:
        """The crop's width and height, in pixels."""
        return self.region[2] - self.region[0], self.region[3] - self.region[1]


@dataclass(frozen=True, eq=False)
class AugmentParams:
    """One training sample, before its pixels are made."""

    crops: Sequence[CropParams]  # one, or four for a mosaic
    transposed: bool
    noise: Floats | None  # [height, width, 1], in grey levels
    labels: Detections  # in pixels of the sample


def random_params(
    sources: Sequence[Picture], width: int, height: int, on_defects: float, recipe: Recipe, rng: np.random.Generator
) -> AugmentParams:
    """Draw a sample of `width` x `height` pixels from one source, or a mosaic from four, within the `recipe`'s ranges.

    `on_defects` is the probability that a crop is placed on a defect.
    """
    if len(sources) == 1:
        regions = [(0, 0, width, height)]
    else:
        x, y = (rng.uniform(0.25, 0.75, 2) * (width, height)).astype(int).tolist()
        regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    crops = [
        _random_crop(source, region, rng.random() < on_defects, recipe, rng)
        for source, region in zip(sources, regions, strict=True)
    ]
    labels = Detections.concatenate([_labels_in(crop, each.labels) for crop, each in zip(crops, sources, strict=True)])
    transposed = recipe.quarter_turns and width == height and rng.random() < 0.5  # with the flips, every turn
    if transposed:
        labels = labels.with_boxes(labels.xyxy[:, [1, 0, 3, 2]])
    noise = rng.uniform(0, recipe.noise) * rng.standard_normal((height, width, 1), np.float32) if recipe.noise else None
    return AugmentParams(crops, transposed, noise, labels)


def _random_crop(
    source: Picture, region: Region, on_defect: bool, recipe: Recipe, rng: np.random.Generator
) -> CropParams:
    window = sides(np.array(region, np.float64))
    zoom = math.exp(rng.uniform(-math.log(recipe.zoom_out), math.log(recipe.zoom_in)))
    scale = zoom * recipe.stretch ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    # The zoomed source covers the window, or lies inside it, to within the shift.
    slack, shift = window - scale * source.pixels.shape[1::-1], recipe.shift * window
    low, high = np.minimum(slack, 0) - shift, np.maximum(slack, 0) + shift
    if on_defect and len(source.labels):
        centre = rng.choice(source.labels.xyxy).reshape(2, 2).mean(axis=0)
        offset = np.clip(rng.uniform(0.1, 0.9, 2) * window - centre * scale, low, high)
    else:
        offset = rng.uniform(low, high)
    flipped = rng.random(2) < (recipe.flip_horizontal, recipe.flip_vertical)
    scale, offset = np.where(flipped, -scale, scale), np.where(flipped, window - offset, offset)
    return CropParams(source.pixels, region, scale, offset, *_colour_jitter(recipe, rng))


def _labels_in(crop: CropParams, labels: Detections) -> Detections:
    """The source's labels that stay visible, in pixels of the sample."""
    region = np.array(crop.region, np.float64)
    corners = labels.xyxy.reshape(-1, 2, 2) * crop.scale + crop.offset + region[:2]
    moved = np.sort(corners, axis=1).reshape(-1, 4)  # a flip swaps two edges
    clipped = intersect(moved, region)
    visible = area(clipped) >= VISIBLE_SHARE * np.minimum(area(moved), math.prod(crop.size))
    return labels.with_boxes(clipped)[visible & (sides(clipped) > 0).all(axis=1)]


def _colour_jitter(recipe: Recipe, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Brightness, contrast, saturation, hue and white balance, as one matrix and one bias."""
    ranges = recipe.brightness, recipe.contrast, recipe.saturation
    brightness, contrast, saturation = 1 + rng.uniform(-1, 1, 3) * ranges
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    if recipe.hue:  # a rotation about the axis of the greys
        angle = rng.uniform(-1, 1) * recipe.hue * math.tau
        mix = cv2.Rodrigues(np.full(3, angle / math.sqrt(3)))[0] @ mix
    gains = np.ones(3)
    if recipe.white_balance:
        gains[::2] += rng.uniform(-1, 1, 2) * recipe.white_balance
    return brightness * contrast * gains[:, None] * mix, brightness * (1 - contrast) * gains


def apply_params(params: AugmentParams, device: torch.device) -> Tensor:
    """The pixels [height, width, 3] of the sample that `params` describe, in uint8 on the `device`."""
    width, height = params.crops[-1].region[2:]
    canvas = torch.empty(height, width, 3, dtype=torch.uint8, device=device)
    for crop in params.crops:
        left, top, right, bottom = crop.region
        canvas[top:bottom, left:right] = warp_opencv(crop) if device.type == "cpu" else warp_pytorch(crop, device)
    if params.transposed:
        canvas = canvas.transpose(0, 1)
    return canvas if params.noise is None else to_uint8(canvas + _to_device(params.noise, device))


def warp_opencv(crop: CropParams) -> Tensor:
    """The pixels [height, width, 3] of a `crop`, in uint8. On a CPU this is faster than `warp_pytorch`."""
    # Boxes lie on pixel edges and OpenCV counts pixel centres, hence the halves.
    matrix = np.column_stack([np.diag(crop.scale), crop.offset + crop.scale / 2 - 0.5])
    pixels = cv2.warpAffine(crop.source, matrix, crop.size, borderValue=(PADDING_GREY,) * 3)
    bias = crop.colour_bias * pixels[::8, ::8].mean()
    return torch.from_numpy(cv2.transform(pixels, np.column_stack([crop.colour_matrix, bias])))


def warp_pytorch(crop: CropParams, device: torch.device) -> Tensor:
    """The same as `warp_opencv`, on the `device`. Only the visible part of the source is copied there."""
    size, source_size = np.array(crop.size), np.array(crop.source.shape[1::-1])
    ends = np.sort((np.stack([0 * size, size]) - crop.offset) / crop.scale, axis=0)
    low = np.clip(np.floor(ends[0]) - 1, 0, source_size - 1).astype(int)
    high = np.clip(np.ceil(ends[1]) + 1, low + 1, source_size).astype(int)
    source = _to_device(crop.source[low[1] : high[1], low[0] : high[0]], device)
    # From the crop to that part, both counted from -1 to 1.
    zoom, shift = size / crop.scale / (high - low), (ends.sum(axis=0) - low - high) / (high - low)
    rows = np.vstack([np.column_stack([np.diag(zoom), shift]), crop.colour_matrix, crop.colour_bias], dtype=np.float32)
    affine, colour_matrix, colour_bias = _to_device(rows, device).split([2, 3, 1])
    grid = functional.affine_grid(affine[None], [1, 3, *crop.size[::-1]], align_corners=False)
    sampled = functional.grid_sample(source.permute(2, 0, 1)[None].float() - PADDING_GREY, grid, align_corners=False)
    pixels = sampled[0].permute(1, 2, 0) + PADDING_GREY
    return to_uint8(pixels @ colour_matrix.T + colour_bias * pixels[::8, ::8].mean())


def to_uint8(pixels: Tensor) -> Tensor:
    """Round float `pixels`, and clip them to 0 to 255."""
    return pixels.round().clamp(0, 255).to(torch.uint8)


def _to_device(array: Pixels | Floats, device: torch.device) -> Tensor:
    """A copy from pinned memory joins the GPU's queue. Any other first waits for that queue to empty."""
    tensor = torch.tensor(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
