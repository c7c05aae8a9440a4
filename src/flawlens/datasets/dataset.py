"""A set of labelled pictures, whatever format it was read from."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Floats, Ints, Pixels
from flawlens.core.boxes import area
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.datasets.embedded_images import picture_file
from flawlens.datasets.problem_log import DataError, Problem, Problems
from flawlens.datasets.unicode_names import nfc
from flawlens.media.decoding import header, pages_of, picture_size, read_image

UNSPLIT = "all"  # the split of pictures that belong to none
_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
OVERHANG = 1.5  # pixels. Less is rounding, or counting from 1
IGNORE = "__ignore__"  # LabelMe's name for a region that counts for no class

Label = tuple[str, Sequence[float]]  # a class name and its box


def split_named(word: str) -> str | None:
    """`train`, `val` or `test`, if the word is one of the usual spellings."""
    return _SPLIT_NAMES.get(word.lower())


@dataclass(frozen=True, eq=False)
class IgnoredRegion:
    """A place whose defects are not labelled one by one. A detection in it is neither right nor wrong."""

    box: Floats  # [4]
    class_name: str | None = None  # None for every class

    def covers_class(self, name: str) -> bool:
        return self.class_name is None or nfc(self.class_name) == nfc(name)


@dataclass(frozen=True, eq=False)
class Sample:
    """A picture and its defects."""

    path: Path
    width: int
    height: int
    labels: Detections  # in pixels of the upright picture; their names are Dataset.classes
    ignored: Sequence[IgnoredRegion] = ()

    @property
    def is_clean(self) -> bool:
        return not (len(self.labels) or self.ignored)

    @property
    def defective(self) -> bool | None:
        """None if it has only ignored regions: they may hide a defect, so it is not known to be a good part."""
        return True if len(self.labels) else None if self.ignored else False

    @property
    def is_wholly_ignored(self) -> bool:
        return not len(self.labels) and any(area(each.box) >= self.width * self.height for each in self.ignored)

    @property
    def long_side(self) -> int:
        return max(self.width, self.height)

    def ignored_boxes(self, classes: Sequence[str]) -> tuple[Floats, Ints]:
        """The boxes [N, 4] and class ids [N] of the ignored regions, once for each of these classes that they cover."""
        pairs = [
            (each.box, index) for each in self.ignored for index, name in enumerate(classes) if each.covers_class(name)
        ]
        return np.array([box for box, _ in pairs]).reshape(-1, 4), np.array([index for _, index in pairs], np.int64)

    def read(self) -> Pixels:
        with picture_file(self.path) as file:
            pixels = read_image(file)
        if pixels.shape[:2] != (self.height, self.width):
            raise FlawlensError(f"The header of {self.path} disagrees with its pixels on its size. Save it again.")
        return pixels


@dataclass(frozen=True)
class Dataset:
    root: Path
    format: str
    classes: list[str]
    splits: Mapping[str, list[Sample]]
    problems: Sequence[Problem] = ()
    copies: Sequence[tuple[Path, Path]] = ()  # pairs of pictures; `audit` finds them
    unreadable: Mapping[str, list[Sample]] = field(default_factory=dict)  # by split; their size is unknown

    @cached_property
    def samples(self) -> list[Sample]:
        """Each picture once."""
        return list({sample.path: sample for samples in self.splits.values() for sample in samples}.values())

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def split(self, name: str) -> list[Sample]:
        if (key := split_named(name) or name) not in self.splits:
            raise FlawlensError(f"{self.root} has no split {name!r}. It has: {', '.join(self.splits)}.")
        return self.splits[key]


@dataclass(frozen=True)
class Record:
    """What a format's reader knows about one picture, before it is checked."""

    picture: Path
    split: str
    labels: Sequence[Label] = ()
    source: Path | None = None  # the label file, for messages
    stated_size: tuple[float, float] | None = None  # the width and height that the label file gives
    normalised: bool = False  # the boxes are fractions of the width and height
    ignored: Sequence[Label] = ()  # regions that are ignored for their own class
    tags: Sequence[str] = ()  # words for the whole picture, other than those that say it is clean
    drawn_upright: bool = False  # the tool is known to show a photo after its EXIF rotation


def assemble(
    root: Path, format_name: str, records: Iterable[Record], classes: Sequence[str] | None, problems: Problems
) -> Dataset:
    """Check the records against their pictures. Classes that are not in the list follow it, sorted by name."""
    records = list(records)
    named = sorted({name for record in records for name, _ in (*record.labels, *record.ignored)})
    names = [name for name in [*(classes or []), *named] if name and name != IGNORE]
    spelt: dict[str, str] = {}
    for name in names:
        spelt.setdefault(nfc(name), name)
    ids = {name: list(spelt).index(nfc(name)) for name in names}
    names = list(spelt.values())
    splits: dict[str, list[Sample]] = {}
    unreadable: dict[str, list[Sample]] = {}
    for record in records:
        with problems.noting(record.source or record.picture):
            try:
                sample = _sample(record, ids, names, problems)
            except UnreadablePictureError:
                unreadable.setdefault(record.split, []).append(_unreadable_sample(record, ids, names))
                raise
            splits.setdefault(record.split, []).append(sample)
    if not splits and not problems:
        raise FlawlensError(f"There are no pictures in {root}.")
    return Dataset(root, format_name, names, splits, problems, unreadable=unreadable)


