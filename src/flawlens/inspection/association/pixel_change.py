"""Whether a place looks the same in two aligned photos. A finding that comes or goes there is the model's chance."""

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import windows_around
from flawlens.core.schemas.findings import Box

NOISE_SIGMA = 1  # pixels of blur, against the sensor's noise. A crack of one pixel keeps 40 % of its contrast
MAX_DIFFERENCE = 8  # grey levels by which any pixel of the box may differ, in any colour
MAX_DIFFERENCE_SHARE = 0.5  # of the box's own contrast, so that a faint defect cannot hide within MAX_DIFFERENCE


def looks_the_same(pixels: Pixels, box: Box, other: Pixels, to_other: Floats) -> bool:
    """Whether `box` of a photo's RGB `pixels` is the same in the photo `other`, apart from noise and exposure.

    `to_other` [3, 3] takes the first photo's pixels to those of `other`, and may be wrong by a few pixels.
    """
    [[left, top, right, bottom]] = windows_around(np.array([box]), pixels.shape[1], len(pixels)).tolist()
    own = _smooth(pixels[top:bottom, left:right])

    def cut_other(from_window: Floats) -> Floats:
        # OpenCV counts from the middle of the first pixel, and the transforms from its corner.
        matrix = _shift(-0.5, -0.5) @ to_other @ _shift(left + 0.5, top + 0.5) @ from_window
        flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (right - left, bottom - top)
        return _smooth(cv2.warpAffine(other, matrix[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE))

    try:
        _, correction = cv2.findTransformECC(
            own[..., 1], cut_other(np.eye(3))[..., 1], np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION
        )
    except cv2.error:  # the two are too unlike to be aligned
        return False
    theirs = cut_other(np.vstack([correction, [0, 0, 1]]))
    theirs *= np.median(own, axis=(0, 1)) / np.maximum(np.median(theirs, axis=(0, 1)), 1)
    inside = np.s_[max(box[1] - top, 0) : box[3] - top, max(box[0] - left, 0) : box[2] - left]
    contrast = np.abs(own[inside] - np.median(own, axis=(0, 1))).max()
    return bool(np.abs(own - theirs)[inside].max() < min(MAX_DIFFERENCE, MAX_DIFFERENCE_SHARE * contrast))


def _smooth(pixels: Pixels) -> Floats:
    return np.asarray(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), NOISE_SIGMA), np.float32)


def _shift(x: float, y: float) -> Floats:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
