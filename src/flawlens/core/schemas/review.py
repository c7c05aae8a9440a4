"""A reviewer's decisions. These types are the schema of review.json."""

import msgspec

from flawlens.core.schemas.findings import Box, Verdict

REVIEW_FORMAT = 1


class LabelledBox(msgspec.Struct, frozen=True):
    """A class, and a box in pixels."""

    class_name: str = msgspec.field(name="class")
    box: Box


class Decision(msgspec.Struct, kw_only=True):
    """It names a place in a picture, not a finding's number, so it holds when the picture is inspected again."""

    number: int
    proposed: LabelledBox | None  # what the model said; None if the reviewer drew it
    mark: LabelledBox  # what the reviewer says
    time: float | None = None
    verdict: Verdict | None = None
    merged_into: int | None = None  # the number of another decision on this picture
    other_was: Box | None = None  # that one's box before the merge
    comment: str | None = None


class PictureReview(msgspec.Struct, kw_only=True):
    """The decisions on one photo or video."""

    path: str  # where it lay at the last decision
    digest: str  # of the file. The next flight has other photos under the same names
    finished: bool = False  # it has been searched for what the model missed
    decisions: list[Decision] = []


class Review(msgspec.Struct, kw_only=True):
    """All decisions in a folder of results, also those on pictures that its latest inspection lacks."""

    format: int = REVIEW_FORMAT
    pictures: list[PictureReview] = []

    def next_number(self) -> int:
        """The number for a new decision."""
        return 1 + max((decision.number for picture in self.pictures for decision in picture.decisions), default=0)
