"""Train variants of flawnet and score them on val in fp32; or, with --time, time their networks in INT8 at 640 px."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import flawnet_variants as variants
import numpy as np
import torch
from architectures import CLASSES, export, time_files
from msgspec.structs import replace

from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.average_precision import coco_precision
from flawlens.evaluation.predictions import predict_samples
from flawlens.models.flawnet import FlawNet
from flawlens.runtime.engines.select import engine_name
from flawlens.runtime.model import Model
from flawlens.training.batches import Batches
from flawlens.training.input_size_choice import choose_layout
from flawlens.training.picture_cache import load_pictures
from flawlens.training.pretraining import example_batch
from flawlens.training.recipes import recipe_named
from flawlens.training.run_state import Plan
from flawlens.training.to_onnx import TorchEngine
from flawlens.training.trainer import Trainer

RECIPE = recipe_named("default", "flawnet")


class Trial(NamedTuple):
    network: Callable[[int], FlawNet] = FlawNet
    trainer: type[Trainer] = Trainer
    recipe: object = RECIPE
    input_size: int | None = None


TRIALS = {
    "default": Trial(),
    "hfm": Trial(variants.HighFrequencies),
    "lossless": Trial(variants.Lossless),
    "p2": Trial(variants.WithP2),
    "lqe": Trial(variants.WithLqe),
    "matchability": Trial(trainer=variants.MatchabilityAware),
    "distilled": Trial(variants.Taught, variants.Distilling),
    "input-288": Trial(input_size=288),
    "mixup": Trial(recipe=replace(RECIPE, mixup=0.3, mixup_until=0.7)),
    "more-weight-on-boxes": Trial(recipe=replace(RECIPE, box_weight=7.5)),
    **{name: Trial(partial(FlawNet, backbone=name)) for name in ("unpruned", "resnet18", "resnet50")},
}


def train(name: str, data: Path, epochs: int, seed: int) -> None:
    trial, dataset = TRIALS[name], read_dataset(data)
    samples, val = dataset.splits["train"], dataset.splits["val"]
    layout = choose_layout(samples, trial.input_size)
    torch.manual_seed(seed)
    (network := trial.network(len(dataset.classes))).load_pretrained(example_batch(samples, layout, seed))
    trainer = trial.trainer(network, trial.recipe, torch.device("cpu"))
    pictures = load_pictures(samples, layout, Path(tempfile.gettempdir()))
    batches, started = Batches(*pictures, layout.input_size, trial.recipe, seed), time.process_time()
    for step in range(steps := epochs * batches.per_epoch):
        trainer.train_step(batches.at(step, step / steps), step, step / steps)
    print(f"{name}, seed {seed}: {(time.process_time() - started) / epochs:.1f} s of a core for an epoch", end="")

    settled = {"architecture": "flawnet", "minutes": None, "data_fingerprint": "", "trained_on": b""}
    plan = Plan(classes=dataset.classes, layout=layout, recipe=RECIPE, epochs=epochs, seed=seed, **settled)
    card = plan.card(network)
    for title, weights in [("averaged", trainer.ema.network), ("last", network.eval())][: 1 + (name == "default")]:
        found = [each.found for each in predict_samples(Model(TorchEngine(weights, card)), val)]
        precision = coco_precision(val, found, len(card.classes))
        print(
            f"; {title}: {100 * precision.average(iou50=True):.1f}, {100 * precision.average(iou50=False):.1f}", end=""
        )
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--epochs", type=int, default=14)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    if not arguments.time:
        for name in arguments.trials:
            train(name, arguments.data, arguments.epochs, arguments.seed)
        return
    pixels = np.random.default_rng(0).integers(0, 256, (2, 640, 640, 3), np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.trials:
            export(name, TRIALS[name].network(len(CLASSES)), pixels, Path(scratch))
        for name, ms in time_files(arguments.trials, Path(scratch), engine_name(), "int8", pixels).items():
            print(f"{name}: {ms:.1f} ms")


if __name__ == "__main__":
    main()
