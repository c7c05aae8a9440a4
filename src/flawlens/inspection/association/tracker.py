"""Linking the boxes of a video's frames into one track for each physical defect."""

from collections.abc import Callable

import cv2
import numpy as np

from flawlens.core.array_types import Flags, Floats, Pixels
from flawlens.core.boxes import OUTWARDS, area, enclose, intersect, iou, lies_in
from flawlens.inspection.association.camera_motion import Pose
from flawlens.inspection.association.registration import carry
from flawlens.inspection.association.track import Glimpse, Track, corners, likeness_at
from flawlens.media.video import Frame
from flawlens.runtime.prediction import Result

# These two are shares of the frame's long side.
SLACK = 0.01  # the error allowed in where a defect is expected
EDGE = 0.02  # a box that ends so near to the edge may be cut by it
SAME_DEFECT = 0.4  # of the smaller of a box and the place where its track is expected
SAME_DEFECT_OTHER_CLASS = 0.5  # IoU
PIECE = 0.7  # a box with this share inside a defect of its class is a piece of it
RECENT = 1.0  # seconds. For so long a lost camera is taken to have stood still
GONE = 0.3  # seconds for which a defect's place must look otherwise, and be empty, for the part to have been changed
SHARPER = 1.1  # a view replaces the best so far by this factor, so that few are encoded
SHARPNESS_REACH = 160  # pixels from the middle of a box
MOST_REMEMBERED = 2000  # tracks that can still be continued


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._open: dict[Track, None] = {}  # the most recently seen last

    def update(self, frame: Frame, pose: Pose, seen: Result) -> list[Glimpse]:
        """Returns each view of a defect that is its best so far."""
        best = []
        if pose.bridge:
            for track in self._open:
                if track.pose.map == pose.bridge[0]:
                    track.move_to(pose, pose.bridge[1])
        found, window, side = seen, np.array(seen.window, float), max(frame.pixels.shape[:2])
        slack, inner = SLACK * side * OUTWARDS, window - EDGE * side * OUTWARDS
        tracks, expected = self._expected(pose, frame.time, window + slack)
        same_class = found.class_id[:, None] == np.array([track.class_id for track in tracks], int)

        def continues(row: int, column: int) -> bool:
            """With no map to go by, as after a cut, it must also look the same."""
            track = tracks[column]
            return track.pose.map == pose.map or track.looks_like(frame.pixels, corners(found.xyxy[row]))

        owners, pieces = _assign(found.xyxy, same_class, intersect(expected, window + slack), slack, continues)
        for row, holder in pieces.items():
            tracks[holder].claim(seen.other_classes[row])
        for row, owner in owners.items():
            glimpse = Glimpse(frame.time, found.xyxy[row].astype(float), float(found.confidence[row]))
            likeness, whole = likeness_at(frame.pixels, corners(glimpse.box)), _holds(inner, glimpse.box)
            if owner is None:
                places = carry(np.stack([corners(glimpse.box)] * 2), pose.to_map)
                self.tracks.append(Track(glimpse, glimpse, glimpse, pose, places, likeness))
            track = self.tracks[-1] if owner is None else tracks[owner]
            track.place(glimpse.box, pose, window, whole=whole)
            track.last, track.likeness, track.last_whole, track.changed_since = glimpse, likeness, whole, None
            track.votes[int(found.class_id[row])] += glimpse.confidence
            track.claim({found.names[found.class_id[row]]: glimpse.confidence, **seen.other_classes[row]})
            track.confidence, track.seen = max(track.confidence, glimpse.confidence), track.seen + 1
            if self._consider(track, frame, sound=not seen.doubtful[row], whole=whole):
                best.append(glimpse)
            self._open[track] = self._open.pop(track, None)

        for column in set(range(len(tracks))).difference(owners.values()):
            if tracks[column].pose.map == pose.map and _holds(inner, expected[column, 1]):
                self._missed(tracks[column], frame, pose, assessed=seen.quality.fault != "not_assessable")
        while len(self._open) > MOST_REMEMBERED:
            del self._open[next(iter(self._open))]
        return best

    def finish(self) -> list[Track]:
        """The tracks, without those that turned out to be pieces of a surer one."""
        ranked = sorted(self._open, key=lambda track: (track.doubtful, -track.confidence))
        boxes = np.array([enclose(track.places[0]) for track in ranked]).reshape(-1, 4)
        kinds = np.array([(track.pose.map, track.class_id) for track in ranked])
        kept = np.ones(len(ranked), bool)
        for row, box in enumerate(boxes):
            surer = np.flatnonzero(kept[:row] & (kinds[:row] == kinds[row]).all(axis=1))
            if len(holders := surer[lies_in(box, boxes[surer], PIECE)]):
                kept[row] = False
                ranked[holders[0]].claim(ranked[row].classes)
        pieces = {track for track, whole in zip(ranked, kept, strict=True) if not whole}
        return [track for track in self.tracks if track not in pieces]

    def _expected(self, pose: Pose, time: float, window: Floats) -> tuple[list[Track], Floats]:
        """The tracks that should be in view, and their two places as boxes [T, 2, 4] of this frame."""
        mapped = [track for track in self._open if track.pose.map == pose.map]
        adrift = [track for track in self._open if track.pose.map != pose.map and time - track.last.time <= RECENT]
        points = carry(np.array([track.places for track in mapped]).reshape(-1, 2, 4, 2), np.linalg.inv(pose.to_map))
        still = np.array([[track.last.box] * 2 for track in adrift]).reshape(-1, 2, 4)
        boxes = np.concatenate([np.concatenate([points.min(axis=2), points.max(axis=2)], axis=2), still])
        rows = np.flatnonzero(area(intersect(boxes, window)).any(axis=1))
        tracks = mapped + adrift
        return [tracks[row] for row in rows], boxes[rows]

    def _missed(self, track: Track, frame: Frame, pose: Pose, *, assessed: bool) -> None:
        """Either the model overlooked it, or it is not there: the next part may have a defect in the same place."""
        if not track.last_whole or track.looks_like(frame.pixels, carry(track.places[1], np.linalg.inv(pose.to_map))):
            track.unseen, track.changed_since = track.unseen + assessed, None
        elif track.changed_since is None:
            track.changed_since = frame.time
        elif frame.time - track.changed_since >= GONE:
            del self._open[track]

    def _consider(self, track: Track, frame: Frame, *, sound: bool, whole: bool) -> bool:
        if (sound, whole) < track.rank[:2]:
            return False
        sharpness = _sharpness(frame.pixels, track.last.box)
        if (sound, whole, sharpness / SHARPER) > track.rank:
            track.best, track.rank = track.last, (sound, whole, sharpness)
            return True
        return False


