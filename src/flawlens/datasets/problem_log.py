"""What is wrong with a data set. Readers note each problem and go on, so that `data check` can list them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.core.files import printable


class Problem(msgspec.Struct, frozen=True):
    kind: str
    path: str
    message: str  # names the file, the cause and the remedy
    fatal: bool = False  # going on would lose or misplace labels


class DataError(FlawlensError):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Problems(list[Problem]):
    def note(self, kind: str, path: Path, message: str, *, fatal: bool = False) -> None:
        self.append(Problem(kind, printable(path), printable(message), fatal))

    @contextmanager
    def noting(self, path: Path, kind: str = "unreadable_labels") -> Iterator[None]:
        """A refusal inside the block becomes a fatal problem."""
        try:
            yield
        except UnreadablePictureError as error:
            self.note("unreadable_picture", Path(error.path), f"{error} Replace or remove it.", fatal=True)
        except FlawlensError as error:
            self.note(error.kind if isinstance(error, DataError) else kind, path, str(error), fatal=True)


def refuse_fatal(problems: Sequence[Problem]) -> None:
    if fatal := [problem for problem in problems if problem.fatal]:
        more = f" `flawlens data check` lists this and {len(fatal) - 1} more." if len(fatal) > 1 else ""
        raise FlawlensError(fatal[0].message + more)


def summarise(problems: Sequence[Problem]) -> Iterator[str]:
    """The first of each kind, and how many more there are."""
    counts = Counter(problem.kind for problem in problems)
    for problem in problems:
        if count := counts.pop(problem.kind, 0):
            yield problem.message + (f" There are {count - 1} more like it." if count > 1 else "")
