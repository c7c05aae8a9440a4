"""What the paths and the GPS positions of two inspections' photos say about which show the same spot."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product

import numpy as np

from flawlens.core.array_types import Ints
from flawlens.core.matching import greedy_match
from flawlens.core.schemas.findings import Input

NEAR_METRES = 10  # between two GPS positions of one place. A consumer's receiver is off by about 5
FAR_METRES = 30  # beyond this they are different places. Between the two, GPS says nothing
METRES_PER_DEGREE = 111_320  # of latitude

_CAMERA_WORDS = "dji|img|mg|dsc|dscf|dscn|gopr|pxl|pict|pic|picture|image|photo|frame|capture|scan|shot"
_NO_POSITION = re.compile(
    rf"""(?<![a-z])({_CAMERA_WORDS})[ _-]*\d[\d_-]*  # a running number after a camera's word: DJI_0012
    | \(\d+\)                                        # one that a file manager added: part (12)
    | (^|/)\d{{1,4}}$                                # one that is the whole name: 0012
    | \d{{2,4}}([-.])\d\d\3\d{{2,4}}                 # a date or a time in three parts: 2027-01-05
    """,
    re.VERBOSE,
)


def position_votes(old: Sequence[Input], new: Sequence[Input]) -> Ints:
    """For each `old` and each `new` photo [N, M], the sum of two votes: of their paths, and of their GPS positions.

    A vote is 1 for the same position, -1 for different ones, and 0 if it is not known.
    """
    return _path_votes([each.path for each in old], [each.path for each in new]) + _gps_votes(old, new)


def _path_votes(old: Sequence[str], new: Sequence[str]) -> Ints:
    old_words, new_words = ([_words(path) for path in paths] for paths in (old, new))
    fields = _recurring_fields(_varying_fields(old_words), _varying_fields(new_words))
    before, after = _positions(old_words, fields.keys()), _positions(new_words, fields.values())
    return np.where(before[:, None] == after, 1, -1) * (before[:, None] != "") * (after != "")


def _words(path: str) -> list[str]:
    """Its runs of letters and of digits, without the extension, a TIFF's page, and what else is no position."""
    stem = re.sub(r"\.\w+(#\d+)?$", "", path.casefold())
    return re.findall(r"\d+|[^\W\d_]+", _NO_POSITION.sub(" ", stem))


def _varying_fields(paths: Sequence[list[str]]) -> dict[int, set[str]]:
    """The values of each field that tells the paths apart, and is no running number. Field 0 is every first word."""
    fields = defaultdict(set)
    for words in paths:
        for field, word in enumerate(words):
            fields[field].add(word)
    return {field: values for field, values in fields.items() if len(values) > 1 and not _is_counter(values)}


def _is_counter(values: set[str]) -> bool:
    """Whether most are numbers of four or more digits that follow each other. Teeth and blades have fewer digits."""
    numbers = {int(each) for each in values if each.isdecimal() and len(each) >= 4}
    return 2 * sum(number + 1 in numbers for number in numbers) >= len(values)


def _recurring_fields(old: dict[int, set[str]], new: dict[int, set[str]]) -> dict[int, int]:
    """For each `old` field whose values mostly recur, the `new` field that has them. A time's values do not recur.

    A field has one partner, or the 1 and 2 of `week1` and `week2` would recur as those of `tooth1` and `tooth2`.
    """
    scores = {}
    for (before, ours), (after, theirs) in product(old.items(), new.items()):
        shared = len(ours & theirs)
        if 2 * shared > min(len(ours), len(theirs)):
            scores[before, after] = shared / len(ours | theirs), before == after
    return greedy_match(sorted(scores, key=lambda pair: scores[pair], reverse=True))


def _positions(paths: Sequence[list[str]], fields: Collection[int]) -> np.ndarray:
    """Each path's words in these `fields`, as one text."""
    return np.array([" ".join(words[field] for field in fields if field < len(words)) for words in paths], str)


def _gps_votes(old: Sequence[Input], new: Sequence[Input]) -> Ints:
    """Altitude is left out, since a drone's changes with the air pressure."""
    before, after = (
        np.array(
            [(each.position.latitude, each.position.longitude) if each.position else (np.nan,) * 2 for each in side]
        )
        for side in (old, new)
    )
    north = before[:, None, 0] - after[:, 0]
    east = (before[:, None, 1] - after[:, 1]) * np.cos(np.radians(after[:, 0]))
    metres = METRES_PER_DEGREE * np.hypot(north, east)
    return (metres <= NEAR_METRES).astype(int) - (metres > FAR_METRES)
