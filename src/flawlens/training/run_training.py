"""Carrying out a plan: train, then write the run folder."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card
from flawlens.core.run_folder import CHECKPOINT, CURVES, HISTORY, MODEL, WEIGHTS
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.metrics import Evaluation
from flawlens.export.finalise import finalise
from flawlens.export.fit_ood import OodData
from flawlens.reporting.evaluation_report import write_evaluation
from flawlens.reporting.plots import plot_training
from flawlens.reporting.progress import Progress
from flawlens.reporting.tables import write_csv
from flawlens.runtime.model import Model
from flawlens.training import distributed
from flawlens.training.batches import Batches
from flawlens.training.budget import Budget
from flawlens.training.checkpoints import save_checkpoint, save_weights
from flawlens.training.loop import fit, watch
from flawlens.training.picture_cache import load_pictures
from flawlens.training.run_state import Plan, Point, State
from flawlens.training.to_onnx import TorchEngine, calibration_sets, check_export, to_onnx
from flawlens.training.trainer import DivergedError, Learner


def carry_out(
    plan: Plan,
    state: State,
    learner: Learner,
    train: Sequence[Sample],
    val: Sequence[Sample],
    folder: Path,
    started: float,
    progress: Progress,
) -> Evaluation | None:
    """`started` is when the work began, on the monotonic clock. Only the team's leader writes, and has a result."""
    _check_team(plan, state)
    check_export(learner.average, plan.framing.input_size)
    pictures = load_pictures(train, plan.framing, folder)
    batches = Batches(*pictures, plan.framing.input_size, plan.recipe, plan.seed, square=learner.network.fixed_input)
    budget = Budget(plan, state, batches.per_epoch, started)
    length = f"{budget.epochs} epoch{'s' * (budget.epochs > 1)}" if budget.epochs else f"{plan.minutes:g} minutes"
    others = (
        f" with {distributed.size()} processes and batches of {plan.recipe.batch_size}"
        if distributed.size() > 1
        else ""
    )
    progress.say(f"Training {plan.architecture} for {length} on {learner.device}{others}, in {folder}")

    def save() -> None:
        if distributed.leads():
            save_checkpoint(folder / CHECKPOINT, plan, state, learner.tensors())

    save()
    validate = partial(watch, Model(TorchEngine(learner.average, plan.card(learner.network))), val, state)
    with progress.bar("Training", state.progress) as update:
        try:
            fit(learner, batches, state, budget, validate, save, update)
        except DivergedError as error:
            if distributed.leads():  # the step that failed has not reached the average
                save_weights(folder / WEIGHTS, plan, learner.average)
            distributed.wait()  # torchrun would kill the leader as soon as another had failed
            raise FlawlensError(
                f"{error} The last good weights are kept: start a new run with --from {folder}."
            ) from None

    if not distributed.leads():
        return None
    progress.say("Exporting, and validating the exported file")
    save_weights(folder / WEIGHTS, plan, learner.average)
    _write_history(state.history, folder)
    card = _describe(plan.card(learner.network), train, val, state.step / batches.per_epoch)
    recipe, at_input_scale = plan.recipe, [each.pixels for each in batches.cropped or batches.whole]
    data = OodData(train, val, at_input_scale, recipe.quarter_turns, recipe.brightness, recipe.white_balance)
    evaluation = finalise(
        to_onnx(learner.average, card.input_size), card, calibration_sets(batches), data, folder / MODEL
    )
    write_evaluation(evaluation, folder)
    return evaluation


def _check_team(plan: Plan, state: State) -> None:
    own = hashlib.sha256(msgspec.json.encode([replace(plan, trained_on=b""), state.step])).hexdigest()
    if distributed.count(own != distributed.leaders(own, str)):
        raise FlawlensError("The processes do not all have the same data, options and checkpoint.")
    if distributed.size() > plan.recipe.batch_size:
        raise FlawlensError(f"The run has batches of {plan.recipe.batch_size}. That is too few to share out.")


def _describe(card: Card, train: Sequence[Sample], val: Sequence[Sample], epochs: float) -> Card:
    clean = sum(sample.is_clean for sample in train)
    limits = []
    if card.crop_scale:
        mixed = ", mixed with whole pictures" if card.whole_pictures else ""
        limits.append(f"Trained on {card.input_size} px crops at {card.crop_scale:.2f} of full size{mixed}.")
    if card.task == "patch_class":
        limits.append("Its scores are for single patches. Slid over a photo, it sees thousands and flags far more.")
    if (card.task == "patch_class") and not clean:
        limits.append("It has seen no normal patch, so it takes every patch for a defect.")
    elif not any(sample.is_clean for sample in val):
        unseen = "Validation" if clean else "Training and validation"
        limits.append(f"{unseen} had no clean pictures, so how often it flags a sound part is unmeasured.")
    if not any(len(sample.labels) for sample in val):
        limits.append("Validation had no defective pictures, so how often it passes a defective part is unmeasured.")
    return replace(
        card,
        training_pictures=len(train),
        clean_training_pictures=clean,
        epochs=round(epochs, 1),
        limits=[*limits, *card.limits],
    )


def _write_history(history: list[Point], folder: Path) -> None:
    losses = {name: [(point.epoch, point.losses[name]) for point in history] for name in history[0].losses}
    scored = [point for point in history if point.scores]
    scores = {
        name: [(point.epoch, point.scores[name]) for point in scored] for name in (scored[0].scores if scored else [])
    }
    plot_training(losses, scores, folder / CURVES)
    rows = (
        [round(value, 4) for value in (point.epoch, point.seconds, *point.losses.values(), *point.scores.values())]
        + [""] * (len(scores) - len(point.scores))
        for point in history
    )
    write_csv(folder / HISTORY, ["epoch", "seconds", *(f"{name}_loss" for name in losses), *scores], rows)
