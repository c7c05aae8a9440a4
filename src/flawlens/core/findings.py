"""The result of an inspection. These types are the schema of findings.json."""

from typing import Annotated, Literal

import msgspec

from flawlens.core.errors import FlawlensError

FINDINGS_FORMAT = 1

Status = Literal["findings", "clear", "partial", "not_assessable"]
Box = tuple[int, int, int, int]  # left, top, right, bottom, in pixels of the upright picture
Severity = Annotated[int, msgspec.Meta(ge=1, le=5)]  # 5 is the worst


class Position(msgspec.Struct, frozen=True):
    """Of the camera, in degrees and in metres above the sea."""

    latitude: float
    longitude: float
    altitude: float | None = None


class Input(msgspec.Struct, frozen=True):
    path: str  # relative to Inspection.root
    status: Status
    reason: str | None = None
    width: int | None = None
    height: int | None = None
    gaps: list[Box] = []  # the tiles that make a photo partial
    taken: str | None = None  # ISO 8601
    position: Position | None = None
    mm_per_px: float | None = None
    scale_approximate: bool = False  # it is from the photo's metadata
    frames: int | None = None  # these three are for video
    dropped_frames: int | None = None
    seconds: float | None = None


class Sighting(msgspec.Struct, frozen=True):
    """One view of a defect."""

    path: str
    box: Box
    confidence: float
    time: float | None = None  # seconds into a video; None for a photo


class Size(msgspec.Struct, frozen=True):
    """The width and height of a defect's box."""

    px: tuple[int, int]
    mm: tuple[float, float] | None = None
    approximate: bool = False


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One physical defect."""

    id: str = ""
    class_name: str = msgspec.field(name="class")
    confidence: float
    doubtful: bool = False  # seen only in places that could not be assessed
    size: Size
    severity: Severity | None = None  # None if there are no rules, or none covers it
    action: str | None = None
    sightings: list[Sighting]  # the best first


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
    rules: str | None = None  # the name of their file
    roi: str | None = None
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

    def failing(self, gate: str | int) -> list[Finding]:
        """The findings that fail a gate: `any`, or a severity. One that no rule covers fails every gate."""
        least = parse_gate(gate, self.rules is not None)
        return [finding for finding in self.findings if finding.severity is None or finding.severity >= least]


def parse_gate(gate: str | int, has_rules: bool) -> int:
    """The least severity that fails."""
    if gate == "any":
        return 1
    if str(gate) not in ("1", "2", "3", "4", "5"):
        raise FlawlensError(f"--fail-on takes `any` or a severity from 1 to 5, not {gate!r}.")
    if not has_rules:
        raise FlawlensError("Without --rules no finding has a severity. Give rules, or use `--fail-on any`.")
    return int(gate)
