"""CVAT for images 1.1: one .xml with an <image> for each picture."""

from pathlib import Path
from xml.etree.ElementTree import Element

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_xml, reading
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Label, Record, build_dataset
from flawlens.datasets.naming_conventions import defect_tags, split_named
from flawlens.datasets.picture_lookup import Folder, one_per_picture
from flawlens.datasets.shapes_to_boxes import box_of_ellipse, box_of_points, box_of_rectangle, join_groups, parse_number

NAME = "cvat"


def is_index(path: Path) -> bool:
    """Whether the file `path` looks like an index of this format."""
    if path.suffix.lower() != ".xml":
        return False
    with path.open("rb") as file:
        return b"<annotations" in file.read(1000)


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None if it is not in this format."""
    if not (indexes := folder.indexes(is_index)):
        return None
    records: list[Record] = []
    classes: list[str] = []
    for path in indexes:
        with folder.problems.catching(path):
            export = read_xml(path)
            if export.find("track") is not None:
                raise FlawlensError(f"{path} labels a video. Export it as `CVAT for images`, with the images.")
            declared = (each for each in export.findall("meta//labels/label") if each.findtext("type") != "tag")
            classes += filter(None, ((each.findtext("name") or "").strip() for each in declared))
            for image in export.findall("image"):
                with folder.problems.catching(path):
                    records.append(_record(image, path, folder))
    return build_dataset(folder.root, NAME, one_per_picture(records, folder.problems), folder.problems, classes)


def _record(image: Element, path: Path, folder: Folder) -> Record:
    name, subset = image.get("name", ""), image.get("subset", "")
    shapes = {
        f"at {name}, shape {number}": shape
        for number, shape in enumerate((each for each in image if each.tag != "tag"), 1)
        if shape.get("outside") != "1"
    }
    parts = folder.problems.read_each(path, shapes, lambda each: (_label(each), int(each.get("group_id") or 0) or None))
    labels = join_groups(parts)
    with reading(f"{path}, at {name},"):
        size = parse_number(image.get("width", "0")), parse_number(image.get("height", "0"))
    picture = folder.find_picture(f"{subset}/{name}", path) or folder.require_picture(path, name)
    tags = defect_tags(tag.get("label", "") for tag in image.findall("tag"))
    split, incomplete = split_named(subset) or folder.split_of_listed(path, picture), len(parts) < len(shapes)
    return Record(
        picture, split, list(labels.values()), path, size, tags=tags, places=list(labels), incomplete=incomplete
    )


def _label(shape: Element) -> Label:
    def values(*names: str) -> list[float]:
        return [parse_number(shape.get(name)) for name in names]

    angle = parse_number(shape.get("rotation", "0"))
    if shape.tag == "box":
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
        box = box_of_rectangle((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, angle)
    elif shape.tag == "ellipse":
        box = box_of_ellipse(*values("cx", "cy", "rx", "ry"), angle)  # type: ignore[call-arg]
    elif shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        box = [left, top, left + width, top + height]
    elif shape.tag in ("polygon", "polyline", "points"):
        box = box_of_points([float(each) for each in shape.get("points", "").replace(";", ",").split(",")])
    else:
        raise ValueError(f"a <{shape.tag}> cannot become a box; draw it as a box or a polygon")
    return shape.get("label", "").strip(), box
