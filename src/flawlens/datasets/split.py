"""Choosing the pictures to train on and those to validate on."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.datasets.dataset import UNSPLIT, Dataset, Sample

HELD_OUT = 0.2


def train_and_val(dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
    """The data set's own splits or, where it has no `val`, a fifth of its training pictures held out.

    The choice depends on the data alone, so that `evaluate` finds the same pictures that `train` held out.
    """
    train = dataset.splits.get("train") or dataset.splits.get(UNSPLIT)
    if not train:
        raise FlawlensError(f"{dataset.root} has no pictures to train on. Its splits: {', '.join(dataset.splits)}.")
    val = dataset.splits.get("val", [])
    validated = {sample.path for sample in val}
    if unseen := [sample for sample in train if sample.path not in validated]:
        train = unseen
    else:  # an index that gives one folder for both
        val = []
    return (train, val) if val else _hold_out(train)


def _hold_out(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Stratified by each picture's rarest class. A class's only picture stays in training."""
    pictures_with = Counter(class_id for sample in samples for class_id in set(sample.class_id.tolist()))
    strata: dict[int, list[Sample]] = defaultdict(list)
    for sample in samples:
        strata[min(sample.class_id.tolist(), key=pictures_with.__getitem__, default=-1)].append(sample)
    held: set[Sample] = set()
    for stratum in strata.values():
        held.update(random.Random(0).sample(stratum, min(len(stratum) - 1, max(1, round(HELD_OUT * len(stratum))))))
    return [sample for sample in samples if sample not in held], [sample for sample in samples if sample in held]


def fingerprint(samples: Sequence[Sample], classes: Sequence[str]) -> str:
    """Changes if pictures or labels are added, removed or edited, but not if their folder moves."""
    digest = hashlib.sha256(msgspec.json.encode(list(classes)))
    for sample in samples:
        digest.update(ascii((sample.path.name, sample.boxes.tolist(), sample.class_id.tolist())).encode())
    return digest.hexdigest()
