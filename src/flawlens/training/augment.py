"""Sketching a new training sample from one picture, or from a mosaic of four: all that chance decides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flawlens.core.array_types import Floats, Ints, Pixels
from flawlens.core.boxes import area, intersect, sides
from flawlens.core.model_card import PADDING_GREY
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import Recipe

VISIBLE_SHARE = 0.2  # a cut box stays labelled with this much of itself, or of the sample, in view
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True, eq=False)
class Piece:
    """A window on a source picture, zoomed, flipped and recoloured."""

    source: Pixels
    region: tuple[int, int, int, int]  # of the sample
    scale: Floats  # [2]; a point of the source goes to point * scale + offset in the piece
    offset: Floats
    colours: Floats  # [3, 3]
    lift: Floats  # [3]; these shares of the piece's mean are added

    @property
    def size(self) -> tuple[int, int]:
        return self.region[2] - self.region[0], self.region[3] - self.region[1]


@dataclass(frozen=True, eq=False)
class Sketch:
    pieces: Sequence[Piece]
    transposed: bool
    grain: Floats | None  # [height, width, 1]
    boxes: Floats
    class_id: Ints


def compose(
    sources: Sequence[Picture], width: int, height: int, on_defects: float, recipe: Recipe, rng: np.random.Generator
) -> Sketch:
    """A sample of this size. `on_defects` is the chance that a piece is placed so as to show a defect."""
    if len(sources) == 1:
        regions = [(0, 0, width, height)]
    else:
        x, y = (rng.uniform(0.25, 0.75, 2) * (width, height)).astype(int).tolist()
        regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    made = [
        _piece(source, region, rng.random() < on_defects, recipe, rng)
        for source, region in zip(sources, regions, strict=True)
    ]
    pieces, boxes, class_id = zip(*made, strict=True)
    transposed = recipe.quarter_turns and width == height and rng.random() < 0.5  # with the flips, every turn
    grain = rng.uniform(0, recipe.noise) * rng.standard_normal((height, width, 1), np.float32) if recipe.noise else None
    placed = np.concatenate(boxes)
    return Sketch(
        pieces, transposed, grain, placed[:, [1, 0, 3, 2]] if transposed else placed, np.concatenate(class_id)
    )


def _piece(
    source: Picture, region: tuple[int, int, int, int], on_defect: bool, recipe: Recipe, rng: np.random.Generator
) -> tuple[Piece, Floats, Ints]:
    """With its labels, in pixels of the sample."""
    window = sides(np.array(region, np.float64))
    zoom = math.exp(rng.uniform(-math.log(recipe.zoom_out), math.log(recipe.zoom_in)))
    scale = zoom * recipe.stretch ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    offset = _place(source, scale, window, on_defect, recipe.shift, rng)
    flipped = rng.random(2) < (recipe.flip_across, recipe.flip_down)
    scale, offset = np.where(flipped, -scale, scale), np.where(flipped, window - offset, offset)

    moved = np.sort(source.boxes.reshape(-1, 2, 2) * scale + offset + region[:2], axis=1).reshape(-1, 4)
    boxes = intersect(moved, np.array(region, np.float64))
    keep = (area(boxes) >= VISIBLE_SHARE * np.minimum(area(moved), window.prod())) & (sides(boxes) > 0).all(axis=1)
    return Piece(source.pixels, region, scale, offset, *_recolouring(recipe, rng)), boxes[keep], source.class_id[keep]


def _place(
    source: Picture, scale: Floats, window: Floats, on_defect: bool, shift: float, rng: np.random.Generator
) -> Floats:
    """Where the zoomed source's corner goes: it covers the window, or lies inside it, to within the shift."""
    slack = window - scale * source.pixels.shape[1::-1]
    low, high = np.minimum(slack, 0) - shift * window, np.maximum(slack, 0) + shift * window
    if on_defect and len(source.boxes):
        centre = rng.choice(source.boxes).reshape(2, 2).mean(axis=0)
        return np.clip(rng.uniform(0.1, 0.9, 2) * window - centre * scale, low, high)
    return rng.uniform(low, high)


