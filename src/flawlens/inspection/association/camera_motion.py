"""Following the camera over a surface, so that a place is known again when the camera comes back to it.

Each frame is aligned with a remembered view rather than with the frame before, so errors do not add up while the
camera hovers or retraces its path.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Floats
from flawlens.inspection.association.registration import FEWEST_AGREEING, Landmarks, align, carry, closest

NEAR = 0.2  # of a frame. From further than this, another view is used
MOST_VIEWS = 400  # 12 kB each. The one longest unused is forgotten


class Pose(NamedTuple):
    """Where a frame lies. When the camera is lost, a new map begins; places on two maps cannot be compared."""

    map: int
    to_map: Floats  # [3, 3], from pixels of the frame
    bridge: tuple[int, Floats] | None = None  # a map that this frame has joined to its own, and the way from it


@dataclass(eq=False)
class _View:
    landmarks: Landmarks
    pose: Pose


class Camera:
    def __init__(self) -> None:
        self._views: list[_View] = []  # the most recently used last
        self._previous: _View | None = None
        self._maps = itertools.count()

    def locate(self, landmarks: Landmarks) -> Pose:
        pose = self._follow(landmarks) or self._recognise(landmarks, self._views)
        if pose is None and self._previous and (pose := _against(self._previous, landmarks)):
            self._remember(self._previous)
        self._previous = _View(landmarks, pose or Pose(next(self._maps), np.eye(3)))
        return self._previous.pose

    def _follow(self, landmarks: Landmarks) -> Pose | None:
        """From the view in use. Once that is far, one from an earlier visit takes over, or else this frame."""
        if not (self._views and (pose := _against(self._views[-1], landmarks))):
            return None
        if _distance(self._views[-1], pose) <= NEAR:
            return pose
        here = [view for view in self._views if view.pose.map == pose.map]
        nearest = min(here, key=lambda view: _distance(view, pose))
        revisited = _distance(nearest, pose) <= NEAR and _against(nearest, landmarks)
        joined = self._join(landmarks, revisited or pose)
        self._remember(nearest if revisited else _View(landmarks, joined))
        return joined

    def _join(self, landmarks: Landmarks, pose: Pose) -> Pose:
        """If the frame lies on another map too, the two become one."""
        other = self._recognise(landmarks, [view for view in self._views if view.pose.map != pose.map])
        if other is None:
            return pose
        bridge = pose.to_map @ np.linalg.inv(other.to_map)
        for view in self._views:
            if view.pose.map == other.map:
                view.pose = Pose(pose.map, bridge @ view.pose.to_map)
        return pose._replace(bridge=(other.map, bridge))

    def _recognise(self, landmarks: Landmarks, views: Sequence[_View]) -> Pose | None:
        """Some of the frame's landmarks vote for the views in which they have a close likeness."""
        if len(landmarks.points) < FEWEST_AGREEING:
            return None
        sample = landmarks.descriptors[:: max(1, len(landmarks.points) // 48)].copy()

        def unlikeness(view: _View) -> int:
            return int(np.sort(closest(sample, view.landmarks.descriptors, 1)[0][:, 0])[:12].sum())

        for view in sorted(views, key=unlikeness)[:3]:
            # Only a caption stays exactly where it was in a view of another map.
            if (pose := _against(view, landmarks)) and (views is self._views or _distance(view, pose) > 0.01):
                self._remember(view)
                return pose
        return None

    def _remember(self, view: _View) -> None:
        self._views = [*(other for other in self._views[1 - MOST_VIEWS :] if other is not view), view]


def _against(view: _View, landmarks: Landmarks) -> Pose | None:
    alignment = align(landmarks, view.landmarks, prefer_motion=True)
    return alignment and Pose(view.pose.map, view.pose.to_map @ alignment.matrix)


def _distance(view: _View, pose: Pose) -> float:
    """How far the corners of a frame at this pose are from the view's own, as a share of its sides."""
    size = view.landmarks.size
    corners = np.array([[0, 0], size])
    return float(np.abs((carry(corners, np.linalg.solve(view.pose.to_map, pose.to_map)) - corners) / size).max())
