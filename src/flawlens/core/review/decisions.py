"""What each action does: replaying the actions on one picture gives its decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from flawlens.core.boxes import enclose
from flawlens.core.schemas.findings import Box, Verdict
from flawlens.core.schemas.review import (
    Comment,
    Confirm,
    Draw,
    Finish,
    LabelledBox,
    LogEntry,
    Merge,
    Reject,
    Relabel,
    Reset,
    Resize,
    Subject,
)

# The verdicts that an action leaves on its subjects, in their order. The page shows them while it saves.
VERDICTS_AFTER: dict[type, list[Verdict | None]] = {
    Confirm: ["confirmed"],
    Relabel: ["confirmed"],
    Resize: ["confirmed"],
    Draw: ["confirmed"],
    Reject: ["rejected"],
    Reset: [None],
    Merge: ["merged", "confirmed"],
}


@dataclass(eq=False)
class Decision:
    """What the reviewer has said of one defect. A merge only links two decisions, so each keeps what it had."""

    number: int
    mark: LabelledBox  # its class, and its box without its parts
    time: float | None  # seconds into a video
    drawn: bool = False
    proposals: list[LabelledBox] = field(default_factory=list)  # what any model had said when it was acted on
    finding_ids: dict[str, str] = field(default_factory=dict)  # by the id of each inspection in which it was acted on
    own_verdict: Verdict | None = None  # apart from merges
    comment: str | None = None
    whole: "Decision | None" = None  # what it is merged into
    parts: list["Decision"] = field(default_factory=list)  # what is merged into it
    grows_whole: bool = False  # it does not once the whole is resized, or if that is in another frame

    @property
    def verdict(self) -> Verdict | None:
        """None if it has only a comment, or was taken back."""
        return "merged" if self.whole else "confirmed" if self.parts else self.own_verdict

    @property
    def box(self) -> Box:
        """Its box, grown to hold its parts."""
        if not self.parts:
            return self.mark.box
        return box_around([self.mark.box, *(part.box for part in self.parts if part.grows_whole)])

    @property
    def root(self) -> "Decision":
        """The decision in which it counts: itself, or the end of its chain of merges."""
        return self.whole.root if self.whole else self


@dataclass(eq=False)
class PictureReview:
    """The decisions on one photo or video."""

    number: int
    file: str  # where it lay at the last action
    digest: str
    finished: bool = False  # it has been searched for what the model missed
    decisions: dict[int, Decision] = field(default_factory=dict)  # by their numbers


def replay(entries: Sequence[LogEntry]) -> PictureReview:
    """The review of a picture after these `entries`. They are all on that picture, and none is an undo or a redo."""
    picture = PictureReview(entries[-1].picture, entries[-1].file, entries[-1].digest)
    for entry in entries:
        subjects = [_decision_on(subject, entry, picture) for subject in entry.subjects]
        decided = [each for one in subjects for each in (one, one.whole, *one.parts) if each and each.verdict]
        _apply(entry, subjects, picture)
        if any(each.proposals and not each.verdict for each in decided):  # the reviewer has left a finding open
            picture.finished = False
    # Only a drawing that was reset is gone. A decision that was taken back still holds its finding against others.
    picture.decisions = {number: each for number, each in picture.decisions.items() if each.verdict or each.proposals}
    return picture


def box_around(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds all the `boxes`."""
    left, top, right, bottom = enclose(np.array(boxes)).tolist()
    return left, top, right, bottom


def _decision_on(subject: Subject, entry: LogEntry, picture: PictureReview) -> Decision:
    if isinstance(entry.action, Draw):
        mark = LabelledBox(entry.action.name, entry.action.box)
        picture.decisions[subject.decision] = Decision(subject.decision, mark, subject.time, drawn=True)
    elif subject.proposed:
        decision = picture.decisions.setdefault(
            subject.decision, Decision(subject.decision, subject.proposed, subject.time)
        )
        if not decision.verdict:  # so the reviewer saw the model's class and box
            decision.mark = subject.proposed
        if subject.proposed not in decision.proposals:
            decision.proposals.append(subject.proposed)
    picture.decisions[subject.decision].finding_ids[entry.inspection] = subject.finding
    return picture.decisions[subject.decision]


def _apply(entry: LogEntry, subjects: list[Decision], picture: PictureReview) -> None:
    action = entry.action
    if isinstance(action, Finish):
        picture.finished = action.finished
        return
    decision = subjects[0]
    if isinstance(action, Comment):
        decision.comment = action.text or None
        return
    _unmerge(decision)
    if isinstance(action, Merge):
        whole = decision.whole = subjects[1]
        decision.grows_whole = decision.time == whole.time
        whole.parts.append(decision)
        return
    [decision.own_verdict] = VERDICTS_AFTER[type(action)]
    if decision.own_verdict != "confirmed":  # what was merged into it must not vanish with it
        for part in list(decision.parts):
            _unmerge(part)
    if isinstance(action, Relabel):
        decision.mark = replace(decision.mark, class_name=action.name)
    elif isinstance(action, Resize):
        decision.mark = replace(decision.mark, box=action.box)
        for part in decision.parts:
            part.grows_whole = False
    elif isinstance(action, Reset):
        decision.drawn = False


def _unmerge(part: Decision) -> None:
    if part.whole:
        part.whole.parts.remove(part)
        part.whole = None
