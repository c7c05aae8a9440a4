"""These tests need only a plain install and pytest, so that .ci/wine can run them on a Windows Python."""

import errno
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from flawlens.datasets.synthetic import draw_plate
from tests.support import save


@pytest.fixture
def parts(tmp_path):
    """A folder with bad/part.png, which is scratched, and good/part.png."""
    for name, plate in ("bad", draw_plate(["scratches"], 1)), ("good", draw_plate([], 3)):
        save(tmp_path / "parts" / name / "part.png", plate.pixels)
    return tmp_path / "parts"


@pytest.fixture
def held_open():
    """Holds a file as Excel does on Windows. Other systems have no such lock, so there its errors are imitated."""

    def refusing(original, held):
        def call(*paths, **options):
            if held in map(Path, paths):
                raise PermissionError(errno.EACCES, "Access is denied")
            return original(*paths, **options)

        return call

    @contextmanager
    def hold(path):
        with path.open("rb"), pytest.MonkeyPatch.context() as patch:
            if sys.platform != "win32":
                for name in "replace", "unlink":
                    patch.setattr(os, name, refusing(getattr(os, name), path))
            yield

    return hold
