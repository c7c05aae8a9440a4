"""Turning a sketch into pixels: by OpenCV on a processor, where that is the faster, and by PyTorch on a GPU."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.model_card import PADDING_GREY
from flawlens.training.augment import Piece, Sketch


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
