"""Pascal VOC: an .xml for each picture, with the splits in ImageSets/Main or in folders."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from flawlens.core.text import read_lines, reading
from flawlens.datasets.dataset import UNSPLIT, Dataset, Label, Record, assemble, split_named
from flawlens.datasets.folder import Folder


def read(folder: Folder) -> Dataset | None:
    records = []
    for path in folder.with_suffix(".xml"):
        with reading(path, ParseError, LookupError):
            annotation = ElementTree.fromstring(path.read_bytes())
            if annotation.tag == "annotation":
                records.append(_record(annotation, path, folder))
    if not records:
        return None
    return assemble(folder.root, "voc", _apply_lists(folder.with_clean_pictures(records), folder))


def _record(annotation: Element, path: Path, folder: Folder) -> Record:
    picture = folder.picture_of(path, (annotation.findtext("filename") or "").strip())
    size = float(annotation.findtext("size/width") or 0), float(annotation.findtext("size/height") or 0)
    labels = [_label(element) for element in annotation.findall("object")]
    split = folder.split_of(picture)
    return Record(picture, folder.split_of(path) if split == UNSPLIT else split, labels, path, size)


def _label(element: Element) -> Label:
    """Objects marked `difficult` count like any other: a hard defect is still a defect."""

    def text(tag: str) -> str:
        if not (value := (element.findtext(tag) or "").strip()):
            raise ValueError(f"an <object> has no <{tag}>")
        return value

    left, top, right, bottom = (float(text(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax"))
    # VOC counts pixels from 1 and includes both ends.
    return text("name"), [min(left, right) - 1, min(top, bottom) - 1, max(left, right), max(top, bottom)]


def _apply_lists(records: list[Record], folder: Folder) -> list[Record]:
    """Put each picture in the splits whose lists name it. A picture that no list names keeps its own."""
    lists = {path.stem: path for path in folder.with_suffix(".txt") if path.parent.name in ("Main", "ImageSets")}
    members = {
        split: dict.fromkeys(folder.require_picture(path, name) for name in read_lines(path))
        for stem, path in lists.items()
        if (split := "trainval" if stem == "trainval" else split_named(stem))
    }
    trainval = members.pop("trainval", {})
    members.setdefault("train", {picture: None for picture in trainval if picture not in members.get("val", {})})
    by_picture = {record.picture: record for record in records}
    listed = [
        replace(by_picture.get(picture) or Record(picture, split), split=split)
        for split, pictures in members.items()
        for picture in pictures
    ]
    return listed + [record for record in records if not any(record.picture in each for each in members.values())]
