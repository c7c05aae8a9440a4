"""Deciding which photos of two inspections show the same spot.

Different spots of a screw or a gear look much alike, and register. So a pair must be clearly better than its rivals.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.matching import greedy_match
from flawlens.inspection.association.registration import Keypoints, find_keypoints, register, transform_points

PHOTO_SIDE = 800  # pixels to which a photo's long side is shrunk. More than for video, since the surface has aged
PHOTO_KEYPOINTS = 1000  # at most; more than for video for the same reason
SHORTLIST = 8  # old photos that each new one is registered to. All of them would be too slow
VISUAL_WORDS = 2**12  # in each vocabulary by which the shortlist is chosen. A word is some bits of a descriptor
VOCABULARIES = 4  # each takes other bits, since one changed bit makes another word
NAME_BONUS = 3  # what a pair's evidence is multiplied by if a word of their paths is theirs alone
RIVAL_MARGIN = 1.5  # times the evidence of each rival that a pair needs
RIVAL_DISTANCE = 0.1  # photo sides. A pair that puts the photo further off is no rival, but a neighbour that overlaps


class SpotPhoto(NamedTuple):
    """A photo as pairing needs it."""

    path: str
    keypoints: Keypoints

    @classmethod
    def of(cls, path: str, pixels: Pixels) -> "SpotPhoto":
        """From its `path` in the results and its RGB `pixels`."""
        return cls(path, find_keypoints(pixels, PHOTO_SIDE, PHOTO_KEYPOINTS))


class Pair(NamedTuple):
    """An old photo and a new one, by their indices, that may show one spot."""

    old: int
    new: int
    evidence: float  # the inliers of their registration, with any NAME_BONUS
    matrix: Floats  # [3, 3], from the old photo to the new


def pair_photos(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto]) -> tuple[list[Pair], set[int]]:
    """Pair `old` with `new` photos. Also returns the indices of new ones left alone because several would fit."""
    candidates = {(pair.old, pair.new): pair for pair in _candidates(old, new)} if old and new else {}
    with_old, with_new = defaultdict(set), defaultdict(set)
    for key, pair in candidates.items():
        with_old[pair.old].add(key)
        with_new[pair.new].add(key)
    still_possible, ambiguous = set(candidates), set()

    def beats_rivals(row: int, column: int) -> bool:
        pair, size = candidates[row, column], old[row].keypoints.size
        others = (with_old[row] ^ with_new[column]) & still_possible
        if any(_is_rival(candidates[key], pair, size) for key in others):
            ambiguous.add(column)
            return False
        still_possible.difference_update(others)
        return True

    matches = greedy_match(sorted(candidates, key=lambda key: -candidates[key].evidence), beats_rivals)
    return [candidates[key] for key in matches.items()], ambiguous - set(matches.values())


def _candidates(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto]) -> list[Pair]:
    named = _paired_by_name(old, new)

    def try_pair(key: tuple[int, int]) -> Pair | None:
        registration = register(old[key[0]].keypoints, new[key[1]].keypoints)
        bonus = NAME_BONUS if key in named else 1
        return registration and Pair(*key, bonus * registration.inliers, registration.matrix)

    return list(filter(None, map_in_order(try_pair, sorted(named | _shortlist(old, new)), cores())))


def _is_rival(other: Pair, pair: Pair, size: Floats) -> bool:
    """Whether `other` is nearly as good as `pair`, and puts the middle of a photo of this size in the same place."""
    offset = transform_points(size / 2, other.matrix) - transform_points(size / 2, pair.matrix)
    return RIVAL_MARGIN * other.evidence > pair.evidence and np.abs(offset / size).max() < RIVAL_DISTANCE


def _paired_by_name(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto]) -> set[tuple[int, int]]:
    """Pairs with a word, such as a position, or a whole path that no other photo of either inspection has."""

    def unique_words(photos: Sequence[SpotPhoto]) -> dict[str, int]:
        words = [{each.path, *re.findall(r"[^\W_]+", each.path.rpartition(".")[0])} for each in photos]
        counts = Counter(word for own in words for word in own)
        return {word: index for index, own in enumerate(words) for word in own if counts[word] == 1}

    before, after = unique_words(old), unique_words(new)
    return {(before[word], after[word]) for word in before.keys() & after.keys()}


def _shortlist(old: Sequence[SpotPhoto], new: Sequence[SpotPhoto]) -> set[tuple[int, int]]:
    """For each new photo the most similar old ones, by their bags of visual words."""

    def bag(photo: SpotPhoto) -> Floats:
        words = photo.keypoints.descriptors.view(np.uint16)[:, :VOCABULARIES].astype(int) % VISUAL_WORDS
        words += VISUAL_WORDS * np.arange(VOCABULARIES)
        return np.sqrt(np.bincount(words.ravel(), minlength=VOCABULARIES * VISUAL_WORDS), dtype=np.float32)

    bags = np.stack([bag(each) for each in (*old, *new)])
    bags -= bags.mean(axis=0)  # so that rare words count
    bags /= np.linalg.norm(bags, axis=1, keepdims=True) + 1e-9
    similarity = bags[len(old) :] @ bags[: len(old)].T
    best = np.argsort(-similarity, axis=1)[:, :SHORTLIST]
    return {(row, column) for column, rows in enumerate(best.tolist()) for row in rows}
