"""One training step, and all that it changes: the network, its optimisers and the EMA of its weights."""

import copy

import torch
from torch import Tensor

from flawlens.core.errors import FlawlensError
from flawlens.models.network import Network, to_images
from flawlens.training import distributed, select_device
from flawlens.training.batches import Batch
from flawlens.training.fast_depthwise import use_fast_depthwise
from flawlens.training.losses import LOSSES
from flawlens.training.optimisers import make_optimisers, step_all
from flawlens.training.recipes import Recipe

EMA_DECAY = 0.999  # at most
EMA_WARMUP = 20  # before that, the EMA spans about a twentieth of the steps so far, so that it keeps up in a short run


class DivergedError(FlawlensError):
    """The loss or its gradient is not a number."""


class EMA:
    """The exponential moving average of a `live` network's weights. Its `network` is the one that is exported."""

    def __init__(self, live: Network) -> None:
        self.network = copy.deepcopy(live).eval().requires_grad_(False)
        self._averaged, self._live = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.network, live)
        )

    def update(self, step: int) -> None:
        """Move towards the live weights after this `step`, counted from 0."""
        weight = max(1 - EMA_DECAY, EMA_WARMUP / (step + EMA_WARMUP))
        torch._foreach_lerp_(self._averaged, self._live, weight)


class Trainer:
    """Moves the `network` to the `device`, and trains it in place by the `recipe`."""

    def __init__(self, network: Network, recipe: Recipe, device: torch.device) -> None:
        self.network, self.recipe, self.device = network.train(), recipe, device
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = EMA(network)  # before the next line, whose layers cannot be exported
        if device.type == "cpu":
            use_fast_depthwise(network)
        self._ddp = distributed.wrap_ddp(network)
        self.bf16 = select_device.has_fast_bf16(device)
        self.optimisers = make_optimisers(network, recipe, torch.bfloat16 if self.bf16 else torch.float32)
        # Each process has its part of one loss, and DDP averages their gradients.
        self._loss_scale = distributed.world_size() * (recipe.batch_size if recipe.loss_grows_with_batch else 1)

    def train_step(self, batch: Batch, step: int, progress: float) -> dict[str, float]:
        """Learn from the `batch` of this `step`, and return the terms of the loss by name.

        `progress` is the share of the run that is done. It sets the learning rate.
        """
        terms = self.loss_terms(batch.to(self.device))
        losses = torch.stack(list(terms.values()))
        self.network.zero_grad()
        (self._loss_scale * losses.sum()).backward()
        losses = distributed.all_reduce_sum(losses)
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.max_grad_norm, foreach=True)
        if not (norm.isfinite() and losses.isfinite().all()):
            raise DivergedError(f"Training diverged at step {step}: the loss is not a number.")
        step_all(self.optimisers, self.recipe.learning_rate_at(progress))
        self.ema.update(step)
        return dict(zip(terms, losses.tolist(), strict=True))

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        """Run the network on the `batch`, and return the weighted terms of its family's loss."""
        return self._terms_of(self._ddp, batch)

    @torch.no_grad()
    def validation_loss(self, batch: Batch) -> float:
        """The EMA's loss on the `batch`: the sum of its terms. It changes nothing, and needs no other process."""
        with distributed.alone():
            return float(sum(self._terms_of(self.ema.network, batch.to(self.device)).values()))

    def _terms_of(self, network: torch.nn.Module, batch: Batch) -> dict[str, Tensor]:
        loss = LOSSES[self.network.loss]
        extra_inputs = loss.extra_inputs(self.network, batch)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            prediction = network(to_images(batch.pixels), *extra_inputs)
        return loss.terms(prediction, batch, self.recipe)

    def state_dict(self) -> dict[str, Tensor]:
        """The tensors of a checkpoint: the network, its EMA (as `average/`) and the optimisers' moments."""
        state = self.network.state_dict(prefix="network/") | self.ema.network.state_dict(prefix="average/")
        for kind, optimiser in self.optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                state |= {f"{kind}/{index}/{name}": tensor for name, tensor in moments.items()}
        return state

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Restore the `tensors` that `state_dict` gave."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.network.load_state_dict(under("network/"))
        self.ema.network.load_state_dict(under("average/"))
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
