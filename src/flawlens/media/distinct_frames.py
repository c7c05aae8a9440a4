"""Choosing the frames of a video that show something new."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from flawlens.core.array_types import Pixels
from flawlens.media.image_ops import rescale
from flawlens.media.video import Frame

COMPARED_SIDE = 960  # pixels. Longer frames are shrunk to this for the comparison
LEAST_CHANGE = 12  # of 255, in one channel of one smoothed pixel. Noise and compression stay below it
MOST_SHAKE = 0.02  # of each side. A camera that has moved further shows a new view


def distinct_frames(frames: Iterable[Frame], min_gap: float) -> Iterator[tuple[int, Frame]]:
    """Those of the `frames` that differ from the last one chosen, each with its number from 0.

    They are at least `min_gap` seconds apart, except for the last frame, after which no other could show its change.
    """
    chosen, chosen_at, waiting = None, 0.0, None
    for number, frame in enumerate(frames):
        if chosen is not None and abs(frame.time - chosen_at) < min_gap:
            waiting = number, frame
            continue
        smooth, waiting = _smoothed(frame.pixels), None
        if chosen is None or _differ(chosen, smooth):
            chosen, chosen_at = smooth, frame.time
            yield number, frame
    if waiting and chosen is not None and _differ(chosen, _smoothed(waiting[1].pixels)):
        yield waiting


def _smoothed(pixels: Pixels) -> Pixels:
    return cv2.GaussianBlur(rescale(pixels, min(1, COMPARED_SIDE / max(pixels.shape[:2]))), (5, 5), 1)


def _differ(old: Pixels, new: Pixels) -> bool:
    """The largest change counts, where a hash or a mean would lose a small defect."""
    if old.shape != new.shape:
        return True
    if not _changed(old, new):
        return False
    height, width = old.shape[:2]
    greys = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY).astype(np.float32) for each in (old, new)]
    x, y = map(round, cv2.phaseCorrelate(greys[0], greys[1])[0])
    if abs(x) > MOST_SHAKE * width or abs(y) > MOST_SHAKE * height:
        return True

    def overlap(pixels: Pixels, x: int, y: int) -> Pixels:
        return pixels[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]

    return _changed(overlap(old, -x, -y), overlap(new, x, y))


def _changed(old: Pixels, new: Pixels) -> bool:
    """Whether a pixel of one lies well outside the range of the other's 3x3 pixels there. So an edge may tremble."""
    around = np.ones((3, 3), np.uint8)
    return any(
        max(cv2.subtract(one, cv2.dilate(other, around)).max(), cv2.subtract(cv2.erode(other, around), one).max())
        > LEAST_CHANGE
        for one, other in ((old, new), (new, old))
    )
