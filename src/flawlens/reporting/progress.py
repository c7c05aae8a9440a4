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
    """The function that moves a progress bar."""

    def __call__(self, done: float, note: str, seconds_left: float | None = None) -> None:
        """Show `note`, and the share `done` from 0 to 1. Without `seconds_left`, the time left is estimated."""


class Progress:
    """Reports progress if `shown`, and is silent otherwise."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown

    def say(self, message: str) -> None:
        """Print `message` as a line."""
        if self.shown:
            print(message, file=sys.stderr, flush=True)

    def track(self, title: str, items: Iterable[Item], total: int) -> Iterator[Item]:
        """Yield the `items`, of which there are `total`, under a bar with this `title`."""
        with self.bar(title) as update:
            for count, item in enumerate(items, 1):
                yield item
                update(count / total, f"{count} of {total}")

    @contextmanager
    def bar(self, title: str, already_done: float = 0) -> Iterator[Update]:
        """A bar with this `title`. `already_done` is the share, from 0 to 1, that a resumed run starts with."""
        started = time.monotonic()
        with self._display(title, total=1) as show:

            def update(done: float, note: str, seconds_left: float | None = None) -> None:
                if seconds_left is None:
                    seconds_left = (time.monotonic() - started) * (1 - done) / max(done - already_done, 1e-6)
                left = timedelta(seconds=round(max(seconds_left, 0)))
                show(f"{done:.0%}, {note}, {left} left", done)

            yield update

    @contextmanager
    def counter(self, title: str) -> Iterator[Callable[[str], None]]:
        """A line with this `title`, for work whose end is not known. Call the result with the text to show."""
        with self._display(title, total=None) as show:
            yield lambda note: show(note, 0)

    @contextmanager
    def _display(self, title: str, total: int | None) -> Iterator[Callable[[str, float], None]]:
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

        name = progress.TextColumn("{task.fields[title]}", markup=False)
        note = progress.TextColumn("{task.description}", markup=False)
        stderr = console.Console(stderr=True)
        with progress.Progress(name, progress.BarColumn(24), note, console=stderr, transient=True) as bar:
            task = bar.add_task("", total=total, title=title)
            yield lambda text, done: bar.update(task, completed=done, description=text)
