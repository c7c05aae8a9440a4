"""Applying a reviewer's decisions to what a model found."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from flawlens.core.boxes import iou
from flawlens.core.matching import greedy_match
from flawlens.core.output_folders import read_inspection
from flawlens.core.review.decisions import Decision, PictureReview
from flawlens.core.review.history import PictureKey, Review, picture_key
from flawlens.core.review.log import ReviewLog
from flawlens.core.schemas.findings import Finding, Input, Inspection, Proposal, Sighting
from flawlens.core.schemas.review import Draw, LabelledBox, LogEntry, Relabel
from flawlens.inspection.measure import measure
from flawlens.inspection.rules import grade
from flawlens.runtime.status import Quality

DECISION_IOU = 0.5  # for a decision to pass to a finding of a new inspection
REJECTION_IOU = 0.7  # stricter, since a rejection that lands on another defect would hide it


class ReviewedInput(NamedTuple):
    """An input and its findings, with the decisions of its `picture`."""

    entry: Input
    findings: list[Finding]
    picture: PictureReview | None

    @property
    def worst_severity(self) -> float:
        """The highest among the findings that count, or 0. It is infinite if one has none, as that fails any gate."""
        return max((each.severity or math.inf for each in self.findings if each.stands), default=0)


class ReviewedResults:
    """An `inspection` with the decisions of a `review`, in place of any that it had. It follows later actions."""

    def __init__(self, inspection: Inspection, review: Review) -> None:
        self.inspection, self.review = inspection, review
        self.places = {entry.path: place for place, entry in enumerate(inspection.inputs)}
        self._found: dict[str, list[Finding]] = defaultdict(list)
        for finding in inspection.findings:
            if finding.proposed or finding.decision is None:
                self._found[finding.sightings[0].path].append(_as_proposed(finding, inspection))
        self._keys = {entry.path: picture_key(entry.path, entry.digest) for entry in inspection.inputs}
        self._copies: dict[PictureKey, list[Input]] = defaultdict(list)
        for entry in inspection.inputs:
            self._copies[self._keys[entry.path]].append(entry)
        self._cache: dict[PictureKey, tuple[list[PictureReview], dict[str, ReviewedInput]]] = {}

    def of_input(self, path: str) -> ReviewedInput:
        """The input at `path` as it is now."""
        return self._of_copies(self._keys[path])[path]

    def touched_by(self, entry: LogEntry) -> dict[str, ReviewedInput]:
        """The inputs that a log `entry` may change, as they are now, by path: its picture, and any copies of it."""
        return self._of_copies(picture_key(entry.file, entry.digest))

    def classes(self) -> list[str]:
        """The model's classes, then the reviewer's own in the order of their first use."""
        own = (each.action.name for each in self.review.done if isinstance(each.action, Draw | Relabel))
        return list(dict.fromkeys([*self.inspection.model.thresholds, *own]))

    def whole(self) -> Inspection:
        """The whole inspection as it is now, with its verdict."""
        inputs = [self.of_input(path) for path in self.places]
        findings = [finding for each in inputs for finding in each.findings]
        findings.sort(key=lambda each: (each.id[0], len(each.id), each.id))
        others = self.review.apart_from(each.picture for each in inputs if each.picture)
        elsewhere = [each for picture in others for each in picture.decisions.values() if each.verdict or each.comment]
        reviewed = replace(
            self.inspection,
            inputs=[each.entry for each in inputs],
            findings=findings,
            decisions_elsewhere=len(elsewhere),
        )
        return reviewed if reviewed.outdated else replace(reviewed, outdated_by=None).judged()

    def _of_copies(self, key: PictureKey) -> dict[str, ReviewedInput]:
        """Computed again only if an action has replaced the review of one of them."""
        pictures = list(self.review.pictures.get(key, {}).values())
        if key not in self._cache or self._cache[key][0] != pictures:
            copies = self._copies.get(key, [])
            reviews = self.review.of_inputs(self.inspection, copies) if pictures else {}
            self._cache[key] = pictures, {each.path: self._reviewed(each, reviews.get(each.path)) for each in copies}
        return self._cache[key][1]

    def _reviewed(self, entry: Input, picture: PictureReview | None) -> ReviewedInput:
        findings = self._found.get(entry.path, [])
        if picture:
            findings = _decided(findings, list(picture.decisions.values()), entry, self.inspection)
        if not entry.has_fault:
            has_findings = any(each.stands for each in findings)
            entry = replace(entry, status=Quality(conclusive=entry.conclusive).status(has_findings))
        return ReviewedInput(replace(entry, fully_reviewed=bool(picture and picture.finished)), findings, picture)


def read_reviewed(folder: Path) -> Inspection:
    """The inspection in `folder` with all its decisions, also those that its findings.json does not have yet."""
    inspection = read_inspection(folder)
    if inspection.outdated_by is None:
        return inspection
    return ReviewedResults(inspection, ReviewLog(folder).review).whole()


def reviewer_id(number: int) -> str:
    """The id of the finding for the decision `number`, where the model has none."""
    return f"R-{number:03}"


def _as_proposed(finding: Finding, inspection: Inspection) -> Finding:
    if not (proposed := finding.proposed):
        return finding
    bare = Finding(
        id=finding.id,
        class_name=proposed.class_name,
        confidence=finding.confidence,
        other_classes=finding.other_classes,
        doubtful=finding.doubtful,
        size=proposed.size,
        sightings=[replace(finding.sightings[0], box=proposed.box), *finding.sightings[1:]],
    )
    return grade(bare, inspection.rules or [])


def _decided(
    found: Sequence[Finding], decisions: Sequence[Decision], entry: Input, inspection: Inspection
) -> list[Finding]:
    partners = _match(found, decisions, inspection.id)
    ids = {each.number: reviewer_id(each.number) for each in decisions}
    ids |= {number: finding.id for number, finding in partners.items()}
    findings = {finding.id: finding for finding in found}
    for decision in decisions:
        partner = partners.get(decision.number)
        if partner or _stays_unfound(decision, inspection.id):
            finding = _with_decision(partner, decision, entry, ids)
            findings[finding.id] = grade(finding, inspection.rules or []) if decision.verdict else finding
    return list(findings.values())


def _stays_unfound(decision: Decision, inspection_id: str) -> bool:
    """Whether it is a finding although the model has none: the reviewer saw a defect, or has just dismissed it."""
    return (
        decision.verdict == "confirmed"
        or decision.drawn
        or bool(decision.verdict and inspection_id in decision.finding_ids)
    )


def _with_decision(found: Finding | None, decision: Decision, entry: Input, ids: Mapping[int, str]) -> Finding:
    box = decision.box
    best, *others = found.sightings if found else [Sighting(entry.path, box, 1.0, decision.time)]
    proposed = Proposal(found.class_name, best.box, found.size) if found else None
    if found and not decision.verdict:  # a comment changes nothing else
        return replace(found, comment=decision.comment, proposed=proposed, decision=decision.number)
    return Finding(
        id=ids[decision.number],
        class_name=decision.mark.class_name,
        confidence=found.confidence if found else 1.0,
        other_classes=found.other_classes if found else {},
        doubtful=bool(found and found.doubtful),
        size=found.size if found and best.box == box else measure(box, entry),
        sightings=[replace(best, box=box), *others],
        review=decision.verdict,
        merged_into=ids[decision.root.number] if decision.whole else None,
        comment=decision.comment,
        proposed=proposed,
        decision=decision.number,
    )


def _match(found: Sequence[Finding], decisions: Sequence[Decision], inspection_id: str) -> dict[int, Finding]:
    """The finding that each decision is about, by its number.

    A decision that was acted on in this inspection keeps the finding that the reviewer saw, or stays without one.
    The others are matched by their boxes: a proposal before a mark, then the higher IoU, then the earlier decision.
    """
    rows = {finding.id: row for row, finding in enumerate(found)}
    boxes = np.array([each.sightings[0].box for each in found], float).reshape(-1, 4)
    seen, options = [], []
    for decision in decisions:
        if inspection_id in decision.finding_ids:
            if (row := rows.get(decision.finding_ids[inspection_id])) is not None:
                seen.append((decision.number, row))
            continue
        min_iou = REJECTION_IOU if decision.verdict in ("rejected", "merged") else DECISION_IOU
        # A better model may now find what was drawn or corrected.
        marks = [LabelledBox(decision.mark.class_name, decision.box)] if decision.verdict == "confirmed" else []
        for mark in decision.proposals + marks:
            overlaps = iou(boxes, np.array(mark.box, float))
            options += [
                (mark in decision.proposals, overlaps[row], -decision.number, row)
                for row in np.flatnonzero(overlaps >= min_iou).tolist()
                if (found[row].class_name, found[row].sightings[0].time) == (mark.class_name, decision.time)
            ]
    pairs = seen + [(-negated_number, row) for _, _, negated_number, row in sorted(options, reverse=True)]
    return {number: found[row] for number, row in greedy_match(pairs).items()}
