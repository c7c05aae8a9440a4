"""The loss of each family of networks. A network's `loss` attribute chooses."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from flawlens.models.network import LossName
from flawlens.training.batches import Batch
from flawlens.training.losses.deim import deim_loss
from flawlens.training.losses.denoising_queries import make_denoising_queries
from flawlens.training.losses.dense import dense_loss
from flawlens.training.losses.patch_class import patch_loss
from flawlens.training.recipes import Recipe


class Loss(NamedTuple):
    """`terms` scores the family's kind of Prediction. `extra_inputs` gives what its network takes after the images."""

    terms: Callable[[Any, Batch, Recipe], dict[str, Tensor]]
    extra_inputs: Callable[[Any, Batch], list[Any]] = lambda network, batch: []


LOSSES: dict[LossName, Loss] = {
    "dense": Loss(dense_loss),
    "deim": Loss(deim_loss, lambda network, batch: [make_denoising_queries(batch, network.classes)]),
    "patch_class": Loss(patch_loss),
}
