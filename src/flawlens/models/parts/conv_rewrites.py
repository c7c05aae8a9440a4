"""Exact rewrites of a convolution into shapes that CPU runtimes are quick at.

They compute 16 output channels at a time. A convolution with one output, or with narrow groups, wastes most of that.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

LANES = 16


def conv_from(kernel: Tensor, bias: Tensor | None, groups: int = 1) -> nn.Conv2d:
    """A convolution with this `kernel` [outputs, inputs / groups, rows, columns] and `bias`. It keeps a map's size."""
    outputs, inputs, rows, columns = kernel.shape
    conv = nn.Conv2d(inputs * groups, outputs, (rows, columns), 1, (rows // 2, columns // 2), groups=groups, bias=False)
    conv.weight = nn.Parameter(kernel.contiguous())
    conv.bias = None if bias is None else nn.Parameter(bias)
    return conv


def full_kernel(conv: nn.Conv2d, groups: int = 1) -> Tensor:
    """The kernel of `conv` with zeros in place of its dilation, and of the groups that it has beyond `groups`."""
    outputs, inputs, rows, columns = conv.weight.shape
    down, across = conv.dilation
    merged = conv.groups // groups
    kernel = conv.weight.new_zeros(outputs, inputs * merged, (rows - 1) * down + 1, (columns - 1) * across + 1)
    for group, weight in enumerate(conv.weight.chunk(conv.groups)):
        output, first = group * len(weight), group % merged * inputs
        kernel[output : output + len(weight), first : first + inputs, ::down, ::across] = weight
    return kernel


def pad_kernel(kernel: Tensor, side: int) -> Tensor:
    """A square `kernel` in the middle of zeros, `side` x `side` in all."""
    return functional.pad(kernel, [(side - kernel.shape[3]) // 2] * 4)


def pad_to_lanes(weights: Tensor, dim: int) -> Tensor:
    """The `weights` with zeros appended along `dim`, up to a multiple of LANES."""
    shape = list(weights.shape)
    shape[dim] = -shape[dim] % LANES
    return torch.cat([weights, weights.new_zeros(shape)], dim)


def to_blocks(conv: nn.Conv2d, block: int) -> nn.Conv2d:
    """The convolution that gives `pixel_unshuffle(conv(x), block)` from x. `conv` keeps a map's size."""
    kernel, last = full_kernel(conv), block - 1
    shifted = [functional.pad(kernel, (x, last - x, y, last - y)) for y in range(block) for x in range(block)]
    bias = None if conv.bias is None else conv.bias.repeat_interleave(block**2)
    strided = conv_from(torch.stack(shifted, dim=1).flatten(0, 1), bias)
    strided.stride, strided.padding = (block, block), conv.padding
    return strided


def on_blocks(conv: nn.Conv2d, block: int) -> nn.Conv2d:
    """The convolution that gives `pixel_unshuffle(conv(x), block)` from `pixel_unshuffle(x, block)`."""
    strided = to_blocks(conv, block)
    down, across = (-int(reach) % block for reach in conv.padding)
    kernel = functional.pad(strided.weight, (across, across, down, down))
    return conv_from(functional.pixel_unshuffle(kernel, block), strided.bias)


def by_blocks(conv: nn.Conv2d, block: int) -> nn.Module:
    """Layers that compute `conv`, which has few outputs, on maps whose sides are multiples of `block`."""
    return nn.Sequential(to_blocks(conv, block), nn.PixelShuffle(block))


def sum_convs(layers: Sequence[nn.Conv2d]) -> nn.Conv2d:
    """One 3x3 convolution that gives the sum of the `layers`, which have biases and centred kernels up to 3x3."""
    kernels = [
        functional.pad(layer.weight, [(3 - side) // 2 for side in layer.kernel_size[::-1] for _ in range(2)])
        for layer in layers
    ]
    return conv_from(torch.stack(kernels).sum(0), torch.stack([each.get_parameter("bias") for each in layers]).sum(0))
