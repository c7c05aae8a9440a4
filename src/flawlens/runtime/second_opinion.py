"""A second opinion: a patch classifier looks again at each box that a detector found."""

from dataclasses import replace

from flawlens.core.array_types import Pixels
from flawlens.core.detections import Detections
from flawlens.core.patches import windows_around
from flawlens.media.image_ops import cut_patch
from flawlens.runtime.engines.interface import Engine
from flawlens.runtime.nms import FAINT


def verify(found: Detections, pixels: Pixels, classifier: Engine, floor: float) -> Detections:
    """Each confidence times the chance that its patch is not normal. Faint boxes, which are many, keep theirs."""
    confidence = found.confidence.copy()
    for row, window in enumerate(windows_around(found.xyxy, pixels.shape[1], pixels.shape[0]).tolist()):
        if confidence[row] >= max(floor, FAINT):
            confidence[row] *= classifier(cut_patch(pixels, window)[None]).scores.max()
    return replace(found, confidence=confidence)
