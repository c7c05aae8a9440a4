"""What training and export expect of every architecture."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flawlens.core.model_card import TaskName


@dataclass
class Prediction:
    boxes: Tensor  # [B, A, 4] as left, top, right, bottom, in input pixels
    logits: Tensor  # [B, A, classes]
    features: Tensor  # [B, C, H, W], the map that the exported embedding summarises
    maps: list[Tensor]  # the last convolutional maps, which heat maps are drawn from

    def scores(self) -> Tensor:
        """[B, A, classes], from 0 to 1."""
        return self.logits.sigmoid()


class Network(nn.Module):
    """Maps pictures [B, 3, H, W], RGB from 0 to 1 with sides that are multiples of 32, to a Prediction."""

    needs_nms = True
    fixed_input = False  # True if the exported graph holds for one input size only
    task: TaskName = "boxes"
    starts_pretrained = False  # unless the user says otherwise

    def class_layers(self) -> list[nn.Module]:
        """The layers with one output for each class. Fine-tuning matches their rows by class name."""
        raise NotImplementedError

    def load_pretrained(self, examples: Tensor) -> None:
        """Fetch the backbone's published weights, if it has any. It may adapt them to some training pictures."""


_ONE_AT_A_TIME = threading.RLock()  # layers draw from one generator, which all threads share


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Layers that are made in here get their weights from this seed. Afterwards the generator is as it was."""
    with _ONE_AT_A_TIME, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the GPUs too
        yield
