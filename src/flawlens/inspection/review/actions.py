"""What an inspector can do, and how each action changes the review."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from flawlens.core.boxes import enclose
from flawlens.core.errors import FlawlensError
from flawlens.core.schemas.findings import Box, Finding, Input, Inspection
from flawlens.core.schemas.review import Decision, Mark, PictureReview, Review
from flawlens.inspection.measure import whole_pixels

ClassName = Annotated[str, msgspec.Meta(max_length=200, pattern=r"\S")]


class _Action(msgspec.Struct, frozen=True, tag=str.lower, tag_field="action"):
    path: str  # of the input


class Confirm(_Action, frozen=True):
    finding: str


class Reject(_Action, frozen=True):
    finding: str


class Undo(_Action, frozen=True):
    """Back to what the model said, but for the comment. A drawn finding is removed."""

    finding: str


class Relabel(_Action, frozen=True):
    finding: str
    name: ClassName


class Resize(_Action, frozen=True):
    finding: str
    box: Box


class Merge(_Action, frozen=True):
    finding: str
    into: str


class Comment(_Action, frozen=True):
    finding: str
    text: Annotated[str, msgspec.Meta(max_length=10_000)]


class Draw(_Action, frozen=True):
    name: ClassName
    box: Box


class Finish(_Action, frozen=True):
    finished: bool = True


Action = Confirm | Reject | Undo | Relabel | Resize | Merge | Comment | Draw | Finish


def act(action: Action, inspection: Inspection, entry: Input, picture: PictureReview, review: Review) -> None:
    """Change `picture`, which is the entry's part of `review`."""
    findings = {each.id: each for each in inspection.findings if each.sightings[0].path == entry.path}

    def decision_on(name: str) -> Decision:
        if name not in findings:
            raise FlawlensError(f"{name} is not a finding of {entry.path}.")
        return _decision_on(findings[name], picture, review)

    if isinstance(action, Draw | Finish) and (entry.frames or not entry.width):
        raise FlawlensError("That can be done only on a photo that could be read.")
    if isinstance(action, Finish):
        if action.finished and (open_ones := [name for name, each in findings.items() if not each.review]):
            raise FlawlensError(f"Confirm or reject {open_ones[0]} first.")
        picture.finished = action.finished
    elif isinstance(action, Draw):
        mark = Mark(action.name.strip(), _inside(action.box, entry))
        picture.decisions.append(Decision(number=review.next_number(), proposed=None, mark=mark, verdict="confirmed"))
    elif isinstance(action, Comment):
        decision_on(action.finding).comment = action.text.strip() or None
    elif isinstance(action, Merge):
        _merge(decision_on(action.finding), decision_on(action.into), picture)
    else:
        _judge(action, decision_on(action.finding), picture, entry)


def _decision_on(finding: Finding, picture: PictureReview, review: Review) -> Decision:
    for decision in picture.decisions:
        if decision.number == finding.decision:
            return decision
    mark, time = Mark(finding.class_name, finding.sightings[0].box), finding.sightings[0].time
    picture.decisions.append(Decision(number=review.next_number(), proposed=mark, mark=mark, time=time))
    return picture.decisions[-1]


def _judge(
    action: Confirm | Reject | Undo | Relabel | Resize, decision: Decision, picture: PictureReview, entry: Input
) -> None:
    """Correcting a finding confirms it."""
    was_merged = decision.verdict == "merged"
    for whole in (each for each in picture.decisions if each.number == decision.merged_into and decision.other_was):
        if whole.mark.box == _around(decision.mark.box, decision.other_was):  # unless it has been resized since
            whole.mark = replace(whole.mark, box=decision.other_was)
    decision.verdict, decision.merged_into = "rejected" if isinstance(action, Reject) else "confirmed", None
    if isinstance(action, Relabel):
        decision.mark = replace(decision.mark, class_name=action.name.strip())
    elif isinstance(action, Resize):
        decision.mark = replace(decision.mark, box=_inside(action.box, entry))
    elif isinstance(action, Undo) and (decision.proposed or not was_merged):
        decision.verdict, decision.mark = None, decision.proposed or decision.mark
        if not (decision.proposed and decision.comment):
            picture.decisions.remove(decision)
    if decision.verdict != "confirmed":  # what was merged into it must not vanish with it
        for other in picture.decisions:
            if other.merged_into == decision.number:
                other.verdict, other.merged_into = None if other.proposed else "confirmed", None


def _merge(part: Decision, whole: Decision, picture: PictureReview) -> None:
    if part is whole or whole.verdict == "merged":
        raise FlawlensError("Choose another finding of this picture to merge it into, one that is not merged itself.")
    if part.time == whole.time:  # boxes of two frames cannot be added up
        part.other_was, whole.mark = whole.mark.box, replace(whole.mark, box=_around(part.mark.box, whole.mark.box))
    whole.verdict = "confirmed"
    for each in picture.decisions:
        if each is part or each.merged_into == part.number:
            each.verdict, each.merged_into = "merged", whole.number


def _around(*boxes: Box | None) -> Box:
    return whole_pixels(enclose(np.array(boxes)).tolist())


def _inside(box: Box, entry: Input) -> Box:
    left, top, right, bottom = (
        min(max(edge, 0), side or 0) for edge, side in zip(box, (entry.width, entry.height) * 2, strict=True)
    )
    if right <= left or bottom <= top:
        raise FlawlensError("The box is empty, or outside the picture.")
    return left, top, right, bottom
