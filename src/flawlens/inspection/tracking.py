"""Linking the boxes of a video's frames into one track for each physical defect."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.arrays import Floats, Ints, Pixels
from flawlens.core.boxes import area, enclose, intersect, iou
from flawlens.inspection.assessing import Assessment
from flawlens.inspection.camera import Pose, carry
from flawlens.media.video import Frame

SLACK = 0.01  # of the frame's long side: the error allowed in where a defect is expected
SAME_DEFECT = 0.4  # of the smaller of a box and the place where its track is expected
SAME_DEFECT_OTHER_CLASS = 0.5  # IoU
PIECE = 0.8  # a box with this share inside a defect that the frame has already shown is a piece of it
RECENT = 1.0  # seconds. For so long a lost camera is taken to have stood still
SHARPER = 1.1  # a view replaces the best so far by this factor, so that few are encoded
MOST_REMEMBERED = 2000  # tracks that can still be continued


class Glimpse(NamedTuple):
    time: float
    box: Floats
    confidence: float


@dataclass(eq=False)
class Track:
    first: Glimpse
    last: Glimpse
    best: Glimpse  # the sharpest view, from among those in sound frames and of all of the defect if there are any
    map: int = -1
    places: Floats = field(default_factory=lambda: np.zeros((2, 4, 2)))  # corners on the map: of all of it; last seen
    extent: Floats = field(default_factory=lambda: np.zeros(4))  # all of it that has been seen, in a frame's pixels
    rank: tuple[bool, bool, float] = (False, False, -1)  # of the best view: sound, whole, sharpness
    votes: Counter[int] = field(default_factory=Counter)  # the confidences, summed by class
    confidence: float = 0

    @property
    def class_id(self) -> int:
        return max(self.votes, key=self.votes.__getitem__)


class Tracker:
    def __init__(self, keep: Callable[[Pixels, Glimpse], None]) -> None:
        """`keep` is called with each view of a defect that is its best so far."""
        self.tracks: list[Track] = []
        self._keep = keep
        self._open: dict[Track, None] = {}  # the most recently seen last

    def update(self, frame: Frame, pose: Pose, seen: Assessment) -> None:
        found, window = seen.found, np.array(seen.window, float)
        if not len(found):
            return
        slack = SLACK * max(frame.pixels.shape[:2]) * np.array([-1, -1, 1, 1])
        tracks, expected = self._expected(pose, frame.time, window + slack)
        owners = _assign(found.xyxy, found.class_id, tracks, intersect(expected, window + slack), slack)
        cut = (np.abs(found.xyxy - window) <= np.maximum(2, np.abs(slack) / 2)).any(axis=1)
        for row, owner in owners.items():
            glimpse = Glimpse(frame.time, found.xyxy[row].astype(float), float(found.confidence[row]))
            if owner is None:
                track = Track(glimpse, glimpse, glimpse, extent=glimpse.box)
                self.tracks.append(track)
            else:
                track = tracks[owner]
                # What lies beyond the edge of this frame is known from the frames before.
                beyond = np.abs(glimpse.box - window) <= np.abs(slack)
                track.extent = np.where(beyond, enclose(np.stack([expected[owner, 0], glimpse.box])), glimpse.box)
            track.last, track.map = glimpse, pose.map
            track.places = carry(
                np.stack([track.extent, glimpse.box])[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], pose.to_map
            )
            track.votes[int(found.class_id[row])] += glimpse.confidence  # type: ignore[assignment]
            track.confidence = max(track.confidence, glimpse.confidence)
            self._consider(track, frame, sound=not seen.doubtful[row], whole=not cut[row])
            self._open[track] = self._open.pop(track, None)
        while len(self._open) > MOST_REMEMBERED:
            del self._open[next(iter(self._open))]

    def _expected(self, pose: Pose, time: float, window: Floats) -> tuple[list[Track], Floats]:
        """The tracks that should be in view, and their two places as boxes [T, 2, 4] of this frame."""
        mapped = [track for track in self._open if track.map == pose.map]
        adrift = [track for track in self._open if track.map != pose.map and time - track.last.time <= RECENT]
        corners = carry(np.array([track.places for track in mapped]).reshape(-1, 2, 4, 2), np.linalg.inv(pose.to_map))
        still = np.array([(track.extent, track.last.box) for track in adrift]).reshape(-1, 2, 4)
        boxes = np.concatenate([np.concatenate([corners.min(axis=2), corners.max(axis=2)], axis=2), still])
        rows = np.flatnonzero(area(intersect(boxes, window)).any(axis=1))
        tracks = mapped + adrift
        return [tracks[row] for row in rows], boxes[rows]

    def _consider(self, track: Track, frame: Frame, *, sound: bool, whole: bool) -> None:
        if (sound, whole) < track.rank[:2]:
            return
        sharpness = _sharpness(frame.pixels, track.last.box)
        if (sound, whole, sharpness / SHARPER) > track.rank:
            track.best, track.rank = track.last, (sound, whole, sharpness)
            self._keep(frame.pixels, track.last)


def _assign(
    boxes: Floats, class_id: Ints, tracks: list[Track], expected: Floats, slack: Floats
) -> dict[int, int | None]:
    """For each box its track, or None for a new one. A mere piece of a defect is left out."""
    roomy, places = (boxes + slack)[:, None, None], expected + slack
    overlap = iou(roomy, places).max(axis=2)
    shared = (area(intersect(roomy, places)) / np.maximum(np.minimum(area(roomy), area(places)), 1e-9)).max(axis=2)
    same_class = class_id[:, None] == np.array([track.class_id for track in tracks], int)
    allowed = np.where(same_class, shared >= SAME_DEFECT, overlap >= SAME_DEFECT_OTHER_CLASS)
    owners: dict[int, int | None] = {}
    taken: list[int] = []
    for row, column in sorted(np.argwhere(allowed).tolist(), key=lambda pair: -(overlap + same_class)[*pair]):
        if row not in owners and column not in taken:
            owners[row] = column
            taken.append(column)
    inside = area(intersect(boxes[:, None], expected[taken, 0])) >= PIECE * area(boxes)[:, None]
    pieces = (inside & same_class[:, taken]).any(axis=1)
    return dict.fromkeys(np.flatnonzero(~pieces).tolist()) | owners


def _sharpness(pixels: Pixels, box: Floats) -> float:
    left, top, right, bottom = np.maximum(box + np.array([-4, -4, 4, 4]), 0).astype(int).tolist()
    grey = cv2.cvtColor(pixels[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S, ksize=3))[1].item())
