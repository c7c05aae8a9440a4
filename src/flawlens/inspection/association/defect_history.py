"""Following each defect through a series of inspections."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

import numpy as np

from flawlens.core.array_types import Floats
from flawlens.core.boxes import OUTWARDS, area, intersect, lies_in, overlap_by, sides
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.parallel import cores, map_in_order
from flawlens.core.schemas.comparison import Change, Defect, Observation, Unpaired
from flawlens.core.schemas.findings import Finding, Input, Inspection
from flawlens.inspection.association.photo_pairing import Picture, pair_pictures
from flawlens.inspection.association.registration import carry, find_landmarks
from flawlens.inspection.measure import whole_pixels
from flawlens.media.file_digest import read_input
from flawlens.runtime.roi import Region

THUMBNAIL, LANDMARKS = 800, 1000
SLACK = 0.01  # of the picture's long side: the error allowed in the alignment
SAME_DEFECT = 0.3  # of the smaller box
ASSESSED = 0.9  # of a box
GROWN, FEWEST_PIXELS = 1.15, 4  # a side must grow by both, since two boxes on one defect differ by chance


@dataclass
class _Visit:
    """One picture of a spot. `to_latest` takes its pixels to those of the spot's latest picture."""

    inspection: int
    entry: Input
    window: Floats  # what was inspected
    to_latest: Floats = field(default_factory=lambda: np.eye(3))

    def shows(self, box: Floats) -> Floats | None:
        """A box of the latest picture in this one, if it was assessed here."""
        own = _carried(box, np.linalg.inv(self.to_latest))
        middle = own.reshape(2, 2).mean(axis=0)
        gaps = np.array(self.entry.gaps).reshape(-1, 4)
        in_gap = ((gaps[:, :2] <= middle) & (middle <= gaps[:, 2:])).all(axis=1).any()
        return intersect(own, self.window) if lies_in(own, self.window, ASSESSED) and not in_gap else None


@dataclass
class _Trail:
    """One defect: its findings by their inspections. Boxes are in the spot's latest picture."""

    findings: dict[int, Finding]
    box: Floats  # when it was last seen
    first_box: Floats


@dataclass
class _Spot:
    picture: Picture
    visits: list[_Visit] = field(default_factory=list)
    trails: list[_Trail] = field(default_factory=list)


def follow(inspections: Sequence[Inspection]) -> tuple[list[Defect], list[Unpaired], int]:
    """The defects, the pictures that have no partner, and the number of pairs."""
    spots: list[_Spot] = []
    defects, unpaired, pair_count, reasons = [], [], 0, {}
    for number, inspection in enumerate(inspections):
        findings = defaultdict(list)
        for finding in (each for each in inspection.findings if each.stands):
            findings[finding.sightings[0].path].append(finding)
        usable = []
        pictures = map_in_order(partial(_read, inspection), inspection.inputs, cores())
        for entry, picture in zip(inspection.inputs, pictures, strict=True):
            if isinstance(picture, str):
                unpaired.append(Unpaired(number, entry.path, picture))
                defects += [_alone(each, number, picture) for each in findings[entry.path]]
            else:
                usable.append((entry, picture))
        pairs, ambiguous = pair_pictures([spot.picture for spot in spots], [picture for _, picture in usable])
        partners, pair_count = {pair.new: pair for pair in pairs}, pair_count + len(pairs)
        for place, (entry, picture) in enumerate(usable):
            if pair := partners.get(place):
                _move(spot := spots[pair.old], pair.matrix, picture)
            else:
                spots.append(spot := _Spot(picture))
            if place in ambiguous:
                reasons[number, entry.path] = "Several earlier pictures look alike. Name the files by their position."
            width, height = entry.width or 0, entry.height or 0
            window = Region.parse(inspection.roi).within(width, height) if inspection.roi else (0, 0, width, height)
            spot.visits.append(_Visit(number, entry, np.array(window, float)))
            _extend(spot, findings[entry.path], number)

    last = len(inspections) - 1
    for spot in spots:
        latest, reason = spot.visits[-1], None
        if len(spot.visits) == 1 or latest.inspection != last:
            missing = (
                "No earlier picture shows this spot."
                if latest.inspection == last
                else "No later picture shows this spot."
            )
            reason = reasons.get((latest.inspection, latest.entry.path), missing)
            unpaired.append(Unpaired(latest.inspection, latest.entry.path, reason))
        defects += [_conclude(trail, spot, reason) for trail in spot.trails]
    order = get_args(Change)
    return sorted(defects, key=lambda each: (order.index(each.change), -(each.area_ratio or 0))), unpaired, pair_count


