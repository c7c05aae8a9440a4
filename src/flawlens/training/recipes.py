"""How a network is trained: optimiser, schedule, augmentation and loss weights."""

import math
from typing import Literal

import msgspec
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError

DEFAULT_RECIPE = "default"


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """The hyperparameters of a run. Times are shares of the run, so a schedule keeps its shape under any budget."""

    name: str = DEFAULT_RECIPE
    epochs: int | None = None  # these two apply unless the user gives their own; None leaves them to the data
    input_size: int | None = None

    optimiser: Literal["adamw", "muon", "sgd"] = "adamw"  # Muon leaves to AdamW what is not a dense hidden kernel
    batch_size: int = 16
    learning_rate: float = 2e-3
    backbone_rate: float = 1.0  # share of the learning rate
    momentum: float = 0.9
    max_grad_norm: float = msgspec.field(default=10.0, name="largest_gradient")
    loss_grows_with_batch: bool = False  # YOLO's convention, which its SGD rates go with
    weight_decay: float = 0.05
    warm_up: float = 0.03
    hold: float = 0.0  # the rate starts to fall here
    decay: Literal["cosine", "linear", "steps"] = "cosine"
    final_rate: float = 0.01  # share of the learning rate; for "steps", the share that each step leaves
    step_every: float = 0.05

    mosaic: float = 0.5  # share of the samples
    mosaic_until: float = 0.8
    mixup: float = 0.0  # share of the batches
    mixup_until: float = 0.0
    zoom_out: float = 1.4  # the scale varies from 1 / zoom_out to zoom_in
    zoom_in: float = 1.4
    stretch: float = 1.15  # and the aspect ratio by this factor either way
    shift: float = 0.1  # share of the input
    flip_horizontal: float = msgspec.field(default=0.5, name="flip_across")
    flip_vertical: float = msgspec.field(default=0.5, name="flip_down")
    brightness: float = 0.3  # these three are the largest relative change
    contrast: float = 0.3
    saturation: float = 0.4
    hue: float = 0.0  # share of a full turn
    white_balance: float = 0.0  # the largest relative change of red, and of blue
    quarter_turns: bool = False
    noise: float = 0.0  # the largest standard deviation, in grey levels
    harden: tuple[str, ...] = ()  # the corruptions that are applied to some of the samples

    label_smoothing: float = 0.1  # for patch classifiers
    class_weight: float = 1.0  # these four are for dense heads
    box_weight: float = 2.5
    dfl_weight: float = 0.75
    domain_weight: float = 0.5

    def learning_rate_at(self, progress: float) -> float:
        """The learning rate when the share `progress` of the run is done."""
        if self.decay == "steps":
            share = self.final_rate ** (max(progress - self.warm_up, 0) // self.step_every)
        else:
            fallen = max(progress - self.hold, 0) / (1 - self.hold)
            left = 1 - fallen if self.decay == "linear" else (1 + math.cos(math.pi * fallen)) / 2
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
    loss_grows_with_batch=True,
    weight_decay=5e-4,
    warm_up=3 / 400,
    decay="linear",
    mosaic=1.0,
    mosaic_until=390 / 400,
    zoom_out=2.0,
    zoom_in=1.5,
    stretch=1.0,
    flip_vertical=0.0,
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
    _GSDD_NET,
    name="fdc-yolo",
    epochs=4 * 200,  # each of the paper's epochs is over a training set that augmentation made four times as large
    batch_size=36,
    momentum=0.949,
    decay="steps",
    final_rate=0.2,
    step_every=10 / 200,
    flip_vertical=0.5,
    quarter_turns=True,
)
_DEIM_N = Recipe(
    name="deim-n",
    epochs=160,
    input_size=640,
    batch_size=32,
    learning_rate=8e-4,
    backbone_rate=0.5,
    weight_decay=1e-4,
    max_grad_norm=0.1,
    warm_up=0.02,
    final_rate=1.0,  # the N model keeps its rate, though the larger ones halve it
    mosaic_until=0.5,
    mixup=0.5,
    mixup_until=0.5,
    flip_vertical=0.0,
)
UNAUGMENTED = Recipe(
    mosaic=0,
    zoom_out=1,
    zoom_in=1,
    stretch=1,
    shift=0,
    flip_horizontal=0,
    flip_vertical=0,
    brightness=0,
    contrast=0,
    saturation=0,
)
_PPS_MSDEIM = replace(
    UNAUGMENTED,
    name="pps-msdeim",
    epochs=100,
    input_size=640,
    optimiser="sgd",
    batch_size=64,
    learning_rate=0.012,
    weight_decay=5e-4,
    final_rate=1.0,  # its first step down would come after its last epoch
)
_ED_NET = replace(
    UNAUGMENTED,
    name="ed-net",
    epochs=30,
    batch_size=32,
    learning_rate=1e-3,
    weight_decay=0.0,
    warm_up=0.001,
    decay="steps",
    final_rate=0.6,
    step_every=10 / 30,
    flip_horizontal=0.5,
    flip_vertical=0.5,
    quarter_turns=True,
    noise=8.0,
)
# A part may lie any way round, and the light changes through the day.
_DEFAULT = Recipe(quarter_turns=True, brightness=0.4, white_balance=0.15)
RECIPES = [_DEFAULT, _DFELD_YOLO, _FDC_YOLO, _GSDD_NET, _DEIM_N, _PPS_MSDEIM, _ED_NET]

_FOR_FLAWNET = replace(_DEFAULT, optimiser="muon", learning_rate=4e-3)
# Dense O2O is mosaic and mixup: with one query for each label, more labels in a sample are more to learn from.
_FOR_TRANSFORMERS = replace(
    _DEFAULT, optimiser="muon", batch_size=8, hold=0.4, mosaic_until=0.7, mixup=0.15, mixup_until=0.5
)
# A sliding window seldom has its defect in the middle, hence the shift.
_FOR_PATCHES = Recipe(
    learning_rate=5e-4, warm_up=0.1, mosaic=0, zoom_out=1.0, zoom_in=1.3, shift=0.12, noise=4.0, quarter_turns=True
)
_DEFAULTS = {
    "flawnet": _FOR_FLAWNET,
    "flawnet-tiny": _FOR_FLAWNET,
    "deim-n": _FOR_TRANSFORMERS,
    "pps-msdeim": _FOR_TRANSFORMERS,
    "ed-net": _FOR_PATCHES,
    "mobilenet-v2": _FOR_PATCHES,
    "shufflenet-v2": _FOR_PATCHES,
}


def recipe_named(name: str, architecture: str = "") -> Recipe:
    """The recipe of this `name`. The default one depends on the `architecture`."""
    if name == DEFAULT_RECIPE and architecture in _DEFAULTS:
        return _DEFAULTS[architecture]
    for recipe in RECIPES:
        if recipe.name == name:
            return recipe
    raise FlawlensError(f"There is no recipe {name!r}. Choose from: {', '.join(each.name for each in RECIPES)}.")
