"""Following the camera over a surface, so that a place is known again when the camera comes back to it.

Each frame is registered against a remembered view rather than against the frame before, so errors do not add up while
the camera hovers or retraces its path. The surface is taken to be flat: views differ by a shift, a turn and a zoom.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.findings import Box
from flawlens.media.images import rescale

THUMBNAIL, LANDMARKS = 480, 300  # its long side in pixels; how many are taken from it
FEWEST_AGREEING = 12
NEAR = 0.2  # of a frame. From further than this, another view is used
MOST_VIEWS = 400  # 12 kB each. The one longest unused is forgotten


class Landmarks(NamedTuple):
    points: Floats  # [N, 2], in pixels of the frame
    descriptors: Pixels  # [N, 32]
    size: Floats  # the frame's width and height


class Pose(NamedTuple):
    """Where a frame lies. When the camera is lost, a new map begins; places on two maps cannot be compared."""

    map: int
    to_map: Floats  # [3, 3], from pixels of the frame


@dataclass(eq=False)
class _View:
    landmarks: Landmarks
    pose: Pose


def find_landmarks(pixels: Pixels, window: Box | None = None) -> Landmarks:
    """With a window, only in there: a belt may move while what surrounds it stands still."""
    size, corner = np.array(pixels.shape[1::-1], float), np.zeros(2, np.float32)
    if window and window[0] < window[2] and window[1] < window[3]:
        pixels, corner = pixels[window[1] : window[3], window[0] : window[2]], np.array(window[:2], np.float32)
    scale = min(1, THUMBNAIL / max(pixels.shape[:2]))
    grey = cv2.cvtColor(rescale(pixels, scale), cv2.COLOR_RGB2GRAY)
    # Steel and blades have little contrast, hence the low threshold.
    orb = cv2.ORB.create(LANDMARKS, scaleFactor=1.3, nlevels=3, edgeThreshold=16, patchSize=21, fastThreshold=4)
    found, descriptors = orb.detectAndCompute(grey, None) if min(grey.shape) > 32 else ((), None)
    points = (np.array([each.pt for each in found], np.float32).reshape(-1, 2) + 0.5) / scale + corner
    return Landmarks(points, np.zeros((0, 32), np.uint8) if descriptors is None else descriptors, size)


def register(moving: Landmarks, fixed: Landmarks) -> Floats | None:
    """The similarity [3, 3] from the pixels of one picture to those of another, if they show the same surface."""
    if min(len(moving.points), len(fixed.points)) < FEWEST_AGREEING:
        return None
    distances, nearest = cv2.batchDistance(
        moving.descriptors, fixed.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    distinct = distances[:, 0] < 0.8 * distances[:, 1]
    if np.count_nonzero(distinct) < FEWEST_AGREEING:
        return None
    tolerance = 2.5 * max(1, fixed.size.max() / THUMBNAIL)
    partners = nearest[distinct, 0].astype(int)
    pairs = moving.points[distinct], fixed.points[partners]
    matrix, agreeing = cv2.estimateAffinePartial2D(*pairs, ransacReprojThreshold=tolerance)
    if matrix is None or len(np.unique(partners[agreeing[:, 0] > 0])) < FEWEST_AGREEING:
        return None
    return np.vstack([matrix, [0, 0, 1]]) if 0.2 < np.hypot(*matrix[0, :2]) < 5 else None


def carry(points: Floats, matrix: Floats) -> Floats:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


class Camera:
    def __init__(self) -> None:
        self._views: list[_View] = []  # the most recently used last
        self._previous: _View | None = None
        self._maps = itertools.count()

    def locate(self, landmarks: Landmarks) -> Pose:
        pose = self._follow(landmarks) or self._recognise(landmarks)
        if pose is None and self._previous and (pose := self._against(self._previous, landmarks)):
            self._remember(self._previous)
        self._previous = _View(landmarks, pose or Pose(next(self._maps), np.eye(3)))
        return self._previous.pose

    def _follow(self, landmarks: Landmarks) -> Pose | None:
        """From the view in use. Once that is far, one from an earlier visit takes over, or else this frame."""
        if not (self._views and (pose := self._against(self._views[-1], landmarks))):
            return None
        if _distance(self._views[-1], pose) > NEAR:
            here = [view for view in self._views if view.pose.map == pose.map]
            nearest = min(here, key=lambda view: _distance(view, pose))
            revisited = _distance(nearest, pose) <= NEAR and self._against(nearest, landmarks)
            self._remember(nearest if revisited else _View(landmarks, pose))
            return revisited or pose
        return pose

    def _recognise(self, landmarks: Landmarks) -> Pose | None:
        """After a jump: some of the frame's landmarks vote for the views in which they have a close likeness."""
        if not self._views or len(landmarks.points) < FEWEST_AGREEING:
            return None
        sample = landmarks.descriptors[:: max(1, len(landmarks.points) // 48)].copy()

        def likeness(view: _View) -> int:
            distances, _ = cv2.batchDistance(
                sample, view.landmarks.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=1
            )
            return int(np.sort(distances[:, 0])[:6].sum())

        for view in sorted(self._views, key=likeness)[:3]:
            if pose := self._against(view, landmarks):
                self._remember(view)
                return pose
        return None

    def _against(self, view: _View, landmarks: Landmarks) -> Pose | None:
        matrix = register(landmarks, view.landmarks)
        return None if matrix is None else Pose(view.pose.map, view.pose.to_map @ matrix)

    def _remember(self, view: _View) -> None:
        self._views = [*(other for other in self._views[1 - MOST_VIEWS :] if other is not view), view]


def _distance(view: _View, pose: Pose) -> float:
    """How far the corners of a frame at this pose are from the view's own, as a share of its sides."""
    size = view.landmarks.size
    corners = np.array([[0, 0], size])
    return float(np.abs((carry(corners, np.linalg.solve(view.pose.to_map, pose.to_map)) - corners) / size).max())
