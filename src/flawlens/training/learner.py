"""A network with its optimiser and its running average: all that a training step changes."""

import copy

import torch
from torch import Tensor

from flawlens.core.errors import FlawlensError
from flawlens.models.network import Network
from flawlens.training import hardware
from flawlens.training.batches import Batch
from flawlens.training.losses.grid import grid_loss
from flawlens.training.recipes import Recipe

LARGEST_GRADIENT = 10.0
AVERAGE_DECAY = 0.999


def to_images(pixels: Tensor) -> Tensor:
    """uint8 pixels [B, H, W, 3] as a network's input."""
    return pixels.permute(0, 3, 1, 2).float() / 255


class Learner:
    def __init__(self, network: Network, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.average = copy.deepcopy(network).eval().requires_grad_(False)  # the one that is exported
        self.average.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network = network.train()
        hardware.prepare(network, device)
        self._bf16 = hardware.has_fast_bf16(device)
        groups = [
            {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimiser: torch.optim.Optimizer
        if recipe.optimiser == "sgd":
            self.optimiser = torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=True)
        else:
            self.optimiser = torch.optim.AdamW(groups, betas=(recipe.momentum, 0.999), fused=True)
        # The papers' SGD rates go with YOLO's convention, in which the loss grows with the batch.
        self._loss_scale = recipe.batch_size if recipe.optimiser == "sgd" else 1
        self._averaged, self._live = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.average, network)
        )

    def learn(self, batch: Batch, step: int, progress: float) -> dict[str, float]:
        """One step. Returns the terms of the loss."""
        batch = batch.to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16):
            prediction = self.network(to_images(batch.pixels))
        terms = grid_loss(prediction, batch, self.recipe)
        self.optimiser.zero_grad()
        (self._loss_scale * torch.stack(list(terms.values())).sum()).backward()
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT, foreach=True)
        if not norm.isfinite():
            raise FlawlensError(f"Training diverged at step {step}. The checkpoint keeps the last good weights.")
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate_at(progress)
        self.optimiser.step()
        # The average spans about a twentieth of the steps so far, so that it keeps up in a short run.
        torch._foreach_lerp_(self._averaged, self._live, max(1 - AVERAGE_DECAY, 20 / (step + 20)))
        return {name: term.item() for name, term in terms.items()}

    def tensors(self) -> dict[str, Tensor]:
        state = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        state |= {f"average/{name}": tensor for name, tensor in self.average.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        return state

    def restore(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.network.load_state_dict(under("network/"))
        self.average.load_state_dict(under("average/"))
        state = self.optimiser.state_dict()
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        for index, parameter in enumerate(parameters):
            # The fused optimiser walks memory, so each moment must be laid out like its parameter.
            if moments := under(f"optimiser/{index}/"):
                state["state"][index] = {
                    name: tensor if name == "step" else torch.empty_like(parameter).copy_(tensor)
                    for name, tensor in moments.items()
                }
        self.optimiser.load_state_dict(state)
