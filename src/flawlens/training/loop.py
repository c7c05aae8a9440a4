"""The training loop, which every architecture shares, with its history and its checkpoints."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from flawlens.reporting.progress import Update
from flawlens.training import distributed
from flawlens.training.batches import Batches
from flawlens.training.budget import Budget
from flawlens.training.run_state import HistoryRow, State
from flawlens.training.trainer import Trainer

HISTORY_ROWS, VALIDATIONS = 50, 10  # in a run
CHECKPOINT_SECONDS = 20


def fit(
    trainer: Trainer,
    batches: Batches,
    state: State,
    budget: Budget,
    validate: Callable[[], tuple[dict[str, float], float]],
    save: Callable[[], None],
    update: Update,
) -> None:
    """Train on the `batches` until the `budget` is spent, and keep the `state` up to date.

    Only the main process calls `validate` for the scores and the loss, `save` for a checkpoint, and `update` for the
    progress bar.
    """
    losses: dict[str, list[float]] = defaultdict(list)
    saved_at, shard = state.seconds, distributed.shard(batches.recipe.batch_size)
    while state.progress < 1:
        before = state.progress
        batch = batches.at(state.step, before, trainer.device, shard)
        for name, value in trainer.train_step(batch, state.step, before).items():
            losses[name].append(value)
        budget.advance()
        state.progress = distributed.broadcast(state.progress, float)
        if not distributed.is_main_process():
            continue

        epoch = state.step / batches.per_epoch
        if int(state.progress * HISTORY_ROWS) > int(before * HISTORY_ROWS):
            row = HistoryRow(epoch, state.seconds, {name: fmean(values) for name, values in losses.items()})
            if int(state.progress * VALIDATIONS) > int(before * VALIDATIONS):
                row.scores, row.val_loss = validate()
            state.history.append(row)
            losses.clear()
        if state.seconds - saved_at >= CHECKPOINT_SECONDS or state.progress >= 1:
            save()
            saved_at = state.seconds
        update(state.progress, _status_line(state, epoch), budget.seconds_left)


def _status_line(state: State, epoch: float) -> str:
    parts = [f"epoch {epoch:.1f}"]
    if state.history:
        parts.append(f"loss {sum(state.history[-1].losses.values()):.2f}")
    if scored := [row.scores for row in state.history if row.scores]:
        name, value = next(iter(scored[-1].items()))
        parts.append(f"{name} {100 * value:.1f}")
    return ", ".join(parts)
