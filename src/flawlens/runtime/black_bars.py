"""Finding the black bars (letterbox) that a camera or a converter has put around a picture."""

import numpy as np

from flawlens.core.array_types import Ints, Pixels
from flawlens.core.schemas.findings import Box

# docs/tuning.md has the sweep of each constant.
BAR_LEVEL = 24  # the lightest grey of a bar. In video, black is often 16
BAR_NOISE = 3  # grey levels. A bar is flat; a shadow is not, and may hide a defect
RINGING_ROWS, RINGING_LEVEL = 16, 90  # compression disturbs a bar for so many pixels, up to this grey level
LIT_LEVEL = 20  # grey levels above the bar, from which a place is lit
SAMPLES = 64  # places that are read in each row
LIT_SHARE = 0.3  # the picture starts at the first row that has this share of the most lit places


def within_bars(pixels: Pixels) -> Box:
    """The box of a picture [H, W, 3] without its bars, which are on two opposite sides or on all."""
    height, width = pixels.shape[:2]
    if max(*pixels[0, 0].tolist(), *pixels[-1, -1].tolist()) > BAR_LEVEL:
        return 0, 0, width, height
    (top, bottom), (left, right) = _bars(pixels), _bars(pixels.transpose(1, 0, 2))
    return left, top, width - right, height - bottom


def _bars(pixels: Pixels) -> tuple[int, int]:
    """The rows of the bars above and below. Black on one side alone is no bar: the file may be cut short."""
    if pixels[0].max() > RINGING_LEVEL:
        return 0, 0
    red, green, blue = pixels[:, :: max(1, pixels.shape[1] // SAMPLES)].transpose(2, 0, 1)
    brightest = np.maximum(np.maximum(red, green), blue)
    lit = np.count_nonzero(brightest >= int(pixels[0, 0].max()) + LIT_LEVEL, axis=1)
    above, below = _top_bar(pixels, lit), _top_bar(pixels[::-1], lit[::-1])
    return (above, below) if 2 * min(above, below) >= max(above, below) else (0, 0)


def _top_bar(pixels: Pixels, lit: Ints) -> int:
    """Its rows, or 0. `lit` says for each row at how many places it is not black."""
    rows = int(np.argmax(lit >= LIT_SHARE * lit.max()))
    if not rows or lit[:rows].max() > lit[rows] / 2:  # a bar ends at once, unlike the black around a round part
        return 0
    ringing_starts = max(rows - RINGING_ROWS, 0)
    far, near = pixels[:ringing_starts], pixels[ringing_starts:rows]
    flat = not far.size or int(far.max()) - int(far.min()) <= BAR_NOISE
    return rows if flat and near.max() <= RINGING_LEVEL else 0  # anything brighter may be a defect
