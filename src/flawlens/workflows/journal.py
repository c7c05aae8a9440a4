"""The finished inputs of an inspection that is under way, so that one that was cut off goes on where it was."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from flawlens.inspection.inputs import Outcome

JOURNAL = ".flawlens-progress.jsonl"


class _Done(msgspec.Struct):
    stamp: tuple[str, int, int]  # the input's name, and its file's size and time of change
    outcome: Outcome


class Journal:
    def __init__(self, file: BinaryIO, done: dict[tuple[str, int, int], Outcome]) -> None:
        self.resumed = len(done)
        self._file, self._done, self._writing = file, done, threading.Lock()

    def once(self, path: Path, name: str, examine: Callable[[], Outcome]) -> Outcome:
        try:
            state = path.stat()
        except OSError:
            return examine()
        stamp = name, state.st_size, state.st_mtime_ns
        if (outcome := self._done.pop(stamp, None)) is None:
            outcome = examine()
            if outcome.input.width:  # one that could not be read gets another try
                with self._writing:
                    self._file.write(b"\n" + msgspec.json.encode(_Done(stamp, outcome)))
        return outcome


@contextmanager
def keeping_journal(folder: Path, settings: object) -> Iterator[Journal]:
    """`settings` is all that bears on the results; under others, it starts afresh. It goes once the block succeeds."""
    path, done = folder / JOURNAL, {}
    heading = hashlib.sha256(msgspec.json.encode(settings)).hexdigest().encode()
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines if lines.readline().strip() == heading else ():
            with suppress(ValueError, msgspec.DecodeError):  # a kill may have cut a line short
                entry = msgspec.json.decode(line, type=_Done)
                done[entry.stamp] = entry.outcome
    with path.open("ab" if done else "wb", buffering=0) as file:
        if not done:
            file.write(heading)
        yield Journal(file, done)
    path.unlink(missing_ok=True)
