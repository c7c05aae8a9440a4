"""Joining the stretches of a slanting crack. Their boxes form a staircase, and meet only at the corners."""

import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.boxes import OUTWARDS, BoxIndex, area, enclose, intersect, lies_in, sides
from flawlens.core.detections import Detections

# All in tiles.
STRETCH = 0.6  # the least length of a piece that a crack can start from
LONGER = 1.2  # the least length of what is joined; a shorter defect is joined by its overlap alone
GAP = 0.05  # that may lie before a piece, if a seam cut it
ASTRAY = 0.2  # of a piece's ends from the line


def join_cracks(found: Detections, cut: Flags, tile: float, piece_share: float) -> Detections:
    """`found` is ranked, and `cut` says which of it reached a seam."""
    boxes, left, index = found.xyxy.copy(), np.ones(len(found), bool), BoxIndex(found.xyxy, tile)
    reach = GAP * tile * OUTWARDS

    def next_stretch(row: int) -> int | None:
        near = index.near(boxes[row] + reach)
        near = near[left[near] & (near != row) & (found.class_id[near] == found.class_id[row])]
        share = found.confidence[near] / found.confidence[row]
        touching = area(intersect(boxes[near], boxes[row] + reach * cut[near, None])) > 0
        inside = lies_in(boxes[near], boxes[row], 1)  # a weak one may add nothing
        near = near[touching & (share <= 1 / piece_share) & ((share >= piece_share) | inside)]
        return next((other for other in near.tolist() if _in_line(boxes[[row, other]], tile)), None)

    for row in np.flatnonzero(cut & (sides(boxes).max(axis=1) >= STRETCH * tile)).tolist():
        while left[row] and (other := next_stretch(row)) is not None:
            row, other = sorted((row, other))
            boxes[row], left[other] = enclose(boxes[[row, other]]), False
    return found.with_boxes(boxes)[left]


def _in_line(pair: Floats, tile: float) -> bool:
    """Whether one line runs along a diagonal of each box, and of the box around both."""
    whole = enclose(pair)
    if sides(whole).max() < LONGER * tile:
        return False
    across, down = sides(whole) / np.hypot(*sides(whole))
    falling = (pair.reshape(4, 2) - whole[:2]) @ (down, -across)
    rising = (pair[:, [0, 3, 2, 1]].reshape(4, 2) - whole[[0, 3]]) @ (down, across)
    return bool(min(np.abs(falling).max(), np.abs(rising).max()) <= ASTRAY * tile)
