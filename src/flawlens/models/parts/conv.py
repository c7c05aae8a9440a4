"""Convolution, BatchNorm and activation, as one block that folds for export."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Conv(nn.Module):
    """A convolution from `inputs` to `outputs` channels, padded to keep the size, then BatchNorm and `activation`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        activation: Callable[[], nn.Module] = nn.SiLU,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.act = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x)))

    def fold(self) -> None:
        """Merge the BatchNorm into the convolution."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


def fold(module: nn.Module) -> None:
    """Rewrite a `module` in evaluation mode into a faster one with the same function, in place.

    A block takes part by having a `fold` method, which is called after those of its children.
    """
    for child in module.children():
        fold(child)
    if callable(rewrite := getattr(module, "fold", None)):
        rewrite()
