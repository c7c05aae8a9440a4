"""Whether training can start on a data set. `train` and `data check` both ask here, so they cannot disagree."""

from dataclasses import replace

import numpy as np

from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.datasets.audit import audit
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.problem_log import Problems
from flawlens.datasets.split import train_and_val, without_leaks


def audit_for_training(dataset: Dataset) -> Dataset:
    """As `audit`, with the problems of the splits too. Training starts if none of the result's problems is fatal."""
    dataset = audit(dataset)
    problems, mended = Problems(dataset.problems), _as_if_mended(dataset)
    has_labels = any(len(sample.labels) for sample in mended.samples)  # if not, another problem says why
    # Which pictures are held out depends on every label, so that is known only once all else is mended.
    if has_labels and ("val" in mended.splits or not any(problem.fatal for problem in problems)):
        with problems.catching(dataset.root, "unusable_split"):
            _check_val_is_used(mended, *training_splits(mended), problems)
    return replace(dataset, problems=problems)


def training_splits(dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
    """The training and validation samples of an audited `dataset`. Raises FlawlensError if either lacks defects.

    A `val` that the user gave may be all good parts.
    """
    training, val = train_and_val(dataset)
    needing_defects = {"training": training} | ({"validation": val} if is_held_out(val, dataset) else {})
    for name, samples in needing_defects.items():
        if not any(len(sample.labels) for sample in samples):
            raise FlawlensError(
                f"The {name} pictures of {dataset.root} ({len(samples)}) have no labelled defects. It takes at least "
                "two pictures of one class, and not copies of each other. Label more or, if another split has them, "
                "run `flawlens data split`."
            )
    return training, val


def is_held_out(val: list[Sample], dataset: Dataset) -> bool:
    """Whether `val` was held out from all pictures, and is not the own `val` of `dataset`, or a part of that."""
    return not val or not set(dataset.splits.get("val", [])).issuperset(val)


def _check_val_is_used(dataset: Dataset, training: list[Sample], val: list[Sample], problems: Problems) -> None:
    given = dataset.splits.get("val", [])
    if given and (is_held_out(val, dataset) or set(given) & set(training)):
        leaked = len(given) - len(without_leaks(given, dataset.splits.get("train", []), dataset.copies))
        message = (
            f"{leaked} of the {len(given)} pictures in val are also in train, or are copies of pictures there. So "
            f"training pools the two, and holds out {len(val)} pictures with their copies. Its scores cannot be "
            "compared with scores on this val. To choose the split yourself, run `flawlens data split --group-by`."
        )
        problems.add("val_replaced", dataset.root, message)


def _as_if_mended(dataset: Dataset) -> Dataset:
    """With the pictures that have fatal problems, so that only a problem that outlasts their mending is named."""
    splits = {name: list(samples) for name, samples in dataset.splits.items()}
    for name, samples in dataset.unreadable.items():
        splits.setdefault(name, []).extend(samples)
    a_defect = Detections.labels(np.array([[0, 0, 1, 1]], np.float32), np.zeros(1, np.int64), dataset.classes)
    for name, samples in dataset.mislabelled.items():
        splits.setdefault(name, []).extend(replace(sample, labels=a_defect) for sample in samples)
    return replace(dataset, splits=splits)
