"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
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
        started = time.monotonic()
        with self._line(title, total=1) as show:

            def update(done: float, note: str, seconds_left: float | None = None) -> None:
                if seconds_left is None:
                    seconds_left = (time.monotonic() - started) * (1 - done) / max(done - already_done, 1e-6)
                show(f"{done:.0%}, {note}, {timedelta(seconds=round(max(seconds_left, 0)))} left", done)

            yield update

    @contextmanager
    def counter(self, title: str) -> Iterator[Callable[[str], None]]:
        """For work whose end is not known."""
        with self._line(title, total=None) as show:
            yield lambda note: show(note, 0)

    @contextmanager
    def _line(self, title: str, total: int | None) -> Iterator[Callable[[str, float], None]]:
        last_line = time.monotonic()

        def log(text: str, done: float) -> None:
            nonlocal last_line
            if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self.say(f"{title}: {text}")

        if not (self.shown and sys.stderr.isatty()):
            yield log
            return

        from rich import console, progress

        name, note = (
            progress.TextColumn(each, markup=False) for each in ("{task.fields[title]}", "{task.description}")
        )
        stderr = console.Console(stderr=True)
        with progress.Progress(name, progress.BarColumn(24), note, console=stderr, transient=True) as bar:
            task = bar.add_task("", total=total, title=title)
            yield lambda text, done: bar.update(task, completed=done, description=text)
