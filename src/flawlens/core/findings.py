"""The result of an inspection. These types are the schema of findings.json."""

from typing import Literal

import msgspec

FINDINGS_FORMAT = 1

Status = Literal["findings", "clear", "partial", "not_assessable"]


class Input(msgspec.Struct, frozen=True):
    path: str  # relative to Inspection.root
    status: Status
    reason: str | None = None
    width: int | None = None
    height: int | None = None


class Sighting(msgspec.Struct, frozen=True):
    """One view of a defect."""

    path: str
    box: tuple[int, int, int, int]  # left, top, right, bottom, in pixels of the upright picture
    confidence: float
    time: float | None = None  # seconds into a video; None for a photo

    @property
    def size(self) -> tuple[int, int]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One physical defect."""

    id: str
    class_name: str = msgspec.field(name="class")
    confidence: float
    doubtful: bool = False  # seen in a picture that could not be assessed
    sightings: list[Sighting]


class ModelUsed(msgspec.Struct, frozen=True):
    name: str
    thresholds: dict[str, float]
    not_reliably_checked: list[str]
    verified_by: str | None = None  # the patch classifier that gave a second opinion


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FINDINGS_FORMAT
    created: str  # ISO 8601
    asset: str | None
    root: str  # the folder that holds every input
    model: ModelUsed
    other_files: int  # in the folders, and passed over because they are not named as pictures or videos
    inputs: list[Input]
    findings: list[Finding]

    def count(self, status: Status) -> int:
        return sum(entry.status == status for entry in self.inputs)

    @property
    def unassessed(self) -> list[Input]:
        """The inputs that were not wholly assessed."""
        return [entry for entry in self.inputs if entry.status in ("partial", "not_assessable")]

    @property
    def complete(self) -> bool:
        """Whether every input was wholly assessed."""
        return not self.unassessed
