"""YOLO: a .txt for each picture, with `class centre_x centre_y width height` as fractions on each line."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np
import yaml

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_limited, read_lines, read_text, read_yaml, reading
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Record, build_dataset
from flawlens.datasets.formats.yolo_label_lines import LabelReader
from flawlens.datasets.naming_conventions import PICTURE_FOLDERS, UNSPLIT, nfc, on_disk, split_named
from flawlens.datasets.picture_lookup import Folder, has_labels
from flawlens.datasets.writer_helpers import copy_pictures, encode_lines
from flawlens.media.find_inputs import is_picture, walk

NAME = "yolo"
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NULL = ("", "~", "null", "Null", "NULL", "None")  # every value of the index is read as text


def is_index(path: Path) -> bool:
    """Whether the file `path` is a .yaml."""
    return path.suffix.lower() in (".yaml", ".yml")


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None if no .yaml there has class `names`."""
    indexes = folder.indexes(lambda path: is_index(path) and bool(re.search(rb"names\W?\s*:", read_limited(path))))
    indexes = [path for path in indexes if path.parent == folder.root] or indexes
    if len(indexes) > 1:
        raise FlawlensError(f"{folder.root} has several index files. Name one: {', '.join(map(str, indexes))}")
    if not indexes:
        return None
    [index] = indexes
    if index.parent == folder.root:
        return _read_index(index, folder)
    dataset = _read_index(index, inner := Folder(index.parent))
    folder.problems += inner.problems
    return dataset


def _read_index(index: Path, folder: Folder) -> Dataset:
    """`folder` is the one that holds the index."""
    settings = _parse_index(index)
    reader = LabelReader(_class_names(settings.get("names"), index), folder)
    if "kpt_shape" in settings:
        raise FlawlensError(f"{index} is of key points, which would pass for polygons. Export the labels as boxes.")
    records, missing = [], []
    places: dict[Path, Path] = {}
    for key, entries in settings.items():
        if (split := UNSPLIT if key == "unsplit" else split_named(key)) is None or not entries:
            continue
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            if (place := _locate(entry, index.parent, str(settings.get("path") or ""))) is None:
                if split != "test":  # exports name a test split even when they have none
                    missing.append(f"{key}: {entry}")
                else:
                    folder.problems.add("missing_split", index, f"{index} names a test split that is not there.")
            elif places.setdefault(place, Path(entry)) != Path(entry):
                missing.append(f"{key}: {entry}")  # it was only found by taking another entry's folder for it
            else:
                records += _records(_pictures_at(place, folder), reader, split)
    if missing:
        raise FlawlensError(f"{index} names pictures that are not there ({'; '.join(missing)}). Correct the paths.")
    if records and "test" not in map(split_named, settings):  # a test folder that the index forgets is one all the same
        used = {record.picture for record in records}
        tests = [each for each in folder.pictures if each not in used and folder.split_of(each) == "test"]
        records += _records(filter(_label_file, tests), reader, "test")
    return _build(folder, records or _by_layout(folder, reader), reader.names)


def write(dataset: Dataset, folder: Path) -> None:
    """Write the pictures and labels of `dataset` in the empty `folder`."""
    for _, sample, copy in copy_pictures(dataset, "{split}/images", folder):
        corners = sample.labels.xyxy.reshape(-1, 2, 2) / np.array([sample.width, sample.height])
        rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]).tolist()
        boxes = (" ".join(map("{:.8f}".format, row)) for row in rows)
        lines = [f"{index} {box}" for index, box in zip(sample.labels.class_id, boxes, strict=True)]
        (labels := copy.parent.with_name("labels")).mkdir(exist_ok=True)
        (labels / f"{copy.stem}.txt").write_bytes(encode_lines(lines, "YOLO"))
    index = {"unsplit" if split == UNSPLIT else split: f"{split}/images" for split in dataset.splits}
    names = {"nc": len(dataset.classes), "names": dataset.classes}
    content = yaml.safe_dump(index | names, encoding="utf-8", allow_unicode=True, sort_keys=False)
    (folder / "data.yaml").write_bytes(content)


def read_without_index(folder: Folder) -> Dataset | None:
    """The data set in a `folder` with no .yaml, as LabelImg and Darknet leave it; or None."""
    if not any(_label_file(picture) for picture in folder.pictures):
        return None
    reader = LabelReader(_listed_names(folder), folder)
    return _build(folder, _by_layout(folder, reader), reader.names)


def _listed_names(folder: Folder) -> dict[int, str]:
    """LabelImg writes a list in every folder. One may be longer than another, but they must agree."""
    names: dict[int, tuple[str, Path]] = {}
    for path in (path for path in folder.files if path.name.lower() in _CLASS_LISTS):
        for index, name in enumerate(map(str.strip, read_text(path).splitlines())):
            if name and nfc(names.setdefault(index, (name, path))[0]) != nfc(name):
                raise FlawlensError(
                    f"Class {index} is {names[index][0]!r} in {names[index][1]} and {name!r} in {path}. "
                    "Give all labels one class list."
                )
    if not names:
        raise FlawlensError(
            f"{folder.root} has YOLO labels but no class names. Name the folder that holds the data set's .yaml, "
            "or add a classes.txt with one name on each line."
        )
    return {index: name for index, (name, _) in sorted(names.items())}


