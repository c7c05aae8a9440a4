"""A folder for each class, as patch classifiers use. A defect's picture is one box, and a normal one has none."""

from collections import Counter
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from flawlens.core.errors import FlawlensError
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Record, build_dataset
from flawlens.datasets.naming_conventions import CLEAN_FOLDERS, UNSPLIT, split_of_folder
from flawlens.datasets.picture_lookup import Folder

NAME = "class folders"
_NO_CLASS = frozenset({"images", "jpegimages", "img", "imgs", "mask", "masks"})


def read(folder: Folder) -> Dataset | None:
    """The data set in `folder`, or None. It is CLASS/picture, with a split's folder above or below CLASS."""
    places = {picture: _place(picture.relative_to(folder.root)) for picture in folder.pictures}
    places = {picture: place for picture, place in places.items() if place[1]}
    paths = {names for _, names in places.values()}
    agree = (len(set(level)) == 1 for level in zip(*paths, strict=False))
    shared = sum(takewhile(bool, agree))  # the number of folders that are above all pictures
    paths = {names[shared:] for names in paths}
    if len(paths) < 2 or {name.lower() for names in paths for name in names} <= _NO_CLASS:
        return None
    if odd := sorted(names for names in paths if len(names) != 1):
        raise FlawlensError(
            f"No labels were found in {folder.root}, and its folders are not one for each class: it is unclear what "
            f"the pictures in {'/'.join(odd[-1]) or 'the top folder'} show. "
            "Use CLASS/ or SPLIT/CLASS/, with no folders below."
        )
    for name, count in Counter(names[0].casefold() for names in paths).items():
        if count > 1 and name not in CLEAN_FOLDERS:
            raise FlawlensError(f"The folders of the class {name!r} in {folder.root} differ in case. Spell them alike.")
    records = []
    for picture, (split, names) in places.items():
        name = unquote(names[-1])
        labels = [] if name.lower() in CLEAN_FOLDERS else [(name, (0, 0, 1, 1))]
        records.append(Record(picture, split, labels, picture, normalised=True))
    return build_dataset(folder.root, NAME, records, folder.problems)


def _place(picture: Path) -> tuple[str, tuple[str, ...]]:
    """Its split, and its other folders."""
    names = list(picture.parts[:-1])
    named = next(filter(split_of_folder, names), None)
    if named:
        names.remove(named)
    return (named and split_of_folder(named)) or UNSPLIT, tuple(names)
