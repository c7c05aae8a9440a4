"""Joining what the overlapping tiles of one scale saw, so that a defect on a seam is reported once and whole."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.boxes import BoxIndex, area, enclose, intersect, iou, lies_in
from flawlens.core.detections import Detections
from flawlens.runtime.cracks import join_cracks
from flawlens.runtime.tiling import View

AGREEING_IOU = 0.4  # between two boxes, counting only the part of the picture that both views saw
SCRAP = 0.9  # a lone cut piece with this share inside a finding is a corner of it
PIECE_SHARE = 0.4  # a piece needs this share of the best piece's confidence to extend the box
INSIDE_SHARE = 0.35  # of a piece, for a finding to stand for it
MISREAD_IOU = 0.6  # a piece that fills the visible part of a finding of another class so well is that finding
SEAM_MARGIN = 6  # input pixels: a box that ends this near to a seam is taken to be cut by it


def join(views: Sequence[View]) -> Detections:
    """The most confident piece of a defect gathers the rest, so weak boxes never change a strong finding."""
    everything, views = views, [view for view in views if len(view.found)] or views[:1]
    if len(views) == 1:
        return views[0].found
    picture = enclose(np.stack([view.window for view in everything]))
    found = Detections.concatenate([view.found for view in views])
    boxes, confidence = found.xyxy, found.confidence
    cut, links = np.concatenate([_cut(view, picture) for view in views]), _links(views)

    taken = np.zeros(len(boxes), bool)
    leaders, joined, some_cut, all_cut = [], [], [], []
    for leader in np.lexsort((-area(boxes), -confidence)).tolist():
        if taken[leader]:
            continue
        taken[leader] = True
        pieces = [leader]
        faint: list[int] = []
        for piece in pieces:  # grows as it goes
            for other in links.get(piece, ()):
                if not taken[other]:
                    taken[other] = True
                    (pieces if confidence[other] >= PIECE_SHARE * confidence[leader] else faint).append(other)
        box = boxes[leader]
        if len(pieces) > 1 and (cut[leader] or not lies_in(boxes[pieces], box, INSIDE_SHARE).all()):
            box = enclose(boxes[pieces])
        if faint:  # one that reaches well beyond the finding stands for itself
            taken[faint] = lies_in(boxes[faint], box, INSIDE_SHARE)
        leaders.append(leader)
        joined.append(box)
        some_cut.append(cut[pieces].any())
        all_cut.append(cut[pieces].all())
    found = found[np.array(leaders)].with_boxes(np.stack(joined))
    index = BoxIndex(found.xyxy, views[0].side)
    windows = np.repeat([view.window for view in views], [len(view.found) for view in views], axis=0)[leaders]
    kept = np.ones(len(found), bool)
    for row in np.flatnonzero(all_cut).tolist():
        surer = (near := index.near(found.xyxy[row]))[near < row]  # the more confident come first
        kept[row] = not _is_piece_of(found[row], found[surer], windows[row])
    return join_cracks(found[kept], np.array(some_cut)[kept], views[0].side, PIECE_SHARE)


def _is_piece_of(piece: Detections, surer: Detections, window: Floats) -> bool:
    """Whether a box that a seam has cut is part of a finding. With so little in view, its class may be wrong."""
    box, same_class = piece.xyxy[0], surer.class_id == piece.class_id
    if lies_in(box, surer.xyxy[same_class], SCRAP).any():
        return True
    fuller = surer.xyxy[(PIECE_SHARE * surer.confidence > piece.confidence) & ~lies_in(surer.xyxy, window, SCRAP)]
    return bool((iou(intersect(fuller, window), box) >= MISREAD_IOU).any())


def _cut(view: View, picture: Floats) -> Flags:
    """Which boxes touch an edge of their view that is not an edge of the picture."""
    seams = np.abs(view.window - picture) > 0.5
    return np.any((np.abs(view.found.xyxy - view.window) < SEAM_MARGIN / view.scale) & seams, axis=1)


def _links(views: Sequence[View]) -> dict[int, list[int]]:
    """For each box, numbered through all views, the boxes of other views that show the same defect."""
    windows = np.stack([view.window for view in views])
    index = BoxIndex(windows, views[0].side)
    first_row = np.cumsum([0, *(len(view.found) for view in views)]).tolist()
    links: dict[int, list[int]] = defaultdict(list)
    for i, view in enumerate(views):
        for j in index.near(view.window).tolist():
            if j >= i or not area(shared := intersect(view.window, windows[j])):
                continue
            a, b = view.found, views[j].found
            agreement = iou(intersect(a.xyxy, shared)[:, None], intersect(b.xyxy, shared))
            agreement *= a.class_id[:, None] == b.class_id
            for row, column in np.argwhere(agreement >= AGREEING_IOU).tolist():
                links[first_row[i] + row].append(first_row[j] + column)
                links[first_row[j] + column].append(first_row[i] + row)
    return links
