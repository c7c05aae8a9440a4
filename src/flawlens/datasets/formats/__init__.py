"""One file for each label format, and recognising which one a folder needs."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.results_folder import FINDINGS, REVIEW
from flawlens.datasets.dataset import UNSPLIT, Dataset
from flawlens.datasets.formats import class_folders, coco, cvat, label_studio, labelme, reviewed_results, voc, yolo
from flawlens.datasets.picture_lookup import Folder, holds_labels
from flawlens.datasets.problem_log import refuse_fatal
from flawlens.datasets.unicode_names import nfc
from flawlens.media.find_inputs import is_picture, walk

WRITERS: dict[str, Callable[[Dataset, Path], None]] = {"coco": coco.write, "yolo": yolo.write, "voc": voc.write}
_OWN_SUFFIX = {"yolo": ".txt", "voc": ".xml", "labelme": ".json"}


def read_dataset(data: PathLike) -> Dataset:
    """Read a folder or its index file, and refuse it if labels would be lost."""
    dataset = read_dataset_leniently(data)
    refuse_fatal(dataset.problems)
    return dataset


def read_dataset_leniently(data: PathLike) -> Dataset:
    """As much of it as can be read, with the problems of the rest."""
    path = Path(os.path.abspath(data))  # noqa: PTH100  (resolve() would leave the folder of a linked index)
    if not path.exists():
        raise FlawlensError(f"There is no file or folder {data}.")
    if (path / REVIEW).is_file() or ((path / FINDINGS).is_file() and not any(map(is_picture, walk(path)))):
        return reviewed_results.read(path)
    dataset, folder = _from_index(path) if path.is_file() else _from_folder(path)
    _note_other_labels(dataset, folder)
    if path.is_dir():
        _note_unused(dataset, folder)
    return replace(dataset, problems=list(folder.problems))


def require_boxes(dataset: Dataset) -> Dataset:
    if dataset.format == class_folders.NAME:
        raise FlawlensError(
            f"No labels were found in {dataset.root}, and this needs boxes. If each of its folders is a class, an "
            "ed-net model can use it as it is."
        )
    return dataset


def _from_index(path: Path) -> tuple[Dataset, Folder]:
    if path.suffix.lower() in yolo.INDEX_SUFFIXES:
        return yolo.read_index(path, folder := Folder(path.parent)), folder
    for reader in (label_studio, coco, cvat):
        if reader.is_index(path):
            folder = Folder(path.parents[path.parent.name.lower() == "annotations"])
            if dataset := reader.read(folder, [path]):
                return dataset, folder
    raise FlawlensError(f"{path} is not the index of a YOLO, COCO, CVAT or Label Studio data set. Name its folder.")


def _from_folder(path: Path) -> tuple[Dataset, Folder]:
    """A folder that was converted holds two formats. An index states the splits, so it comes first."""
    folder = Folder(path)
    readers: list[Callable[[Folder], Dataset | None]] = [yolo.read_indexed, label_studio.read, coco.read, cvat.read]
    for read in [*readers, voc.read, labelme.read, yolo.read_bare, class_folders.read]:
        if dataset := read(folder):
            return dataset, folder
    refuse_fatal(folder.problems)
    raise FlawlensError(
        f"No labels were found in {path}. Flawlens reads YOLO (.txt), Pascal VOC and CVAT (.xml), COCO, LabelMe and "
        "Label Studio's full export (.json), and for ed-net a folder for each class."
    )


def _note_other_labels(dataset: Dataset, folder: Folder) -> None:
    """Labelling tools change format at a click. A picture labelled in the other one must not pass for clean."""
    clean = {sample.path for sample in dataset.samples if not len(sample.labels)}
    stems = {nfc(path.stem) for path in clean}
    for path in folder.files:
        if nfc(path.stem) in stems and path.suffix.lower() != _OWN_SUFFIX.get(dataset.format):
            with folder.problems.noting(path, "second_format"):
                if holds_labels(path) and (picture := folder.find_picture(f"{path.stem}.jpg", path)) in clean:
                    raise FlawlensError(
                        f"{path} has defects for {picture}, but the data set is read as {dataset.format.upper()}, in "
                        "which that picture has none. Save all labels in one format."
                    )


def _note_unused(dataset: Dataset, folder: Folder) -> None:
    """Account for every picture. Labelled ones may be left out only by an index or a list, which is a choice."""
    astray = dataset.splits.get(UNSPLIT, []) if "train" in dataset.splits else []
    used = {sample.path for samples in dataset.splits.values() if samples is not astray for sample in samples}
    labelled = set() if voc.split_lists(folder) else {sample.path for sample in astray if len(sample.labels)}
    faulty = {Path(problem.path).stem for problem in folder.problems if problem.fatal}
    for picture in folder.pictures:
        if picture in used or picture.stem in faulty:
            continue
        if picture in labelled:
            message = f"{picture} is labelled, but is in no split and would be lost. Move it into train or val."
        else:
            message = f"{picture} is left out: it is in no split, or has no labels and lies apart from those that do."
        folder.problems.note("left_out", picture, message, fatal=picture in labelled)
    for path in folder.undecoded:
        folder.problems.note("left_out", path, f"{path} is left out: save it as JPEG, PNG or TIFF to use it.")
