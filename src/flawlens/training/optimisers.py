"""Which optimiser moves which of a network's parameters."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, AdamW, Optimizer

from flawlens.models.network import Network
from flawlens.training.muon import Muon
from flawlens.training.recipes import Recipe

NARROWEST = 16  # a kernel with fewer inputs or outputs is depthwise, the first or the last


def make_optimisers(network: Network, recipe: Recipe, dtype: torch.dtype) -> dict[str, Optimizer]:
    """`dtype` is the fastest that the device has."""
    parameters = dict(network.named_parameters())
    if recipe.optimiser == "sgd":
        return {"sgd": SGD(_groups(parameters, recipe), momentum=recipe.momentum, nesterov=True)}
    optimisers: dict[str, Optimizer] = {}
    if recipe.optimiser == "muon":
        last = {id(each) for layer in network.class_layers() for each in layer.parameters()}
        dense = [name for name, x in parameters.items() if x.ndim > 1 and min(x.shape[:2]) >= NARROWEST]
        hidden = {name: parameters.pop(name) for name in dense if id(parameters[name]) not in last}
        optimisers["muon"] = Muon(_groups(hidden, recipe), dtype)
    return optimisers | {"adamw": AdamW(_groups(parameters, recipe), betas=(recipe.momentum, 0.999), fused=True)}


def _groups(parameters: Mapping[str, nn.Parameter], recipe: Recipe) -> list[dict[str, Any]]:
    """Only kernels and matrices decay. `share` is a group's share of the learning rate."""
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        share = recipe.backbone_rate if name.startswith("backbone.") else 1.0
        groups[recipe.weight_decay if parameter.ndim > 1 else 0.0, share].append(parameter)
    return [{"params": each, "weight_decay": decay, "share": share} for (decay, share), each in groups.items()]
