"""The training loop, which every architecture shares."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from flawlens.datasets.dataset import Sample
from flawlens.evaluation.average_precision import coco_precision
from flawlens.evaluation.patch_metrics import score_patches
from flawlens.reporting.progress import Update
from flawlens.runtime.model import Model
from flawlens.runtime.nms import apply_thresholds
from flawlens.training import distributed
from flawlens.training.batches import Batches
from flawlens.training.budget import Budget
from flawlens.training.run_state import Point, State
from flawlens.training.trainer import Learner

POINTS, VALIDATIONS = 50, 10  # in the history of a run
CHECKPOINT_SECONDS = 20
VALIDATION_SHARE, SHORTEST_VALIDATION = 0.06, 2.0  # of the training time; in seconds


def fit(
    learner: Learner,
    batches: Batches,
    state: State,
    budget: Budget,
    validate: Callable[[], dict[str, float]],
    save: Callable[[], None],
    update: Update,
) -> None:
    losses: dict[str, list[float]] = defaultdict(list)
    saved = state.seconds
    while state.progress < 1:
        before = state.progress
        batch = batches.at(state.step, before, learner.device, distributed.own_part(batches.recipe.batch_size))
        for name, value in learner.learn(batch, state.step, before).items():
            losses[name].append(value)
        budget.advance()
        state.progress = distributed.leaders(state.progress, float)
        if not distributed.leads():
            continue

        epoch = state.step / batches.per_epoch
        if int(state.progress * POINTS) > int(before * POINTS):
            point = Point(epoch, state.seconds, {name: fmean(values) for name, values in losses.items()})
            if int(state.progress * VALIDATIONS) > int(before * VALIDATIONS):
                point.scores = validate()
            state.history.append(point)
            losses.clear()
        if state.seconds - saved >= CHECKPOINT_SECONDS or state.progress >= 1:
            save()
            saved = state.seconds
        update(state.progress, _describe(state, epoch), budget.seconds_left)


def watch(detector: Model, val: Sequence[Sample], state: State) -> dict[str, float]:
    """Scores for the curves, which steer nothing. The first call settles how many pictures there is time for."""
    samples = random.Random(0).sample(list(val), len(val))[: state.watched or None]
    card, started, predictions = detector.card, time.monotonic(), []
    for sample in samples:
        predictions += detector.predict([sample.read()], tile=detector.task.sample_tiling or "auto")
        allowed = max(SHORTEST_VALIDATION, VALIDATION_SHARE * state.seconds)
        if not state.watched and time.monotonic() - started > allowed:
            break
    state.watched = len(predictions)
    state.validation_seconds = (time.monotonic() - started) * len(val) / len(predictions)
    if card.task == "patch_class":
        return dict([score_patches(samples[: len(predictions)], predictions, card.classes, card, "val").headline])
    found = [apply_thresholds(each.found, detector.thresholds(0)) for each in predictions]
    precision = coco_precision(samples[: len(found)], found, len(card.classes))
    scores = {"mAP50": precision.average(iou50=True), "mAP50-95": precision.average(iou50=False)}
    return {name: value for name, value in scores.items() if value is not None}


def _describe(state: State, epoch: float) -> str:
    scored = next((point.scores for point in reversed(state.history) if point.scores), {})
    loss = f", loss {sum(state.history[-1].losses.values()):.2f}" if state.history else ""
    return f"epoch {epoch:.1f}{loss}" + next((f", {name} {100 * value:.1f}" for name, value in scored.items()), "")
