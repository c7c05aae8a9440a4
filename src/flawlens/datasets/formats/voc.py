"""Pascal VOC: an .xml for each picture, with the splits in ImageSets/Main or in folders."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_lines, read_xml, reading
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Label, Record, build_dataset
from flawlens.datasets.naming_conventions import UNSPLIT, split_named
from flawlens.datasets.picture_lookup import Folder, has_labels
from flawlens.datasets.shapes_to_boxes import box_of_points, box_of_rectangle, parse_number
from flawlens.datasets.writer_helpers import copy_pictures, encode_lines

NAME = "voc"
CLASS_LIST = "ImageSets/classes.txt"  # keeps their order, and those without a box


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None if it is not in this format."""
    records, recognised = [], False
    for path in folder.with_suffix(".xml"):
        with folder.problems.catching(path):
            if (annotation := read_xml(path)).tag.lower() == "annotation":
                recognised = True
                with reading(path):
                    records.append(_record(annotation, path, folder))
            elif has_labels(path):
                raise FlawlensError(f"{path} has boxes, but does not start with <annotation>. Export it as Pascal VOC.")
    if not recognised:
        return None
    classes = read_lines(folder.root / CLASS_LIST) if (folder.root / CLASS_LIST).is_file() else []
    listed = _apply_lists(folder.with_clean_pictures(records), folder)
    return build_dataset(folder.root, NAME, listed, folder.problems, classes)


def write(dataset: Dataset, folder: Path) -> None:
    """Write the pictures and labels of `dataset` in the empty `folder`."""
    names = encode_lines(dataset.classes, "VOC")
    if any(re.search(r"[\x00-\x08\x0b-\x1f]", name) for name in dataset.classes):
        raise FlawlensError("A class name has a control character, which XML cannot hold. Convert to COCO.")
    (folder / "Annotations").mkdir()
    (folder / "ImageSets" / "Main").mkdir(parents=True)
    (folder / CLASS_LIST).write_bytes(names)
    stems: dict[str, list[str]] = {split: [] for split in dataset.splits}
    for split, sample, copy in copy_pictures(dataset, "JPEGImages", folder):
        stems[split].append(copy.stem)
        annotation = _add_children(Element("annotation"), filename=copy.name)
        _add_children(SubElement(annotation, "size"), width=sample.width, height=sample.height, depth=3)
        for (left, top, right, bottom), index in zip(sample.labels.xyxy.tolist(), sample.labels.class_id, strict=True):
            element = _add_children(SubElement(annotation, "object"), name=dataset.classes[index], difficult=0)
            edges = {"xmin": left + 1, "ymin": top + 1, "xmax": right, "ymax": bottom}
            texts = {tag: f"{round(edge, 3):.12g}" for tag, edge in edges.items()}
            _add_children(SubElement(element, "bndbox"), **texts)
        indent(annotation)
        (folder / "Annotations" / f"{copy.stem}.xml").write_bytes(tostring(annotation, "utf-8"))
    for split in stems.keys() - {UNSPLIT}:
        (folder / "ImageSets" / "Main" / f"{split}.txt").write_bytes(encode_lines(stems[split], "VOC"))


def split_lists(folder: Folder) -> list[tuple[str, Path]]:
    """The split and the path of each list in the ImageSets of `folder`."""
    lists = (path for path in folder.with_suffix(".txt") if path.parent.name in ("Main", "ImageSets"))
    named = (("trainval" if path.stem == "trainval" else split_named(path.stem), path) for path in lists)
    return [(split, path) for split, path in named if split]


def _add_children(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
    return parent


def _record(annotation: Element, path: Path, folder: Folder) -> Record:
    picture = folder.picture_of(path, (annotation.findtext("filename") or "").strip())
    size = (
        parse_number(annotation.findtext("size/width") or "0"),
        parse_number(annotation.findtext("size/height") or "0"),
    )
    objects = list(annotation.iter("object"))
    if len(annotation.findall(".//bndbox")) > len(annotation.findall(".//part//bndbox")) + len(objects):
        raise ValueError("each <bndbox> must be in an <object> of its own")
    shapes = {
        f"object {number}": element
        for number, element in enumerate(objects, 1)
        if (element.findtext("deleted") or "").strip() != "1"
    }
    labels = folder.problems.read_each(path, shapes, partial(_label, first_pixel=_first_pixel(annotation)))
    if (split := folder.split_of(picture)) == UNSPLIT:
        split = folder.split_of(path)
    incomplete = len(labels) < len(shapes)
    return Record(picture, split, list(labels.values()), path, size, places=list(labels), incomplete=incomplete)


def _first_pixel(annotation: Element) -> int:
    """VOC counts pixels from 1 and includes both ends. Label Studio and CVAT write the edges, from 0."""
    label_studio = (annotation.findtext("owner/name") or "").strip() == "Label Studio"
    cvat = all((annotation.findtext(f"source/{tag}") or "").strip() == "Unknown" for tag in ("annotation", "image"))
    return 0 if label_studio or cvat else 1


def _label(element: Element, first_pixel: int) -> Label:
    """Objects marked `difficult` count like any other: a hard defect is still a defect."""

    def text(tag: str) -> str:
        if not (value := (element.findtext(tag) or "").strip()):
            raise ValueError(f"an <object> has no <{tag}>")
        return value

    if element.find("robndbox") is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = (parse_number(text(f"robndbox/{tag}")) for tag in ("cx", "cy", "w", "h", "angle"))
        return text("name"), box_of_rectangle(x, y, width, height, math.degrees(angle))
    if element.find("bndbox") is None and (polygon := element.find("polygon")) is not None:
        return text("name"), box_of_points([parse_number(each.text) for each in polygon.iter() if each.tag[0] in "xy"])
    left, top, right, bottom = (parse_number(text(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax"))
    (left, right), (top, bottom) = sorted([left, right]), sorted([top, bottom])
    left, top = left - first_pixel, top - first_pixel
    angle = parse_number(element.findtext("attributes/attribute[name='rotation']/value", "0"))  # CVAT's
    return text("name"), box_of_rectangle((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, angle)


def _apply_lists(records: list[Record], folder: Folder) -> list[Record]:
    """Put each picture in the splits whose lists name it. A picture that no list names keeps its own."""
    members: dict[str, dict[Path, None]] = {}
    for split, path in split_lists(folder):
        members.setdefault(split, {})
        with folder.problems.catching(path):
            for name in read_lines(path):
                with folder.problems.catching(path):
                    picture = folder.find_picture(f"{name}.jpg", path) or folder.require_picture(path, name)
                    members[split][picture] = None
    trainval = members.pop("trainval", {})
    members.setdefault("train", {picture: None for picture in trainval if picture not in members.get("val", {})})
    by_picture = {record.picture: record for record in records}
    listed = [
        replace(by_picture.get(picture) or Record(picture, split), split=split)
        for split, pictures in members.items()
        for picture in pictures
    ]
    return listed + [record for record in records if not any(record.picture in each for each in members.values())]
