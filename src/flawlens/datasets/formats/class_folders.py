"""A folder for each class, as patch classifiers learn from. A picture's one box is all of it; a normal one has none."""

import itertools
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from flawlens.core.errors import FlawlensError
from flawlens.datasets.dataset import UNSPLIT, Dataset, Record, assemble
from flawlens.datasets.picture_lookup import CLEAN_FOLDERS, Folder, split_of_folder

NAME = "class folders"
_NO_CLASS = frozenset({"images", "jpegimages", "img", "imgs", "mask", "masks"})


def read(folder: Folder) -> Dataset | None:
    """CLASS/picture, with a folder for the split above or below that, and any that all pictures share."""
    places = {picture: _place(picture.relative_to(folder.root)) for picture in folder.pictures}
    places = {picture: place for picture, place in places.items() if place[1]}
    paths = {names for _, names in places.values()}
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))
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
    return assemble(folder.root, NAME, records, None, folder.problems)


def _place(picture: Path) -> tuple[str, tuple[str, ...]]:
    """Its split, and its other folders."""
    names = list(picture.parts[:-1])
    named = next(filter(split_of_folder, names), None)
    if named:
        names.remove(named)
    return (named and split_of_folder(named)) or UNSPLIT, tuple(names)
