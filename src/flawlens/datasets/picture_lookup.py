"""The files of a data set's folder, and finding the picture that a label file refers to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_limited
from flawlens.datasets.dataset_builder import Record
from flawlens.datasets.naming_conventions import (
    CLEAN_FOLDERS,
    PICTURE_FOLDERS,
    UNSPLIT,
    nfc,
    spellings,
    split_in_name,
    split_of_folder,
)
from flawlens.datasets.problem_log import DataError, Problems
from flawlens.media.find_inputs import is_picture, walk

MANY_CANDIDATES = 16  # pictures with one stem; more are narrowed down by folder, which keeps the search linear
_LABEL_PATTERNS = {
    ".txt": rb"\A\W*\d+[\s;,]+-?[\d.,]+[\s;,]+-?[\d.]",
    ".xml": rb"<bndbox",
    ".json": rb'"shapes"\s*:\s*\[\s*{|"coordinates"\s*:\s*{',  # LabelMe's, or the CreateML that LabelImg writes
}
_NOT_PHOTOS = re.compile(r"(masks?|overlays?|segmentation(class|object)?|thumb(nail)?s?)", re.IGNORECASE)


class Folder:
    """All files below `root`, and the problems found so far. `index` is the index file, if the user named one."""

    def __init__(self, root: Path, index: Path | None = None) -> None:
        self.root, self.index = root, index
        self.problems = Problems()
        self.files = [path for path in walk(root) if path.is_file() or is_picture(path)]
        self.pictures = [path for path in self.files if is_picture(path)]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for picture in self.pictures:
            stem = nfc(picture.stem).casefold()
            for key in [stem, *(f"{name}/{stem}" for name in self._parts(picture)[:-1])]:
                self._by_stem[key].append(picture)
        self._picture_folders = {nfc(picture.parent.name) for picture in self.pictures if picture.parent != root}
        self._suffixes_by_folder = {(path.parent, path.suffix.lower()) for path in self.files}

    @cached_property
    def by_upload_name(self) -> dict[str, str]:
        """The pictures' file names, keyed by the name that a web server gives each one on upload."""
        return {
            re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_")): path.name
            for path in self.pictures
            for name in spellings(path.name)
        }

    def _parts(self, path: Path) -> list[str]:
        return [nfc(part) for part in path.relative_to(self.root).parts]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The files that end in one of the lower-case `suffixes`."""
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def indexes(self, is_index: Callable[[Path], bool]) -> list[Path]:
        """The index file that the user named, or else all files that pass `is_index`."""
        return [self.index] if self.index else list(filter(is_index, self.files))

    def split_of(self, path: Path) -> str:
        """The split that the folders of `path` name, such as `valid` or `train2017`; else UNSPLIT."""
        folders = reversed(path.relative_to(self.root).parts[:-1])
        return next(filter(None, map(split_of_folder, folders)), UNSPLIT)

    def split_of_listed(self, index: Path, picture: Path) -> str:
        """The split of a `picture` in `index`. `fatigue_test.json` names a split only beside a `train` or a `val`."""
        named = split_in_name(index.stem)
        if named == "test" and not split_of_folder(index.stem) and not self._has_training_index:
            named = None
        stated = named or self.split_of(index)
        return self.split_of(picture) if stated == UNSPLIT else stated

    @cached_property
    def _has_training_index(self) -> bool:
        return any(split_in_name(path.stem) in ("train", "val") for path in self.with_suffix(".json", ".xml"))

    def find_picture(self, name: str, near: Path) -> Path | None:
        """The picture that the label file `near` calls `name`, or None.

        Names often have the folders of another computer, or the wrong suffix, so the stem decides. Of several pictures
        with that stem, the one whose folders best match `name` and `near` wins. A tie is refused.
        """
        named = PureWindowsPath(nfc(name))  # takes both kinds of slash
        stem = (named.stem if is_picture(Path(named.name)) else named.name).casefold()
        candidates = self._by_stem.get(stem, [])
        if len(candidates) > MANY_CANDIDATES:  # such as part1/top.jpg, part2/top.jpg and so on
            in_folders = (self._by_stem.get(f"{each}/{stem}") for each in [*named.parts[:-1], *self._parts(near)[:-1]])
            candidates = min(filter(None, in_folders), key=len, default=candidates)
        split = self.split_of(near)
        candidates = [path for path in candidates if split == UNSPLIT or self.split_of(path) in (split, UNSPLIT)]
        # If the named folder is here, the picture must be in it. Otherwise, it must not be in a folder of masks.
        if (home := named.parent.name) in self._picture_folders and not split_of_folder(home):
            candidates = [path for path in candidates if home in self._parts(path)]
        elif len(self._picture_folders) > 1:
            candidates = [
                path for path in candidates if path.parent == near.parent or not _NOT_PHOTOS.fullmatch(path.parent.name)
            ]
        if len(candidates) <= 1:
            return candidates[0] if candidates else None

        def rank(picture: Path) -> tuple[bool, int, int, bool, bool, int]:
            folders = set(self._parts(picture)[:-1])
            beside = set(self._parts(near)[:-1])
            same_split = self.split_of(picture) == (split_in_name(near.stem) or split)
            same_name = nfc(picture.name) == named.name
            usual_place = any(name.lower() in PICTURE_FOLDERS for name in folders)  # and not that of its mask
            shared = len(folders & set(named.parts)), len(folders & beside)
            return same_split, *shared, same_name, usual_place, -len(folders - beside)

        best, second = sorted(candidates, key=rank, reverse=True)[:2]
        if rank(best) == rank(second):
            raise FlawlensError(f"{near} could label either {best} or {second}. Rename or move one of them.")
        return best

    def require_picture(self, near: Path, name: str) -> Path:
        """As `find_picture`, but a missing picture is refused."""
        if picture := self.find_picture(name, near):
            return picture
        raise DataError(
            "missing_picture",
            f"{near} names the picture {name!r}, which is not in {self.root}. "
            "Copy the pictures into that folder, or remove these labels.",
        )

    def picture_of(self, label_file: Path, stated_name: str) -> Path:
        """The picture of `label_file`: by the file's own name, or else by `stated_name`, which may be out of date."""
        agree = nfc(PureWindowsPath(stated_name).stem) == nfc(label_file.stem)
        own_name = stated_name if agree and is_picture(Path(stated_name)) else f"{label_file.stem}.jpg"
        found = (self.find_picture(name, label_file) for name in (own_name, f"{label_file.stem}.jpg"))
        picture = next(filter(None, found), None) or self.require_picture(label_file, stated_name or own_name)
        if (
            picture.parent != label_file.parent
            and (picture.parent, label_file.suffix.lower()) in self._suffixes_by_folder
        ):
            raise FlawlensError(
                f"{label_file} has no picture beside it, and the folder of {picture} has labels of its own. "
                "Add the picture, or move or remove the label file."
            )
        return picture

    def with_clean_pictures(self, records: Sequence[Record]) -> list[Record]:
        """`records`, and the pictures with no label file, for tools that write no file for a clean picture.

        Such a picture counts only beside labelled pictures, or in one of CLEAN_FOLDERS. Any other folder may hold
        masks, overlays or photos that nobody has looked at.
        """
        records = one_per_picture(records, self.problems)
        labelled, homes = {record.picture for record in records}, {record.picture.parent for record in records}
        faulty = self.problems.fatal_stems()
        clean = [
            Record(picture, self.split_of(picture))
            for picture in self.pictures
            if picture not in labelled
            and picture.stem not in faulty
            and (picture.parent in homes or picture.parent.name.lower() in CLEAN_FOLDERS)
        ]
        return sorted([*records, *clean], key=lambda record: record.picture)


def has_labels(path: Path) -> bool:
    """Whether the file `path` looks like one picture's labels, in any format, with at least one defect."""
    pattern = _LABEL_PATTERNS.get(path.suffix.lower())
    return pattern is not None and re.search(pattern, read_limited(path)) is not None


def one_per_picture(records: Iterable[Record], problems: Problems) -> list[Record]:
    """The first of `records` for each picture and split. A second one is a fatal problem."""
    kept: dict[tuple[Path, str], Record] = {}
    for record in records:
        if (other := kept.setdefault((record.picture, record.split), record)) is not record:
            message = f"Both {other.source} and {record.source} label {record.picture}. Remove one of them."
            problems.add("labelled_twice", record.picture, message, fatal=True)
    return list(kept.values())
