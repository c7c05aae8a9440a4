"""YOLO: a .txt for each picture, with `class centre_x centre_y width height` as fractions on each line."""

import os
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np
import yaml

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_limited, read_lines, read_text, read_yaml, reading
from flawlens.datasets.dataset import UNSPLIT, Dataset, Record, assemble, split_named
from flawlens.datasets.formats.yolo_label_lines import LabelReader
from flawlens.datasets.picture_lookup import PICTURE_FOLDERS, Folder, holds_labels
from flawlens.datasets.unicode_names import nfc, on_disk
from flawlens.datasets.writer_helpers import copy_pictures, lines_of
from flawlens.media.find_inputs import is_picture, walk

INDEX_SUFFIXES = (".yaml", ".yml")
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NULL = ("", "~", "null", "Null", "NULL", "None")  # every value of the index is read as text


def read_indexed(folder: Folder) -> Dataset | None:
    indexes = [path for path in folder.with_suffix(*INDEX_SUFFIXES) if re.search(rb"names\W?\s*:", read_limited(path))]
    indexes = [path for path in indexes if path.parent == folder.root] or indexes
    if len(indexes) > 1:
        raise FlawlensError(f"{folder.root} has several index files. Name one: {', '.join(map(str, indexes))}")
    if not indexes:
        return None
    [index] = indexes
    if index.parent == folder.root:
        return read_index(index, folder)
    dataset = read_index(index, inner := Folder(index.parent))
    folder.problems += inner.problems
    return dataset


def read_index(index: Path, folder: Folder) -> Dataset:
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
                    folder.problems.note("missing_split", index, f"{index} names a test split that is not there.")
            elif places.setdefault(place, Path(entry)) != Path(entry):
                missing.append(f"{key}: {entry}")  # it was only found by taking another entry's folder for it
            else:
                records += _records(place, split, reader, folder)
    if missing:
        raise FlawlensError(f"{index} names pictures that are not there ({'; '.join(missing)}). Correct the paths.")
    folder.note_clean(records)
    if records and "test" not in map(split_named, settings):  # a test folder that the index forgets is one all the same
        used = {record.picture for record in records}
        tests = [each for each in folder.pictures if each not in used and folder.split_of(each) == "test"]
        records += [record for each in filter(_label_file, tests) for record in _record(each, "test", reader, folder)]
    return _assemble(folder, records or _by_layout(folder, reader), reader.names)


def write(dataset: Dataset, folder: Path) -> None:
    for _, sample, copy in copy_pictures(dataset, "{split}/images", folder):
        corners = sample.labels.xyxy.reshape(-1, 2, 2) / np.array([sample.width, sample.height])
        rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]).tolist()
        lines = (
            " ".join([str(index), *map("{:.8f}".format, row)])
            for index, row in zip(sample.labels.class_id, rows, strict=True)
        )
        (labels := copy.parent.with_name("labels")).mkdir(exist_ok=True)
        (labels / f"{copy.stem}.txt").write_bytes(lines_of(list(lines), "YOLO"))
    index = {"unsplit" if split == UNSPLIT else split: f"{split}/images" for split in dataset.splits}
    names = {"nc": len(dataset.classes), "names": dataset.classes}
    (folder / "data.yaml").write_bytes(
        yaml.safe_dump(index | names, encoding="utf-8", allow_unicode=True, sort_keys=False)
    )


def read_bare(folder: Folder) -> Dataset | None:
    """A folder with no .yaml, as LabelImg and Darknet leave it."""
    if not any(_label_file(picture) for picture in folder.pictures):
        return None
    reader = LabelReader(_listed_names(folder), folder)
    return _assemble(folder, _by_layout(folder, reader), reader.names)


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
        return [record for path in lists for record in _records(path, split_named(path.stem) or "", reader, folder)]
    records = [
        record for picture in folder.pictures for record in _record(picture, folder.split_of(picture), reader, folder)
    ]
    return folder.with_clean_pictures([record for record in records if record.source])


def _assemble(folder: Folder, records: list[Record], names: dict[int, str]) -> Dataset:
    """A picture with no label file is clean, unless a label file with no picture may be its own."""
    dataset = assemble(folder.root, "yolo", records, list(names.values()), folder.problems)
    claimed = {record.source for record in records}
    claimed |= {_label_file(picture) for picture in set(folder.pictures) - {record.picture for record in records}}
    if not (strays := [path for path in folder.with_suffix(".txt") if path not in claimed and holds_labels(path)]):
        return dataset
    homes = {record.source.parent: record.picture.parent for record in records if record.source}
    unlabelled = [record.picture for record in records if not record.source]
    by_stem, by_home = {nfc(path.stem): path for path in unlabelled}, {path.parent: path for path in unlabelled}
    for stray in strays:
        if picture := by_stem.get(nfc(stray.stem)) or by_home.get(homes.get(stray.parent, stray.parent)):
            message = (
                f"{stray} has no picture, and {picture} has no label file and would count as clean. Give each "
                "picture's label file its name and place, or remove those without a picture."
            )
        else:
            message = f"{stray} has no picture, and is left out. Add the picture, or remove it."
        folder.problems.note("missing_picture", stray, message, fatal=picture is not None)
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


def _records(place: Path, split: str, reader: LabelReader, folder: Folder) -> list[Record]:
    if place.is_dir():
        pictures = [path for path in walk(place) if is_picture(path)]
    else:
        pictures = []
        for line in read_lines(place):
            if (picture := _locate(line, place.parent, "") or _locate(line, folder.root, "")) is None:
                raise FlawlensError(f"{place} lists {line}, which is not there. Add it, or remove the line.")
            pictures.append(picture)
    return [record for picture in pictures for record in _record(picture, split, reader, folder)]


def _label_file(picture: Path) -> Path | None:
    """In the `labels` folder that mirrors `images`, or else beside the picture."""
    name = picture.stem + ".txt"
    places = [
        parent.with_name(labels) / picture.parent.relative_to(parent) / name
        for parent in picture.parents
        if parent.name.lower() in PICTURE_FOLDERS
        for labels in ("labels", "Labels")
    ]
    return next((path for path in map(on_disk, [*places, picture.with_name(name)]) if path and path.is_file()), None)


def _record(picture: Path, split: str, reader: LabelReader, folder: Folder) -> list[Record]:
    """Empty if its labels cannot be read."""
    record = Record(picture, split, normalised=True)
    if (source := _label_file(picture)) is None:
        return [record]
    with folder.problems.noting(source):
        return [replace(record, labels=reader.read(source), source=source)]
    return []
