"""Sharing the cores among requests. Small pictures that are waiting go through a thread together, as in `inspect`."""

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from flawlens.core.parallel import cores
from flawlens.core.steps import HANDFUL
from flawlens.inspection.inputs import Examiner, Outcome
from flawlens.inspection.photos import Photo, grouped


class Turns:
    def __init__(self, examiner: Examiner) -> None:
        self._examiner, self._threads = examiner, ThreadPoolExecutor(cores())
        self._idle = cores()
        self._waiting: deque[tuple[Photo, asyncio.Future[Outcome]]] = deque()

    async def examine(self, photos: Sequence[Photo]) -> list[Outcome]:
        """A file's pages queue one by one, so that other callers have their turns between them.

        Cancelling it drops the work, also in the middle of a large picture.
        """
        outcomes = []
        for photo in photos:
            self._waiting.append((photo, outcome := asyncio.get_running_loop().create_future()))
            self._hand_out()
            outcomes.append(await outcome)
        return outcomes

    def _hand_out(self) -> None:
        if self._idle:
            self._waiting = deque(each for each in self._waiting if not each[1].cancelled())
        while self._idle and self._waiting:
            most = min(HANDFUL, math.ceil(len(self._waiting) / self._idle))
            handful = next(grouped((photo for photo, _ in self._waiting), most))
            promised = [self._waiting.popleft()[1] for _ in handful]
            self._idle -= 1
            examiner = replace(self._examiner, wanted=partial(_awaited, promised))
            work = asyncio.wrap_future(self._threads.submit(examiner.photos, handful))
            work.add_done_callback(partial(self._deliver, promised))

    def _deliver(self, promised: list[asyncio.Future[Outcome]], work: asyncio.Future[list[Outcome]]) -> None:
        self._idle += 1
        self._hand_out()
        error = None if work.cancelled() else work.exception()
        for place, outcome in enumerate(promised):
            if outcome.cancelled():
                continue
            if error:
                outcome.set_exception(error)
            else:
                outcome.set_result(work.result()[place])


def _awaited(promised: Sequence[asyncio.Future[Outcome]]) -> bool:
    return not all(outcome.cancelled() for outcome in promised)
