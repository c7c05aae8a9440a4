"""From the records of a format's reader to a `Dataset`: each record is checked against its picture."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Flags, Floats
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.datasets.dataset import Dataset, IgnoredRegion, Sample
from flawlens.datasets.embedded_images import picture_file
from flawlens.datasets.naming_conventions import IGNORE, nfc
from flawlens.datasets.problem_log import Problems
from flawlens.media.decoding import header, pages_of, picture_size

OVERHANG = 1.5  # pixels outside the picture. Less is rounding, or counting from 1

Label = tuple[str, Sequence[float]]  # a class name and its xyxy box


@dataclass(frozen=True)
class Record:
    """What a label file says about one picture, before any check."""

    picture: Path
    split: str
    labels: Sequence[Label] = ()
    source: Path | None = None  # the label file, for messages
    stated_size: tuple[float, float] | None = None  # the width and height that the label file gives
    normalised: bool = False  # the boxes are fractions of the width and height
    ignored: Sequence[Label] = ()  # regions that are ignored for their own class
    tags: Sequence[str] = ()  # words for the whole picture, other than those that say it is clean
    drawn_upright: bool = False  # the tool is known to show a photo after its EXIF rotation
    places: Sequence[str] = ()  # of each of `shapes` in the label file, such as "line 3"
    incomplete: bool = False  # some of its shapes could not be read, which is logged as fatal

    @property
    def shapes(self) -> list[Label]:
        """The labels, and then the ignored regions."""
        return [*self.labels, *self.ignored]

    def place_of(self, row: int) -> str:
        """Where in the label file the shape in this `row` of `shapes` is."""
        return self.places[row] if self.places else f"box {row + 1}"


def build_dataset(
    root: Path, format_name: str, records: Sequence[Record], problems: Problems, classes: Sequence[str] = ()
) -> Dataset:
    """The data set of `records`, found below `root`. What is wrong with a record goes into `problems`.

    The class ids follow the order of `classes`. Other classes come after those, sorted by name.
    """
    labelled = sorted({name for record in records for name, _ in record.shapes})
    by_nfc: dict[str, str] = {}  # of two spellings of one name, the first counts
    for name in [*classes, *labelled]:
        if name and name != IGNORE:
            by_nfc.setdefault(nfc(name), name)
    names, ids = list(by_nfc.values()), {name: index for index, name in enumerate(by_nfc)}
    splits: dict[str, list[Sample]] = {}
    unreadable: dict[str, list[Sample]] = {}
    mislabelled: dict[str, list[Sample]] = {}
    _warn_of_unlabelled(records, problems)
    for record in records:
        own = Problems()
        with own.catching(record.source or record.picture):
            try:
                sample = _sample(record, ids, names, own)
            except UnreadablePictureError:
                unreadable.setdefault(record.split, []).append(_unreadable_sample(record, ids, names))
                raise
            is_usable = not (record.incomplete or any(problem.fatal for problem in own))
            (splits if is_usable else mislabelled).setdefault(record.split, []).append(sample)
        problems += own
    if not splits and not problems:
        raise FlawlensError(f"There are no pictures in {root}.")
    return Dataset(root, format_name, names, splits, problems, unreadable=unreadable, mislabelled=mislabelled)


def _warn_of_unlabelled(records: Sequence[Record], problems: Problems) -> None:
    faulty = problems.fatal_stems()
    for picture in dict.fromkeys(record.picture for record in records if record.source is None):
        if picture.stem not in faulty:
            message = f"{picture} has no label file, so it counts as clean. Label it if it is not."
            problems.add("no_label_file", picture, message)


def _unreadable_sample(record: Record, ids: Mapping[str, int], classes: list[str]) -> Sample:
    """A sample of one pixel, which each of its shapes fills."""
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(record.shapes), 1))
    return _with_boxes(record, boxes, _named(record), (1, 1), ids, classes)


def _named(record: Record) -> Flags:
    return np.array([bool(name) for name, _ in record.shapes], bool)


def _log_shapes(record: Record, rows: Flags, kind: str, words: str, problems: Problems, *, fatal: bool = True) -> None:
    """One problem for each shape of `record` that `rows` marks. `words` follow the shape's file and place."""
    for row in np.flatnonzero(rows).tolist():
        message = f"{record.source}, {record.place_of(row)}, {words}"
        problems.add(kind, record.source or record.picture, message, fatal=fatal)