def _recolouring(recipe: Recipe, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Brightness, contrast, saturation, hue and white balance, as one affine map of the colours."""
    brightness, contrast, saturation = 1 + rng.uniform(-1, 1, 3) * (
        recipe.brightness,
        recipe.contrast,
        recipe.saturation,
    )
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    if recipe.hue:  # a turn about the axis of the greys
        turn = rng.uniform(-1, 1) * recipe.hue * math.tau
        mix = cv2.Rodrigues(np.full(3, turn / math.sqrt(3)))[0] @ mix
    gains = np.ones(3)
    if recipe.white_balance:
        gains[::2] += rng.uniform(-1, 1, 2) * recipe.white_balance
    return brightness * contrast * gains[:, None] * mix, brightness * (1 - contrast) * gains


def paint(sketch: Sketch, device: torch.device) -> Tensor:
    """[height, width, 3] in uint8."""
    painter = by_opencv if device.type == "cpu" else lambda piece: by_pytorch(piece, device)
    right, bottom = sketch.pieces[-1].region[2:]
    canvas = torch.empty(bottom, right, 3, dtype=torch.uint8, device=device)
    for piece in sketch.pieces:
        left, top, right, bottom = piece.region
        canvas[top:bottom, left:right] = painter(piece)
    canvas = canvas.transpose(0, 1) if sketch.transposed else canvas
    return canvas if sketch.grain is None else to_bytes(canvas + _sent(sketch.grain, device))


def _sent(array: Pixels | Floats, device: torch.device) -> Tensor:
    """A copy from pinned memory joins the GPU's queue. Any other first waits for that queue to empty."""
    tensor = torch.tensor(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def to_bytes(pixels: Tensor) -> Tensor:
    return pixels.round().clamp(0, 255).to(torch.uint8)


def by_opencv(piece: Piece) -> Tensor:
    # Boxes lie on pixel edges and OpenCV counts pixel centres, hence the halves.
    matrix = np.column_stack([np.diag(piece.scale), piece.offset + piece.scale / 2 - 0.5])
    pixels = cv2.warpAffine(piece.source, matrix, piece.size, borderValue=(PADDING_GREY,) * 3)
    lift = piece.lift * pixels[::8, ::8].mean()
    return torch.from_numpy(cv2.transform(pixels, np.column_stack([piece.colours, lift])))


def by_pytorch(piece: Piece, device: torch.device) -> Tensor:
    """Only the part of the source that shows goes to the device."""
    size, whole = np.array(piece.size), np.array(piece.source.shape[1::-1])
    ends = np.sort((np.stack([0 * size, size]) - piece.offset) / piece.scale, axis=0)
    low = np.clip(np.floor(ends[0]) - 1, 0, whole - 1).astype(int)
    high = np.clip(np.ceil(ends[1]) + 1, low + 1, whole).astype(int)
    source = _sent(piece.source[low[1] : high[1], low[0] : high[0]], device)
    # From the piece to that part, both counted from -1 to 1.
    zoom, shift = size / piece.scale / (high - low), (ends.sum(axis=0) - low - high) / (high - low)
    rows = np.vstack([np.column_stack([np.diag(zoom), shift]), piece.colours, piece.lift], dtype=np.float32)
    matrix, colours, lift = _sent(rows, device).split([2, 3, 1])
    grid = functional.affine_grid(matrix[None], [1, 3, *piece.size[::-1]], align_corners=False)
    sampled = functional.grid_sample(source.permute(2, 0, 1)[None].float() - PADDING_GREY, grid, align_corners=False)
    pixels = sampled[0].permute(1, 2, 0) + PADDING_GREY
    return to_bytes(pixels @ colours.T + lift * pixels[::8, ::8].mean())
