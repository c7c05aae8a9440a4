"""Deciding which pictures of two inspections show the same spot.

Different spots of a screw or a gear look much alike, and align. So a pair must be clearly better than its rivals.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Floats
from flawlens.core.parallel import cores, map_in_order
from flawlens.inspection.association.registration import Landmarks, align, carry

SHORTLIST = 8  # old pictures that each new one is aligned with
NAMESAKE = 3  # what a pair's evidence is multiplied by if a word of their paths is theirs alone
CLEARLY = 1.5  # times the evidence of a rival
SAME_PLACE = 0.1  # of the picture. A rival that lies further off is a neighbour that overlaps
WORDS = 2**12


class Picture(NamedTuple):
    path: str
    landmarks: Landmarks


class Pair(NamedTuple):
    evidence: float
    old: int
    new: int
    matrix: Floats  # [3, 3], from the old picture to the new


def pair_pictures(old: Sequence[Picture], new: Sequence[Picture]) -> tuple[list[Pair], set[int]]:
    """The pairs, and the new pictures that have none because several old ones would do."""
    if not (old and new):
        return [], set()
    named = _namesakes(old, new)

    def tried(places: tuple[int, int]) -> Pair | None:
        alignment = align(old[places[0]].landmarks, new[places[1]].landmarks)
        return alignment and Pair(alignment.agreeing * (NAMESAKE if places in named else 1), *places, alignment.matrix)

    candidates = list(filter(None, map_in_order(tried, sorted(named | _shortlist(old, new)), cores())))
    sharing = defaultdict(list)
    for pair in candidates:
        sharing["old", pair.old].append(pair)
        sharing["new", pair.new].append(pair)
    taken: set[tuple[str, int]] = set()
    pairs, ambiguous = [], set()
    for pair in sorted(candidates, key=lambda each: -each.evidence):
        if not taken.isdisjoint(ends := (("old", pair.old), ("new", pair.new))):
            continue
        size = old[pair.old].landmarks.size
        if any(
            CLEARLY * other.evidence > pair.evidence
            and np.abs((carry(size / 2, other.matrix) - carry(size / 2, pair.matrix)) / size).max() < SAME_PLACE
            for other in (*sharing[ends[0]], *sharing[ends[1]])
            if other is not pair and taken.isdisjoint((("old", other.old), ("new", other.new)))
        ):
            ambiguous.add(pair.new)
        else:
            pairs.append(pair)
            taken.update(ends)
    return pairs, ambiguous - {pair.new for pair in pairs}


def _namesakes(old: Sequence[Picture], new: Sequence[Picture]) -> set[tuple[int, int]]:
    """Pairs with a word, such as a position, or a whole path that no other picture of either inspection has."""

    def owners(pictures: Sequence[Picture]) -> dict[str, int]:
        words = [{each.path, *re.findall(r"[^\W_]+", each.path.rpartition(".")[0])} for each in pictures]
        counts = Counter(word for own in words for word in own)
        return {word: place for place, own in enumerate(words) for word in own if counts[word] == 1}

    before, after = owners(old), owners(new)
    return {(before[word], after[word]) for word in before.keys() & after.keys()}


def _shortlist(old: Sequence[Picture], new: Sequence[Picture]) -> set[tuple[int, int]]:
    """By the rare words that they share, where a word is twelve bits of a landmark's descriptor."""

    def words(picture: Picture) -> Floats:
        codes = picture.landmarks.descriptors.view(np.uint16) % WORDS + WORDS * (np.arange(16) % 4)
        return np.sqrt(np.bincount(codes[:, :4].ravel(), minlength=4 * WORDS), dtype=np.float32)

    bags = np.stack([words(each) for each in (*old, *new)])
    bags -= bags.mean(axis=0)
    bags /= np.linalg.norm(bags, axis=1, keepdims=True) + 1e-9
    best = np.argsort(-bags[len(old) :] @ bags[: len(old)].T, axis=1)[:, :SHORTLIST]
    return {(place, row) for row, places in enumerate(best.tolist()) for place in places}
