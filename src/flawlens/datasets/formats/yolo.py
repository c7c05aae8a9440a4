"""YOLO: a .txt for each picture, with `class centre_x centre_y width height` as fractions on each line."""

import os
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from flawlens.core.boxes import enclose
from flawlens.core.errors import FlawlensError
from flawlens.datasets.dataset import Dataset, Label, Record, assemble, split_named
from flawlens.datasets.folder import PICTURE_FOLDERS, Folder, read_lines, read_text, reading
from flawlens.media.sources import is_picture, walk

INDEX_SUFFIXES = (".yaml", ".yml")
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
_LARGEST_FRACTION = 1.5  # boxes may overhang the picture a little; far more means that they are in pixels


def read_indexed(folder: Folder) -> Dataset | None:
    indexes = [path for path in folder.with_suffix(*INDEX_SUFFIXES) if "names" in _parse_index(path)]
    indexes = [path for path in indexes if path.parent == folder.root] or indexes
    if len(indexes) > 1:
        raise FlawlensError(f"{folder.root} has several index files. Name one: {', '.join(map(str, indexes))}")
    return read_index(indexes[0]) if indexes else None


def read_index(index: Path) -> Dataset:
    settings = _parse_index(index)
    names = _class_names(settings.get("names"), index)
    records, missing = [], []
    for key, entries in settings.items():
        if (split := split_named(key)) is None or not entries:
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            if place := _locate(str(entry), index.parent, str(settings.get("path") or "")):
                records += _records(place, split, names, index.parent)
            elif split != "test":  # exports name a test split even when they have none
                missing.append(f"{key}: {entry}")
    if missing:
        raise FlawlensError(f"{index} names pictures that are not there ({'; '.join(missing)}). Correct the paths.")
    if not records:
        return _read_layout(Folder(index.parent), names)
    return _assemble(index.parent, records, names)


def read_bare(folder: Folder) -> Dataset | None:
    """A folder with no .yaml, as LabelImg and Darknet leave it."""
    if not any(_label_file(picture) for picture in folder.pictures):
        return None
    class_list = next((path for path in folder.files if path.name.lower() in _CLASS_LISTS), None)
    if class_list is None:
        raise FlawlensError(
            f"{folder.root} has YOLO labels but no class names. Add a classes.txt with one name on each line."
        )
    lines = read_text(class_list).splitlines()
    return _read_layout(folder, {index: line.strip() for index, line in enumerate(lines) if line.strip()})


def _read_layout(folder: Folder, names: dict[int, str]) -> Dataset:
    records = [_record(picture, folder.split_of(picture), names) for picture in folder.pictures]
    labelled = [record for record in records if record.source]
    return _assemble(folder.root, folder.with_clean_pictures(labelled), names)


def _assemble(root: Path, records: list[Record], names: dict[int, str]) -> Dataset:
    """A picture with no label file is clean, unless a label file with no picture suggests that one was renamed."""
    dataset = assemble(root, "yolo", records, list(names.values()))
    homes = {record.source.parent: record.picture.parent for record in records if record.source}
    unlabelled = {record.picture.parent: record.picture for record in records if not record.source}
    notes = []
    for labels, pictures in homes.items():
        stems = {path.stem for path in pictures.iterdir() if is_picture(path)}
        strays = [path for path in sorted(labels.glob("[!.]*.txt")) if path.stem not in stems and _holds_labels(path)]
        if strays and pictures in unlabelled:
            raise FlawlensError(
                f"{strays[0]} has no picture, and {unlabelled[pictures]} has no label file and would count as clean. "
                f"Give each picture's label file its name, or remove those without a picture ({len(strays)} here)."
            )
        if strays:
            notes.append(f"Left out: {len(strays)} of the label files, such as {strays[0]}. They have no picture.")
    return replace(dataset, notes=notes)


def _holds_labels(path: Path) -> bool:
    return re.match(r"\s*\d+\s+-?[\d.]", read_text(path)) is not None


def _parse_index(path: Path) -> dict[str, Any]:
    with reading(path, yaml.YAMLError):
        # Every value stays text, so that a class called `no` or `010` keeps its name.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    return settings if isinstance(settings, dict) else {}


def _class_names(names: object, index: Path) -> dict[int, str]:
    if not names or not isinstance(names, list | dict):
        raise FlawlensError(f"{index} has no list of class `names`.")
    with reading(index):
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return dict(sorted((int(key), str(name).strip()) for key, name in pairs))


def _locate(entry: str, beside: Path, base: str) -> Path | None:
    """Where an entry of the index is on this computer.

    The longest tail of it that exists beside the index comes first. That covers Roboflow's `../train/images`
    and the paths of another computer, and a copied data set never reads the original's pictures.
    """
    written = [PureWindowsPath(base, entry), PureWindowsPath(entry)]
    parts = [[part for part in path.parts[bool(path.anchor) :] if part != ".."] for path in written]
    # A tail keeps two parts, or `../a/images` and `../b/images` would both become `images`.
    tails = [beside.joinpath(*each[start:]) for each in parts for start in range(max(1, len(each) - 1))]
    exact = [beside / path.as_posix() for path in written]
    last = [beside / written[1].name] if written[1].name != "images" else []
    found = next((path for path in [*tails, *exact, *last] if path.exists()), None)
    return found and Path(os.path.normpath(found))


def _records(place: Path, split: str, names: dict[int, str], root: Path) -> list[Record]:
    if place.is_dir():
        pictures = [path for path in walk(place) if is_picture(path)]
    else:
        pictures = []
        for line in read_lines(place):
            if (picture := _locate(line, place.parent, "") or _locate(line, root, "")) is None:
                raise FlawlensError(f"{place} lists {line}, which is not there. Add it, or remove the line.")
            pictures.append(picture)
    return [_record(picture, split, names) for picture in pictures]


def _label_file(picture: Path) -> Path | None:
    """In the `labels` folder that mirrors `images`, or else beside the picture."""
    name = picture.stem + ".txt"
    places = [
        parent.with_name(labels) / picture.parent.relative_to(parent) / name
        for parent in picture.parents
        if parent.name.lower() in PICTURE_FOLDERS
        for labels in ("labels", "Labels")
    ]
    return next((path for path in [*places, picture.with_name(name)] if path.is_file()), None)


def _record(picture: Path, split: str, names: dict[int, str]) -> Record:
    record = Record(picture, split, normalised=True)
    if (source := _label_file(picture)) is None:
        return record
    labels = []
    for number, line in enumerate(read_text(source).splitlines(), 1):
        if line.strip():
            with reading(f"{source}, line {number},"):
                labels.append(_label(line, names))
    return replace(record, labels=labels, source=source)


def _label(line: str, names: dict[int, str]) -> Label:
    class_id, *values = map(float, line.split())
    if class_id not in names:
        raise ValueError(f"class {class_id:g} has no name; the names cover {min(names)} to {max(names)}")
    if any(abs(value) > _LARGEST_FRACTION for value in values):
        raise ValueError("the values must be fractions of the picture, from 0 to 1, not pixels")
    if len(values) in (4, 5):  # a fifth is a confidence
        x, y, width, height = values[:4]
        return names[int(class_id)], [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if len(values) >= 6 and len(values) % 2 == 0:
        return names[int(class_id)], enclose(np.array(values)).tolist()
    raise ValueError("expected a class and then `centre_x centre_y width height`, or the points of a polygon")
