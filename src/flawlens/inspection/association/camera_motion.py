"""Following a video's camera over a surface, so that a place is known again when the camera comes back to it.

Each frame is registered to a keyframe rather than to the frame before, so errors do not add up while the camera
hovers or retraces its path.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.schemas.findings import Box
from flawlens.inspection.association.registration import (
    Keypoints,
    find_keypoints,
    nearest_descriptors,
    register,
    transform_points,
)

FRAME_SIDE = 480  # pixels to which a frame's long side is shrunk. It is small, since every frame pays for it
FRAME_KEYPOINTS = 300  # at most; the time of a registration grows with their square
KEYFRAME_DISTANCE = 0.2  # frame sides. Further from its keyframe, a frame takes another, while they still overlap well
MAX_KEYFRAMES = 400  # 12 kB each. The one longest unused is forgotten

# Relocalisation: finding a frame among all keyframes. It would be too slow to register it to each.
PROBE_KEYPOINTS = 48  # about so many of the frame's keypoints are looked up in each keyframe. All would be slow
KEYFRAMES_TRIED = 3  # the frame is registered to the most similar ones
CAPTION_SHIFT = 0.01  # frame sides. Only a caption stays so exactly where it was in a keyframe of another map


class Pose(NamedTuple):
    """Where a frame lies. When the camera is lost, a new map begins; places on two maps cannot be compared."""

    map: int
    to_map: Floats  # [3, 3], from pixels of the frame
    merged_map: tuple[int, Floats] | None = None  # a map that this frame joined to its own, and the transform from it


@dataclass(eq=False)
class _Keyframe:
    keypoints: Keypoints
    pose: Pose

    def locate(self, keypoints: Keypoints) -> Pose | None:
        """The pose of the frame with these `keypoints`, if it can be registered to this one."""
        matrix = register(keypoints, self.keypoints, prefer_motion=True)
        return None if matrix is None else Pose(self.pose.map, self.pose.to_map @ matrix)

    def distance(self, pose: Pose) -> float:
        """How far the corners of a frame at this `pose` are from the keyframe's own, in frame sides."""
        size = self.keypoints.size
        corners = np.array([[0, 0], size])
        moved = transform_points(corners, np.linalg.solve(self.pose.to_map, pose.to_map))
        return float(np.abs((moved - corners) / size).max())


def frame_keypoints(pixels: Pixels, window: Box) -> Keypoints:
    """The keypoints that `Camera.locate` needs, in the part `window` of a frame's RGB `pixels`."""
    return find_keypoints(pixels, FRAME_SIDE, FRAME_KEYPOINTS, window)


class Camera:
    """The camera of one video, with the keyframes that it has passed."""

    def __init__(self) -> None:
        self._keyframes: list[_Keyframe] = []  # the most recently used last
        self._previous: _Keyframe | None = None  # the frame before, which may become a keyframe
        self._maps = itertools.count()

    def locate(self, keypoints: Keypoints) -> Pose:
        """The pose of the next frame, from its `keypoints`. If it fits no earlier frame, it starts a new map."""
        pose = self._follow(keypoints) or self._relocalise(keypoints, self._keyframes)
        if pose is None and self._previous and (pose := self._previous.locate(keypoints)):
            self._use(self._previous)
        self._previous = _Keyframe(keypoints, pose or Pose(next(self._maps), np.eye(3)))
        return self._previous.pose

    def _follow(self, keypoints: Keypoints) -> Pose | None:
        """From the keyframe in use. Once that is far, one from an earlier visit takes over, or else this frame."""
        if not (self._keyframes and (pose := self._keyframes[-1].locate(keypoints))):
            return None
        if self._keyframes[-1].distance(pose) <= KEYFRAME_DISTANCE:
            return pose
        same_map = [each for each in self._keyframes if each.pose.map == pose.map]
        nearest = min(same_map, key=lambda each: each.distance(pose))
        revisited = nearest.distance(pose) <= KEYFRAME_DISTANCE and nearest.locate(keypoints)
        merged = self._merge_maps(keypoints, revisited or pose)
        self._use(nearest if revisited else _Keyframe(keypoints, merged))
        return merged

    def _merge_maps(self, keypoints: Keypoints, pose: Pose) -> Pose:
        """If the frame lies on another map too, the two become one."""
        elsewhere = [each for each in self._keyframes if each.pose.map != pose.map]
        if (other := self._relocalise(keypoints, elsewhere, must_move=True)) is None:
            return pose
        from_other = pose.to_map @ np.linalg.inv(other.to_map)
        for keyframe in elsewhere:
            if keyframe.pose.map == other.map:
                keyframe.pose = Pose(pose.map, from_other @ keyframe.pose.to_map)
        return pose._replace(merged_map=(other.map, from_other))

    def _relocalise(self, keypoints: Keypoints, among: Sequence[_Keyframe], *, must_move: bool = False) -> Pose | None:
        if not keypoints.enough:
            return None
        step = max(1, len(keypoints.points) // PROBE_KEYPOINTS)
        probes = keypoints.descriptors[::step].copy()

        def difference(keyframe: _Keyframe) -> int:
            distances, _ = nearest_descriptors(probes, keyframe.keypoints.descriptors, 1)
            return int(distances.sum())

        for keyframe in sorted(among, key=difference)[:KEYFRAMES_TRIED]:
            pose = keyframe.locate(keypoints)
            if pose and (not must_move or keyframe.distance(pose) > CAPTION_SHIFT):
                self._use(keyframe)
                return pose
        return None

    def _use(self, keyframe: _Keyframe) -> None:
        others = [each for each in self._keyframes[1 - MAX_KEYFRAMES :] if each is not keyframe]
        self._keyframes = [*others, keyframe]
