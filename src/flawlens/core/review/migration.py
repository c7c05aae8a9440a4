"""review.json, of format 1, stored the decisions themselves. This gives actions that lead to the same ones."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flawlens.core.review.decisions import box_around
from flawlens.core.schemas.findings import Box, Verdict
from flawlens.core.schemas.review import (
    Comment,
    Confirm,
    Draw,
    Edit,
    Finish,
    LabelledBox,
    LogEntry,
    Merge,
    Reject,
    Relabel,
    Resize,
    Subject,
)
from flawlens.core.schemas.versions import decode_versioned
from flawlens.core.text_files import read_text, reading


class _Decision(msgspec.Struct, kw_only=True):
    number: int
    proposed: LabelledBox | None  # what the model said; None if the reviewer drew it
    mark: LabelledBox  # what the reviewer says
    time: float | None = None
    verdict: Verdict | None = None
    merged_into: int | None = None  # the number of another decision on this picture
    other_was: Box | None = None  # that one's box before the merge
    comment: str | None = None


class _Picture(msgspec.Struct, kw_only=True):
    path: str
    digest: str
    finished: bool = False
    decisions: list[_Decision] = []


class _Review(msgspec.Struct):
    pictures: list[_Picture] = []


def read_format_1(path: Path) -> list[LogEntry]:
    """The review.json at `path` as log entries. Raises FlawlensError if it is damaged or newer."""
    with reading(path):
        review = decode_versioned(read_text(path), _Review, 1, path)
    entries: list[LogEntry] = []
    for number, picture in enumerate(review.pictures, 1):
        for action, decisions in _actions(picture):
            subjects = [
                Subject(decision=each.number, finding="", proposed=each.proposed, time=each.time) for each in decisions
            ]
            action = replace(action, id=f"migrated-{len(entries) + 1}")
            entries.append(
                LogEntry(action=action, picture=number, file=picture.path, digest=picture.digest, subjects=subjects)
            )
    return entries


def _actions(picture: _Picture) -> Iterator[tuple[Edit, list[_Decision]]]:
    """Each action with its subjects. The paths and ids of that inspection were not stored, and stay empty."""
    parts = {
        whole.number: [each for each in picture.decisions if each.merged_into == whole.number]
        for whole in picture.decisions
    }
    for decision in picture.decisions:
        for action in _own_actions(decision, _box_before_merges(decision, parts[decision.number])):
            yield action, [decision]
    for whole in (each for each in picture.decisions if parts[each.number]):
        for part in parts[whole.number]:
            yield Merge("", "", ""), [part, whole]
        if _grown(whole.mark.box, whole, parts[whole.number]) != whole.mark.box:  # it was made smaller afterwards
            yield Resize("", "", whole.mark.box), [whole]
    if picture.finished:
        yield Finish(""), []


def _own_actions(decision: _Decision, box: Box) -> Iterator[Edit]:
    name, proposed = decision.mark.class_name, decision.proposed
    if not proposed:
        yield Draw("", name, box)
    if proposed and proposed.class_name != name:
        yield Relabel("", "", name)
    if proposed and proposed.box != box:
        yield Resize("", "", box)
    if decision.verdict == "confirmed" and proposed == LabelledBox(name, box):
        yield Confirm("", "")
    if decision.verdict == "rejected":
        yield Reject("", "")
    if decision.comment:
        yield Comment("", "", decision.comment)


def _box_before_merges(whole: _Decision, parts: list[_Decision]) -> Box:
    """The smallest earlier box that its `parts` grow to its present one. If there is none, the present one."""
    earlier = [part.other_was for part in parts if part.other_was]
    fitting = [box for box in earlier if _grown(box, whole, parts) == whole.mark.box]
    return min(fitting, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]), default=whole.mark.box)


def _grown(box: Box, whole: _Decision, parts: list[_Decision]) -> Box:
    return box_around([box, *(part.mark.box for part in parts if part.time == whole.time)])
