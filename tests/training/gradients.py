"""One step of each kind of loss. Under torchrun, as a script, it stores the gradients of each process."""

import sys
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from safetensors.torch import save_file

from flawlens.core.detections import Detections
from flawlens.models.architectures import build
from flawlens.training import distributed, select_device
from flawlens.training.batches import CPU, Batches
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import recipe_named
from flawlens.training.trainer import Trainer

ARCHITECTURES = ["flawnet", "fdc-yolo", "deim-n", "ed-net"]


def gradients(name):
    """Of a batch of four, whose halves have unlike numbers of labels."""
    rng, patches = np.random.default_rng(0), name == "ed-net"
    side = 56 if patches else 128
    boxes = np.array([[4, 4, 50, 50], [60, 10, 120, 40], [20, 70, 60, 120]], np.float32)
    pictures = [
        Picture(
            rng.integers(0, 256, (side, side, 3), np.uint8), Detections.labels(boxes[:count], np.arange(count) % 2, [])
        )
        for count in ([0, 1, 1, 1] if patches else [0, 1, 3, 3])
    ]
    recipe = replace(recipe_named("default", name), batch_size=4, max_grad_norm=1e9, harden=("noise",))
    recipe = recipe if patches else replace(recipe, mixup=1, mixup_until=1)
    torch.manual_seed(0)
    trainer = Trainer(build(name, 2), recipe, CPU)
    for layer in trainer.network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm | torch.nn.Dropout):
            layer.eval()
    batch = Batches(pictures, [], side, recipe, 0, square=True).at(0, 0, CPU, distributed.shard(4))
    losses = torch.tensor(list(trainer.train_step(batch, 0, 0).values()))
    return {f"{name} losses": losses, name: torch.cat([each.grad.flatten() for each in trainer.network.parameters()])}


if __name__ == "__main__":
    select_device.has_fast_bf16 = lambda _: False
    with select_device.using(CPU), distributed.process_group(CPU):
        found = {key: tensor for name in ARCHITECTURES for key, tensor in gradients(name).items()}
        save_file(found, Path(sys.argv[1], f"{distributed.rank()}.safetensors"))
