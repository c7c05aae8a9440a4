"""A pretrained start: published weights or, for a backbone that has none, distillation from MobileNetV4."""

import copy
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.datasets.dataset import Sample
from flawlens.models.network import Network, to_images
from flawlens.models.parts.mobilenet_v4 import NAME, PUBLISHED, MobileNet
from flawlens.models.parts.pretrained import pretrained_weights
from flawlens.models.parts.timm_backbones import HGNET_WIDTHS
from flawlens.training import select_device
from flawlens.training.batches import Batches
from flawlens.training.fast_depthwise import use_fast_depthwise
from flawlens.training.input_size_choice import InputLayout
from flawlens.training.optimisers import make_optimisers, step_all
from flawlens.training.picture_cache import load_pictures
from flawlens.training.recipes import Recipe

EXAMPLES, EXAMPLE_SIDE, EXAMPLE_PIXELS = 64, 256, 10**8  # the last bounds the photos that they are cut from
DISTILLING_STEPS, DISTILLING_SIDE = 500, 128  # crops of this many pixels, so that the time is the same for any input
DISTILLING_PICTURES = 2000  # at most
DISTILLING = Recipe(optimiser="muon", learning_rate=4e-3, decay="linear", quarter_turns=True)


def pretrain(network: Network, samples: Sequence[Sample], layout: InputLayout, seed: int, device: torch.device) -> None:
    """Give the `network` its pretrained backbone, adapted to the training `samples` as the `layout` shows them."""
    if (backbone := network.backbone_to_distil()) is None:
        network.load_pretrained(example_batch(samples, layout, seed))
    else:
        distil(backbone, _batches(samples, DISTILLING_PICTURES, layout, DISTILLING_SIDE, DISTILLING, seed), device)


def example_batch(samples: Sequence[Sample], layout: InputLayout, seed: int) -> Tensor:
    """Images [B, 3, H, W] of the `samples` as training will show them, small enough for any computer."""
    room = EXAMPLE_PIXELS // int(layout.picture_size.median**2) + 1
    batches = _batches(samples, min(EXAMPLES, room), layout, EXAMPLE_SIDE, Recipe(batch_size=EXAMPLES), seed)
    return to_images(batches.at(0, progress=0).pixels)


def _batches(
    samples: Sequence[Sample], most: int, layout: InputLayout, side: int, recipe: Recipe, seed: int
) -> Batches:
    chosen = random.Random(seed).sample(list(samples), min(len(samples), most))
    pictures = load_pictures(chosen, layout, Path(tempfile.gettempdir()))
    return Batches(*pictures, min(layout.input_size, side), recipe, seed)


class _Student(Network):
    """A copy of an HGNetv2 `backbone`, with linear heads from its last three maps to the teacher's `widths`."""

    def __init__(self, backbone: nn.Module, widths: Sequence[int]) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(backbone)
        self.heads = nn.ModuleList(nn.Conv2d(own, to, 1) for own, to in zip(HGNET_WIDTHS[1:], widths, strict=True))

    def forward(self, images: Tensor) -> list[Tensor]:
        return [head(level).float() for head, level in zip(self.heads, self.backbone(images)[1:], strict=True)]

    def class_layers(self) -> list[nn.Module]:
        return []


def distil(backbone: nn.Module, batches: Batches, device: torch.device) -> None:
    """Train the `backbone` in place, on the `device`, to give MobileNetV4's standardised features of the `batches`."""
    teacher = MobileNet(PUBLISHED)  # it stays in training mode, so that BatchNorm adapts it to these pictures
    teacher.load_published(pretrained_weights(NAME))
    student, bf16 = _Student(backbone, teacher.widths), select_device.has_fast_bf16(device)
    for network in teacher, student:
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type == "cpu":
        use_fast_depthwise(student)
    optimisers = make_optimisers(student, DISTILLING, torch.bfloat16 if bf16 else torch.float32)
    for step in range(DISTILLING_STEPS):
        progress = step / DISTILLING_STEPS
        images = to_images(batches.at(step, progress, device).pixels)
        with torch.no_grad():
            targets = [functional.batch_norm(level, None, None, training=True) for level in teacher(images)]
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            features = student(images)
        student.zero_grad()
        torch.stack(list(map(functional.mse_loss, features, targets))).sum().backward()
        step_all(optimisers, DISTILLING.learning_rate_at(progress))
    backbone.load_state_dict(student.backbone.state_dict())
