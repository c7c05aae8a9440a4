"""Merging what overlapping tiles and several scales found, so that each defect is reported once, and whole."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.boxes import OUTWARDS, BoxIndex, area, enclose, intersect, iou, lies_in, overlap_by, sides
from flawlens.core.detections import Detections
from flawlens.runtime.tiling import Level, TileResult

# docs/tuning.md has the sweep of each constant. A piece is what one tile saw of a defect.
SEAM_IOU = 0.4  # for two pieces to be linked, counting only the part of the picture that both tiles saw
SEAM_MARGIN = 6  # input pixels. A box that ends this near to a seam is taken to be cut by it
PIECE_SHARE = 0.4  # of the best piece's confidence, which another needs to extend the box
PIECE_INSIDE = 0.35  # of a piece that lies in a finding, for the finding to stand for it
CORNER_INSIDE = 0.9  # of a lone cut piece that lies in a finding of its class, for it to be a corner of that
WRONG_CLASS_IOU = 0.6  # a weak cut piece that fills the visible part of another class's finding so well is that finding

# The pieces of a slanting crack form a staircase, and meet only at the corners. These are in tile sides.
CRACK_LENGTH = 1.2  # the least length of the joined crack; a shorter defect is joined by its overlap alone
CRACK_DEVIATION = 0.2  # of a piece's ends from the line

UNSUITED_WEIGHT = 0.3  # what a confidence is multiplied by at a scale that does not suit the model
CROSS_SCALE_OVERLAP = 0.6  # of the smaller box, for the boxes of two scales to be one defect
FINER_WINS = 0.7  # with this share of the coarser box's confidence, since it tells near defects apart
FINER_SPAN = 0.4  # of a coarser box that finer ones must span to stand for it


def merge(levels: Sequence[Level], suited_scales: Collection[float]) -> tuple[Detections, float]:
    """Merge the tiles of all `levels`, which start with the coarsest. Scales outside `suited_scales` count for less.

    Returns the detections, and the highest confidence of what was too faint to be among them.
    """
    merged, faint_score = None, 0.0
    for level in reversed(levels):
        found, scale = merge_tiles(level), level[0].scale
        weight = 1 if scale in suited_scales else UNSUITED_WEIGHT
        if weight != 1:
            found = replace(found, confidence=weight * found.confidence)
        merged = found if merged is None else _merge_scales(merged, found, 1 / scale, level[0].side / 2)
        faint_score = max(faint_score, weight * max(tile.faint_score for tile in level))
    assert merged is not None
    return merged, faint_score


def merge_tiles(level: Level) -> Detections:
    """Merge the tiles of one scale. The best piece of a defect gathers the rest, so weak ones never change it."""
    tiles = [tile for tile in level if len(tile.found)] or level[:1]
    if len(tiles) == 1:
        return tiles[0].found
    picture = enclose(np.stack([tile.window for tile in level]))
    pieces = Detections.concatenate([tile.found for tile in tiles])
    windows = np.repeat([tile.window for tile in tiles], [len(tile.found) for tile in tiles], axis=0)
    cut = np.concatenate([_cut_by_seam(tile, picture) for tile in tiles])

    groups, boxes = _group_pieces(pieces, cut, _links(tiles))
    found = pieces[np.array([group[0] for group in groups])].with_boxes(boxes)
    index, kept = BoxIndex(boxes, tiles[0].side), np.ones(len(found), bool)
    for row, group in enumerate(groups):
        if cut[group].all():
            near = index.near(boxes[row])
            kept[row] = not _is_piece_of(found[row], found[near[near < row]], windows[group[0]])
    any_cut = np.array([cut[group].any() for group in groups])
    return _join_cracks(found[kept], any_cut[kept], tiles[0].side)


def _cut_by_seam(tile: TileResult, picture: Floats) -> Flags:
    """Which boxes touch an edge of their tile that is not an edge of the picture."""
    seams = np.abs(tile.window - picture) > 0.5
    near_edge = np.abs(tile.found.xyxy - tile.window) < SEAM_MARGIN / tile.scale
    return np.any(near_edge & seams, axis=1)


def _links(tiles: Level) -> dict[int, list[int]]:
    """For each piece, numbered through all tiles, the pieces of other tiles that show the same defect."""
    windows = np.stack([tile.window for tile in tiles])
    index = BoxIndex(windows, tiles[0].side)
    first_row = np.cumsum([0, *(len(tile.found) for tile in tiles)]).tolist()
    links: dict[int, list[int]] = defaultdict(list)
    for i, tile in enumerate(tiles):
        for j in index.near(tile.window).tolist():
            if j >= i or not area(shared := intersect(tile.window, windows[j])):
                continue
            a, b = tile.found, tiles[j].found
            agreement = iou(intersect(a.xyxy, shared)[:, None], intersect(b.xyxy, shared))
            agreement *= a.class_id[:, None] == b.class_id
            for row, column in np.argwhere(agreement >= SEAM_IOU).tolist():
                links[first_row[i] + row].append(first_row[j] + column)
                links[first_row[j] + column].append(first_row[i] + row)
    return links


def _group_pieces(pieces: Detections, cut: Flags, links: dict[int, list[int]]) -> tuple[list[list[int]], Floats]:
    """The rows of each defect's pieces, and its box. Both the defects and their pieces start with the best."""
    boxes, confidence = pieces.xyxy, pieces.confidence
    taken, groups, joined = np.zeros(len(boxes), bool), [], []
    for best in np.lexsort((-area(boxes), -confidence)).tolist():
        if taken[best]:
            continue
        taken[best] = True
        group: list[int] = [best]
        faint: list[int] = []
        for piece in group:  # it grows as it goes
            for other in links.get(piece, ()):
                if not taken[other]:
                    taken[other] = True
                    strong = confidence[other] >= PIECE_SHARE * confidence[best]
                    (group if strong else faint).append(other)
        box = boxes[best]
        if len(group) > 1 and (cut[best] or not lies_in(boxes[group], box, PIECE_INSIDE).all()):
            box = enclose(boxes[group])
        if faint:  # one that reaches well beyond the finding stands for itself
            taken[faint] = lies_in(boxes[faint], box, PIECE_INSIDE)
        groups.append(group)
        joined.append(box)
    return groups, np.stack(joined)


