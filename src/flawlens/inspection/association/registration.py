"""Image registration by ORB keypoints. The surface is taken to be flat: two pictures differ by shift, turn and zoom."""

from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Ints, Pixels
from flawlens.core.schemas.findings import Box
from flawlens.media.image_ops import rescale

# docs/tuning.md has the sweep of each constant in this package. Pixels here are those of the shrunk picture.
FAST_THRESHOLD = 4  # grey levels of contrast that make a corner. It is low, since steel and blades have little
ORB_LEVELS = 3  # of the image pyramid, so that a keypoint is known again after a zoom
ORB_LEVEL_STEP = 1.3  # the ratio of two levels' sides
ORB_PATCH = 21  # pixels: the side of the square that a descriptor describes
ORB_BORDER = 16  # pixels along each edge without keypoints, since a turned patch must fit in the picture
CORNER_SURPLUS = 4  # times as many corners are detected as are kept, so that faint cells have some too
GRID_CELLS = 6  # each way. The cells share the keypoints equally, so that a caption cannot take them all
RATIO_TEST = 0.8  # a match must be nearer than this share of the second best's distance (Lowe's test)
INLIER_DISTANCE = 2.5  # pixels by which a match may miss the fitted transform
MIN_INLIERS = 12  # fewer matches can agree by chance


class Keypoints(NamedTuple):
    """The keypoints of one picture."""

    points: Floats  # [N, 2], in pixels of the picture
    descriptors: Pixels  # [N, 32]
    size: Floats  # the picture's width and height
    scale: float  # to which the picture was shrunk to find them

    @property
    def enough(self) -> bool:
        """Whether they are enough to register the picture."""
        return len(self.points) >= MIN_INLIERS


def find_keypoints(pixels: Pixels, side: int, count: int, window: Box | None = None) -> Keypoints:
    """Up to `count` keypoints of RGB `pixels`, or of their part `window`, shrunk to a long side of `side` pixels."""
    size, corner = np.array(pixels.shape[1::-1], float), np.zeros(2, np.float32)
    left, top, right, bottom = window or (0, 0, 0, 0)
    if left < right and top < bottom:
        pixels, corner = pixels[top:bottom, left:right], np.array([left, top], np.float32)
    scale = min(1, side / max(pixels.shape[:2]))
    grey = cv2.cvtColor(rescale(pixels, scale), cv2.COLOR_RGB2GRAY)
    orb = cv2.ORB.create(
        nfeatures=CORNER_SURPLUS * count,
        scaleFactor=ORB_LEVEL_STEP,
        nlevels=ORB_LEVELS,
        edgeThreshold=ORB_BORDER,
        scoreType=cv2.ORB_FAST_SCORE,
        patchSize=ORB_PATCH,
        fastThreshold=FAST_THRESHOLD,
    )
    if min(grey.shape) <= 2 * ORB_BORDER or not (found := orb.detect(grey, None)):
        return Keypoints(np.zeros((0, 2)), np.zeros((0, 32), np.uint8), size, scale)
    strengths = np.array([each.response for each in found])
    rows = _spread_out(np.asarray(cv2.KeyPoint.convert(found)), strengths, grey.shape[::-1])[:count]
    chosen, descriptors = orb.compute(grey, [found[row] for row in rows.tolist()])
    points = (np.asarray(cv2.KeyPoint.convert(chosen)) + 0.5) / scale + corner
    return Keypoints(points, descriptors, size, scale)


def register(moving: Keypoints, fixed: Keypoints, *, prefer_motion: bool = False) -> Floats | None:
    """The transform [3, 3] from the picture of `moving` to that of `fixed`; None if they do not show the same surface.

    With `prefer_motion`, what moves outvotes what stands still, which may be a caption or the frame around a belt.
    """
    if not (moving.enough and fixed.enough):
        return None
    distances, nearest = nearest_descriptors(moving.descriptors, fixed.descriptors, 2)
    distinct, tolerance = distances[:, 0] < RATIO_TEST * distances[:, 1], INLIER_DISTANCE / fixed.scale
    source, target = moving.points[distinct], fixed.points[nearest[distinct, 0]]
    moved = np.abs(source - target).max(axis=1) > tolerance
    if prefer_motion and not moved.all() and (motion := _fit(source[moved], target[moved], tolerance)) is not None:
        # A turn or a zoom leaves its centre still, and that belongs to the same motion.
        inliers = np.abs(transform_points(source, motion) - target).max(axis=1) <= tolerance
        refitted = _fit(source[inliers], target[inliers], tolerance)
        return motion if refitted is None else refitted
    return _fit(source, target, tolerance)


def nearest_descriptors(descriptors: Pixels, among: Pixels, count: int) -> tuple[Ints, Ints]:
    """For N `descriptors`, the Hamming distances [N, count] to the nearest in `among`, and their rows [N, count]."""
    distances, rows = cv2.batchDistance(descriptors, among, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=count)
    return np.asarray(distances, np.int32), np.asarray(rows, np.int32)


def transform_points(points: Floats, matrix: Floats) -> Floats:
    """The `points` [..., 2] after the affine transform `matrix` [3, 3]."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def _spread_out(points: Floats, strengths: Floats, size: tuple[int, ...]) -> Ints:
    """The rows of the points: first the strongest of each grid cell, then the second strongest, and so on."""
    cells = (points * GRID_CELLS // size) @ (1, GRID_CELLS)
    order = np.lexsort((-strengths, cells))
    rank_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[np.argsort(rank_in_cell)]


def _fit(source: Floats, target: Floats, tolerance: float) -> Floats | None:
    """By RANSAC. Matches that end on one pixel count as one inlier, or a fit could shrink the picture to a point."""
    if len(source) < MIN_INLIERS:
        return None
    matrix, is_inlier = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=tolerance)
    if matrix is None:
        return None
    ends = target[is_inlier[:, 0] > 0].round().tolist()
    inliers = len(set(map(tuple, ends)))
    return np.vstack([matrix, [0, 0, 1]]) if inliers >= MIN_INLIERS else None
