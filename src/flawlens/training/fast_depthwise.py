"""A faster backward pass for depthwise convolutions on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


def use_fast_depthwise(network: nn.Module) -> None:
    """Replace the `network`'s slow depthwise layers, in place. It computes the same function as before."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _has_slow_gradient(layer):
            layer.__class__ = _DepthwiseConv


def _has_slow_gradient(layer: nn.Conv2d) -> bool:
    depthwise = layer.groups == layer.in_channels == layer.out_channels > 1
    centred = layer.padding == tuple(side // 2 for side in layer.kernel_size) and layer.padding_mode == "zeros"
    plain = layer.dilation == (1, 1) and all(side % 2 for side in layer.kernel_size)
    return depthwise and centred and plain and (layer.stride != (1, 1) or layer.kernel_size[1] > 3)


class _DepthwiseConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        y = _Depthwise.apply(x.to(dtype), self.weight.to(dtype), self.stride, self.padding)
        return y if self.bias is None else y + self.bias.to(dtype).view(-1, 1, 1)


class _Depthwise(torch.autograd.Function):
    """A depthwise convolution whose gradients are put in terms that oneDNN has fast kernels for.

    It has none for the input's gradient at stride 2 in bf16, nor for that of a kernel wider than 3.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: tuple[int, int], padding: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        return functional.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        channels, _, rows, columns = weight.shape
        dilated = gradient
        if ctx.stride != (1, 1):
            dilated = torch.zeros_like(x)
            dilated[:, :, :: ctx.stride[0], :: ctx.stride[1]] = gradient
        input_gradient = functional.conv2d(dilated, weight.flip(2, 3), None, 1, ctx.padding, groups=channels)

        # The kernel's gradient, three columns at a time.
        padded = functional.pad(x, (ctx.padding[1], ctx.padding[1], ctx.padding[0], ctx.padding[0]))
        parts = []
        for first in range(0, columns, 3):
            width = min(3, columns - first)
            seen = padded[..., first : first + x.shape[3] + width - 1].contiguous(memory_format=torch.channels_last)
            shape = (channels, 1, rows, width)
            parts.append(conv2d_weight(seen, shape, gradient, ctx.stride, groups=channels))
        return input_gradient, torch.cat(parts, dim=3), None, None
