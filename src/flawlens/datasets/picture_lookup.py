"""The files of a data set, and the ways in which label files point at pictures."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_limited
from flawlens.datasets.dataset import UNSPLIT, Record, split_named
from flawlens.datasets.problem_log import DataError, Problems
from flawlens.datasets.unicode_names import nfc, spellings
from flawlens.media.find_inputs import UNDECODED_SUFFIXES, is_picture, walk

MANY_NAMESAKES = 16
PICTURE_FOLDERS = ("images", "jpegimages")
_CLEAN = (
    "clean good ok normal sound negative negatives background backgrounds no_defect no-defect defect_free defect-free"
)
CLEAN_FOLDERS = frozenset(_CLEAN.split())
_CLEAN_TAGS = CLEAN_FOLDERS | {"pass", "passed", "passes", "none"}
_BESIDE_A_SPLIT = frozenset(
    {"obj", "data", "set", "split", "img", "imgs", "image", "images", "labels", "annotations", "instances"}
)
_LABEL_PATTERNS = {
    ".txt": rb"\A\W*\d+[\s;,]+-?[\d.,]+[\s;,]+-?[\d.]",
    ".xml": rb"<bndbox",
    ".json": rb'"shapes"\s*:\s*\[\s*{|"coordinates"\s*:\s*{',  # LabelMe's, or the CreateML that LabelImg writes
}
_NOT_PHOTOS = re.compile(r"(masks?|overlays?|segmentation(class|object)?|thumb(nail)?s?)", re.IGNORECASE)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.problems = Problems()
        self.files = [path for path in walk(root) if path.is_file() or is_picture(path)]
        self.undecoded = [path for path in self.files if path.suffix.lower() in UNDECODED_SUFFIXES]
        self.pictures = [path for path in self.files if is_picture(path)]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for picture in self.pictures:
            *folders, _ = self._parts(picture)
            self._by_stem[stem := nfc(picture.stem).casefold()].append(picture)
            for name in folders:
                self._by_stem[f"{name}/{stem}"].append(picture)
        self._homes = {nfc(picture.parent.name) for picture in self.pictures if picture.parent != root}
        self._kinds = {(path.parent, path.suffix.lower()) for path in self.files}

    @cached_property
    def by_cleaned_name(self) -> dict[str, str]:
        """The pictures' names, by those that a web server gives them on uploading."""
        return {
            re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_")): path.name
            for path in self.pictures
            for name in spellings(path.name)
        }

    def _parts(self, path: Path) -> list[str]:
        return [nfc(part) for part in path.relative_to(self.root).parts]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def split_of(self, path: Path) -> str:
        """The split that the names of a file's folders give it, such as `valid` or `train2017`."""
        return next(filter(None, map(split_of_folder, reversed(path.relative_to(self.root).parts[:-1]))), UNSPLIT)

    def split_by(self, index: Path, picture: Path) -> str:
        """The split of a picture that an index lists. `fatigue_test.json` names one only beside a `train` or `val`."""
        named = split_in(index.stem)
        if named == "test" and not split_of_folder(index.stem) and not self._has_training_index:
            named = None
        stated = named or self.split_of(index)
        return self.split_of(picture) if stated == UNSPLIT else stated

    @cached_property
    def _has_training_index(self) -> bool:
        return any(split_in(path.stem) in ("train", "val") for path in self.with_suffix(".json", ".xml"))

    def find_picture(self, name: str, near: Path) -> Path | None:
        """The picture that the label file `near` calls `name`.

        Names often carry the folders of another computer, or the wrong extension, so the stem decides. Among
        pictures with one stem, the one whose folders are most like those of the name and of the label file wins.
        """
        named = PureWindowsPath(nfc(name))  # takes both kinds of slash
        stem = (named.stem if is_picture(Path(named.name)) else named.name).casefold()
        candidates = self._by_stem.get(stem, [])
        if len(candidates) > MANY_NAMESAKES:  # part1/top.jpg, part2/top.jpg and so on: keep the search linear
            hints = [*named.parts[:-1], *self._parts(near)[:-1]]
            candidates = min(
                filter(None, (self._by_stem.get(f"{hint}/{stem}") for hint in hints)), key=len, default=candidates
            )
        split = self.split_of(near)
        candidates = [path for path in candidates if split == UNSPLIT or self.split_of(path) in (split, UNSPLIT)]
        # A namesake in a folder of masks is another picture. So is one elsewhere, if the named folder is here.
        if (home := named.parent.name) in self._homes and not split_of_folder(home):
            candidates = [path for path in candidates if home in self._parts(path)]
        elif len(self._homes) > 1:
            candidates = [
                path for path in candidates if path.parent == near.parent or not _NOT_PHOTOS.fullmatch(path.parent.name)
            ]
        if len(candidates) <= 1:
            return candidates[0] if candidates else None

        def likeness(picture: Path) -> tuple[bool, int, int, bool, bool, int]:
            folders = set(self._parts(picture)[:-1])
            beside = set(self._parts(near)[:-1])
            same_split = self.split_of(picture) == (split_in(near.stem) or split)
            same_name = nfc(picture.name) == named.name
            usual_place = any(name.lower() in PICTURE_FOLDERS for name in folders)  # and not that of its mask
            shared = len(folders & set(named.parts)), len(folders & beside)
            return same_split, *shared, same_name, usual_place, -len(folders - beside)

        best, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise FlawlensError(f"{near} could label either {best} or {second}. Rename or move one of them.")
        return best

    def require_picture(self, near: Path, name: str) -> Path:
        if picture := self.find_picture(name, near):
            return picture
        raise DataError(
            "missing_picture",
            f"{near} names the picture {name!r}, which is not in {self.root}. "
            "Copy the pictures into that folder, or remove these labels.",
        )

    def picture_of(self, label_file: Path, stated_name: str) -> Path:
        """The picture of a label file. The name stated inside goes stale on renaming, so its own comes first."""
        agree = nfc(PureWindowsPath(stated_name).stem) == nfc(label_file.stem)
        own_name = stated_name if agree and is_picture(Path(stated_name)) else f"{label_file.stem}.jpg"
        found = (self.find_picture(name, label_file) for name in (own_name, f"{label_file.stem}.jpg"))
        picture = next(filter(None, found), None) or self.require_picture(label_file, stated_name or own_name)
        if picture.parent != label_file.parent and (picture.parent, label_file.suffix.lower()) in self._kinds:
            raise FlawlensError(
                f"{label_file} has no picture beside it, and the folder of {picture} has labels of its own. "
                "Add the picture, or move or remove the label file."
            )
        return picture

    def with_clean_pictures(self, records: Sequence[Record]) -> list[Record]:
        """Add the pictures that have no label file, for formats whose tools write none for a clean picture.

        They count if they lie beside labelled pictures or in a folder named for being clean. Any other
        folder may hold masks, overlays or photos that nobody has looked at.
        """
        records = one_each(records, self.problems)
        labelled, homes = {record.picture for record in records}, {record.picture.parent for record in records}
        faulty = {Path(problem.path).stem for problem in self.problems if problem.fatal}
        clean = [
            Record(picture, self.split_of(picture))
            for picture in self.pictures
            if picture not in labelled
            and picture.stem not in faulty
            and (picture.parent in homes or picture.parent.name.lower() in CLEAN_FOLDERS)
        ]
        self.note_clean(clean)
        return sorted([*records, *clean], key=lambda record: record.picture)

    def note_clean(self, records: Sequence[Record]) -> None:
        if bare := [record.picture for record in records if record.source is None]:
            message = f"Pictures with no label file count as clean: {len(bare)}, such as {bare[0]}. "
            message += "Label any that are not."
            self.problems.note("no_label_file", bare[0], message)


