"""The files that `inspect` and `review` keep in a folder, and reading them back."""

import re
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.findings import FINDINGS_FORMAT, Inspection
from flawlens.core.review import REVIEW_FORMAT, Review
from flawlens.core.text import read_text, reading
from flawlens.core.versions import Stored, decode_versioned

FINDINGS, REVIEW, REPORT, PICTURES = "findings.json", "review.json", "report.html", "report_files"
CUTOUT_NAME = re.compile(r"[0-9a-f]{20}\.jpg")  # of the files in PICTURES


def read_inspection(folder: Path) -> Inspection:
    if not (folder / FINDINGS).is_file():
        raise FlawlensError(f"There is no {FINDINGS} in {folder}. Name a folder that `flawlens inspect` wrote.")
    return _read(folder / FINDINGS, Inspection, FINDINGS_FORMAT)


def read_review(folder: Path) -> Review:
    return _read(folder / REVIEW, Review, REVIEW_FORMAT) if (folder / REVIEW).exists() else Review()


def _read(path: Path, kind: type[Stored], newest: int) -> Stored:
    with reading(path):
        return decode_versioned(read_text(path), kind, newest, path)
