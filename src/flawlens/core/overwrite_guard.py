"""Flawlens replaces and deletes only files that it wrote. It knows them by how they begin, wherever they lie."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from flawlens.core.errors import FileKeptError
from flawlens.core.files import replacing, to_json

OPENING_BYTES = 1024

_BOM = rb"\xef\xbb\xbf"
_FORMAT = rb'\s*"format":\s*\d+,\s*'
_VERDICT = rb'(\s*"verdict":\s*"\w+",)?(\s*"outdated_by":\s*[\w"]+,)?'
# Each pattern must also match what earlier releases wrote. A table to which the user has added a column does not match.
OPENINGS = {
    "findings.json": rb"\{" + _VERDICT + _FORMAT + rb'"id":\s*"[^"]*",\s*"created":\s*"[^"]*",\s*"asset"',
    "findings.csv": _BOM + rb"id,class,confidence,doubtful,[a-z_,]+,merged_into,comment(,other_classes)?\r?\n",
    "inputs.csv": _BOM + rb"path,status,reason,findings,[a-z_,]+,fully_reviewed(,score)?\r?\n",
    "findings.geojson": (
        rb'\{\s*"type": "FeatureCollection",\s*"features": \['
        rb'(\]\n\}\n\Z|.*"properties": \{\s*"id": "[^"]*",\s*"class": [^\n]*\s*"confidence": [^\n]*\s*"doubtful")'
    ),
    "OUT-OF-DATE.txt": rb"Flawlens: the review has decisions",
    "comparison.json": rb"\{" + _FORMAT + rb'"inspections":',
    "comparison.csv": _BOM + rb"class,change,length_ratio,[a-z_,]+,last_finding,reason\r?\n",
    "evaluation.json": rb"\{" + _FORMAT + rb'"split":.*"map50":',
    "history.csv": _BOM + rb"epoch,seconds,[^,]+_loss",
    "weights.safetensors": rb'.{8}\{"__metadata__":\{"flawlens":',
    "settings.json": rb"\{" + _FORMAT + rb'"data_fingerprint":',
    "study.json": rb"\{" + _FORMAT + rb'"settings":\s*\{' + _FORMAT + rb'"data_fingerprint":',
    "study.csv": _BOM + rb"name,seeds,epochs,[a-z0-9_,]+,gflops,pretrained(,baseline,[a-z0-9_,]+,covers_seeds)?\r?\n",
    "*.html": rb"<!doctype html>.*default-src 'none'; img-src data: 'self' file:; style-src 'unsafe-inline';",
    "*.png": rb"\x89PNG.*Software\0Matplotlib.*pHYs\0\0\x10\xeb\0\0\x10\xeb",  # a plot at 110 dpi
}


def is_own(path: Path) -> bool:
    """Whether `path` is a file that begins as Flawlens writes one of that name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
    return any(re.match(pattern, opening, re.S) for name, pattern in OPENINGS.items() if fnmatchcase(path.name, name))


def foreign_file(path: Path) -> FileKeptError:
    """The error for a file at `path` that is in the way, and is not Flawlens's."""
    return FileKeptError(
        f"{path} is in the way: Flawlens did not write it, or another program has changed it. It is left as it is. "
        "Move or rename it, or write to another folder."
    )


def refuse_foreign(paths: Iterable[Path]) -> None:
    """Raise FileKeptError if a file among `paths` is not Flawlens's. One that cannot be read now is checked later."""
    for path in paths:
        with suppress(OSError):
            _check(path)


@contextmanager
def replacing_own(path: Path) -> Iterator[Path]:
    """As `replacing`, but raises FileKeptError rather than replace a file that is not Flawlens's."""
    with replacing(path) as draft:
        yield draft
        try:
            _check(path)
        except OSError as error:
            raise FileKeptError.held(path, error) from error


def write_json(path: Path, value: object) -> None:
    """Write `value` as JSON at `path`, unless a file is there that is not Flawlens's."""
    with replacing_own(path) as draft:
        draft.write_bytes(to_json(value))


def remove_own(path: Path) -> None:
    """Delete the file at `path`, if Flawlens wrote it."""
    try:
        if is_own(path):
            path.unlink()
    except OSError as error:
        raise FileKeptError.held(path, error) from error


@contextmanager
def warning_if_kept() -> Iterator[None]:
    """For a file that nothing else depends on, such as a table that is open in Excel. The work goes on without it."""
    try:
        yield
    except FileKeptError as error:
        logging.getLogger(__name__).warning("%s", error)


def _check(path: Path) -> None:
    empty = path.is_file() and not path.stat().st_size  # as a power cut may leave one of Flawlens's
    if os.path.lexists(path) and not (empty or is_own(path)):
        raise foreign_file(path)
