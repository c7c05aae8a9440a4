"""Work that pauses between its stages, so that several pictures can go through each stage together.

The network and the decoder push everything else out of the processor's cache, and the Python around them then runs
at a third of its speed. In step, only the first picture of a handful pays for that.
"""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from typing import TypeAlias, TypeVar

Result = TypeVar("Result")
Steps: TypeAlias = Generator[None, None, Result]  # each `yield` ends a stage

HANDFUL = 8


def in_step(jobs: Iterable[Steps[Result]]) -> Steps[list[Result]]:
    running, results = dict(enumerate(jobs)), {}
    while True:
        for place, job in list(running.items()):
            try:
                next(job)
            except StopIteration as end:
                results[place] = end.value
                del running[place]
        if not running:
            return [results[place] for place in sorted(results)]
        yield


def finish(job: Steps[Result], wanted: Callable[[], bool] = lambda: True) -> Result:
    """Raises CancelledError between two stages, once the result is no longer wanted."""
    try:
        while wanted():
            next(job)
    except StopIteration as end:
        return end.value
    job.close()
    raise CancelledError
