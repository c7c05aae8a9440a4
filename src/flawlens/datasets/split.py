"""Train, val and test splits: stratified by class, and with all copies of a picture in one split."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.naming_conventions import UNSPLIT

VAL_SHARE = 0.2

Link = tuple[Path, Path]  # two pictures that belong in one split


def train_and_val(dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
    """The training and validation samples of `dataset`, without validation pictures that leak from training.

    If it has no `val`, or half of that leaks, VAL_SHARE of all is held out. The choice depends only on the data.
    """
    train = dataset.splits.get("train") or dataset.splits.get(UNSPLIT, [])
    if not (train := [sample for sample in train if not sample.is_wholly_ignored]):
        raise FlawlensError(f"{dataset.root} has no pictures to train on. Its splits: {', '.join(dataset.splits)}.")
    given = dataset.splits.get("val", [])
    validated = {sample.path for sample in given}
    train = [sample for sample in train if sample.path not in validated]
    val = without_leaks(given, train, dataset.copies)
    if train and 2 * len(val) > len(given):
        return train, val
    parts = stratified_split([*train, *given], dataset.copies, {"val": VAL_SHARE})
    return parts["train"], parts["val"]


def without_leaks(samples: Sequence[Sample], train: Sequence[Sample], copies: Iterable[Link]) -> list[Sample]:
    """The `samples` that are neither in `train` nor, by the pairs in `copies`, a copy of a picture in it."""
    trained = {sample.path for sample in train}
    leaked = trained | {one for pair in copies for one, other in (pair, pair[::-1]) if other in trained}
    return [sample for sample in samples if sample.path not in leaked]


def stratified_split(
    samples: Sequence[Sample], links: Iterable[Link], shares: Mapping[str, float], seed: int = 0
) -> dict[str, list[Sample]]:
    """Divide `samples` into the splits of `shares`, such as {"val": 0.2}, and `train` for the rest.

    Pictures that `links` joins form a group, and stay together. A group is stratified by its rarest class. The only
    group of a class stays in `train`. `seed` shuffles the groups.
    """
    pictures_with = Counter(class_id for sample in samples for class_id in set(sample.labels.class_id.tolist()))
    strata = defaultdict(list)
    for group in linked_groups(samples, links):
        present = (class_id for sample in group for class_id in sample.labels.class_id.tolist())
        strata[min(present, key=pictures_with.__getitem__, default=-1)].append(group)
    places: dict[Sample, str] = {}
    for groups in strata.values():
        total = sum(map(len, groups))
        random.Random(seed).shuffle(groups)
        for split, share in shares.items():
            chosen: list[list[Sample]] = []
            wanted = share * total
            for group in groups:
                if len(group) <= 2 * wanted and len(chosen) < len(groups) - 1:  # taking it comes nearer to the share
                    chosen.append(group)
                    wanted -= len(group)
            if not chosen and share > 0 and len(groups) > 1:
                chosen = [min(groups, key=len)]
            places |= {sample: split for group in chosen for sample in group}
            groups = [group for group in groups if group[0] not in places]
    return {split: [each for each in samples if places.get(each, "train") == split] for split in ("train", *shares)}


def links_by_name(dataset: Dataset, pattern: str) -> list[Link]:
    """Link the pictures of `dataset` whose paths give the same match of `pattern`, or the same captured groups."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        message = f"--group-by takes a regular expression, such as '^[^_]+'. In {pattern!r}: {error}."
        raise FlawlensError(message) from error
    firsts: dict[object, Path] = {}
    links = []
    for path in (sample.path for sample in dataset.samples):
        name = dataset.name_of(path)
        if not (found := expression.search(path.name) or expression.search(name)):
            raise FlawlensError(f"--group-by {pattern!r} does not match {name}, so its group is unknown.")
        links.append((firsts.setdefault(found.groups() or found[0], path), path))
    return links


def linked_groups(samples: Sequence[Sample], links: Iterable[Link]) -> list[list[Sample]]:
    """The `samples` in groups: those that `links` joins, directly or through others, are in one."""
    group_of = {sample.path: [sample] for sample in samples}
    for link in links:
        if all(path in group_of for path in link) and group_of[link[0]] is not group_of[link[1]]:
            small, large = sorted((group_of[path] for path in link), key=len)
            large += small
            group_of |= {sample.path: large for sample in small}
    return list({id(group): group for group in group_of.values()}.values())
