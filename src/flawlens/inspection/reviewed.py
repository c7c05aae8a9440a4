"""Laying an inspector's decisions over what a model found."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePath

import numpy as np
from msgspec.structs import replace

from flawlens.core.boxes import iou
from flawlens.core.findings import Finding, Input, Inspection, Proposal, Sighting
from flawlens.core.review import Decision, PictureReview, Review
from flawlens.inspection.findings import measure
from flawlens.inspection.rules import grade

SAME_FINDING = 0.5  # IoU
SAME_REJECTED = 0.7  # stricter, since a rejection that lands on another defect would hide it


def digest_of(inspection: Inspection, entry: Input) -> str | None:
    """None if the file is gone. What a camera showed is known by its inspection alone."""
    if not inspection.root:
        return inspection.id
    try:
        state = (path := inspection.file_of(entry)).stat()
        return _digest(path, state.st_size, state.st_mtime_ns)
    except OSError:
        return None


@lru_cache(maxsize=100_000)
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recognise(inspection: Inspection, review: Review) -> Inspection:
    """Say which inputs have been reviewed before: by their content, wherever they lie now, if the name is the same."""
    by_name = defaultdict(list)
    for place, picture in enumerate(review.pictures):
        by_name[PurePath(picture.path).name].append((place, picture))
    paths = {str(inspection.file_of(entry)) for entry in inspection.inputs} if by_name else set()
    inputs = []
    for entry in inspection.inputs:
        if entry.review_entry is None and (namesakes := by_name.get(PurePath(entry.path).name)):
            digest, path = digest_of(inspection, entry), str(inspection.file_of(entry))
            same = [(place, each.path) for place, each in namesakes if each.digest == digest]
            places = [place for place, was in same if was == path] or [place for place, was in same if was not in paths]
            entry = replace(entry, review_entry=next(iter(places), None))
        inputs.append(entry)
    return replace(inspection, inputs=inputs)


def with_review(inspection: Inspection, review: Review) -> Inspection:
    """The inspection with these decisions, in place of any that it had. Its inputs have been through `recognise`."""
    by_path: dict[str, list[Finding]] = defaultdict(list)
    for finding in inspection.findings:
        if finding.proposed or finding.decision is None:
            by_path[finding.sightings[0].path].append(_as_proposed(finding, inspection))
    inputs, findings, used = [], [], set()
    for entry in inspection.inputs:
        own = by_path.get(entry.path, [])
        if entry.review_entry is not None and entry.review_entry < len(review.pictures):
            used.add(entry.review_entry)
            picture = review.pictures[entry.review_entry]
            own = _decided(own, picture, entry, inspection)
            entry = replace(entry, fully_reviewed=picture.finished and all(each.review for each in own))
            if entry.status in ("findings", "clear"):
                entry = replace(entry, status="findings" if any(each.stands for each in own) else "clear")
        inputs.append(entry)
        findings += own
    elsewhere = sum(len(each.decisions) for place, each in enumerate(review.pictures) if place not in used)
    findings.sort(key=lambda each: (each.id[0], len(each.id), each.id))
    return replace(inspection, inputs=inputs, findings=findings, decisions_elsewhere=elsewhere)


def _as_proposed(finding: Finding, inspection: Inspection) -> Finding:
    if not (proposed := finding.proposed):
        return finding
    bare = Finding(
        id=finding.id,
        class_name=proposed.class_name,
        confidence=finding.confidence,
        doubtful=finding.doubtful,
        size=proposed.size,
        sightings=[replace(finding.sightings[0], box=proposed.box), *finding.sightings[1:]],
    )
    return grade(bare, inspection.rules or [])


def _decided(found: Sequence[Finding], picture: PictureReview, entry: Input, inspection: Inspection) -> list[Finding]:
    """A defect that the inspector saw stays, even if this model does not find it."""
    partners = _pair(found, picture.decisions)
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
        doubtful=bool(found and found.doubtful),
        size=found.size if found and best.box == box else measure(box, entry),
        sightings=[replace(best, box=box), *others],
        review=decision.verdict,
        merged_into=ids.get(decision.merged_into or 0),
        comment=decision.comment,
        proposed=Proposal(found.class_name, best.box, found.size) if found else None,
        decision=decision.number,
    )


def _pair(found: Sequence[Finding], decisions: Sequence[Decision]) -> dict[int, Finding]:
    """The finding that each decision is about, by its number. A better model may now find what was drawn."""
    boxes = np.array([each.sightings[0].box for each in found], float).reshape(-1, 4)
    options = []
    for decision in decisions:
        least = SAME_REJECTED if decision.verdict == "rejected" else SAME_FINDING
        for mark in filter(None, (decision.proposed, decision.mark)):
            overlaps = iou(boxes, np.array(mark.box, float))
            options += [
                (mark is decision.proposed, overlaps[row], -decision.number, row)
                for row in np.flatnonzero(overlaps >= least).tolist()
                if (found[row].class_name, found[row].sightings[0].time) == (mark.class_name, decision.time)
            ]
    partners, taken = {}, set()
    for *_, number, row in sorted(options, reverse=True):
        if -number not in partners and row not in taken:
            partners[-number] = found[row]
            taken.add(row)
    return partners