def _assign(
    boxes: Floats, same_class: Flags, expected: Floats, slack: Floats, continues: Callable[[int, int], bool]
) -> tuple[dict[int, int | None], dict[int, int]]:
    """For each box its track, or None for a new one. Apart from them, the mere pieces of defects with their tracks."""
    roomy, places = (boxes + slack)[:, None, None], expected + slack
    overlap = iou(roomy, places).max(axis=2)
    shared = (area(intersect(roomy, places)) / np.maximum(np.minimum(area(roomy), area(places)), 1e-9)).max(axis=2)
    allowed = np.where(same_class, shared >= SAME_DEFECT, overlap >= SAME_DEFECT_OTHER_CLASS)
    owners: dict[int, int | None] = {}
    taken: list[int] = []
    fit = overlap + same_class
    for row, column in sorted(np.argwhere(allowed).tolist(), key=lambda pair: -fit[*pair]):
        if row not in owners and column not in taken and continues(row, column):
            owners[row] = column
            taken.append(column)
    inside = lies_in(boxes[:, None], expected[taken, 0], PIECE) & same_class[:, taken]
    pieces = {row: taken[place] for row, place in np.argwhere(inside).tolist() if row not in owners}
    return dict.fromkeys(np.flatnonzero(~inside.any(axis=1)).tolist()) | owners, pieces


def _holds(outer: Floats, box: Floats) -> bool:
    return bool(((outer - box) * OUTWARDS >= 0).all())


def _sharpness(pixels: Pixels, box: Floats) -> float:
    middle = np.tile(box[:2] + box[2:], 2) / 2 + SHARPNESS_REACH * OUTWARDS
    left, top, right, bottom = np.maximum(intersect(box + 4 * OUTWARDS, middle), 0).astype(int).tolist()
    grey = cv2.cvtColor(pixels[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S, ksize=3))[1].item())
