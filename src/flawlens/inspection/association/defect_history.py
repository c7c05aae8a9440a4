"""Following each defect through a series of inspections, for `compare`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import get_args

import numpy as np
from msgspec.structs import replace

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import OUTWARDS, area, intersect, lies_in, overlap_by, sides
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.matching import best_first, greedy_match
from flawlens.core.schemas.comparison import Change, Defect, HistoryEntry, Unpaired
from flawlens.core.schemas.findings import Finding, Input, Inspection
from flawlens.inspection.association.photo_pairing import SpotPhoto, pair_photos
from flawlens.inspection.association.pixel_change import looks_the_same
from flawlens.inspection.association.registration import transform_points
from flawlens.inspection.measure import whole_pixels
from flawlens.media.file_digest import read_input
from flawlens.runtime.roi import Region

HISTORY_SLACK = 0.01  # of the photo's long side, added around boxes, so that a tiny pit survives an inexact transform
HISTORY_OVERLAP = 0.3  # of the smaller of an old and a new box. It is no IoU, since a defect may have grown a lot
ABSORBED_INSIDE = 0.8  # of an old box that lies in another defect's new one, for the two to have grown together
ASSESSED_INSIDE = 0.9  # of a box that must lie in what a photo's inspection covered, for its absence to count
GROWTH_RATIO = 1.15  # the length or the area must grow by this factor, since two boxes on one defect differ by chance
GROWTH_PIXELS = 4  # and a side by this many pixels, since a small box reaches that factor by rounding alone


@dataclass
class _Visit:
    """One photo of a spot."""

    inspection: int
    entry: Input
    window: Floats  # what was inspected
    ambiguous: bool  # it has no partner because several would fit
    reviewed: bool  # an inspector has decided something on it
    to_latest: Floats = field(default_factory=lambda: np.eye(3))  # from its pixels to those of the spot's latest photo

    def shows(self, box: Floats) -> Floats | None:
        """Where a `box` of the latest photo lies in this one; None if that place was not assessed."""
        own = _transform_box(box, np.linalg.inv(self.to_latest))
        middle = own.reshape(2, 2).mean(axis=0)
        gaps = np.array(self.entry.gaps).reshape(-1, 4)
        in_gap = ((gaps[:, :2] <= middle) & (middle <= gaps[:, 2:])).all(axis=1).any()
        return intersect(own, self.window) if lies_in(own, self.window, ASSESSED_INSIDE) and not in_gap else None


@dataclass
class _History:
    """One defect. Its boxes are in pixels of the spot's latest photo."""

    findings: dict[int, Finding]  # by their inspections
    first_box: Floats
    last_box: Floats

    @property
    def class_name(self) -> str:
        return self.findings[max(self.findings)].class_name


@dataclass
class _Spot:
    """A part of the asset that one photo of each inspection shows."""

    photo: SpotPhoto  # the latest
    visits: list[_Visit] = field(default_factory=list)
    histories: list[_History] = field(default_factory=list)

    def visit_in(self, inspection: int) -> _Visit:
        return next(each for each in self.visits if each.inspection == inspection)

    def move_to(self, photo: SpotPhoto, matrix: Floats) -> None:
        """Make `photo` the latest. `matrix` [3, 3] takes pixels there from the one before."""
        self.photo = photo
        for visit in self.visits:
            visit.to_latest = matrix @ visit.to_latest
        for history in self.histories:
            history.first_box = _transform_box(history.first_box, matrix)
            history.last_box = _transform_box(history.last_box, matrix)

    def add(self, visit: _Visit, findings: Sequence[Finding]) -> None:
        """Take the `visit` of the latest photo. Each of its `findings` continues a history, or starts one."""
        self.visits.append(visit)
        boxes = np.array([each.sightings[0].box for each in findings], float).reshape(-1, 4)
        matches = self._match(boxes, [each.class_name for each in findings])
        for row, column in matches.items():
            self.histories[row].findings[visit.inspection] = findings[column]
            self.histories[row].last_box = boxes[column]
        for column in sorted(set(range(len(findings))) - set(matches.values())):
            self.histories.append(_History({visit.inspection: findings[column]}, boxes[column], boxes[column]))

    def _match(self, boxes: Floats, classes: Sequence[str]) -> dict[int, int]:
        """The new box of each history that has one. Two pits that have grown together both get the same."""
        slack = HISTORY_SLACK * self.photo.keypoints.size.max() * OUTWARDS
        last_boxes = np.array([each.last_box for each in self.histories]).reshape(-1, 1, 4)
        old, new = last_boxes + slack, boxes + slack
        same_class = np.array([each.class_name for each in self.histories], str)[:, None] == np.array(classes, str)
        fit = area(intersect(old, new)) / np.maximum(area(old), area(new))
        pairs = best_first(fit + same_class, overlap_by(old, new, HISTORY_OVERLAP))
        matches = greedy_match(pairs)
        absorbed = same_class & lies_in(last_boxes, new, ABSORBED_INSIDE)
        for row, column in pairs:
            if absorbed[row, column]:
                matches.setdefault(row, column)
        return matches


