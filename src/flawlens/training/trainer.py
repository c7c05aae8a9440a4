"""A network with its optimiser and its running average: all that a training step changes."""

import copy

import torch
from torch import Tensor

from flawlens.core.errors import FlawlensError
from flawlens.models.deim_n import DeimN
from flawlens.models.network import Network
from flawlens.models.parts.dfine_decoder import QueryPrediction
from flawlens.models.parts.patch_classifier import PatchPrediction
from flawlens.training import distributed, fast_depthwise
from flawlens.training.batches import Batch
from flawlens.training.losses.deim import query_loss
from flawlens.training.losses.denoising_queries import make_hints
from flawlens.training.losses.dense import grid_loss
from flawlens.training.losses.patch_class import patch_loss
from flawlens.training.optimisers import make_optimisers
from flawlens.training.recipes import Recipe

AVERAGE_DECAY = 0.999


class DivergedError(FlawlensError):
    pass


def to_images(pixels: Tensor) -> Tensor:
    """uint8 pixels [B, H, W, 3] as a network's input."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


class Learner:
    def __init__(self, network: Network, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.average = copy.deepcopy(network).eval().requires_grad_(False)  # the one that is exported
        self.average.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network = network.train()
        fast_depthwise.prepare(network, device)
        self._shared = distributed.sharing_gradients(network)
        self._bf16 = fast_depthwise.has_fast_bf16(device)
        self.optimisers = make_optimisers(network, recipe, torch.bfloat16 if self._bf16 else torch.float32)
        # Each process has its part of one loss, and their gradients are averaged.
        self._loss_scale = distributed.size() * (recipe.batch_size if recipe.loss_grows_with_batch else 1)
        self._averaged, self._live = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.average, network)
        )

    def learn(self, batch: Batch, step: int, progress: float) -> dict[str, float]:
        """One step. Returns the terms of the loss."""
        terms = self._losses(batch.to(self.device))
        self.network.zero_grad()
        (self._loss_scale * (losses := torch.stack(list(terms.values()))).sum()).backward()
        losses = distributed.total(losses)
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.largest_gradient, foreach=True)
        if not (norm.isfinite() and losses.isfinite().all()):
            raise DivergedError(f"Training diverged at step {step}: the loss is not a number.")
        for optimiser in self.optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = group["share"] * self.recipe.rate_at(progress)
            optimiser.step()
        # The average spans about a twentieth of the steps so far, so that it keeps up in a short run.
        torch._foreach_lerp_(self._averaged, self._live, max(1 - AVERAGE_DECAY, 20 / (step + 20)))
        return dict(zip(terms, losses.tolist(), strict=True))

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        hints = [make_hints(batch, self.network.classes)] if isinstance(self.network, DeimN) else []
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16):
            prediction = self._shared(to_images(batch.pixels), *hints)
        if isinstance(prediction, QueryPrediction):
            return query_loss(prediction, batch)
        if isinstance(prediction, PatchPrediction):
            return patch_loss(prediction, batch, self.recipe.label_smoothing)
        return grid_loss(prediction, batch, self.recipe)

    def tensors(self) -> dict[str, Tensor]:
        state = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        state |= {f"average/{name}": tensor for name, tensor in self.average.state_dict().items()}
        for kind, optimiser in self.optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                state |= {f"{kind}/{index}/{name}": tensor for name, tensor in moments.items()}
        return state

    def restore(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.network.load_state_dict(under("network/"))
        self.average.load_state_dict(under("average/"))
        for kind, optimiser in self.optimisers.items():
            state = optimiser.state_dict()
            parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
            for index, parameter in enumerate(parameters):
                # The fused optimiser walks memory, so each moment must be laid out like its parameter.
                if moments := under(f"{kind}/{index}/"):
                    state["state"][index] = {
                        name: tensor if name == "step" else torch.empty_like(parameter).copy_(tensor)
                        for name, tensor in moments.items()
                    }
            optimiser.load_state_dict(state)
