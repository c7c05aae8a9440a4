"""`flawlens data patches`: a detection data set as patches, in a folder for each class."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, filling
from flawlens.core.model_card import TaskName
from flawlens.datasets import patches
from flawlens.datasets.audit import audit
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.formats import class_folders, read_dataset, require_boxes
from flawlens.datasets.naming_conventions import UNSPLIT
from flawlens.datasets.picture_lookup import Folder
from flawlens.datasets.problem_log import refuse_fatal
from flawlens.datasets.split import train_and_val, without_leaks


def write_patches(data: PathLike, out: PathLike) -> dict[str, dict[str, int]]:
    """Cut the data set `data` into `out`/SPLIT/CLASS/*.png. `out` must be a new or empty folder.

    Returns the number of patches, by split and then by class.
    """
    dataset = read_dataset(data)
    if dataset.format == class_folders.NAME:
        raise FlawlensError(f"{data} is a folder for each class already. `train --arch ed-net` takes it as it is.")
    dataset = audit(dataset)
    refuse_fatal(dataset.problems)
    with filling(Path(out), beside=dataset.root) as draft:
        written = _cut(dataset, by_photo(dataset), draft)
    names = [*written.classes, patches.NORMAL]
    return {
        split: dict(Counter(names[each.labels.class_id.max(initial=-1)] for each in samples))
        for split, samples in written.splits.items()
    }


@contextmanager
def data_for(task: TaskName, dataset: Dataset, splits: Mapping[str, list[Sample]]) -> Iterator[Dataset]:
    """The `dataset` as a model of this `task` takes it, while the block lasts. Patches are cut from `splits`."""
    if task == "boxes":
        yield require_boxes(dataset)
        return
    if dataset.format == class_folders.NAME:
        yield dataset
        return
    unreadable = set(chain(*dataset.unreadable.values()))
    splits = {name: [each for each in samples if each not in unreadable] for name, samples in splits.items()}
    with tempfile.TemporaryDirectory() as scratch:
        yield replace(_cut(dataset, splits, Path(scratch)), root=dataset.root, problems=dataset.problems)


def by_photo(dataset: Dataset) -> dict[str, list[Sample]]:
    """The splits of `dataset` to cut patches from. Whole photos are split, so that no photo is in two splits."""
    splits = {name: samples for name, samples in dataset.splits.items() if name != UNSPLIT}
    if {"train", UNSPLIT} & set(dataset.splits):
        splits["train"], splits["val"] = train_and_val(dataset)
        splits["test"] = without_leaks(splits.get("test", []), splits["train"], dataset.copies)
    return {name: samples for name, samples in splits.items() if samples}


def _cut(dataset: Dataset, splits: Mapping[str, Sequence[Sample]], folder: Path) -> Dataset:
    patches.write_patches(splits, dataset.classes, folder)
    if not (written := class_folders.read(Folder(folder))):
        raise FlawlensError(
            f"{dataset.root} gives patches of only one kind or none. It needs labelled defects, and either a second "
            "class or some background beside them."
        )
    return written
