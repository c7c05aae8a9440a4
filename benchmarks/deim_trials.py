"""Why deim-n trails: short runs that each add one change, scored on held-out training pictures and never on val."""

import argparse
import random
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch
from msgspec.structs import replace

from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.average_precision import coco_precision
from flawlens.evaluation.predictions import predict_samples
from flawlens.runtime.model import Model
from flawlens.training.batches import Batches
from flawlens.training.config import TrainConfig, start_run
from flawlens.training.picture_cache import load_pictures
from flawlens.training.to_onnx import TorchEngine
from flawlens.training.trainer import Trainer

HELD_OUT = 240
ADAMW, MUON = {"optimiser": "adamw", "learning_rate": 1e-3}, {"optimiser": "muon", "learning_rate": 2e-3}


class Trial(NamedTuple):
    recipe: dict
    anchors: str = "data"
    distilled: bool = False
    architecture: str = "deim-n"


TRIALS = {
    "fixed-anchors": Trial(ADAMW, anchors="fixed"),
    "data-anchors": Trial(ADAMW),
    "muon": Trial(MUON),
    "distilled": Trial(MUON, distilled=True),
    "yolo11n": Trial({}, architecture="yolo11n"),
}


def run(trial, samples, classes, epochs, side):
    samples = random.Random(0).sample(samples, len(samples))
    held_out, train = samples[:HELD_OUT], samples[HELD_OUT:]
    options = {"anchors": trial.anchors} if trial.architecture == "deim-n" else {}
    config = dict.fromkeys(TrainConfig.__annotations__) | {"harden": (), "limits": [], "input_size": side}
    config |= {"architecture": trial.architecture, "options": options, "pretrained": trial.distilled}
    plan, started = start_run(TrainConfig(**config), train, classes, "", b"", torch.device("cpu"))
    trainer = Trainer(started.ema.network.requires_grad_(), replace(plan.recipe, **trial.recipe), started.device)
    with tempfile.TemporaryDirectory() as scratch:
        batches = Batches(*load_pictures(train, plan.layout, Path(scratch)), side, trainer.recipe, 0, square=True)
        steps = epochs * batches.per_epoch
        for step in range(steps):
            trainer.train_step(batches.at(step, step / steps), step, step / steps)
    for nms in False, True:
        card = replace(plan.card(trainer.network), needs_nms=nms)
        found = [each.found for each in predict_samples(Model(TorchEngine(trainer.ema.network, card)), held_out)]
        precision = coco_precision(held_out, found, len(classes))
        map50, map50_95 = (100 * precision.average(iou50=each) for each in (True, False))
        yield f"{'with' if nms else 'without'} NMS {map50:.1f} / {map50_95:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("trials", nargs="*", default=list(TRIALS))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--input-size", type=int, default=128)
    given = parser.parse_args()
    dataset = read_dataset(given.data)
    for name in given.trials:
        started = time.process_time()
        scores = list(run(TRIALS[name], dataset.splits["train"], dataset.classes, given.epochs, given.input_size))
        print(name, *scores, f"{time.process_time() - started:.0f} s", sep=", ", flush=True)
