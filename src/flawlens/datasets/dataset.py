"""`Dataset` and `Sample`: labelled pictures, in the same form for every label format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Floats, Ints, Pixels
from flawlens.core.boxes import area
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.datasets.embedded_images import picture_file
from flawlens.datasets.naming_conventions import nfc, split_named
from flawlens.datasets.problem_log import Problem
from flawlens.media.decoding import read_image


@dataclass(frozen=True, eq=False)
class IgnoredRegion:
    """A region whose defects are not labelled one by one. A detection in it is neither right nor wrong."""

    box: Floats  # [4], xyxy in pixels
    class_name: str | None = None  # None for every class

    def covers_class(self, name: str) -> bool:
        """Whether the region is ignored for the class `name`."""
        return self.class_name is None or nfc(self.class_name) == nfc(name)


@dataclass(frozen=True, eq=False)
class Sample:
    """A picture file, its upright size in pixels, and its labels."""

    path: Path
    width: int
    height: int
    labels: Detections  # in pixels of the upright picture; their names are Dataset.classes
    ignored: Sequence[IgnoredRegion] = ()
    source: Path | None = None  # the label file, for messages
    places: Sequence[str] = ()  # of each label in that file, such as "line 3"

    @property
    def is_clean(self) -> bool:
        """Whether it shows a good part: no labels and no ignored regions."""
        return not (len(self.labels) or self.ignored)

    @property
    def defective(self) -> bool | None:
        """Whether it has labels. None if it has only ignored regions, which may hide a defect."""
        if len(self.labels):
            return True
        return None if self.ignored else False

    @property
    def is_wholly_ignored(self) -> bool:
        """Whether it has no labels, and one ignored region covers it."""
        return not len(self.labels) and any(area(each.box) >= self.width * self.height for each in self.ignored)

    @property
    def long_side(self) -> int:
        """In pixels."""
        return max(self.width, self.height)

    def ignored_boxes(self, classes: Sequence[str]) -> tuple[Floats, Ints]:
        """The boxes [N, 4] and class ids [N] of the ignored regions, once for each of `classes` that they cover."""
        pairs = [
            (each.box, index) for each in self.ignored for index, name in enumerate(classes) if each.covers_class(name)
        ]
        return np.array([box for box, _ in pairs]).reshape(-1, 4), np.array([index for _, index in pairs], np.int64)

    def read(self) -> Pixels:
        """Decode the picture to upright 8-bit RGB."""
        with picture_file(self.path) as file:
            pixels = read_image(file)
        if pixels.shape[:2] != (self.height, self.width):
            raise FlawlensError(f"The header of {self.path} disagrees with its pixels on its size. Save it again.")
        return pixels


@dataclass(frozen=True)
class Dataset:
    """The samples below the folder `root`, by split, and the problems that were found in them."""

    root: Path
    format: str
    classes: list[str]
    splits: Mapping[str, list[Sample]]
    problems: Sequence[Problem] = ()
    copies: Sequence[tuple[Path, Path]] = ()  # pairs of near-duplicates; `audit` finds them
    unreadable: Mapping[str, list[Sample]] = field(default_factory=dict)  # by split; their size is unknown
    mislabelled: Mapping[str, list[Sample]] = field(default_factory=dict)  # by split; their bad labels are left out

    @cached_property
    def samples(self) -> list[Sample]:
        """The samples of all splits, each picture once."""
        return list({sample.path: sample for samples in self.splits.values() for sample in samples}.values())

    def name_of(self, path: Path) -> str:
        """`path` relative to the root, for messages."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def split(self, name: str) -> list[Sample]:
        """The samples of the split `name`, in any usual spelling. A missing split is refused."""
        if (key := split_named(name) or name) not in self.splits:
            raise FlawlensError(f"{self.root} has no split {name!r}. It has: {', '.join(self.splits)}.")
        return self.splits[key]