def split_in(name: str) -> str | None:
    """The split among the words of a name, such as `instances_val2017`."""
    return next(filter(None, map(split_named, re.findall("[A-Za-z]+", name))), None)


def split_of_folder(name: str) -> str | None:
    """`train2017` and `obj_train_data` are splits; `fatigue test` and `drive train` are not."""
    words = [word for word in re.findall("[a-z]+", name.lower()) if word not in _BESIDE_A_SPLIT]
    return split_named(words[0]) if len(words) == 1 else None


def defect_tags(tags: Iterable[str]) -> list[str]:
    """Those that may name a defect: all but the words for a clean picture."""
    return [tag for tag in tags if not is_clean_tag(tag)]


def is_clean_tag(tag: str) -> bool:
    word = "_".join(tag.lower().split())
    return word in _CLEAN_TAGS or word.removesuffix("s") in _CLEAN_TAGS


def holds_labels(path: Path) -> bool:
    """Whether a file looks like a picture's labels, in any format, with at least one defect."""
    pattern = _LABEL_PATTERNS.get(path.suffix.lower())
    return pattern is not None and re.search(pattern, read_limited(path)) is not None


def one_each(records: Iterable[Record], problems: Problems) -> list[Record]:
    """A picture has one set of labels in a split."""
    kept: dict[tuple[Path, str], Record] = {}
    for record in records:
        if (other := kept.setdefault((record.picture, record.split), record)) is not record:
            message = f"Both {other.source} and {record.source} label {record.picture}. Remove one of them."
            problems.note("labelled_twice", record.picture, message, fatal=True)
    return list(kept.values())
