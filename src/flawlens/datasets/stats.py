"""Counts and box sizes of a data set. These types are the schema of `data check --json`."""

import os
from collections import defaultdict

import msgspec
import numpy as np

from flawlens.core.boxes import sides
from flawlens.core.files import printable
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.problem_log import Problem


class SplitCount(msgspec.Struct, frozen=True):
    """The pictures, clean pictures and boxes of one split."""

    images: int
    clean: int
    boxes: int


class ClassCount(msgspec.Struct, frozen=True):
    """The boxes of one class."""

    name: str
    boxes: dict[str, int]  # in each split
    length: list[int] | None  # the 5th, 50th and 95th percentiles of its boxes' longer sides, in pixels


class DatasetStats(msgspec.Struct, frozen=True, kw_only=True):
    """The counts and the problems of a whole data set."""

    format: int = 1  # the version of this schema
    root: str
    label_format: str
    images: int
    boxes: int
    classes: list[str]
    splits: dict[str, SplitCount]
    by_class: list[ClassCount]
    problems: list[Problem]  # the fatal ones first

    def messages_by_kind(self) -> dict[tuple[str, bool], list[str]]:
        """The problems' messages, with paths relative to the root, by their kind and whether they are fatal."""
        messages = defaultdict(list)
        for problem in self.problems:
            messages[problem.kind, problem.fatal].append(problem.message.replace(self.root + os.sep, ""))
        return messages


def compute_stats(dataset: Dataset) -> DatasetStats:
    """Count the pictures and boxes of `dataset`, by split and by class."""
    boxes = np.concatenate([np.zeros((0, 4)), *(sample.labels.xyxy for sample in dataset.samples)])
    class_id = np.concatenate([np.zeros(0, int), *(sample.labels.class_id for sample in dataset.samples)])
    in_split = {
        name: np.bincount(np.concatenate([each.labels.class_id for each in samples]), minlength=len(dataset.classes))
        for name, samples in dataset.splits.items()
    }
    by_class = []
    for index, name in enumerate(dataset.classes):
        lengths = sides(boxes[class_id == index]).max(axis=1)
        spread = np.percentile(lengths, [5, 50, 95]).round().astype(int).tolist() if len(lengths) else None
        by_class.append(ClassCount(name, {split: int(counts[index]) for split, counts in in_split.items()}, spread))
    return DatasetStats(
        root=printable(dataset.root),
        label_format=dataset.format,
        images=len(dataset.samples),
        boxes=len(boxes),
        classes=dataset.classes,
        splits={
            name: SplitCount(len(samples), sum(each.is_clean for each in samples), int(in_split[name].sum()))
            for name, samples in dataset.splits.items()
        },
        by_class=by_class,
        problems=sorted(dataset.problems, key=lambda problem: not problem.fatal),
    )
