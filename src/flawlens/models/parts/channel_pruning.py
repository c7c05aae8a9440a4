"""BottleneckMlp a trained network to the channels that matter on the pictures at hand (He et al., arXiv 1707.06168).

Each convolution keeps the inputs from which the others can best be predicted, and takes over their work.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from flawlens.models.parts.conv import Conv


@torch.no_grad()
def prune_into(narrow: Sequence[Conv], wide: Sequence[Conv], run_wide: Callable[[], object]) -> None:
    """Fill the `narrow` layers from the `wide` ones. `run_wide` runs those on example pictures.

    The layers correspond, in the order in which each feeds the next. Channels that a shortcut adds to stay whole.
    """
    covariances: dict[nn.Module, Tensor] = {}

    def observe(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        covariances[layer] = torch.cov(inputs[0].transpose(0, 1).flatten(1)).double()

    hooks = [layer.register_forward_pre_hook(observe) for layer in wide if layer.conv.groups == 1]
    run_wide()
    for hook in hooks:
        hook.remove()

    kept = torch.arange(wide[-1].conv.out_channels)
    for target, source in zip(reversed(narrow), reversed(wide), strict=True):
        kernel = source.conv.weight[kept]
        target.norm.load_state_dict({name: x[kept] if x.ndim else x for name, x in source.norm.state_dict().items()})
        if source.conv.groups == 1:
            gain = (source.norm.weight * (source.norm.running_var + source.norm.eps).rsqrt())[kept]  # type: ignore[operator]
            kept, kernel = _select_inputs(kernel, gain, covariances[source], target.conv.in_channels)
        target.conv.weight.copy_(kernel)


def _select_inputs(kernel: Tensor, gain: Tensor, covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The inputs to keep, chosen one by one for how much of the output each explains, and the kernel for them."""
    if count == kernel.shape[1]:
        return torch.arange(count), kernel
    mixing = (kernel * gain.view(-1, 1, 1, 1)).transpose(0, 1).flatten(1).double()  # [inputs, outputs x taps]
    covariance = covariance + 1e-4 * covariance.diag().mean() * torch.eye(len(covariance))
    unexplained, effects = covariance.clone(), covariance @ mixing
    chosen: list[int] = []
    for _ in range(count):
        worth = effects.square().sum(dim=1) / unexplained.diag().clamp(min=1e-12)
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        shares = unexplained[:, best, None] / unexplained[best, best]
        unexplained, effects = unexplained - shares * unexplained[best], effects - shares * effects[best]
    kept = torch.tensor(sorted(chosen))
    predicted = torch.linalg.solve(covariance[kept][:, kept], covariance[kept])  # [kept, inputs]
    return kept, torch.einsum("oihw,ki->okhw", kernel, predicted.float())
