"""The errors and warnings about a data set. Readers log each and go on, so that `data check` can list them all."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.core.files import printable
from flawlens.core.text_files import reading

Shape = TypeVar("Shape")
Parsed = TypeVar("Parsed")


class Problem(msgspec.Struct, frozen=True):
    """One error or warning about the file `path`. docs/data.md lists each `kind`."""

    kind: str
    path: str
    message: str  # names the file, the cause and the remedy
    fatal: bool = False  # it stops training


class DataError(FlawlensError):
    """A refusal that is logged as a problem of this `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Problems(list[Problem]):
    """The problems of one data set, in the order in which they were found."""

    def add(self, kind: str, path: Path, message: str, *, fatal: bool = False) -> None:
        """Log a problem of this `kind` in the file `path`. A `fatal` one stops training."""
        self.append(Problem(kind, printable(path), printable(message), fatal))

    @contextmanager
    def catching(self, path: Path, kind: str = "unreadable_labels") -> Iterator[None]:
        """Log a `FlawlensError` inside the block as a fatal problem of this `kind` in `path`, and go on."""
        try:
            yield
        except UnreadablePictureError as error:
            self.add("unreadable_picture", Path(error.path), f"{error} Replace or remove it.", fatal=True)
        except FlawlensError as error:
            self.add(error.kind if isinstance(error, DataError) else kind, path, str(error), fatal=True)

    def read_each(self, path: Path, shapes: Mapping[str, Shape], read: Callable[[Shape], Parsed]) -> dict[str, Parsed]:
        """What `read` makes of each of the `shapes`, by its place in the file `path`, such as "line 3".

        A shape that cannot be read is logged as a fatal problem, and is left out.
        """
        parsed = {}
        for place, shape in shapes.items():
            with self.catching(path), reading(f"{path}, {place},"):
                try:
                    parsed[place] = read(shape)
                except DataError as error:
                    raise DataError(error.kind, f"{path}, {place}, cannot be used: {error}") from error
        return parsed

    def fatal_stems(self) -> set[str]:
        """The names, without suffix, of the files with a fatal problem. Their pictures need no further warning."""
        return {Path(problem.path).stem for problem in self if problem.fatal}


def refuse_fatal(problems: Sequence[Problem]) -> None:
    """Raise a `FlawlensError` if any of `problems` is fatal."""
    if fatal := [problem for problem in problems if problem.fatal]:
        more = f" `flawlens data check` lists this and {len(fatal) - 1} more." if len(fatal) > 1 else ""
        raise FlawlensError(fatal[0].message + more)


def summarise(problems: Sequence[Problem]) -> Iterator[str]:
    """One line for each kind in `problems`: its first message, and how many more there are."""
    counts = Counter(problem.kind for problem in problems)
    for problem in problems:
        if count := counts.pop(problem.kind, 0):
            yield problem.message + (f" There are {count - 1} more like it." if count > 1 else "")
