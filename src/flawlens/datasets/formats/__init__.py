"""One reader for each label format, and recognising which one a folder needs."""

import os
from dataclasses import replace
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.results_folder import FINDINGS, REVIEW
from flawlens.datasets.dataset import UNSPLIT, Dataset
from flawlens.datasets.folder import Folder, holds_labels
from flawlens.datasets.formats import classes, coco, labelme, reviewed, voc, yolo
from flawlens.media.sources import is_picture, walk

_OWN_SUFFIX = {"yolo": ".txt", "voc": ".xml", "labelme": ".json"}


def read_dataset(data: PathLike) -> Dataset:
    """Read a folder, or its index file: a YOLO `.yaml` or a COCO `.json`."""
    path = Path(os.path.abspath(data))  # noqa: PTH100  (resolve() would leave the folder of a linked index)
    if not path.exists():
        raise FlawlensError(f"There is no file or folder {data}.")
    if path.is_file():
        if path.suffix.lower() in yolo.INDEX_SUFFIXES:
            folder = Folder(path.parent)
            indexed = yolo.read_index(path, folder)
            _refuse_other_labels(indexed, folder)
            return indexed
        if coco.is_index(path):
            return coco.read_index(path)
        raise FlawlensError(f"{data} is neither a YOLO .yaml nor a COCO .json. Name the data set's folder.")

    if (path / REVIEW).is_file() or ((path / FINDINGS).is_file() and not any(map(is_picture, walk(path)))):
        return reviewed.read(path)
    folder = Folder(path)
    # A folder that was converted holds two formats. An index states the splits, so it comes first.
    for read in (yolo.read_indexed, coco.read, voc.read, labelme.read, yolo.read_bare, classes.read):
        if dataset := read(folder):
            _refuse_other_labels(dataset, folder)
            return _note_unused(dataset, folder)
    raise FlawlensError(
        f"No labels were found in {data}. Flawlens reads YOLO (.txt), Pascal VOC (.xml), COCO and LabelMe (.json), "
        "and for ed-net a folder for each class."
    )


def require_boxes(dataset: Dataset) -> Dataset:
    if dataset.format == classes.FORMAT:
        raise FlawlensError(
            f"No labels were found in {dataset.root}, and a detector needs boxes in YOLO, Pascal VOC, COCO or LabelMe "
            "format. If each of its folders is a class, an ed-net model can use it as it is."
        )
    return dataset


def _refuse_other_labels(dataset: Dataset, folder: Folder) -> None:
    """Labelling tools change format at a click. A picture labelled in the other one must not pass for clean."""
    clean = {sample.path for samples in dataset.splits.values() for sample in samples if not len(sample.boxes)}
    stems = {path.stem for path in clean}
    for path in folder.files:
        if path.stem in stems and path.suffix.lower() != _OWN_SUFFIX.get(dataset.format) and holds_labels(path):
            picture = folder.find_picture(f"{path.stem}.jpg", path)
            if picture in clean:
                raise FlawlensError(
                    f"{path} has defects for {picture}, but the data set is read as {dataset.format.upper()}, in which "
                    "that picture has none. Save all labels in one format."
                )


def _note_unused(dataset: Dataset, folder: Folder) -> Dataset:
    """Say which pictures the data set leaves out, so that none is lost without a word."""
    splits = [samples for name, samples in dataset.splits.items() if name != UNSPLIT or "train" not in dataset.splits]
    used = {sample.path for samples in splits for sample in samples}
    if not (unused := [picture for picture in folder.pictures if picture not in used]):
        return dataset
    note = (
        f"Left out: {len(unused)} of the pictures, such as {unused[0].relative_to(folder.root)}. "
        "They are in no split, or have no labels and lie apart from the labelled pictures."
    )
    return replace(dataset, notes=[*dataset.notes, note])
