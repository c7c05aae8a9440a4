"""From an action on the findings that a reviewer sees to its entry in the log. A wrong action is refused here."""

from datetime import datetime
from itertools import count

from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.review.history import Review, full_path
from flawlens.core.schemas.findings import Box, Finding, Input
from flawlens.core.schemas.review import (
    Action,
    Comment,
    Draw,
    Edit,
    Finish,
    LabelledBox,
    LogEntry,
    Merge,
    Redo,
    Relabel,
    Resize,
    Subject,
    Undo,
)
from flawlens.inspection.review.apply import ReviewedResults, reviewer_id


def entry_for(action: Action, results: ReviewedResults) -> LogEntry:
    """The log entry for an `action` of a reviewer who sees these `results`. Raises FlawlensError to refuse it."""
    review, inspection = results.review, results.inspection
    saved = datetime.now().astimezone().isoformat(timespec="seconds")
    if isinstance(action, Undo | Redo):
        return replace(review.target_of(action), action=action, saved=saved, inspection=inspection.id, subjects=[])
    if action.path not in results.places:
        raise FlawlensError(f"{action.path} is not in this inspection.")
    entry, findings, picture = results.of_input(action.path)
    named = [_finding(name, findings, review, entry) for name in _names_in(action)]
    _check(action, entry, findings, named)
    if isinstance(action, Finish) and action.finished and not inspection.file_of(entry).is_file():
        raise FlawlensError("The photo is no longer there, so it cannot have been searched.")

    numbers = count(review.last_decision + 1)
    subjects = [_subject(finding, finding.decision or next(numbers)) for finding in named]
    if isinstance(action, Draw):
        subjects = [Subject(decision=(number := next(numbers)), finding=reviewer_id(number))]
    return LogEntry(
        action=_tidied(action, entry, named, results),
        saved=saved,
        inspection=inspection.id,
        picture=picture.number if picture else review.last_picture + 1,
        file=full_path(inspection, entry),
        digest=entry.digest,
        subjects=subjects,
    )


def _names_in(action: Edit) -> list[str]:
    if isinstance(action, Draw | Finish):
        return []
    return [action.finding, action.into] if isinstance(action, Merge) else [action.finding]


def _finding(name: str, findings: list[Finding], review: Review, entry: Input) -> Finding:
    """The page names a finding that it has drawn by the id of that action, until it has learnt the finding's own."""
    drawn = [each.finding for each in review.entries[name].subjects] if name in review.entries else []
    for finding in findings:
        if finding.id == name or finding.id in drawn:
            return finding
    raise FlawlensError(f"{entry.path} has no such finding any more.")


def _check(action: Edit, entry: Input, findings: list[Finding], named: list[Finding]) -> None:
    if isinstance(action, Draw | Finish) and (entry.frames or not entry.width):
        raise FlawlensError("That can be done only on a photo that could be read.")
    if isinstance(action, Finish) and action.finished and (undecided := [each for each in findings if not each.review]):
        raise FlawlensError(f"Confirm or reject {undecided[0].id} first.")
    if isinstance(action, Merge) and (named[0] is named[1] or named[1].review == "merged"):
        raise FlawlensError("Choose another finding of this picture to merge it into, one that is not merged itself.")


def _subject(finding: Finding, number: int) -> Subject:
    seen = finding.sightings[0]
    if finding.decision is None:
        proposed: LabelledBox | None = LabelledBox(finding.class_name, seen.box)
    else:
        proposed = LabelledBox(finding.proposed.class_name, finding.proposed.box) if finding.proposed else None
    return Subject(decision=number, finding=finding.id, proposed=proposed, time=seen.time, verdict=finding.review)


def _tidied(action: Edit, entry: Input, named: list[Finding], results: ReviewedResults) -> Edit:
    if isinstance(action, Draw | Resize):
        action = replace(action, box=_clipped(action.box, entry))
    if isinstance(action, Draw | Relabel):
        action = replace(action, name=_known_spelling(action.name, results.classes()))
    if isinstance(action, Comment):
        present, text = named[0].comment or "", action.text.strip()
        unseen = present if present not in (action.was.strip(), text) else ""  # from another tab
        action = replace(action, text=" / ".join(filter(None, [unseen, text])))
    return action


def _known_spelling(name: str, classes: list[str]) -> str:
    """The one of `classes` that differs from `name` only in its capitals and spaces, or else `name`."""
    if name in classes:
        return name
    name = " ".join(name.split())
    return next((each for each in classes if " ".join(each.split()).casefold() == name.casefold()), name)


def _clipped(box: Box, entry: Input) -> Box:
    limits = (entry.width or 0, entry.height or 0) * 2
    left, top, right, bottom = (min(max(edge, 0), side) for edge, side in zip(box, limits, strict=True))
    if right <= left or bottom <= top:
        raise FlawlensError("The box is empty, or outside the picture.")
    return left, top, right, bottom
