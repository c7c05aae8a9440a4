"""COCO: a .json for each split, with `images`, `annotations` and `categories`."""

from collections import defaultdict
from pathlib import Path

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.text import read_text, reading
from flawlens.datasets.dataset import UNSPLIT, Dataset, Label, Record, assemble
from flawlens.datasets.folder import Folder, one_each, split_in

Id = int | str


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]  # left, top, width, height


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


def is_index(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return False
    text = read_text(path)
    return '"images"' in text and ('"categories"' in text or '"annotations"' in text)


def read(folder: Folder) -> Dataset | None:
    indexes = [path for path in folder.files if is_index(path)]
    if not indexes:
        return None
    for path in folder.with_suffix(".json"):  # an index that was cut short no longer looks like one
        if path not in indexes and any(path.parent == each.parent or path.name == each.name for each in indexes):
            with reading(path, msgspec.DecodeError):
                msgspec.json.decode(read_text(path))
    return _read(folder, indexes)


def read_index(index: Path) -> Dataset:
    beside_pictures = index.parent.name.lower() != "annotations"
    return _read(Folder(index.parent if beside_pictures else index.parent.parent), [index])


def _read(folder: Folder, indexes: list[Path]) -> Dataset:
    records: list[Record] = []
    categories: list[_Category] = []
    for path in indexes:
        with reading(path, msgspec.DecodeError):
            index = msgspec.json.decode(read_text(path), type=_Index, strict=False)
        categories += index.categories
        records += _records(index, path, folder)
    for split in {record.split for record in records}:
        one_each(record for record in records if record.split == split)
    # Ids differ between files, so classes go by name. Roboflow lists the parent of all classes as one more.
    used = {name for record in records for name, _ in record.labels}
    parents = {category.supercategory for category in categories if category.supercategory != category.name}
    classes = [category.name for category in categories if category.name in used or category.name not in parents]
    return assemble(folder.root, "coco", records, classes)


def _records(index: _Index, path: Path, folder: Folder) -> list[Record]:
    names = {category.id: category.name for category in index.categories}
    image_ids = {image.id for image in index.images}
    if len(image_ids) < len(index.images) or len(names) < len(index.categories):
        raise FlawlensError(f"{path} gives two images, or two categories, the same id.")
    labels: dict[Id, list[Label]] = defaultdict(list)
    for annotation in index.annotations:
        if annotation.category_id not in names or annotation.image_id not in image_ids:
            raise FlawlensError(
                f"{path} has an annotation with image_id {annotation.image_id!r} and category_id "
                f"{annotation.category_id!r}, but does not list that image or that category."
            )
        left, top, width, height = annotation.bbox
        labels[annotation.image_id].append((names[annotation.category_id], [left, top, left + width, top + height]))

    records = []
    stated_split = split_in(path.stem) or folder.split_of(path)
    for image in index.images:
        picture = folder.require_picture(path, image.file_name)
        split = folder.split_of(picture) if stated_split == UNSPLIT else stated_split
        records.append(Record(picture, split, labels[image.id], path, (image.width or 0, image.height or 0)))
    return records
