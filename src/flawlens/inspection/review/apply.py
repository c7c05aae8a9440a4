"""Applying a reviewer's decisions to what a model found."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np
from msgspec.structs import replace

from flawlens.core.boxes import iou
from flawlens.core.matching import greedy_match
from flawlens.core.schemas.findings import Finding, Input, Inspection, Proposal, Sighting
from flawlens.core.schemas.review import Decision, PictureReview, Review
from flawlens.inspection.measure import measure
from flawlens.inspection.rules import grade
from flawlens.runtime.status import Quality

DECISION_IOU = 0.5  # for a decision to pass to a finding of a new inspection
REJECTION_IOU = 0.7  # stricter, since a rejection that lands on another defect would hide it


def reviews_of(inspection: Inspection, review: Review) -> dict[str, PictureReview]:
    """The part of the `review` for each input of the `inspection`, by path. A file's name and content identify it."""
    known = defaultdict(list)
    for picture in review.pictures:
        known[PurePath(picture.path).name, picture.digest].append(picture)
    found, places = {}, {place_of(inspection, entry) for entry in inspection.inputs}
    for entry in inspection.inputs:
        same, place = known.get((PurePath(entry.path).name, entry.digest), []), place_of(inspection, entry)
        here = [each for each in same if each.path == place]
        moved = [each for each in same if each.path not in places]
        if here or moved:
            found[entry.path] = (here or moved)[0]
    return found


def place_of(inspection: Inspection, entry: Input) -> str:
    """The full path of the input `entry` of an `inspection`, as review.json stores it."""
    return f"{inspection.root}/{entry.path}"


def with_review(inspection: Inspection, review: Review) -> Inspection:
    """The `inspection` with the decisions of this `review`, in place of any that it had."""
    by_path: dict[str, list[Finding]] = defaultdict(list)
    for finding in inspection.findings:
        if finding.proposed or finding.decision is None:
            by_path[finding.sightings[0].path].append(_as_proposed(finding, inspection))
    inputs, findings, pictures = [], [], reviews_of(inspection, review)
    for entry in inspection.inputs:
        own = by_path.get(entry.path, [])
        if picture := pictures.get(entry.path):
            own = _decided(own, picture, entry, inspection)
        finished = bool(picture and picture.finished)
        entry = replace(entry, fully_reviewed=finished and all(each.review for each in own))
        if entry.status in ("findings", "clear") or not entry.conclusive:
            has_findings = any(each.stands for each in own)
            entry = replace(entry, status=Quality(conclusive=entry.conclusive).status(has_findings))
        inputs.append(entry)
        findings += own
    used = set(map(id, pictures.values()))
    elsewhere = sum(len(each.decisions) for each in review.pictures if id(each) not in used)
    findings.sort(key=lambda each: (each.id[0], len(each.id), each.id))
    reviewed = replace(inspection, inputs=inputs, findings=findings, decisions_elsewhere=elsewhere)
    return reviewed if inspection.outdated else reviewed.judged()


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


def _decided(found: Sequence[Finding], picture: PictureReview, entry: Input, inspection: Inspection) -> list[Finding]:
    """A defect that the reviewer saw stays, even if this model does not find it."""
    partners = _match(found, picture.decisions)
    ids = {
        each.number: partners[each.number].id if each.number in partners else f"R-{each.number:03}"
        for each in picture.decisions
    }
    taken = set(ids.values())
    findings = [finding for finding in found if finding.id not in taken]
    for decision in picture.decisions:
        if decision.number in partners or decision.verdict != "rejected" or not decision.proposed:
            finding = _with_decision(partners.get(decision.number), decision, entry, ids)
            findings.append(grade(finding, inspection.rules or []))
    return findings


def _with_decision(found: Finding | None, decision: Decision, entry: Input, ids: Mapping[int, str]) -> Finding:
    box = decision.mark.box
    best, *others = found.sightings if found else [Sighting(entry.path, box, 1.0, decision.time)]
    return Finding(
        id=ids[decision.number],
        class_name=decision.mark.class_name,
        confidence=found.confidence if found else 1.0,
        other_classes=found.other_classes if found else {},
        doubtful=bool(found and found.doubtful),
        size=found.size if found and best.box == box else measure(box, entry),
        sightings=[replace(best, box=box), *others],
        review=decision.verdict,
        merged_into=ids.get(decision.merged_into or 0),
        comment=decision.comment,
        proposed=Proposal(found.class_name, best.box, found.size) if found else None,
        decision=decision.number,
    )


def _match(found: Sequence[Finding], decisions: Sequence[Decision]) -> dict[int, Finding]:
    """The finding that each decision is about, by its number. A better model may now find what was drawn.

    What the model had proposed comes first, then the higher IoU, then the earlier decision.
    """
    boxes = np.array([each.sightings[0].box for each in found], float).reshape(-1, 4)
    options = []
    for decision in decisions:
        dismissed = decision.verdict in ("rejected", "merged")
        min_iou = REJECTION_IOU if dismissed else DECISION_IOU
        for mark in filter(None, (decision.proposed, None if dismissed else decision.mark)):
            overlaps = iou(boxes, np.array(mark.box, float))
            options += [
                (mark is decision.proposed, overlaps[row], -decision.number, row)
                for row in np.flatnonzero(overlaps >= min_iou).tolist()
                if (found[row].class_name, found[row].sightings[0].time) == (mark.class_name, decision.time)
            ]
    pairs = [(-negated_number, row) for _, _, negated_number, row in sorted(options, reverse=True)]
    return {number: found[row] for number, row in greedy_match(pairs).items()}
