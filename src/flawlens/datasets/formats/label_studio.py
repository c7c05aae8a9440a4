"""Label Studio's JSON export: a list of tasks, whose shapes are in percent of the picture."""

import re
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import msgspec

from flawlens.core.text_files import read_limited, read_text, reading
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Label, Record, build_dataset
from flawlens.datasets.naming_conventions import defect_tags
from flawlens.datasets.picture_lookup import Folder, one_per_picture
from flawlens.datasets.shapes_to_boxes import box_of_ellipse, box_of_points, box_of_rectangle, rotated_centre
from flawlens.media.find_inputs import is_picture

NAME = "label studio"
_SHAPE_KEYS = frozenset({"x", "points", "rle", "vertices", "imageDataURL"})  # a result with one of these is a shape


class _Value(msgspec.Struct, rename="camel"):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float | None = None
    rotation: float = 0
    points: list[tuple[float, float]] | None = None


class _Result(msgspec.Struct):
    type: str
    id: str | int | None = None
    to_name: str | None = None  # the tag that shows its picture, often named as the field of the data is
    value: dict[str, Any] = {}
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def is_index(path: Path) -> bool:
    """Whether the file `path` looks like an index of this format."""
    content = read_limited(path) if path.suffix.lower() == ".json" else b""
    return re.match(rb"[^{]*\[", content) is not None and b'"annotations"' in content and b'"result"' in content


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None if it is not in this format."""
    if not (indexes := folder.indexes(is_index)):
        return None
    records = []
    for path in indexes:
        with folder.problems.catching(path):
            with reading(path):
                tasks = msgspec.json.decode(read_text(path), type=list[_Task], strict=False)
            for number, task in enumerate(tasks, 1):
                with folder.problems.catching(path), reading(f"{path}, task {number},"):
                    records += _records(task, number, path, folder)
    return build_dataset(folder.root, NAME, one_per_picture(records, folder.problems), folder.problems)


def _records(task: _Task, number: int, path: Path, folder: Folder) -> list[Record]:
    """Empty for a task that nobody has done: its picture is not known to be clean."""
    if not (done := [each for each in task.annotations if not each.was_cancelled]):
        return []
    results = max(reversed(done), key=lambda each: (each.ground_truth, each.updated_at or "")).result
    picture = _picture(task, results, path, folder)
    if len(done) > 1:
        advice = "The one marked as ground truth is used, or else the latest."
        folder.problems.add("several_annotations", picture, f"{picture} was labelled {len(done)} times. {advice}")
    regions: dict[object, _Result] = {}  # a shape and its class may be two results with one id
    for place, result in enumerate(results):
        regions.setdefault(result.id or (place,), result).value |= result.value
    shapes = [each for each in regions.values() if not _SHAPE_KEYS.isdisjoint(each.value)]
    by_place = {f"task {number}, region {count}": each for count, each in enumerate(shapes, 1)}
    by_region = folder.problems.read_each(path, by_place, _labels)
    size = (shapes[0].original_width or 0, shapes[0].original_height or 0) if shapes else None
    choices = (msgspec.convert(each.value.get("choices", []), list[str]) for each in results)
    branches = (msgspec.convert(each.value.get("taxonomy", []), list[list[str]]) for each in results)
    tags = defect_tags([*chain(*choices), *("/".join(branch) for branch in chain(*branches))])
    record = Record(
        picture,
        folder.split_of_listed(path, picture),
        list(chain(*by_region.values())),
        path,
        size,
        normalised=True,
        tags=tags,
        places=[place for place, labels in by_region.items() for _ in labels],
        incomplete=len(by_region) < len(shapes),
    )
    return [record]


def _picture(task: _Task, results: list[_Result], path: Path, folder: Folder) -> Path:
    """Beside the picture's address, the data may hold its bare name, or other pictures."""
    fields = {key: _name_in(value) for key, value in task.data.items() if isinstance(value, str)}
    if not (fields := {key: name for key, name in fields.items() if is_picture(Path(name))}):
        raise ValueError("its data names no picture")
    bare = [name for name in fields.values() if "/" not in name]
    shown = {each.to_name for each in results if each.to_name} or {"image"}
    addresses = [name for name in fields.values() if name not in bare] or bare
    if shown <= fields.keys():
        addresses = [fields[key] for key in shown]
    if len(set(map(_before_upload, addresses))) > 1:
        raise ValueError("its data names several pictures; give each a task")
    found = (find_upload(name, path, folder) for name in [*addresses, *(bare if len(bare) == 1 else [])])
    return next(filter(None, found), None) or folder.require_picture(path, _before_upload(addresses[0]))


def _name_in(address: str) -> str:
    """Label Studio serves a local file as `?d=NAME`, and an upload in cloud storage as `?filepath=NAME`."""
    served = re.search(r"[?&](?:d|filepath)=(.*?)(?:&\w+=.*)?$", address)
    return unquote(served[1] if served else address.partition("?")[0])


def _before_upload(name: str) -> str:
    """An upload gets eight hexadecimal digits before its name, and an exported picture eight more."""
    return re.sub(r"^([0-9a-f]{8}__)?([0-9a-f]{8}-)?", "", PureWindowsPath(name).name)


def find_upload(name: str, index: Path, folder: Folder) -> Path | None:
    """The picture in `folder` that the export `index` calls `name`, also under its name from before the upload."""
    plain = _before_upload(name)
    found = (folder.find_picture(each, index) for each in (name, plain, folder.by_upload_name.get(plain, plain)))
    return next(filter(None, found), None)


def _labels(result: _Result) -> list[Label]:
    lists = (msgspec.convert(value, list[str]) for key, value in result.value.items() if key.endswith("labels"))
    if not (names := [name for each in lists for name in each]):
        raise ValueError(f"a {result.type} has no class")
    shape = msgspec.convert(result.value, _Value, strict=False)
    # A rotation keeps lengths in pixels, not in percent.
    aspect = (result.original_width or 1) / (result.original_height or 1)
    if shape.rotation and not (result.original_width and result.original_height):
        raise ValueError("a rotated shape comes without the size of its picture")
    if shape.points:
        box = box_of_points([(aspect * x, y) for x, y in shape.points])
    elif shape.x is None or shape.y is None:
        raise ValueError(f"a {result.type} cannot become a box; draw it as a rectangle or a polygon")
    elif shape.radius_x is not None and shape.radius_y is not None:
        box = box_of_ellipse(aspect * shape.x, shape.y, aspect * shape.radius_x, shape.radius_y, shape.rotation)
    elif shape.width is not None and shape.height is not None:
        rotated = aspect * shape.width, shape.height, shape.rotation
        box = box_of_rectangle(*rotated_centre(aspect * shape.x, shape.y, *rotated), *rotated)
    elif "keypoint" in result.type.lower():
        box = box_of_points([aspect * shape.x, shape.y])
    else:
        raise ValueError(f"a {result.type} has no size")
    fractions = [edge / 100 / per for edge, per in zip(box, (aspect, 1) * 2, strict=True)]
    return [(name.strip(), fractions) for name in names]
