"""Aligning two pictures of one surface by its texture. It is taken to be flat: they differ by shift, turn and zoom."""

from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.schemas.findings import Box
from flawlens.media.image_ops import rescale

GRID = 6  # cells each way, which share the landmarks out so that a caption cannot take them all
FEWEST_AGREEING = 12
TOLERANCE = 2.5  # pixels of the thumbnail


class Landmarks(NamedTuple):
    points: Floats  # [N, 2], in pixels of the picture
    descriptors: Pixels  # [N, 32]
    size: Floats  # the picture's width and height
    scale: float  # of the thumbnail that they were found in


class Alignment(NamedTuple):
    matrix: Floats  # [3, 3]
    agreeing: int  # landmarks


def find_landmarks(pixels: Pixels, window: Box | None = None, side: int = 480, count: int = 300) -> Landmarks:
    """With a window, only in there. `side` is the long side of the thumbnail."""
    size, corner = np.array(pixels.shape[1::-1], float), np.zeros(2, np.float32)
    if window and window[0] < window[2] and window[1] < window[3]:
        pixels, corner = pixels[window[1] : window[3], window[0] : window[2]], np.array(window[:2], np.float32)
    scale = min(1, side / max(pixels.shape[:2]))
    grey = cv2.cvtColor(rescale(pixels, scale), cv2.COLOR_RGB2GRAY)
    # Steel and blades have little contrast, hence the low threshold.
    orb = cv2.ORB.create(
        4 * count, 1.3, 3, scoreType=cv2.ORB_FAST_SCORE, edgeThreshold=16, patchSize=21, fastThreshold=4
    )
    if min(grey.shape) <= 32 or not (found := orb.detect(grey, None)):
        return Landmarks(np.zeros((0, 2)), np.zeros((0, 32), np.uint8), size, scale)
    cells = (np.asarray(cv2.KeyPoint.convert(found)) * GRID // grey.shape[::-1]) @ (1, GRID)
    order = np.lexsort((-np.array([each.response for each in found]), cells))
    place_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    chosen, descriptors = orb.compute(grey, [found[row] for row in order[np.argsort(place_in_cell)[:count]].tolist()])
    return Landmarks((np.asarray(cv2.KeyPoint.convert(chosen)) + 0.5) / scale + corner, descriptors, size, scale)


def align(moving: Landmarks, fixed: Landmarks, *, prefer_motion: bool = False) -> Alignment | None:
    """From the pixels of one picture to those of another, if they show the same surface.

    With `prefer_motion`, what moves outvotes what stands still, which may be a caption or the frame around a belt.
    """
    if min(len(moving.points), len(fixed.points)) < FEWEST_AGREEING:
        return None
    distances, nearest = closest(moving.descriptors, fixed.descriptors, 2)
    distinct, tolerance = distances[:, 0] < 0.8 * distances[:, 1], TOLERANCE / fixed.scale
    ours, theirs = moving.points[distinct], fixed.points[nearest[distinct, 0]]
    moved = np.abs(ours - theirs).max(axis=1) > tolerance
    if prefer_motion and not moved.all() and (motion := _fit(ours[moved], theirs[moved], tolerance)):
        # A turn or a zoom leaves its centre still, and that belongs to the same motion.
        agreeing = np.abs(carry(ours, motion.matrix) - theirs).max(axis=1) <= tolerance
        return _fit(ours[agreeing], theirs[agreeing], tolerance) or motion
    return _fit(ours, theirs, tolerance)


def closest(descriptors: Pixels, among: Pixels, count: int) -> tuple[Pixels, Pixels]:
    """The distances [N, count] to the most alike, and their rows."""
    return cv2.batchDistance(descriptors, among, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=count)


def carry(points: Floats, matrix: Floats) -> Floats:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def _fit(ours: Floats, theirs: Floats, tolerance: float) -> Alignment | None:
    if len(ours) < FEWEST_AGREEING:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(ours, theirs, ransacReprojThreshold=tolerance)
    if matrix is None or not 0.2 < np.hypot(*matrix[0, :2]) < 5:
        return None
    agreeing = len(set(map(tuple, theirs[inliers[:, 0] > 0].round().tolist())))
    return Alignment(np.vstack([matrix, [0, 0, 1]]), agreeing) if agreeing >= FEWEST_AGREEING else None
