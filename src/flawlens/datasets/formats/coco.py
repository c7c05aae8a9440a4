"""COCO: a .json for each split, with `images`, `annotations` and `categories`."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import hotcoco
import msgspec
import numpy as np

from flawlens.core.boxes import xywh
from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_limited, read_text, reading
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Label, Record, build_dataset, is_stored_size
from flawlens.datasets.formats.label_studio import find_upload
from flawlens.datasets.picture_lookup import Folder, one_per_picture
from flawlens.datasets.shapes_to_boxes import box_of_points, box_of_rectangle
from flawlens.datasets.writer_helpers import copy_pictures

NAME = "coco"
Id = int | str  # compared as text, since one file may write both 1 and "1"
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _RunLengths(msgspec.Struct):
    size: tuple[_Count, _Count]  # height, width
    counts: list[_Count] | str


_Segmentation = _RunLengths | list[list[float] | float] | None  # a mask, polygons, or the points of one polygon


class _Annotation(msgspec.Struct):
    image_id: Id
    category_id: Id
    id: object = None
    bbox: list[float] | None = None  # left, top, width, height
    segmentation: msgspec.Raw = msgspec.Raw()  # decoded only where it is needed
    attributes: msgspec.Raw = msgspec.Raw()  # CVAT puts a box's rotation here
    iscrowd: int | bool | None = None
    ignore: int | bool | None = None

    def is_ignored(self) -> bool:
        """CVAT sets `iscrowd` on every mask, only to say that it is run-length encoded."""
        cvat_mask = b'"occluded"' in bytes(self.attributes) and b'"counts"' in bytes(self.segmentation)
        return bool(self.ignore or (self.iscrowd and not cvat_mask))

    def box(self, image: _Image) -> list[float]:
        if not self.bbox or not any(self.bbox):
            return self._box_of_segmentation(image)
        if len(self.bbox) != 4:
            raise ValueError(f"a bbox of {image.file_name} is not `left, top, width, height`")
        left, top, width, height = self.bbox
        rotated = b'"rotation"' in bytes(self.attributes)
        angle = msgspec.json.decode(self.attributes, type=_Rotation, strict=False).rotation if rotated else 0
        return box_of_rectangle(left + width / 2, top + height / 2, width, height, angle)

    def has_polygon(self) -> bool:
        return re.match(rb"\[\s*\[\s*[-\d]", bytes(self.segmentation)) is not None

    def _box_of_segmentation(self, image: _Image) -> list[float]:
        shape = msgspec.json.decode(bytes(self.segmentation) or b"null", type=_Segmentation, strict=False)
        if not isinstance(shape, _RunLengths):
            return box_of_points(np.hstack([[], *(shape or [])]).tolist())
        if image.width and image.height and shape.size != (image.height, image.width):
            raise ValueError(f"a mask of {image.file_name} has no bbox, and another size than its picture")
        left, top, width, height = hotcoco.mask.to_bbox({"size": list(shape.size), "counts": shape.counts})
        if not width:
            raise ValueError(f"a mask of {image.file_name} is empty")
        return [left, top, left + width, top + height]


class _Rotation(msgspec.Struct):
    rotation: float = 0


class _Category(msgspec.Struct):
    id: Id
    name: str
    supercategory: str | None = None

    def __post_init__(self) -> None:
        self.name = self.name.strip()


class _Index(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []
    info: msgspec.Raw = msgspec.Raw()


def is_index(path: Path) -> bool:
    """Whether the file `path` looks like an index of this format."""
    content = read_limited(path) if path.suffix.lower() == ".json" else b""
    return b'"images"' in content and (b'"categories"' in content or b'"annotations"' in content)


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None if it is not in this format."""
    if not (indexes := folder.indexes(is_index)):
        return None
    if not folder.index:
        for path in folder.with_suffix(".json"):  # an index that was cut short no longer looks like one
            if path not in indexes and any(path.parent == each.parent or path.name == each.name for each in indexes):
                with folder.problems.catching(path), reading(path):
                    msgspec.json.decode(read_text(path))
    records: list[Record] = []
    categories: list[_Category] = []
    for path in indexes:
        with folder.problems.catching(path), reading(path):
            index = msgspec.json.decode(read_text(path), type=_Index, strict=False)
            categories += index.categories
            records += _records(index, path, folder)
    # Ids differ between files, so classes go by name. Roboflow lists the parent of all classes as one more.
    used = {name for record in records for name, _ in record.shapes}
    parents = {category.supercategory for category in categories if category.supercategory != category.name}
    classes = [category.name for category in categories if category.name in used or category.name not in parents]
    return build_dataset(folder.root, NAME, one_per_picture(records, folder.problems), folder.problems, classes)


