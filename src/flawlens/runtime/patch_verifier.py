"""The option --verify: a patch classifier scores again each box that a detector found."""

from dataclasses import replace

from flawlens.core.array_types import Pixels
from flawlens.core.boxes import windows_around
from flawlens.core.detections import Detections
from flawlens.core.schemas.findings import Box
from flawlens.media.image_ops import cut_patch
from flawlens.runtime.engines.interface import Engine
from flawlens.runtime.nms import FAINT


def verify(found: Detections, pixels: Pixels, shown: Box, classifier: Engine, min_confidence: float) -> Detections:
    """Multiply each confidence of `found` by the chance that its patch is not normal.

    The patches are cut from the part `shown` of the picture. Boxes below `min_confidence`, and faint ones, which are
    many, keep their confidence.
    """
    left, top, right, bottom = shown
    part, confidence = pixels[top:bottom, left:right], found.confidence.copy()
    windows = windows_around(found.transform(offset=(-left, -top)).xyxy, right - left, bottom - top)
    for row, window in enumerate(windows.tolist()):
        if confidence[row] >= max(min_confidence, FAINT):
            confidence[row] *= classifier(cut_patch(part, window)[None]).scores.max()
    return replace(found, confidence=confidence)
