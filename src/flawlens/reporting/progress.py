"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol, TypeVar

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 30


class Update(Protocol):
    def __call__(self, done: float, note: str, seconds_left: float | None = None) -> None:
        """`done` runs from 0 to 1. The time left is estimated from it unless it is given."""


class Progress:
    def __init__(self, shown: bool) -> None:
        self.shown = shown

    def say(self, message: str) -> None:
        if self.shown:
            print(message, file=sys.stderr, flush=True)

    def track(self, title: str, items: Iterable[Item], total: int) -> Iterator[Item]:
        with self.bar(title) as update:
            for count, item in enumerate(items, 1):
                yield item
                update(count / total, f"{count} of {total}")

    @contextmanager
    def bar(self, title: str, already_done: float = 0) -> Iterator[Update]:
        started = last_line = time.monotonic()

        def describe(done: float, note: str, seconds_left: float | None) -> str:
            if seconds_left is None:
                seconds_left = (time.monotonic() - started) * (1 - done) / max(done - already_done, 1e-6)
            return f"{done:.0%}, {note}, {timedelta(seconds=round(max(seconds_left, 0)))} left"

        def log(done: float, note: str, seconds_left: float | None = None) -> None:
            nonlocal last_line
            if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.say(f"{title}: {describe(done, note, seconds_left)}")

        if not (self.shown and sys.stderr.isatty()):
            yield log
            return

        from rich import console, progress

        columns = title, progress.BarColumn(24), progress.TextColumn("{task.description}", markup=False)
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1)

            def draw(done: float, note: str, seconds_left: float | None = None) -> None:
                bar.update(task, completed=done, description=describe(done, note, seconds_left))

            yield draw
