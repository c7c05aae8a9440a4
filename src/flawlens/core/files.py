"""Paths, and writing files so that none is ever left half written."""

import errno
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import msgspec

from flawlens.core.errors import FileKeptError, FlawlensError

PathLike: TypeAlias = str | os.PathLike[str]
DRAFT, ABANDONED_SECONDS = ".flawlens-draft-", 600


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded."""
    draft = _draft_in(path.parent).with_suffix(path.suffix)
    try:
        yield draft
        try:
            draft.replace(path)
        except PermissionError as error:  # Windows replaces no file that is open
            raise FileKeptError.held(path, error) from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise FlawlensError(
                f"There is no room to write {path}. Free some space; what is finished is kept."
            ) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def filling(path: Path, *, beside: Path) -> Iterator[Path]:
    """Yield a temporary folder, which becomes `path` once the block has succeeded.

    `path` must be new or empty, and outside the input folder `beside`.
    """
    if path.resolve().is_relative_to(beside.resolve()):
        raise FlawlensError(f"{path} is inside {beside}, which Flawlens never changes. Choose another --out.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FlawlensError(f"{path} is already there, and is not an empty folder. Choose another --out.")
    path = path.resolve()
    # Not tempfile's: on Windows, all that is made in such a folder stays readable by its owner alone.
    (draft := _draft_in(make_folder(path.parent))).mkdir()
    try:
        yield draft
        if path.exists():
            path.rmdir()  # which fails if another command has filled it meanwhile
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_in(folder: Path) -> Path:
    return folder / f"{DRAFT}{os.urandom(6).hex()}"


def write_bytes(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write `content` at `path`, whole or not at all. A `durable` file outlasts a power cut, but is slow."""
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def to_json(value: object) -> bytes:
    """`value` as indented JSON, in UTF-8."""
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def printable(path: PathLike) -> str:
    """A path as valid Unicode, with bytes that are not UTF-8 spelt out."""
    return os.fsencode(path).decode(errors="backslashreplace")


def from_printable(*parts: str) -> Path:
    """The path that `printable` was given."""
    spelt_out = re.compile(r"\\x([89a-f][0-9a-f])")
    path = Path(*parts)
    return path if os.name == "nt" else Path(spelt_out.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), str(path)))


def common_folder(folders: Iterable[Path]) -> Path:
    """The folder that holds all these absolute ones. Across Windows drives there is none, and this gives `Path()`."""
    try:
        return Path(os.path.commonpath(list(folders)))
    except ValueError:
        return Path()


def path_in(root: Path, path: Path) -> Path:
    """`path` relative to `root`, which `common_folder` gave; or absolute, if that found none."""
    return path.relative_to(root) if root.parts else path


def make_folder(path: PathLike) -> Path:
    """Make the output folder `path` and return it. Raises FlawlensError, before the work, if it cannot be written."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (probe := _draft_in(folder)).touch()  # on Windows, tempfile tries again without end where it may not write
        probe.unlink()
        for draft in folder.glob(f"{DRAFT}*"):  # a kill leaves its draft behind
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                    draft.unlink()
    except OSError as error:
        raise FlawlensError(f"Cannot write in the folder {folder}: {error.strerror}. Choose another --out.") from error
    return folder
