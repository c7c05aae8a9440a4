"""A whole training run: train, export, and write the run folder."""

import hashlib
import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card
from flawlens.core.output_folders import CHECKPOINT, CURVES, HISTORY, MODEL, WEIGHTS
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.metrics import Evaluation
from flawlens.export.finalise import finalise
from flawlens.export.fit_ood import OodData
from flawlens.reporting.csv_geojson import write_csv
from flawlens.reporting.evaluation_plots import write_evaluation
from flawlens.reporting.plots import plot_training
from flawlens.reporting.progress import Progress
from flawlens.runtime.model import Model
from flawlens.training import distributed
from flawlens.training.batches import Batches
from flawlens.training.budget import Budget
from flawlens.training.by_task import TRAINING
from flawlens.training.checkpoints import save_checkpoint, save_weights
from flawlens.training.loop import fit
from flawlens.training.picture_cache import load_pictures
from flawlens.training.run_state import HistoryRow, Plan, State
from flawlens.training.to_onnx import TorchEngine, check_export, to_onnx
from flawlens.training.trainer import DivergedError, Trainer
from flawlens.training.validation import validate


def run_training(
    plan: Plan,
    state: State,
    trainer: Trainer,
    train: Sequence[Sample],
    val: Sequence[Sample],
    folder: Path,
    started: float,
    progress: Progress,
) -> Evaluation | None:
    """Follow the `plan` from its `state` on the `train` samples, and write the run into `folder`.

    `started` is when the work began, in seconds on the monotonic clock. Returns the exported model's scores on `val`.
    Under DDP only the main process writes, and the others return None.
    """
    _check_processes(plan, state)
    ema = trainer.ema.network
    check_export(ema, plan.layout.input_size)
    pictures = load_pictures(train, plan.layout, folder)
    batches = Batches(*pictures, plan.layout.input_size, plan.recipe, plan.seed, square=trainer.network.fixed_input)
    budget = Budget(plan, state, batches.per_epoch, started)
    length = f"{budget.epochs} epoch{'s' * (budget.epochs > 1)}" if budget.epochs else f"{plan.minutes:g} minutes"
    processes = distributed.world_size()
    others = f" with {processes} processes and batches of {plan.recipe.batch_size}" if processes > 1 else ""
    progress.say(f"Training {plan.architecture} for {length} on {trainer.device}{others}, in {folder}")

    def save() -> None:
        if distributed.is_main_process():
            save_checkpoint(folder / CHECKPOINT, plan, state, trainer.state_dict())

    save()
    model = Model(TorchEngine(ema, plan.card(trainer.network)))
    validate_ema = partial(validate, model, trainer, plan.layout, val, state, folder)
    with progress.bar("Training", state.progress) as update:
        try:
            fit(trainer, batches, state, budget, validate_ema, save, update)
        except DivergedError as error:
            if distributed.is_main_process():  # the step that failed has not reached the EMA
                save_weights(folder / WEIGHTS, plan, ema)
            distributed.barrier()  # torchrun would kill the main process as soon as another had failed
            raise FlawlensError(
                f"{error} The last good weights are kept: start a new run with --from {folder}."
            ) from None

    if not distributed.is_main_process():
        return None
    progress.say("Exporting, and validating the exported file")
    save_weights(folder / WEIGHTS, plan, ema)
    _write_history(state.history, folder)
    card = _trained_card(model.card, train, val, state.step / batches.per_epoch)
    recipe, at_input_scale = plan.recipe, [each.pixels for each in batches.cropped or batches.whole]
    data = OodData(train, val, at_input_scale, recipe.quarter_turns, recipe.brightness, recipe.white_balance)
    inputs = (pixels for step in itertools.count() for pixels in batches.at(step, progress=1).pixels.numpy())
    evaluation = finalise(to_onnx(ema, card.input_size), card, inputs, data, folder / MODEL)
    write_evaluation(evaluation, folder)
    return evaluation


def _check_processes(plan: Plan, state: State) -> None:
    own = hashlib.sha256(msgspec.json.encode([replace(plan, trained_on=b""), state.step])).hexdigest()
    if distributed.all_reduce_count(own != distributed.broadcast(own, str)):
        raise FlawlensError("The processes do not all have the same data, options and checkpoint.")
    if distributed.world_size() > plan.recipe.batch_size:
        raise FlawlensError(f"The run has batches of {plan.recipe.batch_size}. That is too few to share out.")


def _trained_card(card: Card, train: Sequence[Sample], val: Sequence[Sample], epochs: float) -> Card:
    clean = sum(sample.is_clean for sample in train)
    task, limits = TRAINING[card.task], []
    if card.crop_scale:
        mixed = ", mixed with whole pictures" if card.whole_pictures else ""
        limits.append(f"Trained on {card.input_size} px crops at {card.crop_scale:.2f} of full size{mixed}.")
    limits += task.limits
    if task.limit_without_clean and not clean:
        limits.append(task.limit_without_clean)
    elif not any(sample.is_clean for sample in val):
        unseen = "Validation" if clean else "Training and validation"
        limits.append(f"{unseen} had no clean pictures, so how often it flags a good part is unmeasured.")
    if not any(len(sample.labels) for sample in val):
        limits.append("Validation had no defective pictures, so how often it passes a defective part is unmeasured.")
    return replace(
        card,
        training_pictures=len(train),
        clean_training_pictures=clean,
        epochs=round(epochs, 1),
        limits=[*limits, *card.limits],
    )


def _write_history(history: list[HistoryRow], folder: Path) -> None:
    losses = {name: [(row.epoch, row.losses[name]) for row in history] for name in history[0].losses}
    names = dict.fromkeys(name for row in history for name in row.scores)  # an older checkpoint's rows have fewer
    scores = {name: [(row.epoch, row.scores[name]) for row in history if name in row.scores] for name in names}
    totals = {
        "training": [(row.epoch, sum(row.losses.values())) for row in history],
        "validation": [(row.epoch, row.val_loss) for row in history if row.val_loss is not None],
    }
    plot_training(losses, totals, scores, folder / CURVES)
    rows = []
    for row in history:
        values = row.epoch, row.seconds, *row.losses.values(), *map(row.scores.get, names), row.val_loss
        rows.append(["" if value is None else round(value, 4) for value in values])
    write_csv(folder / HISTORY, ["epoch", "seconds", *(f"{name}_loss" for name in losses), *names, "val_loss"], rows)