def follow_defects(inspections: Sequence[Inspection]) -> tuple[list[Defect], list[Unpaired], int]:
    """Compare `inspections`, oldest first. Returns the defects, the photos with no partner, and the number of pairs."""
    spots: list[_Spot] = []
    defects, unpaired = [], []
    for number, inspection in enumerate(inspections):
        findings = defaultdict(list)
        for finding in (each for each in inspection.findings if each.stands):
            findings[finding.sightings[0].path].append(finding)
        usable = []
        photos = map_in_order(partial(_read, inspection), inspection.inputs, cores())
        for entry, photo in zip(inspection.inputs, photos, strict=True):
            if isinstance(photo, str):
                unpaired.append(Unpaired(number, entry.path, photo))
                for each in findings[entry.path]:
                    defects.append(_not_compared(each.class_name, photo, [_history_entry(each, number)]))
            else:
                usable.append(photo)
        found, ambiguous = _find_spots(spots, usable)
        reviewed = {each.sightings[0].path for each in inspection.findings if each.review}
        for index, entry in enumerate(photo.entry for photo in usable):
            was_reviewed = entry.fully_reviewed or entry.path in reviewed
            visit = _Visit(number, entry, _window(inspection, entry), index in ambiguous, was_reviewed)
            found[index].add(visit, findings[entry.path])

    for spot in spots:
        if reason := _why_unpaired(spot, len(inspections) - 1):
            unpaired.append(Unpaired(spot.visits[-1].inspection, spot.visits[-1].entry.path, reason))
    for concluded in map_in_order(partial(_conclude_spot, inspections=inspections), spots, cores()):
        defects += concluded
    defects.sort(key=lambda each: (get_args(Change).index(each.change), -(each.area_ratio or 0)))
    return defects, unpaired, sum(len(spot.visits) - 1 for spot in spots)


def _read(inspection: Inspection, entry: Input) -> SpotPhoto | str:
    """The photo, or why it cannot be compared."""
    if entry.frames:
        return "Videos are not compared."
    if entry.status == "not_assessable":
        return f"It was not assessable. {entry.reason}"
    try:
        return SpotPhoto.of(entry, read_input(inspection, entry))
    except UnreadablePictureError as error:
        return error.reason


def _find_spots(spots: list[_Spot], photos: Sequence[SpotPhoto]) -> tuple[dict[int, _Spot], set[int]]:
    """The spot of each photo by its index, and the ambiguous photos. One without a partner is added to `spots`."""
    pairs, ambiguous = pair_photos([spot.photo for spot in spots], photos)
    for pair in pairs:
        spots[pair.old].move_to(photos[pair.new], pair.matrix)
    known = {pair.new: spots[pair.old] for pair in pairs}
    new = {index: _Spot(photo) for index, photo in enumerate(photos) if index not in known}
    spots += new.values()
    return known | new, ambiguous


def _window(inspection: Inspection, entry: Input) -> Floats:
    width, height = entry.width or 0, entry.height or 0
    window = Region.parse(inspection.roi).within(width, height) if inspection.roi else (0, 0, width, height)
    return np.array(window, float)


def _transform_box(box: Floats, matrix: Floats) -> Floats:
    """Its middle is moved and its sides are scaled, so that a slight turn does not make it larger."""
    middle = transform_points(box.reshape(2, 2).mean(axis=0), matrix)
    half = _zoom(matrix) * sides(box) / 2
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):  # nearer to a quarter turn than to none
        half = half[::-1]
    return np.concatenate([middle - half, middle + half])


