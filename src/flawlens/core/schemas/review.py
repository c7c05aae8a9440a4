"""What a reviewer can do. These types are the schema of review.jsonl: a `Header`, then one `LogEntry` on each line."""

import secrets
from typing import Annotated

import msgspec

from flawlens.core.schemas.findings import Box, Verdict

REVIEW_FORMAT = 2

ClassName = Annotated[str, msgspec.Meta(max_length=200, pattern=r"\S")]


class Header(msgspec.Struct, frozen=True):
    """The first line of the log."""

    format: int = REVIEW_FORMAT


class _Action(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower, tag_field="action"):
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))  # an action that is sent twice counts once


class _OnInput(_Action, frozen=True):
    path: str  # of the input. A `finding` below is an id such as F-001, or the id of the `Draw` that made it


class Confirm(_OnInput, frozen=True):
    """The finding is a real defect."""

    finding: str


class Reject(_OnInput, frozen=True):
    """The finding is no defect."""

    finding: str


class Reset(_OnInput, frozen=True):
    """Back to what the model said, but for the comment. A drawn finding is removed."""

    finding: str


class Relabel(_OnInput, frozen=True):
    """Give the finding the class `name`."""

    finding: str
    name: ClassName


class Resize(_OnInput, frozen=True):
    """Give the finding another `box`, in pixels."""

    finding: str
    box: Box


class Merge(_OnInput, frozen=True):
    """The finding is a part of the finding `into`, whose box grows to hold both."""

    finding: str
    into: str


class Comment(_OnInput, frozen=True):
    """Replace the comment `was` of the finding by `text`. An empty `text` removes it."""

    finding: str
    text: str
    was: str = ""


class Draw(_OnInput, frozen=True):
    """Add a defect of the class `name` that the model missed. The `box` is in pixels."""

    name: ClassName
    box: Box


class Finish(_OnInput, frozen=True):
    """Mark the photo as fully reviewed, or take that back."""

    finished: bool = True


class Undo(_Action, frozen=True):
    """Take back the last action. `of` is its id, so that one from another tab is never taken back unseen."""

    of: str


class Redo(_Action, frozen=True):
    """Do again the action that was taken back last. `of` is its id."""

    of: str


Edit = Confirm | Reject | Reset | Relabel | Resize | Merge | Comment | Draw | Finish
Action = Edit | Undo | Redo


class LabelledBox(msgspec.Struct, frozen=True):
    """A class, and a box in pixels."""

    class_name: str = msgspec.field(name="class")
    box: Box


class Subject(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finding that an action is about, as the reviewer saw it."""

    decision: int  # the same number in all actions on one defect, in any inspection
    finding: str  # its id in that inspection
    proposed: LabelledBox | None = None  # what the model said; None if it did not find it
    time: float | None = None  # seconds into a video
    verdict: Verdict | None = None  # before the action


class LogEntry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An action, with all that is needed to replay it without its inspection."""

    action: Action
    saved: str | None = None  # ISO 8601. None if it was migrated
    inspection: str = ""  # the id of the one that the reviewer saw
    picture: int  # the same number in all actions on one photo or video, also after it has moved
    file: str  # its full path
    digest: str  # of the file. The next flight has other photos under the same names
    subjects: list[Subject] = []  # `finding`, then `into`; or what was drawn
