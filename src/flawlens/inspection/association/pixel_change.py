"""Whether a place looks the same in two aligned photos. A finding that comes or goes there is the model's chance."""

import cv2
import numpy as np

from flawlens.core.array_types import Flags, Floats, Pixels
from flawlens.core.boxes import windows_around
from flawlens.core.schemas.findings import Box

NOISE_SIGMA = 1  # pixels of blur, against the sensor's noise. A crack of one pixel keeps 40 % of its contrast
NOISE_FACTOR = 8  # times the median difference of the two photos by which a pixel may differ. Noise stays below it
MIN_NOISE = 0.4  # grey levels: the least that is taken for that median. So a difference of 3 always counts as none
EDGE_SHARE = 0.15  # of the contrast of an edge in both photos that is allowed on top, since resampling blurs an edge
MAX_DIFFERENCE = 8  # grey levels by which a pixel may differ at most, in any colour. Other light is no noise

_BORDER = 3  # pixels along the other photo's edge that are not compared, since they are blurred with what is not there


def looks_the_same(pixels: Pixels, box: Box, other: Pixels, to_other: Floats) -> bool:
    """Whether `box` of a photo's RGB `pixels` is the same in the photo `other`, apart from noise and exposure.

    A window around the box is compared, since a crack grows out of its box, and a stain can fill it.
    `to_other` [3, 3] takes the first photo's pixels to those of `other`, and may be wrong by a few pixels.
    """
    [[left, top, right, bottom]] = windows_around(np.array([box]), pixels.shape[1], len(pixels)).tolist()
    own = _smooth(pixels[top:bottom, left:right])
    # OpenCV counts from the middle of the first pixel, and the transforms from its corner.
    matrix = _shift(-0.5, -0.5) @ to_other @ _shift(left + 0.5, top + 0.5)

    def cut(picture: Pixels, from_window: Floats, border: int = cv2.BORDER_REPLICATE) -> Pixels:
        flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (right - left, bottom - top)
        return np.asarray(cv2.warpAffine(picture, from_window[:2], size, flags=flags, borderMode=border), np.uint8)

    try:
        greens = own[..., 1], _smooth(cut(other, matrix))[..., 1]
        _, correction = cv2.findTransformECC(*greens, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)
    except cv2.error:  # the two are too unlike to be aligned
        return False
    matrix = matrix @ np.vstack([correction, [0, 0, 1]])
    in_other = cut(np.ones(other.shape[:2], np.uint8), matrix, cv2.BORDER_CONSTANT)
    shown = cv2.erode(in_other, np.ones((2 * _BORDER + 1,) * 2, np.uint8)) > 0
    around = shown.copy()
    around[max(box[1] - top, 0) : box[3] - top, max(box[0] - left, 0) : box[2] - left] = False
    return bool(around.any()) and _differ_only_by_noise(own, _smooth(cut(other, matrix)), shown, around)


def _differ_only_by_noise(own: Floats, theirs: Floats, shown: Flags, around: Flags) -> bool:
    """Of two aligned windows, at the pixels `shown` in both. Those `around` the box give the exposure and the noise."""
    exposure = np.median(own[around], axis=0) / np.maximum(np.median(theirs[around], axis=0), 1)
    difference = np.abs(own - exposure * theirs)
    noise = max(float(np.median(difference[around])), MIN_NOISE)
    edges = np.minimum(_contrast(own), _contrast(exposure * theirs))
    allowed = np.minimum(NOISE_FACTOR * noise + EDGE_SHARE * edges, MAX_DIFFERENCE)
    return bool((difference < allowed)[shown].all())


def _contrast(values: Floats) -> Floats:
    """The range of each pixel and its eight neighbours."""
    return np.asarray(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), np.float32)


def _smooth(pixels: Pixels) -> Floats:
    return np.asarray(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), NOISE_SIGMA), np.float32)


def _shift(x: float, y: float) -> Floats:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
