"""Checking that two aligned photos show the same surface, by phase correlation of small blocks.

Two teeth of a gear share their edges and reflections, so their keypoints match. They do not share the fine marks that
machining and wear leave. Phase correlation gives every frequency the same weight, so those marks outweigh the edges.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.media.image_ops import rescale

# Pixels here are those of the shrunk photo.
TEXTURE_AREA = 120_000  # pixels to which a photo is shrunk. It bounds time, memory and the blocks that match by chance
DETAIL_SIGMA = 2  # pixels. Anything coarser is taken to be lighting, and is removed
NOISE_LEVEL = 0.5  # grey levels of contrast, as rounding alone makes. Fainter detail is not amplified
BLOCK_SIDE = 40  # pixels. A smaller block has too little texture, and parallax distorts a larger one
PEAK_RATIO = 1.7  # times the next peak that a block's correlation must reach. Noise and straight edges have no one peak
BLOCK_TOLERANCE = 1.5  # pixels by which a block may miss the fit, and still correct it. Its shift is in whole pixels

FEWEST_TO_ALIGN = 3  # blocks. Any two fit a shift, a turn and a zoom
_STEPS = 32  # of a stored byte to one standard deviation of the detail


class Texture(NamedTuple):
    """The fine detail of one photo, at the same contrast everywhere."""

    detail: Pixels  # [height, width], shrunk; 128 is no detail
    scale: float  # to which the photo was shrunk

    @property
    def blocks(self) -> int:
        """How many blocks it has."""
        return math.prod(side // BLOCK_SIDE for side in self.detail.shape)

    @property
    def values(self) -> Floats:
        """The detail as floats around 0."""
        return self.detail.astype(np.float32) - 128


class TextureMatch(NamedTuple):
    """How well two photos match, and how they lie."""

    blocks: int  # that show the same texture in both
    matrix: Floats  # [3, 3], from the pixels of one photo to those of the other


def find_texture(pixels: Pixels) -> Texture:
    """The texture of a photo's RGB `pixels`."""
    scale = min(1, math.sqrt(TEXTURE_AREA / math.prod(pixels.shape[:2])))
    grey = cv2.cvtColor(rescale(pixels, scale).astype(np.float32), cv2.COLOR_RGB2GRAY)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), DETAIL_SIGMA)
    detail /= np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), DETAIL_SIGMA) + NOISE_LEVEL**2)
    return Texture(np.clip(128 + _STEPS * detail, 0, 255).round().astype(np.uint8), scale)


def register_by_shift(moving: Texture, fixed: Texture) -> Floats:
    """The transform [3, 3] from the photo of `moving` to that of `fixed`, if the camera has shifted but not turned.

    It needs no keypoints, which an aged surface loses. The photos are taken to show the same width.
    """
    zoom = fixed.detail.shape[1] / moving.detail.shape[1]
    halves = rescale(_warp(moving, _zoom(zoom), fixed), 0.5), rescale(fixed.values, 0.5)  # a quarter of the work
    shift, _ = cv2.phaseCorrelate(*halves, cv2.createHanningWindow(halves[0].shape[::-1], cv2.CV_32F))
    matrix = _zoom(zoom * moving.scale / fixed.scale)
    matrix[:2, 2] = 2 * np.array(shift) / fixed.scale
    return matrix


def match_texture(moving: Texture, fixed: Texture, matrix: Floats) -> TextureMatch:
    """Correct `matrix` [3, 3], from the photo of `moving` to that of `fixed`, and count the blocks that then match.

    `matrix` may be wrong by about a quarter of a block.
    """
    shrunk = _zoom(fixed.scale) @ matrix @ _zoom(1 / moving.scale)
    middles, shifts = _matching_blocks(moving, fixed, shrunk)
    if len(middles) >= FEWEST_TO_ALIGN:
        correction, _ = cv2.estimateAffinePartial2D(middles, middles + shifts, ransacReprojThreshold=BLOCK_TOLERANCE)
        shrunk = np.vstack([correction, [0, 0, 1]]) @ shrunk
        middles, _ = _matching_blocks(moving, fixed, shrunk)
    return TextureMatch(len(middles), _zoom(1 / fixed.scale) @ shrunk @ _zoom(moving.scale))


def _matching_blocks(moving: Texture, fixed: Texture, matrix: Floats) -> tuple[Floats, Floats]:
    """Their middles [N, 2], and the shifts [N, 2] by which `matrix` misses them. All is in shrunk pixels."""
    correlation = _phase_correlate(_blocks(_warp(moving, matrix, fixed)), _blocks(fixed.values))
    peaks = correlation.max(axis=(2, 3))
    y, x = np.divmod(correlation.reshape(*peaks.shape, -1).argmax(axis=2), BLOCK_SIDE)
    near_y, near_x = (np.abs(np.arange(BLOCK_SIDE) - each[..., None]) <= 1 for each in (y, x))
    correlation[near_y[..., :, None] & near_x[..., None, :]] = 0  # the peak's own slopes
    matching = peaks > PEAK_RATIO * correlation.max(axis=(2, 3))
    return (np.argwhere(matching)[:, ::-1] + 0.5) * BLOCK_SIDE, np.dstack([x, y])[matching] - BLOCK_SIDE // 2


def _zoom(factor: float) -> Floats:
    return np.diag([factor, factor, 1.0])


def _warp(moving: Texture, matrix: Floats, fixed: Texture) -> Floats:
    return np.asarray(cv2.warpAffine(moving.values, matrix[:2], fixed.detail.shape[::-1]), np.float32)


def _blocks(values: Floats) -> Floats:
    """[rows, columns, BLOCK_SIDE, BLOCK_SIDE]. Each fades out, since its cut edges would match those of any block."""
    rows, columns = (side // BLOCK_SIDE for side in values.shape)
    blocks = values[: rows * BLOCK_SIDE, : columns * BLOCK_SIDE].reshape(rows, BLOCK_SIDE, columns, BLOCK_SIDE)
    window = np.sqrt(np.hanning(BLOCK_SIDE + 2)[1:-1], dtype=np.float32)
    return blocks.swapaxes(1, 2) * np.outer(window, window)


def _phase_correlate(moving: Floats, fixed: Floats) -> Floats:
    """Each block's correlation at every shift, with no shift in the middle. OpenCV's function takes no batch."""
    spectrum = np.fft.rfft2(fixed, norm="ortho") * np.fft.rfft2(moving, norm="ortho").conj()
    return np.fft.fftshift(np.fft.irfft2(spectrum / (np.abs(spectrum) + 1e-6), norm="ortho"), axes=(2, 3))
