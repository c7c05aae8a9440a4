"""The finished inputs of an inspection that is under way, so that one that was cut off goes on where it was."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from flawlens.core.errors import UnreadablePictureError
from flawlens.inspection.sightings import Outcome
from flawlens.media.file_digest import digest_of

JOURNAL = ".flawlens-progress.jsonl"


class Journal:
    """Appends outcomes to `file`, and gives back those that an earlier run has `done`, by their names."""

    def __init__(self, file: BinaryIO, done: dict[str, Outcome]) -> None:
        self.resumed = len(done)
        self._file, self._done, self._writing = file, done, threading.Lock()

    def recall(self, path: Path, name: str) -> Outcome | None:
        """The earlier outcome of the input `name`, unless its file at `path` has changed since."""
        if outcome := self._done.pop(name, None):
            with suppress(UnreadablePictureError):
                return outcome if outcome.input.digest == digest_of(path) else None
        return None

    def record(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Append the `outcomes`, and return them. An input that could not be read is left out, for another try."""
        lines = b"".join(b"\n" + msgspec.json.encode(each) for each in outcomes if each.input.width)
        with self._writing:
            self._file.write(lines)
        return outcomes


@contextmanager
def keeping_journal(folder: Path, settings: object) -> Iterator[Journal]:
    """`settings` is all that bears on the results; under others, it starts afresh. It goes once the block succeeds."""
    path, done = folder / JOURNAL, {}
    heading = hashlib.sha256(msgspec.json.encode(settings)).hexdigest().encode()
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines if lines.readline().strip() == heading else ():
            with suppress(ValueError, msgspec.DecodeError):  # a kill may have cut a line short
                outcome = msgspec.json.decode(line, type=Outcome)
                done[outcome.input.path] = outcome
    with path.open("ab" if done else "wb", buffering=0) as file:
        if not done:
            file.write(heading)
        yield Journal(file, done)
    path.unlink(missing_ok=True)
