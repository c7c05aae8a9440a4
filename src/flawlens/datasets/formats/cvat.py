"""CVAT for images 1.1: one .xml with an <image> for each picture."""

from pathlib import Path
from xml.etree.ElementTree import Element

from flawlens.core.text_files import read_xml, reading
from flawlens.datasets.dataset import Dataset, Label, Record, assemble, split_named
from flawlens.datasets.picture_lookup import Folder, defect_tags, one_each
from flawlens.datasets.problem_log import DataError
from flawlens.datasets.shapes_to_boxes import around_ellipse, around_points, around_rectangle, join_groups, number


def is_index(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".xml" and b"<annotations" in file.read(1000)


def read(folder: Folder, indexes: list[Path] | None = None) -> Dataset | None:
    if not (indexes := indexes or list(filter(is_index, folder.with_suffix(".xml")))):
        return None
    records: list[Record] = []
    classes: list[str] = []
    for path in indexes:
        with folder.problems.noting(path):
            export = read_xml(path)
            if export.find("track") is not None:
                raise DataError(
                    "unreadable_labels", f"{path} labels a video. Export it as `CVAT for images`, with the images."
                )
            declared = (each for each in export.findall("meta//labels/label") if each.findtext("type") != "tag")
            classes += filter(None, ((each.findtext("name") or "").strip() for each in declared))
            for image in export.findall("image"):
                with folder.problems.noting(path):
                    records.append(_record(image, path, folder))
    return assemble(folder.root, "cvat", one_each(records, folder.problems), classes, folder.problems)


def _record(image: Element, path: Path, folder: Folder) -> Record:
    with reading(f"{path}, at {image.get('name')},"):
        shapes = [shape for shape in image if shape.tag != "tag" and shape.get("outside") != "1"]
        labels = join_groups(list(map(_label, shapes)), [int(shape.get("group_id") or 0) or None for shape in shapes])
        size = number(image.get("width", "0")), number(image.get("height", "0"))
    name, subset = image.get("name", ""), image.get("subset", "")
    picture = folder.find_picture(f"{subset}/{name}", path) or folder.require_picture(path, name)
    tags = defect_tags(tag.get("label", "") for tag in image.findall("tag"))
    return Record(picture, split_named(subset) or folder.split_by(path, picture), labels, path, size, tags=tags)


def _label(shape: Element) -> Label:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    angle = number(shape.get("rotation", "0"))
    if shape.tag == "box":
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
        box = around_rectangle((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, angle)
    elif shape.tag == "ellipse":
        box = around_ellipse(*values("cx", "cy", "rx", "ry"), angle)  # type: ignore[call-arg]
    elif shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        box = [left, top, left + width, top + height]
    elif shape.tag in ("polygon", "polyline", "points"):
        box = around_points([float(each) for each in shape.get("points", "").replace(";", ",").split(",")])
    else:
        raise ValueError(f"a <{shape.tag}> cannot become a box; draw it as a box or a polygon")
    return shape.get("label", "").strip(), box
