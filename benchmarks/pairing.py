"""How well `compare` pairs photos: the twelve look-alike spots of `screws`, over all pairs of its 35 dates.

named:   the file names as they are, with the position
hidden:  shuffled, and named as a camera would: IMG_0001
misled:  shuffled, and with names that look like positions but are not: spot_1
missing: each side lacks one spot, so that two look-alikes are left over. Three draws for each pair of dates
alone:   two different spots that match well enough after a shift. With one photo a side they would be paired
bottles: the same count for 24 different good bottles, which are smooth and have the very same shape

The thresholds were chosen on dates with an even index. All of it takes about twelve minutes of one core.
"""

import argparse
import random
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import combinations, permutations
from pathlib import Path
from unittest import mock

from flawlens.core.schemas.findings import Input
from flawlens.inspection.association import photo_pairing
from flawlens.inspection.association.photo_pairing import SpotPhoto, pair_photos
from flawlens.media.decoding import read_image

NAMES = {"named": "{name}", "hidden": "IMG_{number:04}.jpg", "misled": "spot_{number}.jpg"}


def screw_dates(data: Path) -> list[dict[str, Path]]:
    """For each date, oldest first, the photo of each spot."""
    spots = defaultdict(list)
    for path in sorted(data.glob("screws/*/01_*.jpg"), key=lambda each: each.name):
        spots[path.name.split("_")[2]].append(path)
    return [dict(zip(spots, paths, strict=True)) for paths in zip(*spots.values(), strict=True)]


@contextmanager
def matching_once():
    """Two photos are matched once in this block, whatever they are named. They must stay alive until it ends."""

    def once(match):
        results = {}

        def cached(old, new):
            if (key := (id(old.texture), id(new.texture))) not in results:
                results[key] = match(old, new)
            return results[key]

        return cached

    ways = {name: once(getattr(photo_pairing, name)) for name in ("match_by_shift", "match_by_keypoints")}
    with mock.patch.multiple(photo_pairing, **ways):
        yield


def score(old: dict, new: dict, name: str, rng: random.Random) -> Counter:
    """Pair two inspections, each {spot: SpotPhoto}, after shuffling them and renaming them by the pattern `name`."""
    spots = [rng.sample(list(side), len(side)) for side in (old, new)]
    photos = [
        [
            side[spot]._replace(entry=Input(name.format(name=side[spot].entry.path, number=number), "clear"))
            for number, spot in enumerate(order, 1)
        ]
        for side, order in zip((old, new), spots, strict=True)
    ]
    pairs, _ = pair_photos(*photos)
    right = sum(spots[0][pair.old] == spots[1][pair.new] for pair in pairs)
    return Counter(spots=len(old.keys() & new.keys()), right=right, wrong=len(pairs) - right)


def score_cases(old: dict, new: dict, rng: random.Random) -> dict[str, Counter]:
    """The scores of two dates in each case."""
    scores = defaultdict(Counter)
    for case, name in NAMES.items():
        scores[case].update(score(old, new, name, rng))
        for gone in (rng.sample(list(old), 2) for _ in range(3)):
            rest = [
                {spot: side[spot] for spot in side if spot != own} for side, own in zip((old, new), gone, strict=True)
            ]
            scores[f"missing, {case}"].update(score(*rest, name, rng))
    scores["alone"] = score_different((old[one], new[other]) for one, other in permutations(old, 2))
    return scores


def score_different(pairs) -> Counter:
    """How many of these pairs of SpotPhotos, each of two different spots, have enough matching blocks."""
    blocks = [photo_pairing.match_by_shift(*each).blocks for each in pairs]
    return Counter(tried=len(blocks), wrong=sum(each >= photo_pairing.MIN_BLOCKS for each in blocks))


def read_photo(path: Path) -> SpotPhoto:
    return SpotPhoto.of(Input(path.name, "clear"), read_image(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the public data sets")
    parser.add_argument(
        "--odd", action="store_true", help="take only the dates with an odd index: a quarter of the work"
    )
    arguments = parser.parse_args()
    dates = {
        index: {spot: read_photo(path) for spot, path in paths.items()}
        for index, paths in enumerate(screw_dates(arguments.data))
        if index % 2 or not arguments.odd
    }
    totals, rng = defaultdict(Counter), random.Random(0)
    for first, second in combinations(dates, 2):
        with matching_once():
            for case, scores in score_cases(dates[first], dates[second], rng).items():
                if not arguments.odd:
                    totals["all dates", case].update(scores)
                if first % 2 and second % 2:
                    totals["odd dates", case].update(scores)
    bottles = map(read_photo, sorted(arguments.data.glob("bottles/train/good/*"))[:24])
    totals["bottles", "alone"] = score_different(combinations(bottles, 2))
    for (part, case), scores in sorted(totals.items()):
        right = f", {scores['right']} of {scores['spots']} right" if scores["spots"] else f" of {scores['tried']}"
        print(f"{part}, {case}: {scores['wrong']} wrong{right}")


if __name__ == "__main__":
    main()
