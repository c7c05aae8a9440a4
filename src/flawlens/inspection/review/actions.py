"""What a reviewer can do, and how each action changes the review."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from flawlens.core.boxes import enclose
from flawlens.core.errors import FlawlensError
from flawlens.core.schemas.findings import Box, Finding, Input, Inspection
from flawlens.core.schemas.review import Decision, LabelledBox, PictureReview, Review
from flawlens.inspection.measure import whole_pixels

ClassName = Annotated[str, msgspec.Meta(max_length=200, pattern=r"\S")]


class _Action(msgspec.Struct, frozen=True, tag=str.lower, tag_field="action"):
    path: str  # of the input. A `finding` below is an id, such as F-001, and a `box` is in pixels


class Confirm(_Action, frozen=True):
    """The finding is a real defect."""

    finding: str


class Reject(_Action, frozen=True):
    """The finding is no defect."""

    finding: str


class Undo(_Action, frozen=True):
    """Back to what the model said, but for the comment. A drawn finding is removed."""

    finding: str


class Relabel(_Action, frozen=True):
    """Give the finding the class `name`."""

    finding: str
    name: ClassName


class Resize(_Action, frozen=True):
    """Give the finding another `box`."""

    finding: str
    box: Box


class Merge(_Action, frozen=True):
    """The finding is a part of the finding `into`, whose box grows to hold both."""

    finding: str
    into: str


class Comment(_Action, frozen=True):
    """Set the comment of the finding. An empty `text` removes it."""

    finding: str
    text: Annotated[str, msgspec.Meta(max_length=10_000)]


class Draw(_Action, frozen=True):
    """Add a defect of the class `name` that the model missed."""

    name: ClassName
    box: Box


class Finish(_Action, frozen=True):
    """Mark the photo as fully reviewed, or take that back."""

    finished: bool = True


Action = Confirm | Reject | Undo | Relabel | Resize | Merge | Comment | Draw | Finish


def record_action(action: Action, inspection: Inspection, entry: Input, picture: PictureReview, review: Review) -> None:
    """Record an `action` on the input `entry` of an `inspection` in `picture`, that input's part of the `review`."""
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
        mark = LabelledBox(action.name.strip(), _clipped(action.box, entry))
        picture.decisions.append(Decision(number=review.next_number(), proposed=None, mark=mark, verdict="confirmed"))
    elif isinstance(action, Comment):
        decision_on(action.finding).comment = action.text.strip() or None
    elif isinstance(action, Merge):
        _merge(decision_on(action.finding), decision_on(action.into), picture)
    else:
        _set_verdict(action, decision_on(action.finding), picture, entry)


def _decision_on(finding: Finding, picture: PictureReview, review: Review) -> Decision:
    for decision in picture.decisions:
        if decision.number == finding.decision:
            return decision
    mark, time = LabelledBox(finding.class_name, finding.sightings[0].box), finding.sightings[0].time
    picture.decisions.append(Decision(number=review.next_number(), proposed=mark, mark=mark, time=time))
    return picture.decisions[-1]


def _set_verdict(
    action: Confirm | Reject | Undo | Relabel | Resize, decision: Decision, picture: PictureReview, entry: Input
) -> None:
    """Correcting a finding confirms it."""
    was_merged = decision.verdict == "merged"
    _unmerge(decision, picture)
    decision.verdict = "rejected" if isinstance(action, Reject) else "confirmed"
    if isinstance(action, Relabel):
        decision.mark = replace(decision.mark, class_name=action.name.strip())
    elif isinstance(action, Resize):
        decision.mark = replace(decision.mark, box=_clipped(action.box, entry))
    elif isinstance(action, Undo) and (decision.proposed or not was_merged):
        decision.verdict, decision.mark = None, decision.proposed or decision.mark
        if not (decision.proposed and decision.comment):
            picture.decisions.remove(decision)
    if decision.verdict != "confirmed":  # what was merged into it must not vanish with it
        for other in picture.decisions:
            if other.merged_into == decision.number:
                other.verdict = None if other.proposed else "confirmed"
                other.merged_into = None


def _unmerge(part: Decision, picture: PictureReview) -> None:
    """What `part` was merged into gets its earlier box back, unless it has been resized since."""
    whole = next((each for each in picture.decisions if each.number == part.merged_into), None)
    if whole and part.other_was and whole.mark.box == _around(part.mark.box, part.other_was):
        whole.mark = replace(whole.mark, box=part.other_was)
    part.merged_into = None


def _merge(part: Decision, whole: Decision, picture: PictureReview) -> None:
    if part is whole or whole.verdict == "merged":
        raise FlawlensError("Choose another finding of this picture to merge it into, one that is not merged itself.")
    if part.time == whole.time:  # boxes of two frames cannot be added up
        part.other_was = whole.mark.box
        whole.mark = replace(whole.mark, box=_around(part.mark.box, whole.mark.box))
    whole.verdict = "confirmed"
    for each in picture.decisions:
        if each is part or each.merged_into == part.number:
            each.verdict, each.merged_into = "merged", whole.number


def _around(*boxes: Box) -> Box:
    return whole_pixels(enclose(np.array(boxes)).tolist())


def _clipped(box: Box, entry: Input) -> Box:
    limits = (entry.width or 0, entry.height or 0) * 2
    left, top, right, bottom = (min(max(edge, 0), side) for edge, side in zip(box, limits, strict=True))
    if right <= left or bottom <= top:
        raise FlawlensError("The box is empty, or outside the picture.")
    return left, top, right, bottom
