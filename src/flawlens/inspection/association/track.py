"""What is known of one defect in a video: where it lies on the camera's map, how it looks, and its best view."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import enclose, sides
from flawlens.inspection.association.camera_motion import Pose
from flawlens.inspection.association.registration import carry

THUMB, SEARCH = 16, 4  # pixels: the side of a defect's likeness, and how far it may be found from where it should be
ALIKE = 0.7  # correlation
SELDOM = 0.2  # of the frames that showed its place


class Glimpse(NamedTuple):
    time: float
    box: Floats
    confidence: float


def corners(box: Floats) -> Floats:
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]


@dataclass(eq=False)
class Track:
    first: Glimpse
    last: Glimpse
    best: Glimpse  # the sharpest view, from among those in sound frames and of all of the defect if there are any
    pose: Pose  # of the frame that it was last seen in
    places: Floats  # [2, 4, 2], corners on the map: of all of it; of its last box
    likeness: Pixels
    rank: tuple[bool, bool, float] = (False, False, -1)  # of the best view: sound, whole, sharpness
    last_whole: bool = False
    outgrows_frames: bool = False
    votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # the confidences, summed by class
    classes: dict[str, float] = field(default_factory=dict)  # the highest confidence of each that was claimed for it
    confidence: float = 0
    seen: int = 0  # frames
    unseen: int = 0  # frames that showed its place, and no box there
    changed_since: float | None = None  # when its place began to look otherwise

    @property
    def class_id(self) -> int:
        return max(self.votes, key=self.votes.__getitem__)

    @property
    def doubtful(self) -> bool:
        return not self.rank[0] or self.seen < SELDOM * (self.seen + self.unseen)

    @property
    def extent(self) -> Floats:
        """The box that gives its size: the best view's or, if no frame held it, all that the frames showed."""
        if self.rank[1] and not self.outgrows_frames:
            return self.best.box
        return enclose(carry(self.places[0], np.linalg.inv(self.pose.to_map)))

    def claim(self, classes: Mapping[str, float]) -> None:
        self.classes |= {name: max(each, self.classes.get(name, 0)) for name, each in classes.items()}

    def move_to(self, pose: Pose, bridge: Floats) -> None:
        """Onto another map. `bridge` takes places there from this one."""
        self.places, self.pose = carry(self.places, bridge), Pose(pose.map, bridge @ self.pose.to_map)

    def place(self, box: Floats, pose: Pose, frame: Floats, *, whole: bool) -> None:
        """Views of parts add up. A view of the whole replaces them, unless they are more than a frame can hold."""
        if pose.map != self.pose.map:  # the camera was lost, and is taken to have stood still
            self.move_to(pose, pose.to_map @ np.linalg.inv(self.pose.to_map))
        here = carry(corners(box), pose.to_map)
        together = enclose(np.vstack([self.places[0], here]))
        self.outgrows_frames = bool((sides(together) > sides(enclose(carry(corners(frame), pose.to_map)))).any())
        self.places, self.pose = (
            np.stack([here if whole and not self.outgrows_frames else corners(together), here]),
            pose,
        )

    def looks_like(self, pixels: Pixels, place: Floats) -> bool:
        """Whether the picture shows, at about these corners, what the track last saw."""
        if not np.ptp(self.likeness):
            return True
        return (
            float(cv2.matchTemplate(likeness_at(pixels, place, SEARCH), self.likeness, cv2.TM_CCOEFF_NORMED).max())
            >= ALIKE
        )


def likeness_at(pixels: Pixels, place: Floats, border: int = 0) -> Pixels:
    """A grey thumbnail of a place and its rim, sampled finely and then averaged so that thin marks stay."""
    fine, side = 4, THUMB + 2 * border
    square = fine * (corners(np.array([2.0, 2, THUMB - 2, THUMB - 2])) + border)
    matrix = cv2.getAffineTransform(place[:3].astype(np.float32), square[:3].astype(np.float32))
    patch = cv2.warpAffine(pixels, matrix, (fine * side,) * 2, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), (side, side), interpolation=cv2.INTER_AREA)
