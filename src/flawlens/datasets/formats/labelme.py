"""LabelMe: a .json for each picture, whose shapes become the boxes around them."""

import math
from pathlib import Path

import msgspec
import numpy as np

from flawlens.core.boxes import enclose
from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_limited, read_text, reading
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Label, Record, build_dataset
from flawlens.datasets.naming_conventions import defect_tags, is_clean_tag
from flawlens.datasets.picture_lookup import Folder
from flawlens.datasets.shapes_to_boxes import join_groups

NAME = "labelme"
_BACKGROUND = "_background_"  # such a shape cuts a hole in another


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None

    @property
    def group(self) -> int | str | None:
        return None if self.group_id == "" else self.group_id


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape] | None = None
    flags: dict[str, bool] | None = None
    image_path: str | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None if it is not in this format."""
    paths = folder.with_suffix(".json")
    if not any(_is_label_file(read_limited(path)) for path in paths):
        return None
    records, recognised = [], False
    for path in paths:
        with folder.problems.catching(path):
            text = read_text(path)
            # A file that is named for a picture must parse: skipping it would make that picture clean.
            if _is_label_file(text.encode()) or folder.find_picture(f"{path.stem}.jpg", path):
                recognised = True
                records.append(_record(text, path, folder))
    if not recognised:
        return None
    return build_dataset(folder.root, NAME, folder.with_clean_pictures(records), folder.problems)


def _is_label_file(content: bytes) -> bool:
    return b'"shapes"' in content or (b'"flags"' in content and b'"imagePath"' in content)


def _record(text: str, path: Path, folder: Folder) -> Record:
    with reading(path):
        content = msgspec.json.decode(text, type=_File, strict=False)
        if content.shapes is None and content.flags is None:
            raise ValueError("it has no `shapes`")
    shapes = {
        f"shape {number}": each for number, each in enumerate(content.shapes or [], 1) if each.label != _BACKGROUND
    }
    parts = folder.problems.read_each(path, shapes, lambda each: (_label(each), each.group))
    labels = join_groups(parts)
    try:
        picture = folder.picture_of(path, content.image_path or "")
    except FlawlensError:
        if not content.image_data:
            raise
        picture = path
    size = content.image_width or 0, content.image_height or 0
    return Record(
        picture,
        folder.split_of(picture),
        list(labels.values()),
        path,
        size,
        tags=_tags(content.flags or {}),
        places=list(labels),
        incomplete=len(parts) < len(shapes),
    )


def _tags(flags: dict[str, bool]) -> list[str]:
    """If no flag is set though `ok` was on offer, the picture is not known to be good."""
    if any(flags.values()):
        return defect_tags(name for name, is_set in flags.items() if is_set)
    return [f"not {name}" for name in flags if is_clean_tag(name)]


def _label(shape: _Shape) -> Label:
    if not shape.points or not shape.label.strip():
        raise ValueError("a shape has no points or no label")
    points = np.array(shape.points)
    if shape.shape_type == "circle":  # the centre, then a point on the rim
        radius = math.dist(points[0], points[-1])
        points = np.array([points[0] - radius, points[0] + radius])
    elif shape.shape_type == "mask":  # its first pixel and its last
        points = np.array([points.min(axis=0), points.max(axis=0) + 1])
    return shape.label.strip(), enclose(points).tolist()
