"""One writer for each folder. The lock is the operating system's, so it ends with its process, even after a kill."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder
from flawlens.core.overwrite_guard import refuse_foreign

LOCK = ".flawlens-lock"


@contextmanager
def writing_in(out: PathLike, names: Iterable[PathLike] = (), wait: float = 0) -> Iterator[Path]:
    """Yield the folder, which no other command writes in meanwhile. `names` are the files that are to be written.

    If another command is still writing after `wait` seconds, this one is refused.
    """
    new = [each for each in (Path(out), *Path(out).parents) if not os.path.lexists(each)]
    folder = make_folder(out)
    busy = f"Another Flawlens command is writing in {folder}. Wait until it ends, or write to another folder."
    try:
        with holding(folder / LOCK, busy, wait):
            refuse_foreign(folder / name for name in names)
            yield folder
    except FlawlensError:
        with suppress(OSError):
            for each in new:
                each.rmdir()  # if it is still empty
        raise


@contextmanager
def holding(path: Path, refusal: str, wait: float = 0) -> Iterator[None]:
    """Hold the lock file `path`, or raise FlawlensError with this `refusal` after `wait` seconds."""
    try:
        # Any user may take over the file that a kill has left.
        (lock := FileLock(path, mode=0o666, thread_local=False)).acquire(timeout=wait)
    except Timeout:
        raise FlawlensError(refusal) from None
    try:
        yield
    finally:
        if os.name != "nt":  # on Windows, filelock removes it
            with suppress(OSError):
                path.unlink()  # while it is held, or it might be the next writer's
        lock.release()