def _by_layout(folder: Folder, reader: LabelReader) -> list[Record]:
    """Splits from Darknet's train.txt and valid.txt, or else from the names of the folders."""
    lists = [path for path in folder.with_suffix(".txt") if path.parent == folder.root and split_named(path.stem)]
    lists = [path for path in lists if any(is_picture(Path(line)) for line in read_lines(path)[:1])]
    if len(lists) > 1:
        by_list = (_records(_pictures_at(path, folder), reader, split_named(path.stem)) for path in lists)
        return list(chain(*by_list))
    return folder.with_clean_pictures([record for record in _records(folder.pictures, reader) if record.source])


def _build(folder: Folder, records: list[Record], names: dict[int, str]) -> Dataset:
    """A picture with no label file is clean, unless a label file with no picture may be its own."""
    dataset = build_dataset(folder.root, NAME, records, folder.problems, list(names.values()))
    claimed = {record.source for record in records}
    claimed |= {_label_file(picture) for picture in set(folder.pictures) - {record.picture for record in records}}
    if not (orphans := [path for path in folder.with_suffix(".txt") if path not in claimed and has_labels(path)]):
        return dataset
    unlabelled = [record.picture for record in records if not record.source]
    by_stem, one_of_each_folder = (
        {nfc(path.stem): path for path in unlabelled},
        {path.parent: path for path in unlabelled},
    )
    by_home = {on_disk(home): path for path in one_of_each_folder.values() for home in _label_folders(path)}
    for orphan in orphans:
        if picture := by_stem.get(nfc(orphan.stem)) or by_home.get(orphan.parent):
            message = (
                f"{orphan} has no picture, and {picture} has no label file and would count as clean. Give each "
                "picture's label file its name and place, or remove those without a picture."
            )
        else:
            message = f"{orphan} has no picture, and is left out. Add the picture, or remove it."
        folder.problems.add("missing_picture", orphan, message, fatal=picture is not None)
    return dataset


def _parse_index(path: Path) -> dict[str, Any]:
    settings = read_yaml(path)
    return {key: value for key, value in settings.items() if value not in _NULL} if isinstance(settings, dict) else {}


def _class_names(names: object, index: Path) -> dict[int, str]:
    if not names or not isinstance(names, list | dict):
        raise FlawlensError(f"{index} has no list of class `names`.")
    with reading(index):
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return dict(sorted((int(key), msgspec.convert(name, str).strip()) for key, name in pairs))


def _locate(entry: str, beside: Path, base: str) -> Path | None:
    """Where an entry of the index is on this computer.

    Roboflow writes `../train/images` for a folder beside the index, so that reading comes first, then the path as
    written. A path of another computer is found by its longest tail that exists beside the index.
    """
    written = [PureWindowsPath(base, entry), PureWindowsPath(entry)]
    parts = [[part for part in path.parts[bool(path.anchor) :] if part != ".."] for path in written]
    inside = [] if written[0].anchor else [beside.joinpath(*parts[0])]
    tails = [beside.joinpath(*each[start:]) for each in parts for start in range(len(each))]
    found = next(filter(None, map(on_disk, [*inside, beside / written[0].as_posix(), *tails])), None)
    return found and Path(os.path.normpath(found))


def _pictures_at(place: Path, folder: Folder) -> list[Path]:
    """`place` is a folder of pictures, or a text file that lists them."""
    if place.is_dir():
        return list(filter(is_picture, walk(place)))
    pictures = []
    for line in read_lines(place):
        if (picture := _locate(line, place.parent, "") or _locate(line, folder.root, "")) is None:
            message = f"{place} lists {line}, which is not there. Add it, or remove the line."
            folder.problems.add("missing_picture", place, message, fatal=True)
        else:
            pictures.append(picture)
    return pictures


def _label_folders(picture: Path) -> list[Path]:
    """Where its label file may be: in a `labels` folder that mirrors `images`, or else beside it."""
    mirrored = [
        parent.with_name(labels) / picture.parent.relative_to(parent)
        for parent in picture.parents
        if parent.name.lower() in PICTURE_FOLDERS
        for labels in ("labels", "Labels")
    ]
    return [*mirrored, picture.parent]


def _label_file(picture: Path) -> Path | None:
    places = (on_disk(home / f"{picture.stem}.txt") for home in _label_folders(picture))
    return next((path for path in places if path and path.is_file()), None)


def _records(pictures: Iterable[Path], reader: LabelReader, split: str | None = None) -> list[Record]:
    """Without `split`, a picture's folders decide its split."""
    records = []
    for picture in pictures:
        record = Record(picture, split or reader.folder.split_of(picture), normalised=True)
        if source := _label_file(picture):
            record = replace(record, source=source, incomplete=True)
            with reader.folder.problems.catching(source):
                labels, incomplete = reader.read(source)
                record = replace(record, labels=list(labels.values()), places=list(labels), incomplete=incomplete)
        records.append(record)
    return records
