"""One defect in a video: where it lies on the camera's map, how it looks, and its best observation."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import OUTWARDS, enclose, intersect, sides
from flawlens.inspection.association.camera_motion import Pose
from flawlens.inspection.association.registration import transform_points
from flawlens.inspection.sightings import Observation

# A template is a small grey picture of a defect. These pixels are the template's.
TEMPLATE_SIDE = 16  # pixels. It is coarse, so that blur and noise do not matter
TEMPLATE_RIM = 2  # pixels of it on each side that show the surroundings, and so the defect's outline
TEMPLATE_SEARCH = 4  # pixels that it may lie from where it is expected, since boxes and poses are not exact
TEMPLATE_OVERSAMPLING = 4  # samples each way that are averaged for a pixel, so that thin marks stay
TEMPLATE_CORRELATION = 0.7  # from which a place looks the same

MIN_SEEN_SHARE = 0.2  # of the frames that showed its place. With a box in fewer, it is doubtful
SHARPER_BY = 1.1  # an observation must beat the best so far by this factor, so that few thumbnails are encoded
SHARPNESS_RIM = 4  # frame pixels around a box that count for its sharpness, so that its outline does
SHARPNESS_REACH = 160  # frame pixels from the middle of a box that count at most, so that a large box is not slow


class _Rank(NamedTuple):
    """Of an observation; the higher is the better."""

    valid: bool  # its place in the frame could be assessed
    whole: bool  # no edge of the frame cut it
    sharpness: float


class Track:
    """Starts at an `observation` in a frame at `pose`. Call `add` with that one too."""

    def __init__(self, observation: Observation, pose: Pose) -> None:
        self.first = self.last = self.best = observation
        self.pose = pose  # of the frame that it was last seen in
        here = transform_points(corners(np.array(observation.box)), pose.to_map)
        self.places = np.stack([here, here])  # [2, 4, 2], corners on the map: of all of it; of its last box
        self.last_whole = False
        self.confidence = 0.0  # the highest
        self.classes: dict[str, float] = {}  # the highest confidence of each class that was claimed for it
        self.missed = 0  # frames that showed its place, and no box there
        self.changed_since: float | None = None  # seconds: when its place began to look different
        self._seen = 0  # frames
        self._votes: dict[str, float] = defaultdict(float)  # the confidences, summed by class
        self._best_rank = _Rank(False, False, -1)
        self._outgrows_frames = False
        self._template: Pixels = np.zeros(1)

    @property
    def class_name(self) -> str:
        """The class with the highest sum of confidences."""
        return max(self._votes, key=self._votes.__getitem__)

    @property
    def doubtful(self) -> bool:
        """Whether it was seen only in places that could not be assessed, or in few frames."""
        return not self._best_rank.valid or self._seen < MIN_SEEN_SHARE * (self._seen + self.missed)

    def shown(self) -> list[Observation]:
        """The best, the first and the last observation, each only once."""
        return list({id(each): each for each in (self.best, self.first, self.last)}.values())

    def summary(self) -> Observation:
        """What all frames say together. Its box is the best one or, if no frame held the defect, all that was seen."""
        box = self.best.box
        if self._outgrows_frames or not self._best_rank.whole:
            box = enclose(transform_points(self.places[0], np.linalg.inv(self.pose.to_map))).tolist()
        others = {name: each for name, each in self.classes.items() if name != self.class_name}
        return Observation(box, self.confidence, self.class_name, others, self.doubtful, None)

    def add(self, observation: Observation, pixels: Pixels, pose: Pose, window: Floats, *, whole: bool) -> None:
        """Take an `observation` in the part `window` of a frame's `pixels`. It is `whole` if no edge cuts it."""
        box = np.array(observation.box)
        self._place(box, pose, window, whole=whole)
        self.last, self.last_whole, self.changed_since = observation, whole, None
        self._template = _template_at(pixels, corners(box))
        self._seen += 1
        self._votes[observation.class_name] += observation.confidence
        self.confidence = max(self.confidence, observation.confidence)
        self.claim({observation.class_name: observation.confidence, **observation.other_classes})
        valid = not observation.doubtful
        if (valid, whole) >= self._best_rank[:2]:
            sharpness = _sharpness(pixels, box)
            if (valid, whole, sharpness / SHARPER_BY) > self._best_rank:
                self.best, self._best_rank = observation, _Rank(valid, whole, sharpness)

    def claim(self, classes: Mapping[str, float]) -> None:
        """Note that these `classes` reached their thresholds on the defect, with these confidences."""
        self.classes |= {name: max(each, self.classes.get(name, 0)) for name, each in classes.items()}

    def move_to_map(self, number: int, matrix: Floats) -> None:
        """Move it to the map with this `number`. `matrix` [3, 3] takes places there from its present map."""
        self.places, self.pose = transform_points(self.places, matrix), Pose(number, matrix @ self.pose.to_map)

    def looks_like(self, pixels: Pixels, place: Floats) -> bool:
        """Whether a frame's `pixels` show, at about the corners `place` [4, 2], what the track last saw."""
        if not np.ptp(self._template):  # a flat template has no correlation
            return True
        searched = _template_at(pixels, place, TEMPLATE_SEARCH)
        correlations = cv2.matchTemplate(searched, self._template, cv2.TM_CCOEFF_NORMED)
        return float(correlations.max()) >= TEMPLATE_CORRELATION

    def _place(self, box: Floats, pose: Pose, window: Floats, *, whole: bool) -> None:
        """Boxes of parts add up. A box of the whole replaces them, unless they are more than a frame can hold."""
        if pose.map != self.pose.map:  # the camera was lost, and is taken to have stood still
            self.move_to_map(pose.map, pose.to_map @ np.linalg.inv(self.pose.to_map))
        here = transform_points(corners(box), pose.to_map)
        together = enclose(np.vstack([self.places[0], here]))
        frame = enclose(transform_points(corners(window), pose.to_map))
        self._outgrows_frames = bool((sides(together) > sides(frame)).any())
        extent = here if whole and not self._outgrows_frames else corners(together)
        self.places, self.pose = np.stack([extent, here]), pose


def corners(box: Floats) -> Floats:
    """The corners [4, 2] of a `box`, clockwise from the top left."""
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def _template_at(pixels: Pixels, place: Floats, border: int = 0) -> Pixels:
    side = TEMPLATE_SIDE + 2 * border
    inner = np.array([0, 0, side, side]) - (TEMPLATE_RIM + border) * OUTWARDS
    target = TEMPLATE_OVERSAMPLING * corners(inner)
    matrix = cv2.getAffineTransform(place[:3].astype(np.float32), target[:3].astype(np.float32))
    patch = cv2.warpAffine(pixels, matrix, (TEMPLATE_OVERSAMPLING * side,) * 2, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), (side, side), interpolation=cv2.INTER_AREA)


def _sharpness(pixels: Pixels, box: Floats) -> float:
    """The standard deviation of the Laplacian."""
    middle = np.tile(box[:2] + box[2:], 2) / 2
    measured = intersect(box + SHARPNESS_RIM * OUTWARDS, middle + SHARPNESS_REACH * OUTWARDS)
    left, top, right, bottom = np.maximum(measured, 0).astype(int).tolist()
    grey = cv2.cvtColor(pixels[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
    _, deviation = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S, ksize=3))
    return float(deviation.item())
