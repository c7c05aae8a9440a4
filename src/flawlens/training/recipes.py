"""How a network is trained: optimiser, schedule, augmentation and loss weights."""

import math
from typing import Literal

import msgspec
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError

DEFAULT_RECIPE = "default"


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """Times are shares of the run, so that a schedule keeps its shape under any budget."""

    name: str = DEFAULT_RECIPE
    epochs: int | None = None  # these two apply unless the user gives their own; None leaves them to the data
    input_size: int | None = None

    optimiser: Literal["adamw", "sgd"] = "adamw"
    batch_size: int = 16
    learning_rate: float = 2e-3
    momentum: float = 0.9
    weight_decay: float = 0.05
    warm_up: float = 0.03
    decay: Literal["cosine", "linear", "steps"] = "cosine"
    final_rate: float = 0.01  # share of the learning rate; for "steps", the share that each step leaves
    step_every: float = 0.05

    mosaic: float = 0.5  # share of the samples
    mosaic_until: float = 0.8
    zoom_out: float = 1.4  # the scale varies from 1 / zoom_out to zoom_in
    zoom_in: float = 1.4
    stretch: float = 1.15  # and the aspect ratio by this factor either way
    shift: float = 0.1  # share of the input
    flip_across: float = 0.5
    flip_down: float = 0.5
    brightness: float = 0.3  # these three are the largest relative change
    contrast: float = 0.3
    saturation: float = 0.4
    hue: float = 0.0  # share of a full turn

    class_weight: float = 1.0
    box_weight: float = 2.5
    dfl_weight: float = 0.75
    domain_weight: float = 0.5

    def rate_at(self, progress: float) -> float:
        """The learning rate when this share of the run is done."""
        if self.decay == "steps":
            share = self.final_rate ** (max(progress - self.warm_up, 0) // self.step_every)
        else:
            left = 1 - progress if self.decay == "linear" else (1 + math.cos(math.pi * progress)) / 2
            share = self.final_rate + (1 - self.final_rate) * left
        return self.learning_rate * min(1.0, 0.05 + progress / self.warm_up) * share


# No paper states all of this. docs/training.md marks what is theirs, and what is filled in by YOLO's conventions.
_DFELD_YOLO = Recipe(
    name="dfeld-yolo",
    epochs=400,
    input_size=640,
    optimiser="sgd",
    learning_rate=0.01,
    momentum=0.937,
    weight_decay=5e-4,
    warm_up=3 / 400,
    decay="linear",
    mosaic=1.0,
    mosaic_until=390 / 400,
    zoom_out=2.0,
    zoom_in=1.5,
    stretch=1.0,
    flip_down=0.0,
    brightness=0.4,
    contrast=0.0,
    saturation=0.7,
    hue=0.015,
    class_weight=0.5,
    box_weight=7.5,
    dfl_weight=1.5,
)
_GSDD_NET = replace(_DFELD_YOLO, name="gsdd-net", epochs=200, batch_size=32, warm_up=3 / 200, mosaic_until=190 / 200)
_FDC_YOLO = replace(
    _GSDD_NET, name="fdc-yolo", batch_size=36, momentum=0.949, decay="steps", final_rate=0.2, step_every=10 / 200
)
RECIPES = [Recipe(), _DFELD_YOLO, _FDC_YOLO, _GSDD_NET]


def recipe_named(name: str) -> Recipe:
    for recipe in RECIPES:
        if recipe.name == name:
            return recipe
    raise FlawlensError(f"There is no recipe {name!r}. Choose from: {', '.join(each.name for each in RECIPES)}.")
