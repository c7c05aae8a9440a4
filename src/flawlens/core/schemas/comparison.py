"""How defects changed between inspections. These types are the schema of comparison.json."""

from typing import Literal

import msgspec

from flawlens.core.schemas.findings import Box, Size

COMPARISON_FORMAT = 1

# There is no "repaired": a defect that is not seen may only be hidden.
Change = Literal["grown", "new", "not seen again", "unchanged", "not compared"]


class HistoryEntry(msgspec.Struct, frozen=True):
    """A defect's place in one inspection."""

    inspection: int  # counted from 0, oldest first
    path: str
    box: Box  # of the finding; without one, where it would be
    finding: str | None = None
    size: Size | None = None


class Defect(msgspec.Struct, frozen=True, kw_only=True):
    """One physical defect through all inspections."""

    class_name: str = msgspec.field(name="class")
    change: Change  # in the last inspection
    reason: str | None = None  # why it was not compared, or has a change that its boxes do not suggest
    length_ratio: float | None = None  # these two are of the last box to the first, at one scale
    area_ratio: float | None = None
    zoom: float | None = None  # how many times as large the last box's picture shows it. The ratios are without this
    history: list[HistoryEntry]


class Unpaired(msgspec.Struct, frozen=True):
    """An input that has no partner in another inspection."""

    inspection: int
    path: str
    reason: str


class Compared(msgspec.Struct, frozen=True):
    """One of the inspections."""

    name: str
    created: str
    model: str


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """What `compare` returns. Its defects are in the order of `Change`."""

    format: int = COMPARISON_FORMAT
    inspections: list[Compared]
    pairs: int  # of pictures
    notes: list[str]
    unpaired: list[Unpaired]
    defects: list[Defect]
