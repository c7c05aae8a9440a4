"""Deciding which photos of two inspections show the same spot. No pair is better than a wrong one.

Each new photo is aligned with a shortlist of old ones, and the blocks of matching texture are counted. A pair needs
enough of them, and clearly more than any other pair of either photo. So the pairs belong to the best assignment of the
whole set. A position decides where the pixels cannot, unless they contradict it elsewhere.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Flags, Floats, Ints, Pixels
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.matching import greedy_match
from flawlens.core.schemas.findings import Input
from flawlens.inspection.association.photo_position import position_votes
from flawlens.inspection.association.registration import Keypoints, find_keypoints, register, transform_points
from flawlens.inspection.association.texture import (
    FEWEST_TO_ALIGN,
    Texture,
    TextureMatch,
    find_texture,
    match_texture,
    register_by_shift,
)

PHOTO_SIDE = 800  # pixels to which a photo's long side is shrunk. More than for video, since the surface has aged
PHOTO_KEYPOINTS = 1000  # at most; more than for video for the same reason
SHORTLIST = 12  # old photos that each new one is aligned with by a shift. All of them would be too slow
KEYPOINT_SHORTLIST = 4  # of those, the ones that are also aligned by keypoints, which takes longer
VISUAL_WORDS = 2**12  # in each vocabulary by which the shortlist is chosen. A word is some bits of a descriptor
VOCABULARIES = 4  # each takes other bits, since one changed bit makes another word
MIN_BLOCKS = 10  # that must match. Look-alikes have a few, where edges cross or a lamp is reflected
RIVAL_MARGIN = 2  # times the blocks of each rival that a pair needs. It then outweighs the rivals of both its photos
RIVAL_DISTANCE = 0.1  # photo sides. A pair that puts the photo further off is no rival, but a neighbour that overlaps
CONFIRMING_PAIRS = 3  # that the pixels alone must make as the positions would, before these may lower MIN_BLOCKS

DECISIVE_VOTES = 2  # the difference between a vote for the same position and one for different positions


class SpotPhoto(NamedTuple):
    """A photo as pairing needs it."""

    entry: Input
    keypoints: Keypoints
    texture: Texture

    @classmethod
    def of(cls, entry: Input, pixels: Pixels) -> "SpotPhoto":
        """From its `entry` in the results and its RGB `pixels`."""
        return cls(entry, find_keypoints(pixels, PHOTO_SIDE, PHOTO_KEYPOINTS), find_texture(pixels))


class Pair(NamedTuple):
    """An old photo and a new one, by their indices, that may show one spot."""

    old: int
    new: int
    blocks: int  # of matching texture
    matrix: Floats  # [3, 3], from the old photo to the new
    middle: Floats  # where the old photo's middle lies in the new one, in shares of its width and height


def pair_photos(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto]) -> tuple[list[Pair], set[int]]:
    """Pair `old` with `new` photos. Also returns the indices of new ones left alone because several would fit."""
    if not (old and new):
        return [], set()
    votes = position_votes([each.entry for each in old], [each.entry for each in new])
    candidates = _candidates(old, new, votes > 0)
    no_votes = np.zeros_like(votes)
    # A small photo has few blocks, so half of them are enough.
    needed = np.tile([min(MIN_BLOCKS, each.texture.blocks // 2 + 1) for each in new], (len(old), 1))

    sure, ambiguous = _assign(candidates, needed, no_votes)  # by the pixels alone
    if _contradict(sure, candidates, votes):
        return sure, ambiguous  # the positions may be running numbers after all

    # Where the pixels confirm the positions, two photos that alone share one need only enough blocks to be aligned.
    own_position = _alone_in_row_and_column(votes > 0)
    enough_to_align = np.minimum(needed, FEWEST_TO_ALIGN)
    likely, _ = _assign(candidates, enough_to_align, no_votes)
    if sum(own_position[pair.old, pair.new] for pair in likely) >= CONFIRMING_PAIRS:
        needed = np.where(own_position, enough_to_align, needed)
    return _assign(candidates, needed, votes)


def match_by_shift(old: SpotPhoto, new: SpotPhoto) -> TextureMatch:
    """How well the photos match if the camera is mounted, however much the surface has aged."""
    return match_texture(old.texture, new.texture, register_by_shift(old.texture, new.texture))


def match_by_keypoints(old: SpotPhoto, new: SpotPhoto) -> TextureMatch:
    """How well the photos match after any shift, turn and zoom."""
    if (matrix := register(old.keypoints, new.keypoints)) is not None:
        return match_texture(old.texture, new.texture, matrix)
    return TextureMatch(0, np.eye(3))


def _candidates(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto], same_position: Flags) -> list[Pair]:
    """Each new photo with the old ones that are most similar: of all, and of those at its position."""
    ranking = np.argsort(-_similarity(old, new), axis=0)

    def candidates_of(column: int) -> list[Pair]:
        if not new[column].texture.blocks:
            return []
        rows = ranking[:, column]
        likeliest = {*rows[:KEYPOINT_SHORTLIST], *rows[same_position[rows, column]][:KEYPOINT_SHORTLIST]}
        pairs = []
        for row in sorted(likeliest.union(rows[:SHORTLIST])):
            ways = (match_by_keypoints, match_by_shift) if row in likeliest else (match_by_shift,)
            best = max((match(old[row], new[column]) for match in ways), key=lambda each: each.blocks)
            middle = transform_points(old[row].keypoints.size / 2, best.matrix) / new[column].keypoints.size
            pairs.append(Pair(int(row), column, *best, middle))
        return pairs

    return [pair for pairs in map_in_order(candidates_of, range(len(new)), cores()) for pair in pairs if pair.blocks]


def _similarity(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto]) -> Floats:
    """Of each old to each new photo [N, M], by their bags of visual words."""

    def bag(photo: SpotPhoto) -> Floats:
        words = photo.keypoints.descriptors.view(np.uint16)[:, :VOCABULARIES].astype(int) % VISUAL_WORDS
        words += VISUAL_WORDS * np.arange(VOCABULARIES)
        return np.sqrt(np.bincount(words.ravel(), minlength=VOCABULARIES * VISUAL_WORDS), dtype=np.float32)

    bags = np.stack([bag(each) for each in (*old, *new)])
    bags -= bags.mean(axis=0)  # so that rare words count
    bags /= np.linalg.norm(bags, axis=1, keepdims=True) + 1e-9
    return bags[: len(old)] @ bags[len(old) :].T


def _assign(candidates: list[Pair], needed: Ints, votes: Ints) -> tuple[list[Pair], set[int]]:
    """The candidates that have the `needed` [N, M] blocks and beat all their rivals, and the ambiguous new photos.

    A rival counts even if its other photo has a partner. Two photos that are merely left over need not belong together.
    """
    with_old, with_new = defaultdict(list), defaultdict(list)
    for pair in candidates:
        with_old[pair.old].append(pair)
        with_new[pair.new].append(pair)
    winners, ambiguous = {}, set()
    for pair in (each for each in candidates if each.blocks >= needed[each.old, each.new]):
        rivals = (each for each in with_old[pair.old] + with_new[pair.new] if each is not pair)
        if all(_beats(pair, rival, votes) for rival in rivals):
            winners[pair.old, pair.new] = pair
        else:
            ambiguous.add(pair.new)
    matches = greedy_match(sorted(winners, key=lambda key: -winners[key].blocks))  # of neighbours, the nearest
    return [winners[key] for key in matches.items()], ambiguous - set(matches.values())


def _beats(pair: Pair, rival: Pair, votes: Ints) -> bool:
    """Whether `pair` may stand beside another candidate for one of its photos."""
    if max(pair.blocks, rival.blocks) >= RIVAL_MARGIN * min(pair.blocks, rival.blocks):
        return pair.blocks > rival.blocks
    if abs(lead := votes[pair.old, pair.new] - votes[rival.old, rival.new]) >= DECISIVE_VOTES:
        return lead > 0
    return np.abs(rival.middle - pair.middle).max() >= RIVAL_DISTANCE


def _contradict(sure: list[Pair], candidates: list[Pair], votes: Ints) -> bool:
    """Whether a new photo matches its partner in `sure` clearly better than the photos that its position prefers."""
    blocks = np.zeros_like(votes)
    for pair in candidates:
        blocks[pair.old, pair.new] = pair.blocks
    for pair in sure:
        preferred = votes[:, pair.new] - votes[pair.old, pair.new] >= DECISIVE_VOTES
        if preferred.any() and pair.blocks >= RIVAL_MARGIN * blocks[preferred, pair.new].max():
            return True
    return False


def _alone_in_row_and_column(flags: Flags) -> Flags:
    return flags & (flags.sum(axis=0) == 1) & (flags.sum(axis=1, keepdims=True) == 1)
