"""The scores and the loss on the validation pictures during training. They are for the curves, and change nothing."""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace

from flawlens.datasets.dataset import Sample
from flawlens.runtime.model import Model
from flawlens.training.batches import Batches
from flawlens.training.by_task import TRAINING
from flawlens.training.input_size_choice import InputLayout
from flawlens.training.picture_cache import load_pictures
from flawlens.training.recipes import UNAUGMENTED
from flawlens.training.run_state import State
from flawlens.training.trainer import Trainer

VALIDATION_SHARE, SHORTEST_VALIDATION = 0.06, 2.0  # of the training time; in seconds


def validate(
    model: Model, trainer: Trainer, layout: InputLayout, val: Sequence[Sample], state: State, scratch: Path
) -> tuple[dict[str, float], float]:
    """The scores by name, and the loss, of the `trainer`'s EMA on `val`. `model` runs that EMA.

    The first call stores in the `state` how many pictures there is time for. Later calls score the same ones.
    The loss is on whole pictures or crops, as the `layout` says, which are decoded into the folder `scratch`.
    """
    samples = random.Random(0).sample(list(val), len(val))[: state.validation_pictures or None]
    deadline = time.monotonic() + max(SHORTEST_VALIDATION, VALIDATION_SHARE * state.seconds)
    predictions, predicting, unbatched, losses = [], 0.0, [], []
    for sample in samples:
        started = time.monotonic()
        predictions += model.predict([sample.read()], tile=model.task.sample_tiling or "auto")
        predicting += time.monotonic() - started
        unbatched.append(sample)
        is_late = not state.validation_pictures and time.monotonic() > deadline
        if is_late or len(unbatched) == trainer.recipe.batch_size or len(predictions) == len(samples):
            losses += [_batch_loss(trainer, layout, unbatched, scratch)] * len(unbatched)
            unbatched = []
        if is_late:
            break
    state.validation_pictures = len(predictions)
    state.validation_seconds = predicting * len(val) / len(predictions)
    return TRAINING[model.card.task].curve_scores(model, samples[: len(predictions)], predictions), fmean(losses)


def _batch_loss(trainer: Trainer, layout: InputLayout, samples: Sequence[Sample], scratch: Path) -> float:
    """The seed is fixed, so every validation sees the same crops."""
    pictures, recipe = load_pictures(samples, layout, scratch), replace(UNAUGMENTED, batch_size=len(samples))
    batches = Batches(*pictures, layout.input_size, recipe, seed=0, square=trainer.network.fixed_input)
    return trainer.validation_loss(batches.at(step=0, progress=1))
