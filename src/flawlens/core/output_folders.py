"""The files in a run folder and in a results folder, and reading and writing the results."""

import re
from pathlib import Path
from typing import get_args

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.overwrite_guard import is_own, replacing_own
from flawlens.core.schemas.findings import FINDINGS_FORMAT, GateVerdict, Inspection
from flawlens.core.schemas.review import REVIEW_FORMAT, Review
from flawlens.core.schemas.versions import Stored, decode_versioned
from flawlens.core.text_files import read_text, reading

# A run folder, which `train` writes. A bundled model is one without its checkpoint.
MODEL = "model.onnx"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
HISTORY, CURVES = "history.csv", "curves.png"
EVALUATION = "evaluation.json"  # written after the model, so a run that has it is finished

# A results folder, which `inspect` and `review` write.
FINDINGS, REVIEW, REPORT, PICTURES = "findings.json", "review.json", "report.html", "report_files"
THUMBNAIL_NAME = re.compile(r"[0-9a-f]{20}\.jpg")  # of the files in PICTURES


def read_inspection(folder: Path) -> Inspection:
    """The findings.json in `folder`. Raises FlawlensError if it is missing, damaged or newer."""
    if not (folder / FINDINGS).is_file():
        raise FlawlensError(f"There is no {FINDINGS} in {folder}. Name a folder that `flawlens inspect` wrote.")
    inspection = _read(folder / FINDINGS, Inspection, FINDINGS_FORMAT)
    return inspection if inspection.verdict else inspection.judged()


def write_inspection(inspection: Inspection, folder: Path) -> None:
    """Write findings.json in `folder`: one input or finding on each line, so the whole text is never in memory."""
    fields = msgspec.structs.asdict(inspection)
    verdict, lists = fields.pop("verdict"), {name: fields.pop(name) for name in ("inputs", "findings")}
    with replacing_own(folder / FINDINGS) as draft, draft.open("wb") as file:
        file.write(_opening(verdict) + msgspec.json.encode(fields)[1:-1])
        for name, members in lists.items():
            file.write(b',\n"%b": [' % name.encode())
            file.writelines(
                b"%b\n%b" % (b"," * (row > 0), msgspec.json.encode(each)) for row, each in enumerate(members)
            )
            file.write(b"]")
        file.write(b"}\n")


def withdraw_verdict(folder: Path) -> None:
    """Set the verdict of an earlier inspection to `check`, so that a run that fails leaves no pass behind.

    It is overwritten in place, which takes no time and needs no room on the disk.
    """
    if not is_own(folder / FINDINGS):
        return
    if stored_verdict(folder):
        with (folder / FINDINGS).open("r+b") as file:
            file.write(_opening("check"))
        return
    try:
        earlier = read_inspection(folder)
    except FlawlensError:  # it holds no inspection, and so no pass
        return
    write_inspection(msgspec.structs.replace(earlier, verdict="check"), folder)


def stored_verdict(folder: Path) -> GateVerdict | None:
    """The verdict in the first line of the findings.json in `folder`, if it is there."""
    if not (folder / FINDINGS).is_file():
        return None
    with (folder / FINDINGS).open("rb") as file:
        return {_opening(each): each for each in get_args(GateVerdict)}.get(file.read(len(_opening("check"))))


def _opening(verdict: GateVerdict) -> bytes:
    """The first line of findings.json. It is as long for each verdict."""
    return f'{{"verdict": "{verdict}",'.ljust(20).encode() + b"\n"


def read_review(folder: Path) -> Review:
    """The review.json in `folder`, or an empty review. Raises FlawlensError if it is damaged or newer."""
    return _read(folder / REVIEW, Review, REVIEW_FORMAT) if (folder / REVIEW).exists() else Review()


def _read(path: Path, kind: type[Stored], newest: int) -> Stored:
    with reading(path):
        return decode_versioned(read_text(path), kind, newest, path)
