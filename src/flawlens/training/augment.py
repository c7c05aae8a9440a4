"""Making a new training sample from one picture, or from a mosaic of four."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.boxes import area, intersect, sides
from flawlens.core.card import PADDING_GREY
from flawlens.training.pictures import Picture
from flawlens.training.recipes import Recipe

VISIBLE_SHARE = 0.2  # a cut box stays labelled with this much of itself, or of the sample, in view
_LUMA = np.array([0.299, 0.587, 0.114])


def compose(
    sources: Sequence[Picture], width: int, height: int, on_defects: float, recipe: Recipe, rng: np.random.Generator
) -> Picture:
    """A sample of this size. `on_defects` is the chance that a piece is placed so as to show a defect."""
    if len(sources) == 1:
        regions = [(0, 0, width, height)]
    else:
        x, y = (rng.uniform(0.25, 0.75, 2) * (width, height)).astype(int).tolist()
        regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    canvas: Pixels = np.empty((height, width, 3), np.uint8)
    boxes, class_id = [], []
    for source, (left, top, right, bottom) in zip(sources, regions, strict=True):
        piece = _piece(source, right - left, bottom - top, rng.random() < on_defects, recipe, rng)
        canvas[top:bottom, left:right] = piece.pixels
        boxes.append(piece.boxes + np.array([left, top, left, top]))
        class_id.append(piece.class_id)
    placed = np.concatenate(boxes)
    if recipe.quarter_turns and width == height and rng.random() < 0.5:  # with the flips, this gives every turn
        canvas, placed = cv2.transpose(canvas), placed[:, [1, 0, 3, 2]]
    if recipe.noise:
        grain = rng.uniform(0, recipe.noise) * rng.standard_normal((height, width, 1), np.float32)
        canvas = np.clip(canvas + grain + 0.5, 0, 255).astype(np.uint8)
    return Picture(canvas, placed, np.concatenate(class_id))


def blend(first: Picture, second: Picture, share: float) -> Picture:
    """Mixup: one sample laid over another, with the labels of both."""
    pixels = cv2.addWeighted(first.pixels, share, second.pixels, 1 - share, 0)
    return Picture(pixels, np.vstack([first.boxes, second.boxes]), np.append(first.class_id, second.class_id))


def _piece(
    source: Picture, width: int, height: int, on_defect: bool, recipe: Recipe, rng: np.random.Generator
) -> Picture:
    """A window on the source, zoomed, flipped and recoloured."""
    window = np.array([width, height], np.float64)
    zoom = math.exp(rng.uniform(-math.log(recipe.zoom_out), math.log(recipe.zoom_in)))
    scale = zoom * recipe.stretch ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    offset = _place(source, scale, window, on_defect, recipe.shift, rng)
    flipped = rng.random(2) < (recipe.flip_across, recipe.flip_down)
    scale, offset = np.where(flipped, -scale, scale), np.where(flipped, window - offset, offset)

    # Boxes lie on pixel edges and OpenCV counts pixel centres, hence the halves.
    matrix = np.column_stack([np.diag(scale), offset + scale / 2 - 0.5])
    pixels = cv2.warpAffine(source.pixels, matrix, (width, height), borderValue=(PADDING_GREY,) * 3)
    moved = np.sort(source.boxes.reshape(-1, 2, 2) * scale + offset, axis=1).reshape(-1, 4)
    boxes = intersect(moved, np.array([0, 0, width, height], np.float64))
    keep = (area(boxes) >= VISIBLE_SHARE * np.minimum(area(moved), width * height)) & (sides(boxes) > 0).all(axis=1)
    return Picture(_recolour(pixels, recipe, rng), boxes[keep], source.class_id[keep])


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


def _recolour(pixels: Pixels, recipe: Recipe, rng: np.random.Generator) -> Pixels:
    """Brightness, contrast, saturation and hue, as one affine map of the colours."""
    brightness, contrast, saturation = 1 + rng.uniform(-1, 1, 3) * (
        recipe.brightness,
        recipe.contrast,
        recipe.saturation,
    )
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    if recipe.hue:  # a turn about the axis of the greys
        turn = rng.uniform(-1, 1) * recipe.hue * math.tau
        mix = cv2.Rodrigues(np.full(3, turn / math.sqrt(3)))[0] @ mix
    lift = np.full(3, (1 - contrast) * pixels[::8, ::8].mean())
    return cv2.transform(pixels, brightness * np.column_stack([contrast * mix, lift]))
