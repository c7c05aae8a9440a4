"""The result of an inspection. These types are the schema of findings.json."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.files import from_printable
from flawlens.core.model_card import ClassScore

FINDINGS_FORMAT = 1

Status = Literal["findings", "clear", "partial", "not_assessable"]
Box = tuple[int, int, int, int]  # left, top, right, bottom, in pixels of the upright picture
Verdict = Literal["confirmed", "rejected", "merged"]  # an inspector's, on a finding
GateVerdict = Literal["pass", "fail", "check"]
OutdatedBy = Literal["inspect", "review"]


Severity = Annotated[int, msgspec.Meta(ge=1, le=5)]  # 5 is the worst
Length = Annotated[float, msgspec.Meta(ge=0)]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """It covers lengths from the minimum, up to but without the maximum."""

    classes: str | list[str] | None = msgspec.field(name="class", default=None)  # None is every class
    min_mm: Length = 0.0
    max_mm: Length | None = None
    min_px: Length = 0.0
    max_px: Length | None = None
    severity: Severity
    action: str | None = None

    def __post_init__(self) -> None:
        if not (_below(self.min_mm, self.max_mm) and _below(self.min_px, self.max_px)):
            raise ValueError("A rule's minimum must be less than its maximum")

    @property
    def names(self) -> list[str]:
        """The classes that it names; none if it is for every class."""
        return [self.classes] if isinstance(self.classes, str) else self.classes or []

    def covers(self, class_name: str, pixels: float, millimetres: float | None) -> bool | None:
        """Whether it covers a defect of this class and length. None if that needs `millimetres`, and there are none."""
        if (self.classes is not None and class_name not in self.names) or not (
            self.min_px <= pixels and _below(pixels, self.max_px)
        ):
            return False
        if millimetres is None:
            return True if (self.min_mm, self.max_mm) == (0, None) else None
        return self.min_mm <= millimetres and _below(millimetres, self.max_mm)


def _below(length: float, maximum: float | None) -> bool:
    return maximum is None or length < maximum


class Position(msgspec.Struct, frozen=True):
    """Of the camera, in degrees and in metres above the sea."""

    latitude: float
    longitude: float
    altitude: float | None = None


class Input(msgspec.Struct, frozen=True):
    """One photo or video, and its status."""

    path: str  # relative to Inspection.root
    status: Status
    reason: str | None = None
    width: int | None = None
    height: int | None = None
    score: float | None = None  # the highest confidence of anything in it, also below the threshold; None if unread
    conclusive: bool = True  # False: having no findings does not make it clear
    has_fault: bool = False  # it is partial or not assessable whatever is found in it
    gaps: list[Box] = []  # the tiles that make a photo partial
    taken: str | None = None  # ISO 8601
    position: Position | None = None
    mm_per_px: float | None = None
    scale_approximate: bool = False  # it is from the photo's metadata
    frames: int | None = None  # these three are for video
    dropped_frames: int | None = None
    seconds: float | None = None
    page: int = 1  # of a TIFF. After the first, the path ends in # and this
    digest: str = ""  # of the file's content
    fully_reviewed: bool = False  # a reviewer has searched it. A finding in it with no verdict came later

    def __post_init__(self) -> None:
        """With the other fields left out, as also in the first release's files, the status says if it has a fault."""
        if self.has_fault or (self.conclusive and self.status in ("partial", "not_assessable")):
            msgspec.structs.force_setattr(self, "has_fault", True)
            msgspec.structs.force_setattr(self, "conclusive", False)

    @property
    def assessed(self) -> bool:
        """Whether all of it was assessed."""
        return self.status in ("findings", "clear")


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


