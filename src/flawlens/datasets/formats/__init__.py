"""The table of label formats, and reading a data set in any of them. Each format has a file in this package."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.output_folders import FINDINGS, REVIEW_FORMAT_1, REVIEW_LOG
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.formats import class_folders, coco, cvat, label_studio, labelme, reviewed_results, voc, yolo
from flawlens.datasets.naming_conventions import UNSPLIT, nfc
from flawlens.datasets.picture_lookup import Folder, has_labels
from flawlens.datasets.problem_log import refuse_fatal
from flawlens.media.file_types import UNDECODED_SUFFIXES
from flawlens.media.find_inputs import is_picture, walk


class LabelFormat(NamedTuple):
    """A row of FORMATS."""

    name: str  # as in Dataset.format
    description: str  # for the user
    read: Callable[[Folder], Dataset | None]  # None if the folder is not in this format
    is_index: Callable[[Path], bool] | None = None  # if one file describes many pictures, and the user may name it
    suffix: str | None = None  # if each picture has a label file of its own
    write: Callable[[Dataset, Path], None] | None = None
    keeps_ignored: bool = False  # `write` keeps the ignored regions of a class


# The first format that fits is read. A converted folder holds two; an index states the splits, so it comes first.
FORMATS = [
    LabelFormat(yolo.NAME, "YOLO (.txt)", yolo.read, yolo.is_index, suffix=".txt", write=yolo.write),
    LabelFormat(label_studio.NAME, "Label Studio's full export (.json)", label_studio.read, label_studio.is_index),
    LabelFormat(coco.NAME, "COCO (.json)", coco.read, coco.is_index, write=coco.write, keeps_ignored=True),
    LabelFormat(cvat.NAME, "CVAT (.xml)", cvat.read, cvat.is_index),
    LabelFormat(voc.NAME, "Pascal VOC (.xml)", voc.read, suffix=".xml", write=voc.write),
    LabelFormat(labelme.NAME, "LabelMe (.json)", labelme.read, suffix=".json"),
    LabelFormat(yolo.NAME, "YOLO (.txt)", yolo.read_without_index, suffix=".txt"),
    LabelFormat(class_folders.NAME, "a folder for each class (for ed-net)", class_folders.read),
]
WRITERS = {each.name: each.write for each in FORMATS if each.write}
KEEPING_IGNORED = {each.name for each in FORMATS if each.keeps_ignored}


def read_dataset(data: PathLike) -> Dataset:
    """The data set in the folder or index file `data`. It is refused if labels would be lost."""
    dataset = read_dataset_leniently(data)
    refuse_fatal(dataset.problems)
    return dataset


def read_dataset_leniently(data: PathLike) -> Dataset:
    """As `read_dataset`, but returns what can be read, with the fatal problems in `Dataset.problems`."""
    path = Path(os.path.abspath(data))  # noqa: PTH100  (resolve() would leave the folder of a linked index)
    if not path.exists():
        raise FlawlensError(f"There is no file or folder {data}.")
    reviewed = (path / REVIEW_LOG).is_file() or (path / REVIEW_FORMAT_1).is_file()
    if reviewed or ((path / FINDINGS).is_file() and not any(map(is_picture, walk(path)))):
        return reviewed_results.read(path)
    folder, label_format, dataset = _read_index(path) if path.is_file() else _read_folder(path)
    _check_other_labels(dataset, folder, label_format.suffix)
    if path.is_dir():
        _check_unused(dataset, folder)
    return replace(dataset, problems=list(folder.problems))


def require_boxes(dataset: Dataset) -> Dataset:
    """Returns `dataset`, or refuses it if it has class folders and no boxes."""
    if dataset.format == class_folders.NAME:
        raise FlawlensError(
            f"No labels were found in {dataset.root}, and this needs boxes. If each of its folders is a class, an "
            "ed-net model can use it as it is."
        )
    return dataset


def _read_index(path: Path) -> tuple[Folder, LabelFormat, Dataset]:
    in_subfolder = path.parent.name.lower() == "annotations" and not yolo.is_index(path)  # as COCO lays it out
    for each in FORMATS:
        if each.is_index and each.is_index(path):
            folder = Folder(path.parent.parent if in_subfolder else path.parent, index=path)
            if dataset := each.read(folder):
                return folder, each, dataset
    known = ", ".join(each.description for each in FORMATS if each.is_index)
    raise FlawlensError(f"{path} is not the index of a data set in one of these formats: {known}. Name its folder.")


def _read_folder(path: Path) -> tuple[Folder, LabelFormat, Dataset]:
    folder = Folder(path)
    for each in FORMATS:
        if dataset := each.read(folder):
            return folder, each, dataset
    refuse_fatal(folder.problems)
    known = ", ".join(dict.fromkeys(each.description for each in FORMATS))
    raise FlawlensError(f"No labels were found in {path}. Flawlens reads: {known}.")


def _check_other_labels(dataset: Dataset, folder: Folder, own_suffix: str | None) -> None:
    """Labelling tools change format at a click. A picture labelled in the other one must not pass for clean."""
    clean = {sample.path for sample in dataset.samples if not len(sample.labels)}
    stems = {nfc(path.stem) for path in clean}
    for path in folder.files:
        if nfc(path.stem) in stems and path.suffix.lower() != own_suffix:
            with folder.problems.catching(path, "second_format"):
                if has_labels(path) and (picture := folder.find_picture(f"{path.stem}.jpg", path)) in clean:
                    raise FlawlensError(
                        f"{path} has defects for {picture}, but the data set is read as {dataset.format.upper()}, in "
                        "which that picture has none. Save all labels in one format."
                    )


def _check_unused(dataset: Dataset, folder: Folder) -> None:
    """Account for every picture. Labelled ones may be left out only by an index or a list, which is a choice."""
    unsplit = dataset.splits.get(UNSPLIT, []) if "train" in dataset.splits else []
    used = {sample.path for samples in dataset.splits.values() if samples is not unsplit for sample in samples}
    used |= {sample.path for samples in dataset.mislabelled.values() for sample in samples}
    labelled = set() if voc.split_lists(folder) else {sample.path for sample in unsplit if len(sample.labels)}
    faulty = folder.problems.fatal_stems()
    for picture in folder.pictures:
        if picture in used or picture.stem in faulty:
            continue
        if picture in labelled:
            message = f"{picture} is labelled, but is in no split and would be lost. Move it into train or val."
        else:
            message = f"{picture} is left out: it is in no split, or has no labels and lies apart from those that do."
        folder.problems.add("left_out", picture, message, fatal=picture in labelled)
    for path in folder.with_suffix(*UNDECODED_SUFFIXES):
        folder.problems.add("left_out", path, f"{path} is left out: save it as JPEG, PNG or TIFF to use it.")
