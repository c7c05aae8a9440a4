"""The files in a run folder and in a results folder, and reading and writing the results."""

import re
from pathlib import Path
from typing import get_args

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.overwrite_guard import OPENING_BYTES, is_own, replacing_own
from flawlens.core.schemas.findings import FINDINGS_FORMAT, GateVerdict, Inspection, OutdatedBy
from flawlens.core.schemas.versions import decode_versioned
from flawlens.core.text_files import read_text, reading

# A run folder, which `train` writes. A bundled model is one without its checkpoint.
MODEL = "model.onnx"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
HISTORY, CURVES = "history.csv", "curves.png"
EVALUATION = "evaluation.json"  # written after the model, so a run that has it is finished

# A results folder, which `inspect` and `review` write.
FINDINGS, REPORT, PICTURES = "findings.json", "report.html", "report_files"
REVIEW_LOG, REVIEW_FORMAT_1 = "review.jsonl", "review.json"
REVIEW_LOCK, OUT_OF_DATE = ".flawlens-review-lock", "OUT-OF-DATE.txt"
THUMBNAIL_NAME = re.compile(r"[0-9a-f]{20}\.jpg")  # of the files in PICTURES


def require_findings(folder: Path) -> None:
    """Raise FlawlensError if `folder` has no findings.json."""
    if not (folder / FINDINGS).is_file():
        raise FlawlensError(f"There is no {FINDINGS} in {folder}. Name a folder that `flawlens inspect` wrote.")


def read_inspection(folder: Path) -> Inspection:
    """The findings.json in `folder`. Raises FlawlensError if it is missing, damaged or newer."""
    require_findings(folder)
    with reading(path := folder / FINDINGS):
        inspection = decode_versioned(read_text(path), Inspection, FINDINGS_FORMAT, path)
    return inspection if inspection.verdict else inspection.judged()


def write_inspection(inspection: Inspection, folder: Path) -> None:
    """Write findings.json in `folder`: one input or finding on each line, so the whole text is never in memory."""
    fields = msgspec.structs.asdict(inspection)
    opening = _opening(fields.pop("verdict"), fields.pop("outdated_by"))
    lists = {name: fields.pop(name) for name in ("inputs", "findings")}
    with replacing_own(folder / FINDINGS) as draft, draft.open("wb") as file:
        file.write(opening + msgspec.json.encode(fields)[1:-1])
        for name, members in lists.items():
            file.write(b',\n"%b": [' % name.encode())
            file.writelines(
                b"%b\n%b" % (b"," * (row > 0), msgspec.json.encode(each)) for row, each in enumerate(members)
            )
            file.write(b"]")
        file.write(b"}\n")


def withdraw_verdict(folder: Path, by: OutdatedBy = "inspect") -> None:
    """Set the verdict in `folder` to `check`, so that the command `by` leaves no old pass behind if it fails.

    It is overwritten in place, which takes no time and needs no room on the disk.
    """
    if not is_own(folder / FINDINGS):
        return
    if _start(folder).startswith(_OPENINGS):
        with (folder / FINDINGS).open("r+b") as file:
            file.write(_opening("check", by))
        return
    try:
        earlier = read_inspection(folder)
    except FlawlensError:  # it holds no inspection, and so no pass
        return
    write_inspection(msgspec.structs.replace(earlier, verdict="check", outdated_by=by), folder)


def outdated_by(folder: Path) -> OutdatedBy | None:
    """The command that has withdrawn the verdict in `folder`, if any. Only the start of findings.json is read."""
    start = _start(folder)
    return next((by for by in get_args(OutdatedBy) if start.startswith(_opening("check", by))), None)


def stored_id(folder: Path) -> str | None:
    """The id of the inspection in `folder`. Only the start of findings.json is read."""
    found = re.search(rb'"id":\s*"([^"]*)"', _start(folder))
    return found[1].decode() if found else None


def _start(folder: Path) -> bytes:
    with (folder / FINDINGS).open("rb") as file:
        return file.read(OPENING_BYTES)


def _opening(verdict: GateVerdict, by: OutdatedBy | None) -> bytes:
    """The first line of findings.json. It is always equally long."""
    return (b'{"verdict": "%b", "outdated_by": %b,' % (verdict.encode(), msgspec.json.encode(by))).ljust(46) + b"\n"


_OPENINGS = tuple(_opening(verdict, by) for verdict in get_args(GateVerdict) for by in (None, *get_args(OutdatedBy)))
