"""Linking the observations in a video's frames into one track for each physical defect."""

from collections.abc import Sequence

import numpy as np

from flawlens.core.array_types import Floats
from flawlens.core.boxes import OUTWARDS, area, enclose, intersect, iou, lies_in, overlap_by
from flawlens.core.matching import best_first, greedy_match
from flawlens.core.schemas.findings import Box
from flawlens.inspection.association.camera_motion import Pose
from flawlens.inspection.association.registration import transform_points
from flawlens.inspection.association.track import Track, corners
from flawlens.inspection.sightings import Observation
from flawlens.media.video import Frame

TRACK_SLACK = 0.01  # of the frame's long side, added around boxes, so that a tiny defect survives an inexact pose
FRAME_EDGE = 0.02  # of the frame's long side. A box that ends so near to the edge may be cut by it
TRACK_OVERLAP = 0.4  # of the smaller of a box and its track's place. It is no IoU, since a frame may show only a part
OTHER_CLASS_IOU = 0.5  # for a box to continue a track of another class: models waver between classes
FRAGMENT_INSIDE = 0.7  # a box with this share inside a defect of its class is a fragment of it, and no new defect
LOST_SECONDS = 1.0  # for so long a lost camera is taken to have stood still
GONE_SECONDS = 0.3  # for which a defect's place must look different, and be empty, for the part to have been changed
MAX_OPEN_TRACKS = 2000  # that can still be continued. It bounds the time for a frame


class Tracker:
    """The tracks of one video."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._open: dict[Track, None] = {}  # those that can be continued, the most recently seen last

    def update(
        self, frame: Frame, pose: Pose, observations: Sequence[Observation], window: Box, *, assessed: bool
    ) -> list[Observation]:
        """Take the `observations` in the part `window` of the next `frame`. Returns those now best in their tracks.

        Only a frame that could be `assessed` counts against the tracks that have no box in it.
        """
        if pose.merged_map:
            number, matrix = pose.merged_map
            for track in self._open:
                if track.pose.map == number:
                    track.move_to_map(pose.map, matrix)
        inspected, side = np.array(window, float), max(frame.pixels.shape[:2])
        slack, inner = TRACK_SLACK * side * OUTWARDS, inspected - FRAME_EDGE * side * OUTWARDS
        tracks, expected = self._expected(pose, frame.time, inspected + slack)
        owners, fragments = _match(observations, tracks, intersect(expected, inspected + slack), slack, frame, pose)

        for row, track in fragments.items():
            track.claim(observations[row].other_classes)
        best = []
        for row, owner in owners.items():
            observation = observations[row]
            if owner is None:
                self.tracks.append(owner := Track(observation, pose))
            owner.add(observation, frame.pixels, pose, inspected, whole=_holds(inner, np.array(observation.box)))
            self._open[owner] = self._open.pop(owner, None)
            if owner.best is observation:
                best.append(observation)

        continued = set(owners.values())
        for track, (_, last_box) in zip(tracks, expected, strict=True):
            if track not in continued and track.pose.map == pose.map and _holds(inner, last_box):
                self._missed(track, frame, pose, assessed=assessed)
        while len(self._open) > MAX_OPEN_TRACKS:
            del self._open[next(iter(self._open))]
        return best

    def finish(self) -> list[Track]:
        """The tracks, without those that turned out to be fragments of a more confident one."""
        ranked = sorted(self._open, key=lambda track: (track.doubtful, -track.confidence))
        boxes = np.array([enclose(track.places[0]) for track in ranked]).reshape(-1, 4)
        kinds = np.array([f"{track.pose.map} {track.class_name}" for track in ranked])
        kept = np.ones(len(ranked), bool)
        for row, box in enumerate(boxes):
            stronger = np.flatnonzero(kept[:row] & (kinds[:row] == kinds[row]))
            if len(holders := stronger[lies_in(box, boxes[stronger], FRAGMENT_INSIDE)]):
                kept[row] = False
                ranked[holders[0]].claim(ranked[row].classes)
        fragments = {ranked[row] for row in np.flatnonzero(~kept)}
        return [track for track in self.tracks if track not in fragments]

    def _expected(self, pose: Pose, time: float, window: Floats) -> tuple[list[Track], Floats]:
        """The tracks that should be in view, and their two places as boxes [T, 2, 4] of this frame."""
        mapped = [track for track in self._open if track.pose.map == pose.map]
        places = np.array([track.places for track in mapped]).reshape(-1, 2, 4, 2)
        points = transform_points(places, np.linalg.inv(pose.to_map))
        moved = np.concatenate([points.min(axis=2), points.max(axis=2)], axis=2)
        elsewhere = [track for track in self._open if track.pose.map != pose.map]
        lost = [track for track in elsewhere if time - (track.last.time or 0) <= LOST_SECONDS]
        still = np.array([[track.last.box] * 2 for track in lost]).reshape(-1, 2, 4)
        tracks, boxes = mapped + lost, np.concatenate([moved, still])
        rows = np.flatnonzero(area(intersect(boxes, window)).any(axis=1))
        return [tracks[row] for row in rows], boxes[rows]

    def _missed(self, track: Track, frame: Frame, pose: Pose, *, assessed: bool) -> None:
        """Either the model overlooked it, or it is not there: the next part may have a defect in the same place."""
        place = transform_points(track.places[1], np.linalg.inv(pose.to_map))
        if not track.last_whole or track.looks_like(frame.pixels, place):
            track.missed += assessed
            track.changed_since = None
        elif track.changed_since is None:
            track.changed_since = frame.time
        elif frame.time - track.changed_since >= GONE_SECONDS:
            del self._open[track]


def _match(
    observations: Sequence[Observation], tracks: list[Track], expected: Floats, slack: Floats, frame: Frame, pose: Pose
) -> tuple[dict[int, Track | None], dict[int, Track]]:
    """By row: each observation's track, or None if it starts one. Apart from those, the fragments and their tracks."""
    boxes = np.array([each.box for each in observations]).reshape(-1, 4)
    seen_classes = np.array([each.class_name for each in observations], str)
    same_class = seen_classes[:, None] == np.array([track.class_name for track in tracks], str)
    padded, places = (boxes + slack)[:, None, None], expected + slack
    overlap = iou(padded, places).max(axis=2)
    overlapping = (overlap_by(padded, places, TRACK_OVERLAP) & (area(places) > 0)).any(axis=2)
    allowed = np.where(same_class, overlapping, overlap >= OTHER_CLASS_IOU)

    def continues(row: int, column: int) -> bool:
        """With no map to go by, as after a cut, it must also look the same."""
        return tracks[column].pose.map == pose.map or tracks[column].looks_like(frame.pixels, corners(boxes[row]))

    matches = greedy_match(best_first(overlap + same_class, allowed), continues)
    taken = list(matches.values())
    inside = lies_in(boxes[:, None], expected[taken, 0], FRAGMENT_INSIDE) & same_class[:, taken]
    fragments = {row: tracks[taken[place]] for row, place in np.argwhere(inside).tolist() if row not in matches}
    owners: dict[int, Track | None] = dict.fromkeys(np.flatnonzero(~inside.any(axis=1)).tolist())
    return owners | {row: tracks[column] for row, column in matches.items()}, fragments


def _holds(outer: Floats, box: Floats) -> bool:
    return bool(((outer - box) * OUTWARDS >= 0).all())
