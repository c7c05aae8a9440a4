"""A folder for each class, as patch classifiers learn from. A picture's one box is all of it; a normal one has none."""

from collections.abc import Iterator
from urllib.parse import unquote

from flawlens.datasets.dataset import UNSPLIT, Dataset, Record, assemble
from flawlens.datasets.folder import CLEAN_FOLDERS, PICTURE_FOLDERS, Folder, split_of_folder

FORMAT = "class folders"


def read(folder: Folder) -> Dataset | None:
    """CLASS/picture, SPLIT/CLASS/picture or CLASS/SPLIT/picture, with at least two classes, `normal` included."""
    records = list(_records(folder))
    names = {record.labels[0][0].lower() if record.labels else None for record in records}
    return assemble(folder.root, FORMAT, records) if len(names - set(PICTURE_FOLDERS)) > 1 else None


def _records(folder: Folder) -> Iterator[Record]:
    for picture in folder.pictures:
        folders = picture.relative_to(folder.root).parts[:-1]
        split = next((name for name in folders[:2] if split_of_folder(name)), None)
        others = list(folders)
        if split:
            others.remove(split)
        if others:
            name = unquote(others[0])
            labels = [] if name.lower() in CLEAN_FOLDERS else [(name, (0, 0, 1, 1))]
            yield Record(picture, (split and split_of_folder(split)) or UNSPLIT, labels, picture, normalised=True)
