"""The optimisers, SGD, AdamW and Muon, and which parameters each one updates."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from flawlens.models.network import Network
from flawlens.training.recipes import Recipe

MUON_MIN_CHANNELS = 16  # a kernel with fewer inputs or outputs is depthwise, the first or the last
MUON_MOMENTUM = 0.95
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5  # takes singular values to about 1
ADAM_RMS = 0.2  # the root mean square of AdamW's steps, so that the two share a rate (Liu et al., arXiv 2502.16982)


def make_optimisers(network: Network, recipe: Recipe, dtype: torch.dtype) -> dict[str, Optimizer]:
    """The `recipe`'s optimisers for the `network`, by their names in a checkpoint. Muon computes in `dtype`."""
    parameters = dict(network.named_parameters())
    if recipe.optimiser == "sgd":
        return {"sgd": SGD(_groups(parameters, recipe), momentum=recipe.momentum, nesterov=True)}
    optimisers: dict[str, Optimizer] = {}
    if recipe.optimiser == "muon":
        last = {id(each) for layer in network.class_layers() for each in layer.parameters()}
        dense = [name for name, x in parameters.items() if x.ndim > 1 and min(x.shape[:2]) >= MUON_MIN_CHANNELS]
        hidden = {name: parameters.pop(name) for name in dense if id(parameters[name]) not in last}
        optimisers["muon"] = Muon(_groups(hidden, recipe), dtype)
    return optimisers | {"adamw": AdamW(_groups(parameters, recipe), betas=(recipe.momentum, 0.999), fused=True)}


def step_all(optimisers: Mapping[str, Optimizer], learning_rate: float) -> None:
    """Take one step with each of the `optimisers` that `make_optimisers` gave, at this `learning_rate`."""
    for optimiser in optimisers.values():
        for group in optimiser.param_groups:
            group["lr"] = group["lr_scale"] * learning_rate
        optimiser.step()


def _groups(parameters: Mapping[str, nn.Parameter], recipe: Recipe) -> list[dict[str, Any]]:
    """Only kernels and matrices decay. A group's `lr_scale` multiplies the learning rate."""
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        share = recipe.backbone_rate if name.startswith("backbone.") else 1.0
        groups[recipe.weight_decay if parameter.ndim > 1 else 0.0, share].append(parameter)
    return [{"params": each, "weight_decay": decay, "lr_scale": share} for (decay, share), each in groups.items()]


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024): momentum made orthogonal, so that every direction of a matrix learns at one rate."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    state = self.state[kernel]
                    state.setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - MUON_MOMENTUM)
                    nesterov = kernel.grad.lerp(state["momentum"], MUON_MOMENTUM).flatten(1)
                    tall = len(nesterov) > nesterov.shape[1]
                    by_shape[tuple(sorted(nesterov.shape))].append((kernel, tall, nesterov.T if tall else nesterov))
            for (_, longer), members in by_shape.items():
                steps = orthogonal(torch.stack([matrix for *_, matrix in members]).to(self._dtype))
                for (kernel, tall, _), step in zip(members, steps, strict=True):
                    kernel.mul_(1 - group["lr"] * group["weight_decay"])
                    step = (step.T if tall else step).reshape(kernel.shape)
                    kernel.add_(step, alpha=-group["lr"] * ADAM_RMS * longer**0.5)


def orthogonal(matrices: Tensor) -> Tensor:
    """The `matrices` [B, rows, columns], no taller than wide, with their singular values taken to about 1."""
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
