"""How far a run has come, whether it was given epochs or minutes."""

import math
import time

from flawlens.training.run_state import Plan, State

DEFAULT_STEPS, FEWEST_DEFAULT_EPOCHS, MOST_DEFAULT_EPOCHS = 3000, 20, 300
# Exporting, calibrating and plotting take about this long, and validating the exported files as long as this many
# validations in PyTorch.
FINISHING_SECONDS, FINISHING_VALIDATIONS = 22, 3
SMALLEST_TRAINING_SHARE = 0.25  # of a budget too short for what surrounds the training


class Budget:
    """The length of a run, in the `plan`'s epochs or minutes. It advances the `state`.

    `started` is when this process began its work, in seconds on the monotonic clock.
    """

    def __init__(self, plan: Plan, state: State, steps_per_epoch: int, started: float) -> None:
        self._state = state
        self._origin = started - state.seconds
        self._seconds = plan.minutes and plan.minutes * 60
        default = min(max(math.ceil(DEFAULT_STEPS / steps_per_epoch), FEWEST_DEFAULT_EPOCHS), MOST_DEFAULT_EPOCHS)
        self.epochs = None if self._seconds else plan.epochs or default
        self._steps = (self.epochs or 0) * steps_per_epoch
        state.seconds = time.monotonic() - self._origin
        self._earliest_end = state.seconds + SMALLEST_TRAINING_SHARE * (self._seconds or 0) * (1 - state.progress)

    def advance(self) -> None:
        """Count a finished step."""
        state = self._state
        before, state.seconds = state.seconds, time.monotonic() - self._origin
        state.step += 1
        if not self._seconds:
            state.progress = state.step / self._steps
            return
        # What is left of the schedule is spread over the time that is left, as the estimate of the end improves.
        end = self._seconds - FINISHING_SECONDS - FINISHING_VALIDATIONS * state.validation_seconds
        end = max(end, self._earliest_end)
        if state.seconds >= end:
            state.progress = 1
        else:
            state.progress += (1 - state.progress) * (state.seconds - before) / (end - before)

    @property
    def seconds_left(self) -> float | None:
        """What is left of a budget in minutes; None for one in epochs."""
        return self._seconds - self._state.seconds if self._seconds else None