def _zoom(matrix: Floats) -> float:
    return float(np.hypot(*matrix[0, :2]))


def _why_unpaired(spot: _Spot, last_inspection: int) -> str | None:
    latest = spot.visits[-1]
    if latest.ambiguous:
        return "Other pictures match about as well. If they show other spots, name the files by their position."
    if latest.inspection != last_inspection:
        return "No later picture was found to show this spot."
    return "No earlier picture was found to show this spot." if len(spot.visits) == 1 else None


def _history_entry(finding: Finding, number: int) -> HistoryEntry:
    return HistoryEntry(number, finding.sightings[0].path, finding.sightings[0].box, finding.id, finding.size)


def _not_compared(class_name: str, reason: str, entries: list[HistoryEntry]) -> Defect:
    return Defect(class_name=class_name, change="not compared", reason=reason, history=entries)


def _conclude_spot(spot: _Spot, inspections: Sequence[Inspection]) -> list[Defect]:
    @cache
    def read(number: int) -> Pixels:
        return read_input(inspections[number], spot.visit_in(number).entry)

    unpaired_reason = _why_unpaired(spot, len(inspections) - 1)
    return [_conclude(history, spot, unpaired_reason, read) for history in spot.histories]


def _conclude(history: _History, spot: _Spot, unpaired_reason: str | None, read: Callable[[int], Pixels]) -> Defect:
    """`read` gives the spot's photo in the inspection of that number."""
    entries = []
    for visit in spot.visits:
        if finding := history.findings.get(visit.inspection):
            entries.append(_history_entry(finding, visit.inspection))
        elif (box := visit.shows(history.last_box)) is not None:
            entries.append(HistoryEntry(visit.inspection, visit.entry.path, whole_pixels(box.tolist())))
    name, now, last_seen = history.class_name, spot.visits[-1].inspection, max(history.findings)
    if unpaired_reason or len(entries) == 1 or entries[-1].inspection != now:
        reason = unpaired_reason or "Its place lies outside what the other picture's inspection assessed."
        return _not_compared(name, reason, entries)
    defect = Defect(class_name=name, change="unchanged", history=entries)
    if last_seen != now or len(history.findings) == 1:
        if not _was_there(history, spot, entries[0].inspection if last_seen == now else now, read):
            return replace(defect, change="new" if last_seen == now else "not seen again")
        defect = replace(defect, reason="The model missed it in one picture, but the pixels there are the same.")
    if len(history.findings) > 1:
        defect = _with_growth(defect, history, spot)
    if defect.change == "grown" and _was_there(history, spot, min(history.findings), read):
        return replace(defect, reason="The pixels there are the same, so only the model's box may have grown.")
    return defect


def _was_there(history: _History, spot: _Spot, inspection: int, read: Callable[[int], Pixels]) -> bool:
    """Whether the photo of this `inspection` shows the defect as it was last seen. An inspector's word stands."""
    seen, other = spot.visit_in(max(history.findings)), spot.visit_in(inspection)
    if seen.reviewed or other.reviewed:
        return False
    box, matrix = history.findings[seen.inspection].sightings[0].box, np.linalg.inv(other.to_latest) @ seen.to_latest
    return looks_the_same(read(seen.inspection), box, read(inspection), matrix)


def _with_growth(defect: Defect, history: _History, spot: _Spot) -> Defect:
    """The `defect` with the ratios of its last box to its first, and as grown if they say so."""
    # Only what both photos showed is measured, or a defect that an edge had cut would seem to grow.
    first, last = spot.visit_in(min(history.findings)), spot.visit_in(max(history.findings))
    both = intersect(*(_transform_box(each.window, each.to_latest) for each in (first, last)))
    before, after = (np.maximum(sides(intersect(box, both)), 1) for box in (history.first_box, history.last_box))
    longer, larger = round(float(after.max() / before.max()), 3), round(float(after.prod() / before.prod()), 3)
    zoom = round(_zoom(first.to_latest) / _zoom(last.to_latest), 3)
    defect = replace(defect, length_ratio=longer, area_ratio=larger, zoom=zoom)
    if max(longer, larger) < GROWTH_RATIO:
        return defect
    if (after - before).round().max() < GROWTH_PIXELS:
        return replace(defect, reason=f"No side is {GROWTH_PIXELS} px longer, so the difference may be chance.")
    return replace(defect, change="grown")
