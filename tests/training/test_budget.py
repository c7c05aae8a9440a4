from types import SimpleNamespace

import pytest

from flawlens.training import budget
from flawlens.training.run_state import State


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def spend(clock, state, minutes, setup, until=1):
    started = clock.now
    clock.now += setup
    allowance = budget.Budget(SimpleNamespace(minutes=minutes, epochs=None), state, 10, started)
    schedule = []
    while state.progress < until:
        clock.now += 0.5
        allowance.advance()
        schedule.append(state.progress)
        state.validation_seconds = 20 * (state.progress > 0.1)
    return schedule


def test_minutes_leave_time_to_export_and_the_schedule_ends_smoothly(clock):
    schedule = spend(clock, state := State(), minutes=10, setup=30)
    assert state.seconds == pytest.approx(600 - budget.FINISHING_SECONDS - 3 * 20, abs=0.5)
    assert schedule == sorted(schedule)
    assert schedule[-2] > 0.99


def test_time_between_resumptions_is_not_counted(clock):
    spend(clock, state := State(), minutes=10, setup=30, until=0.5)
    clock.now += 5000
    assert len(spend(clock, state, minutes=10, setup=5)) > 450
    assert state.seconds < 600


def test_a_budget_that_loading_used_up_still_trains(clock):
    assert len(spend(clock, State(), minutes=1, setup=90)) == 30