def _unreadable_sample(record: Record, ids: Mapping[str, int], classes: list[str]) -> Sample:
    """One pixel, which each of its shapes fills."""
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(record.labels) + len(record.ignored), 1))
    return _with_boxes(record, boxes, (1, 1), ids, classes)


def _sample(record: Record, ids: Mapping[str, int], classes: list[str], problems: Problems) -> Sample:
    shapes = [*record.labels, *record.ignored]
    if any(not name for name, _ in shapes):
        raise FlawlensError(f"{record.source} has a box of {record.picture.name} without a class name. Give it one.")
    with picture_file(record.picture) as file:
        size, pages = picture_size(file), pages_of(file)
    if len(pages) > 1:
        problems.note(
            "several_pages", record.picture, f"Only the first page of {record.picture} is used. Save each alone."
        )
    if shapes and record.stated_size and all(record.stated_size) and record.stated_size != size:
        _check_other_size(record, record.stated_size, size)
    sample = _with_boxes(record, _checked_boxes(record, size, problems), size, ids, classes)
    if sample.defective is None and record.tags:
        message = (
            f"{record.picture} is tagged {record.tags[0]!r} but has no shape, so it is ignored: it counts neither as "
            "clean nor as defective. Draw its defects, or make `ok` its only tag."
        )
        problems.note("only_tagged", record.picture, message)
    elif sample.ignored:
        message = (
            f"{record.picture} has ignored regions. They are not taught or scored, and it does not count as clean."
        )
        problems.note("ignored_region", record.picture, message)
    return sample


def is_stored_size(picture: Path, size: tuple[float, float]) -> bool:
    """Whether this is the size before an EXIF rotation that swaps the picture's sides."""
    with suppress(UnreadablePictureError), picture_file(picture) as file, header(file) as image:
        return size == image.size != picture_size(file)
    return False


def _check_other_size(record: Record, stated: tuple[float, float], size: tuple[int, int]) -> None:
    """Some tools state the stored size of a rotated photo, and give upright boxes. Others give stored boxes too."""
    cause = f"{record.source} labels a picture of {stated[0]:g}x{stated[1]:g}, but {record.picture.name} is "
    cause += f"{size[0]}x{size[1]}"
    if not is_stored_size(record.picture, stated):
        advice = "It was resized or turned after labelling: use the original, or label it again."
        raise DataError("wrong_size", f"{cause}. {advice}")
    reach = np.max([box[2:] for _, box in (*record.labels, *record.ignored)], axis=0) - OVERHANG
    if (reach > size).any() or ((reach <= stated).all() and not record.drawn_upright):
        raise DataError(
            "wrong_size",
            f"{cause} after its EXIF rotation, and its boxes may have been drawn before that. If so, remove the "
            "photo's rotation tag. If they were drawn on the upright photo, swap the stated width and height.",
        )


def _with_boxes(
    record: Record, boxes: Floats, size: tuple[int, int], ids: Mapping[str, int], classes: list[str]
) -> Sample:
    """`boxes` are those of the record's labels, and then those of its ignored regions."""
    names = [name for name, _ in (*record.labels, *record.ignored)]
    defects = [row for row, (name, _) in enumerate(record.labels) if name != IGNORE]
    others = sorted(set(range(len(names))).difference(defects))
    ignored = [IgnoredRegion(boxes[row], None if names[row] == IGNORE else names[row]) for row in others]
    if record.tags and not defects:  # the tag may name a defect, which could be anywhere
        ignored = [IgnoredRegion(np.array([0, 0, *size], np.float32))]
    class_id = np.array([ids[names[row]] for row in defects], np.int64)
    return Sample(record.picture, *size, Detections.labels(boxes[defects], class_id, classes), ignored)


def _checked_boxes(record: Record, size: tuple[int, int], problems: Problems) -> Floats:
    """Those of the labels and then of the ignored regions, in pixels, and cut to the picture."""
    width, height = size
    frame = np.array([width, height, width, height], np.float64)
    stated_boxes = np.array([box for _, box in (*record.labels, *record.ignored)], np.float64).reshape(-1, 4)
    if not (np.abs(stated_boxes) < 1e12).all():
        raise FlawlensError(
            f"{record.source} has a box of {record.picture.name} with a value that is not a number, or absurd."
        )
    corners = np.sort((stated_boxes * frame if record.normalised else stated_boxes).reshape(-1, 2, 2), axis=1)
    low, high = corners[:, 0], corners[:, 1]
    if (outside := ((low > frame[:2]) | (high < 0)).any(axis=1)).any():
        raise DataError(
            "box_outside",
            f"{record.source} has a box outside {record.picture.name} ({width}x{height}): "
            f"{corners[outside][0].ravel().round().tolist()}. Correct or remove it.",
        )
    if (low < -OVERHANG).any() or (high > frame[:2] + OVERHANG).any():
        message = f"{record.source} has a box that overhangs {record.picture.name}. It is cut to the picture."
        problems.note("clipped_box", record.source or record.picture, message)
    # A point, or a line along an axis, still marks a defect: it becomes one pixel wide.
    low = np.clip(low, 0, frame[:2] - 1)
    high = np.clip(high, low + 1, frame[:2])
    return np.hstack([low, high]).astype(np.float32)
