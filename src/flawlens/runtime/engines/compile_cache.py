"""Compiled models, kept in the user's cache folder. Loading one takes a tenth of the time of compiling it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import write_bytes

MOST_KEPT, SUFFIX, DIGEST = 24, ".flawlens-program", 32


def load(key: object) -> bytes | None:
    """The compiled model that was stored under `key`. None if it is not there, or is damaged."""
    with suppress(OSError):
        stored = (path := _place(key)).read_bytes()
        if stored[:DIGEST] == hashlib.sha256(program := stored[DIGEST:]).digest():
            with suppress(OSError):
                path.touch()
            return program
    return None


def store(key: object, program: bytes) -> None:
    """Store a compiled `program` under `key`. Those longest unused make room. A failure only costs time."""
    with suppress(OSError, FlawlensError):
        (path := _place(key)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_bytes(path, hashlib.sha256(program).digest() + program)
        for unused in sorted(path.parent.glob(f"*{SUFFIX}"), key=os.path.getmtime)[:-MOST_KEPT]:
            unused.unlink()


def _place(key: object) -> Path:
    folder = Path(os.environ.get("FLAWLENS_CACHE") or user_cache_path("flawlens", appauthor=False))
    return folder / (hashlib.sha256(ascii(key).encode()).hexdigest()[:32] + SUFFIX)