def _read(inspection: Inspection, entry: Input) -> Picture | str:
    """The picture, or why it cannot be compared."""
    if entry.frames:
        return "Videos are not compared."
    if entry.status == "not_assessable":
        return f"It was not assessable. {entry.reason}"
    try:
        pixels = read_input(inspection, entry)
    except UnreadablePictureError as error:
        return error.reason
    return Picture(entry.path, find_landmarks(pixels, None, THUMBNAIL, LANDMARKS))


def _carried(box: Floats, matrix: Floats) -> Floats:
    """Its middle is carried and its sides are scaled, so that a slight turn does not make it larger."""
    middle, half = carry(box.reshape(2, 2).mean(axis=0), matrix), np.hypot(*matrix[0, :2]) * sides(box) / 2
    half = half[::-1] if abs(matrix[0, 1]) > abs(matrix[0, 0]) else half
    return np.concatenate([middle - half, middle + half])


def _move(spot: _Spot, matrix: Floats, picture: Picture) -> None:
    spot.picture = picture
    for visit in spot.visits:
        visit.to_latest = matrix @ visit.to_latest
    for trail in spot.trails:
        trail.box = _carried(trail.box, matrix)
        trail.first_box = _carried(trail.first_box, matrix)


def _extend(spot: _Spot, findings: Sequence[Finding], number: int) -> None:
    """The best fits first. Two pits that have grown together both go on as the one finding."""
    slack = SLACK * spot.picture.landmarks.size.max() * OUTWARDS
    boxes = np.array([each.sightings[0].box for each in findings], float).reshape(-1, 4)
    before = np.array([trail.box for trail in spot.trails]).reshape(-1, 1, 4) + slack
    fit = area(intersect(before, boxes + slack)) / np.maximum(area(before), area(boxes + slack))
    fit += np.equal.outer(
        [_latest(trail).class_name for trail in spot.trails], [each.class_name for each in findings], dtype=object
    ).astype(float)
    claimed = set()
    options = np.argwhere(overlap_by(before, boxes + slack, SAME_DEFECT)).tolist()
    for only_free in True, False:
        for row, column in sorted(options, key=lambda pair: -fit[*pair]):
            trail = spot.trails[row]
            swallowed = fit[row, column] >= 1 and lies_in(trail.box, boxes[column] + slack, 0.8)
            if number not in trail.findings and (column not in claimed if only_free else swallowed):
                trail.findings[number], trail.box = findings[column], boxes[column]
                claimed.add(column)
    spot.trails += [
        _Trail({number: finding}, box, box)
        for column, (finding, box) in enumerate(zip(findings, boxes, strict=True))
        if column not in claimed
    ]


def _latest(trail: _Trail) -> Finding:
    return trail.findings[max(trail.findings)]


def _observed(finding: Finding, number: int) -> Observation:
    return Observation(number, finding.sightings[0].path, finding.sightings[0].box, finding.id, finding.size)


def _alone(finding: Finding, number: int, reason: str) -> Defect:
    return Defect(
        class_name=finding.class_name, change="not compared", reason=reason, history=[_observed(finding, number)]
    )


def _conclude(trail: _Trail, spot: _Spot, reason: str | None) -> Defect:
    history = []
    for visit in spot.visits:
        if finding := trail.findings.get(visit.inspection):
            history.append(_observed(finding, visit.inspection))
        elif (box := visit.shows(trail.box)) is not None:
            history.append(Observation(visit.inspection, visit.entry.path, whole_pixels(box.tolist())))
    name, now = _latest(trail).class_name, spot.visits[-1].inspection
    if reason or len(history) == 1 or history[-1].inspection != now:
        reason = reason or "Its place lies outside what the other picture's inspection assessed."
        return Defect(class_name=name, change="not compared", reason=reason, history=history)
    if now not in trail.findings or len(trail.findings) == 1:
        return Defect(class_name=name, change="new" if now in trail.findings else "not seen again", history=history)
    # Only what both pictures showed is measured, or a defect that an edge had cut would seem to grow.
    first = next(visit for visit in spot.visits if visit.inspection == min(trail.findings))
    both = intersect(_carried(first.window, first.to_latest), spot.visits[-1].window)
    was, became = (np.maximum(sides(intersect(box, both)), 1) for box in (trail.first_box, trail.box))
    grown = ((became >= GROWN * was) & (became >= was + FEWEST_PIXELS)).any()
    longer, larger = float(became.max() / was.max()), float(became.prod() / was.prod())
    change: Change = "grown" if grown and max(longer, larger) >= GROWN else "unchanged"
    return Defect(
        class_name=name, change=change, length_ratio=round(longer, 3), area_ratio=round(larger, 3), history=history
    )