def _is_piece_of(piece: Detections, stronger: Detections, window: Floats) -> bool:
    """Whether a box that a seam has cut is part of a stronger one. With so little in view, its class may be wrong."""
    box = piece.xyxy[0]
    if lies_in(box, stronger.xyxy[stronger.class_id == piece.class_id], CORNER_INSIDE).any():
        return True
    much_stronger = PIECE_SHARE * stronger.confidence > piece.confidence
    beyond_tile = ~lies_in(stronger.xyxy, window, CORNER_INSIDE)
    visible_parts = intersect(stronger.xyxy[much_stronger & beyond_tile], window)
    return bool((iou(visible_parts, box) >= WRONG_CLASS_IOU).any())


def _join_cracks(found: Detections, cut: Flags, tile_side: float) -> Detections:
    """`found` starts with the most confident, and `cut` says which of it reached a seam."""
    boxes, kept, index = found.xyxy.copy(), np.ones(len(found), bool), BoxIndex(found.xyxy, tile_side)

    def next_piece(row: int) -> int | None:
        near = index.near(boxes[row])
        near = near[kept[near] & (near != row) & (found.class_id[near] == found.class_id[row])]
        share = found.confidence[near] / found.confidence[row]
        touching = area(intersect(boxes[near], boxes[row])) > 0
        inside = lies_in(boxes[near], boxes[row], 1)  # a weak one may add nothing
        near = near[touching & (share <= 1 / PIECE_SHARE) & ((share >= PIECE_SHARE) | inside)]
        return next((other for other in near.tolist() if _in_line(boxes[[row, other]], tile_side)), None)

    long_enough = sides(boxes).max(axis=1) >= CRACK_LENGTH * tile_side / 2
    for row in np.flatnonzero(cut & long_enough).tolist():
        while kept[row] and (other := next_piece(row)) is not None:
            row, other = sorted((row, other))
            boxes[row], kept[other] = enclose(boxes[[row, other]]), False
    return found.with_boxes(boxes)[kept]


def _in_line(pair: Floats, tile_side: float) -> bool:
    """Whether one line runs along a diagonal of each box, and of the box around both."""
    whole = enclose(pair)
    if sides(whole).max() < CRACK_LENGTH * tile_side:
        return False
    across, down = sides(whole) / np.hypot(*sides(whole))
    falling = (pair.reshape(4, 2) - whole[:2]) @ (down, -across)
    rising = (pair[:, [0, 3, 2, 1]].reshape(4, 2) - whole[[0, 3]]) @ (down, across)
    return bool(min(np.abs(falling).max(), np.abs(rising).max()) <= CRACK_DEVIATION * tile_side)


def _merge_scales(fine: Detections, coarse: Detections, coarse_pixel: float, cell: float) -> Detections:
    """Whichever box gives way passes on its confidence, so no threshold loses a defect that one scale reported."""
    kept, taken, confidence = np.ones(len(fine), bool), [], fine.confidence.copy()
    padded = fine.xyxy + coarse_pixel * OUTWARDS
    index = BoxIndex(padded, cell)
    for row in np.argsort(-coarse.confidence, kind="stable").tolist():
        box, own = coarse.xyxy[row], coarse.confidence[row]
        rows = index.near(box)
        rows = rows[kept[rows] & (fine.class_id[rows] == coarse.class_id[row])]
        rows = rows[overlap_by(padded[rows], box, CROSS_SCALE_OVERLAP)]
        strong = rows[fine.confidence[rows] >= FINER_WINS * own]
        best = strong[fine.confidence[strong].argmax()] if len(strong) else None
        if best is not None and (confidence[best] >= own or lies_in(box, enclose(fine.xyxy[strong]), FINER_SPAN)):
            confidence[best] = max(confidence[best], own)
        else:
            kept[rows] = False
            taken.append(row)
    return Detections.concatenate([replace(fine, confidence=confidence)[kept], coarse[np.array(taken, int)]])