def _sample(record: Record, ids: Mapping[str, int], classes: list[str], problems: Problems) -> Sample:
    """Shapes that cannot be used are logged as fatal, and are left out."""
    named = _named(record)
    words = f"has a box of {record.picture.name} without a class name. Give it one."
    _log_shapes(record, ~named, "unreadable_labels", words, problems)
    with picture_file(record.picture) as file:
        size, pages = picture_size(file), pages_of(file)
    if len(pages) > 1:
        message = f"Only the first page of {record.picture} is used. Save each alone."
        problems.add("several_pages", record.picture, message)
    if reason := _why_wrong_size(record, size):
        problems.add("wrong_size", record.source or record.picture, reason, fatal=True)
        return Sample(record.picture, *size, Detections.none(classes))  # its boxes say nothing of this picture
    boxes, inside = _checked_boxes(record, size, problems)
    sample = _with_boxes(record, boxes, named & inside, size, ids, classes)
    if sample.defective is None and record.tags:
        message = (
            f"{record.picture} is tagged {record.tags[0]!r} but has no shape, so it is ignored: it counts neither as "
            "clean nor as defective. Draw its defects, or make `ok` its only tag."
        )
        problems.add("only_tagged", record.picture, message)
    elif sample.ignored:
        message = (
            f"{record.picture} has ignored regions. They are not taught or scored, and it does not count as clean."
        )
        problems.add("ignored_region", record.picture, message)
    return sample


def is_stored_size(picture: Path, size: tuple[float, float]) -> bool:
    """Whether `size` is the (width, height) of `picture` before an EXIF rotation that swaps its sides."""
    with suppress(UnreadablePictureError), picture_file(picture) as file, header(file) as image:
        return size == image.size != picture_size(file)
    return False


def _why_wrong_size(record: Record, size: tuple[int, int]) -> str | None:
    """Some tools state the stored size of a rotated photo, and give upright boxes. Others give stored boxes too."""
    stated = record.stated_size
    if not (record.shapes and stated and all(stated) and stated != size):
        return None
    cause = f"{record.source} labels a picture of {stated[0]:g}x{stated[1]:g}, but {record.picture.name} is "
    cause += f"{size[0]}x{size[1]}"
    if not is_stored_size(record.picture, stated):
        return f"{cause}. It was resized or turned after labelling: use the original, or label it again."
    reach = np.max([box[2:] for _, box in record.shapes], axis=0) - OVERHANG
    if (reach > size).any() or ((reach <= stated).all() and not record.drawn_upright):
        return (
            f"{cause} after its EXIF rotation, and its boxes may have been drawn before that. If so, remove the "
            "photo's rotation tag. If they were drawn on the upright photo, swap the stated width and height."
        )
    return None


def _with_boxes(
    record: Record, boxes: Floats, usable: Flags, size: tuple[int, int], ids: Mapping[str, int], classes: list[str]
) -> Sample:
    """`boxes` [N, 4] are those of `record.shapes`, in pixels. Only those that are `usable` [N] are kept."""
    names, rows = [name for name, _ in record.shapes], np.flatnonzero(usable).tolist()
    defects = [row for row in rows if row < len(record.labels) and names[row] != IGNORE]
    others = sorted(set(rows).difference(defects))
    ignored = [IgnoredRegion(boxes[row], None if names[row] == IGNORE else names[row]) for row in others]
    if record.tags and not defects:  # the tag may name a defect, which could be anywhere
        ignored = [IgnoredRegion(np.array([0, 0, *size], np.float32))]
    labels = Detections.labels(boxes[defects], np.array([ids[nfc(names[row])] for row in defects], np.int64), classes)
    return Sample(record.picture, *size, labels, ignored, record.source, list(map(record.place_of, defects)))


def _checked_boxes(record: Record, size: tuple[int, int], problems: Problems) -> tuple[Floats, Flags]:
    """The boxes [N, 4] of `record.shapes` in pixels, clipped to the picture; and whether each lies in it at all."""
    name = record.picture.name
    stated_boxes = np.array([box for _, box in record.shapes], np.float64).reshape(-1, 4)
    absurd = ~np.asarray((np.abs(stated_boxes) < 1e12).all(axis=1))
    words = f"has a box of {name} with a value that is not a number, or absurd."
    _log_shapes(record, absurd, "unreadable_labels", words, problems)
    stated_boxes[absurd] = 0
    in_pixels = stated_boxes * (*size, *size) if record.normalised else stated_boxes
    corners = np.sort(in_pixels.reshape(-1, 2, 2), axis=1)
    low, high, limit = corners[:, 0], corners[:, 1], np.array(size, np.float64)
    outside = np.asarray(((low > limit) | (high < 0)).any(axis=1))
    words = f"has a box outside {name} ({size[0]}x{size[1]}). Correct or remove it."
    _log_shapes(record, outside, "box_outside", words, problems)
    overhangs = ((low < -OVERHANG) | (high > limit + OVERHANG)).any(axis=1) & ~outside
    words = f"has a box that overhangs {name}. It is cut to the picture."
    _log_shapes(record, overhangs, "clipped_box", words, problems, fatal=False)
    # A point, or a line along an axis, still marks a defect: it becomes one pixel wide.
    low = np.clip(low, 0, limit - 1)
    high = np.clip(high, low + 1, limit)
    return np.hstack([low, high]).astype(np.float32), ~(absurd | outside)