def write(dataset: Dataset, folder: Path) -> None:
    """Write the pictures and labels of `dataset` in the empty `folder`."""
    categories = [{"id": index, "name": name} for index, name in enumerate(dataset.classes, 1)]
    images: dict[str, list[dict[str, object]]] = defaultdict(list)
    annotations: dict[str, list[dict[str, object]]] = defaultdict(list)
    for number, (split, sample, copy) in enumerate(copy_pictures(dataset, "{split}", folder), 1):
        images[split].append({"id": number, "file_name": copy.name, "width": sample.width, "height": sample.height})
        defects = sample.labels.xyxy, sample.labels.class_id
        for crowd, (boxes, class_id) in enumerate([defects, sample.ignored_boxes(dataset.classes)]):
            for box, index in zip(xywh(boxes.astype(float)).round(3).tolist(), class_id.tolist(), strict=True):
                ids = {"id": len(annotations[split]) + 1, "image_id": number, "category_id": index + 1}
                annotations[split].append(ids | {"bbox": box, "area": round(box[2] * box[3], 3), "iscrowd": crowd})
    for split in images:
        index_file = {"info": {}, "images": images[split], "annotations": annotations[split], "categories": categories}
        (folder / split / "_annotations.coco.json").write_bytes(msgspec.json.encode(index_file))


def _records(index: _Index, path: Path, folder: Folder) -> list[Record]:
    names = {str(category.id): category.name for category in index.categories}
    annotations: dict[str, dict[str, _Annotation]] = {str(image.id): {} for image in index.images}
    if len(annotations) < len(index.images) or len(names) < len(index.categories):
        raise FlawlensError(f"{path} gives two images, or two categories, the same id.")
    for number, annotation in enumerate(index.annotations, 1):
        place = f"annotation {number}" + ("" if annotation.id is None else f" (id {annotation.id})")
        if str(annotation.image_id) in annotations:
            annotations[str(annotation.image_id)][place] = annotation
        else:
            message = (
                f"{path}, {place}, has the image_id {annotation.image_id!r}, but the file does not list that image."
            )
            folder.problems.add("unreadable_labels", path, message, fatal=True)

    label_studio = path.name == "result.json" or b'"Label Studio"' in bytes(index.info)
    records = []
    for image in index.images:
        with folder.problems.catching(path), reading(path):
            records.append(_record(image, annotations[str(image.id)], names, path, folder, label_studio))
    boxes = [box for record in records for _, box in record.labels]
    if boxes and all(edge <= 1.01 for box in boxes for edge in box):
        raise FlawlensError(f"The boxes in {path} are fractions of the picture. COCO's are in pixels: export it again.")
    return records


def _record(
    image: _Image,
    annotations: dict[str, _Annotation],
    names: dict[str, str],
    path: Path,
    folder: Folder,
    label_studio: bool,
) -> Record:
    upload = find_upload(image.file_name, path, folder) if label_studio else None
    picture = upload or folder.require_picture(path, image.file_name)
    width, height = size = image.width or 0, image.height or 0

    def label_of(annotation: _Annotation) -> Label:
        if str(annotation.category_id) not in names:
            raise ValueError(
                f"it has the category_id {annotation.category_id!r}, but the file does not list that category"
            )
        box = annotation.box(image)
        # Label Studio shows a rotated photo upright, but turns a polygon's percents into pixels by the stored size.
        if label_studio and annotation.has_polygon() and is_stored_size(picture, size):
            box = np.multiply(box, [height / width, width / height] * 2).tolist()
        return names[str(annotation.category_id)], box

    shapes = folder.problems.read_each(path, annotations, label_of)
    ignored = {place: label for place, label in shapes.items() if annotations[place].is_ignored()}
    labels = {place: label for place, label in shapes.items() if place not in ignored}
    return Record(
        picture,
        folder.split_of_listed(path, picture),
        list(labels.values()),
        path,
        size,
        ignored=list(ignored.values()),
        drawn_upright=label_studio,
        places=[*labels, *ignored],
        incomplete=len(shapes) < len(annotations),
    )