class Proposal(msgspec.Struct, frozen=True):
    """What the model said, before an inspector's decision."""

    class_name: str = msgspec.field(name="class")
    box: Box
    size: Size


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One physical defect."""

    id: str = ""
    class_name: str = msgspec.field(name="class")
    confidence: float
    other_classes: dict[str, float] = {}  # that also reached their thresholds on this defect, with their confidences
    doubtful: bool = False  # seen only in places that could not be assessed, or in few of the frames that showed it
    size: Size
    severity: Severity | None = None  # None if there are no rules, none covers it, or it needs a scale
    min_severity: Severity | None = None  # if it needs a scale: what it has at any size. None if it may have no rule
    max_severity: Severity | None = None  # if it needs a scale: the most that a rule may give it
    action: str | None = None
    sightings: list[Sighting]  # the best first
    review: Verdict | None = None
    merged_into: str | None = None
    comment: str | None = None
    decision: int | None = None  # its number in review.jsonl
    proposed: Proposal | None = None  # None if there is no decision, or if only the inspector saw it

    @property
    def stands(self) -> bool:
        """Whether it counts: no inspector has rejected it, or merged it into another."""
        return self.review not in ("rejected", "merged")

    @property
    def in_doubt(self) -> bool:
        """Whether it is doubtful, and no inspector has confirmed it."""
        return self.doubtful and self.review != "confirmed"

    def needs_action(self, entry: Input) -> bool:
        """Whether to act on it, in its input `entry`. A doubtful one needs a look first, unless all was assessed."""
        return self.stands and (entry.assessed or not self.in_doubt)

    @property
    def severity_bounds(self) -> tuple[float, float]:
        """The most and the least that its severity can be. Infinity if no rule may cover it: it may be the worst."""
        if self.min_severity and self.max_severity:
            return self.max_severity, self.min_severity
        return self.severity or math.inf, self.severity or math.inf


def worst_first(findings: Iterable[Finding], inputs: Iterable[Input]) -> list[Finding]:
    """The `findings` of these `inputs`, sorted: those to act on, those that need a look, and then the dismissed."""
    by_path = {entry.path: entry for entry in inputs}

    def key(finding: Finding) -> tuple[float, ...]:
        needs_action = finding.needs_action(by_path[finding.sightings[0].path])
        return finding.stands, needs_action, *finding.severity_bounds, not finding.in_doubt, finding.confidence

    return sorted(findings, key=key, reverse=True)


class ModelUsed(msgspec.Struct, frozen=True):
    """The model of an inspection, as its report describes it."""

    name: str
    thresholds: dict[str, float]
    not_reliably_checked: list[str]
    blind: str | None = None  # why it never says clear
    untested: bool = False  # validation had no defective picture
    verified_by: str | None = None  # the patch classifier that gave a second opinion
    description: str = ""
    validation: list[ClassScore] = []
    notes: list[str] = []  # its limits, credit and licence


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    """The content of findings.json: the `verdict`, each input with its status, and the `findings`, the worst first."""

    verdict: GateVerdict | None = None  # None only until `judged` has set it
    outdated_by: OutdatedBy | None = None  # the command that set the verdict to `check`, and has not written its own
    format: int = FINDINGS_FORMAT
    id: str  # of this run
    created: str  # ISO 8601
    asset: str | None
    root: str  # the folder that holds every input
    model: ModelUsed
    rules: list[Rule] | None = None
    fail_on: str | None = None  # the gate that `verdict` is for; None is as `any`
    roi: str | None = None
    other_files: int  # in the folders, and passed over because they are known to hold no pictures
    decisions_elsewhere: int = 0  # in review.jsonl, on pictures that are not among these
    inputs: list[Input]
    findings: list[Finding]

    def file_of(self, entry: Input) -> Path:
        """The file of `entry`, which is one of the inputs."""
        return from_printable(self.root, entry.path.removesuffix(f"#{entry.page}" * (entry.page > 1)))

    def count(self, status: Status) -> int:
        """How many inputs have this `status`."""
        return sum(entry.status == status for entry in self.inputs)

    @property
    def unassessed(self) -> list[Input]:
        """The inputs that were not wholly assessed."""
        return [entry for entry in self.inputs if not entry.assessed]

    @property
    def complete(self) -> bool:
        """Whether every input was wholly assessed."""
        return not self.unassessed

    @property
    def questions(self) -> list[Finding]:
        """The findings that a later inspection has suggested on fully reviewed photos, and that have no verdict."""
        finished = {entry.path for entry in self.inputs if entry.fully_reviewed}
        return [each for each in self.findings if not each.review and each.sightings[0].path in finished]

    def failing(self, gate: str | int) -> list[Finding]:
        """The findings that fail a gate: `any`, or a severity. One without a severity fails every gate."""
        least = parse_gate(gate, self.rules is not None)
        return [each for each in self.findings if each.stands and (each.severity or least) >= least]

    @property
    def outdated(self) -> bool:
        """Whether a later run has begun in its folder, and has not ended. That run set the verdict to `check`."""
        return self.outdated_by == "inspect"

    def judged(self) -> Self:
        """A copy with the verdict that follows from its findings and statuses."""
        conclusive = all(entry.conclusive for entry in self.inputs)  # a minor finding does not rule out a worse one
        verdict = "fail" if self.failing(self.fail_on or "any") else "pass" if conclusive else "check"
        return msgspec.structs.replace(self, verdict=verdict)


def parse_gate(gate: str | int, has_rules: bool) -> int:
    """The least severity that fails `gate`, which is `any` or 1 to 5. Without `has_rules`, only `any` is allowed."""
    if gate == "any":
        return 1
    if str(gate) not in ("1", "2", "3", "4", "5"):
        raise FlawlensError(f"--fail-on takes `any` or a severity from 1 to 5, not {gate!r}.")
    if not has_rules:
        raise FlawlensError("Without --rules no finding has a severity. Give rules, or use `--fail-on any`.")
    return int(gate)
