"""Sharing the cores among requests. Small pictures that are waiting go through a thread as one batch."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from flawlens.core.batching import batches
from flawlens.core.cpu_threads import cores
from flawlens.inspection.inspector import Inspector
from flawlens.inspection.read_photos import Photo
from flawlens.inspection.sightings import Outcome


class _Job(NamedTuple):
    photo: Photo
    outcome: asyncio.Future[Outcome]


class RequestBatcher:
    """Runs photos through the `inspector`, on one thread for each core. Only the event loop may call it."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._threads = inspector, ThreadPoolExecutor(cores())
        self._idle = cores()
        self._waiting: deque[_Job] = deque()

    async def inspect(self, photos: Sequence[Photo]) -> list[Outcome]:
        """The outcome of each of the `photos`. They queue one by one, so that other callers are served between them.

        Cancelling it drops the work, also in the middle of a large picture.
        """
        outcomes = []
        for photo in photos:
            self._waiting.append(job := _Job(photo, asyncio.get_running_loop().create_future()))
            self._start_batches()
            outcomes.append(await job.outcome)
        return outcomes

    async def run(self, work: Callable[[], str]) -> str:
        """The result of other `work` that decodes a picture. It runs on the same threads, which bounds the memory."""
        return await asyncio.wrap_future(self._threads.submit(work))

    def _start_batches(self) -> None:
        if self._idle:
            self._waiting = deque(job for job in self._waiting if not job.outcome.cancelled())
        while self._idle and self._waiting:
            batch = next(batches(self._waiting, self._idle, lambda job: job.photo.file_size()))
            cancel = threading.Event()
            for job in batch:
                self._waiting.popleft()
                job.outcome.add_done_callback(partial(_cancel_if_unwanted, batch, cancel))
            self._idle -= 1
            work = self._threads.submit(self._inspector.inspect_photos, [job.photo for job in batch], cancel)
            asyncio.wrap_future(work).add_done_callback(partial(self._deliver, batch))

    def _deliver(self, batch: list[_Job], work: asyncio.Future[list[Outcome]]) -> None:
        self._idle += 1
        self._start_batches()
        error = None if work.cancelled() else work.exception()
        for place, job in enumerate(batch):
            if job.outcome.cancelled():
                continue
            if error:
                job.outcome.set_exception(error)
            else:
                job.outcome.set_result(work.result()[place])


def _cancel_if_unwanted(batch: list[_Job], cancel: threading.Event, _: object) -> None:
    if all(job.outcome.cancelled() for job in batch):
        cancel.set()
