"""The base class of every architecture, with its input, its output, and the seeding of its random weights."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from flawlens.core.model_card import TaskName

LossName = Literal["dense", "deim", "patch_class"]  # the keys of training.losses.LOSSES


def to_images(pixels: Tensor) -> Tensor:
    """uint8 `pixels` [B, H, W, 3] as a network's input [B, 3, H, W]."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


@dataclass
class Prediction:
    """A network's A candidate boxes for each of B pictures. Each family adds what its loss needs."""

    boxes: Tensor  # [B, A, 4] as left, top, right, bottom, in input pixels
    logits: Tensor  # [B, A, classes]
    features: Tensor  # [B, C, H, W], the map that the exported embedding summarises
    maps: list[Tensor]  # the last convolutional maps, which heat maps are drawn from

    def scores(self) -> Tensor:
        """Each candidate's confidence [B, A, classes], from 0 to 1."""
        return self.logits.sigmoid()


class Network(nn.Module):
    """Maps pictures [B, 3, H, W], RGB from 0 to 1 with sides that are multiples of 32, to a Prediction."""

    needs_nms = True
    fixed_input = False  # True if the exported graph holds for one input size only
    patch_side: int | None = None  # in pixels, if it takes patches of one size in place of pictures
    task: TaskName = "boxes"
    loss: LossName = "dense"
    starts_pretrained = False  # unless the user says otherwise

    def class_layers(self) -> list[nn.Module]:
        """The layers with one output for each class. Fine-tuning matches their rows by class name."""
        raise NotImplementedError

    def fit_anchors(self, sides: Tensor) -> None:
        """Size the anchors, if it has any, for labels of these `sides` [N]: roots of areas, in shares of the input."""

    def backbone_to_distil(self) -> nn.Module | None:
        """Its backbone, if that is pretrained by distillation and not by `load_pretrained`."""
        return None

    def load_pretrained(self, examples: Tensor) -> None:
        """Fetch the backbone's published weights, if it has any. It may adapt them to the `examples` [B, 3, H, W]."""


_GENERATOR_LOCK = threading.RLock()  # layers draw from one generator, which all threads share


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Layers that are made in this block get their weights from the `seed`. The caller's generator is restored."""
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the GPUs too
        yield
