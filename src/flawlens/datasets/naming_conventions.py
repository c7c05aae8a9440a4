"""The usual names of splits, of folders of pictures and of "no defect"; and comparing names that have accents."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

UNSPLIT = "all"  # the split of pictures that belong to none
IGNORE = "__ignore__"  # LabelMe's class for a region that counts for no class
PICTURE_FOLDERS = ("images", "jpegimages")
_CLEAN = (
    "clean good ok normal sound negative negatives background backgrounds no_defect no-defect defect_free defect-free"
)
CLEAN_FOLDERS = frozenset(_CLEAN.split())
_CLEAN_TAGS = CLEAN_FOLDERS | {"pass", "passed", "passes", "none"}
_SPLITS = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_SPLIT_OF_WORD = {word: split for split, words in _SPLITS.items() for word in words}
_FILLERS = {"obj", "data", "set", "split", "img", "imgs", "image", "images", "labels", "annotations", "instances"}


def split_named(word: str) -> str | None:
    """`train`, `val` or `test`, if `word` is a usual spelling of one."""
    return _SPLIT_OF_WORD.get(word.lower())


def split_in_name(name: str) -> str | None:
    """The first split among the words of `name`, such as `instances_val2017`."""
    return next(filter(None, map(split_named, re.findall("[A-Za-z]+", name))), None)


def split_of_folder(name: str) -> str | None:
    """The split of a folder called `name`. `train2017` and `obj_train_data` have one; `drive train` has none."""
    words = [word for word in re.findall("[a-z]+", name.lower()) if word not in _FILLERS]
    return split_named(words[0]) if len(words) == 1 else None


def defect_tags(tags: Iterable[str]) -> list[str]:
    """The `tags` that may name a defect: all but the words for a clean picture."""
    return [tag for tag in tags if not is_clean_tag(tag)]


def is_clean_tag(tag: str) -> bool:
    """Whether `tag` says that a picture has no defect, in any case, singular or plural."""
    word = "_".join(tag.lower().split())
    return word in _CLEAN_TAGS or word.removesuffix("s") in _CLEAN_TAGS


def nfc(name: str) -> str:
    """`name` in Unicode's composed form, in which all names are compared."""
    return normalize("NFC", name)


def spellings(name: str) -> list[str]:
    """`name` as given, composed and decomposed, each once."""
    return list(dict.fromkeys([name, nfc(name), normalize("NFD", name)]))


def on_disk(path: Path) -> Path | None:
    """`path` in the spelling that exists on disk, or None."""
    if os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        return path
    if str(path).isascii():
        return None
    found: Path | None = Path()
    for part in path.parts:
        found = found and next(filter(os.path.exists, map(found.joinpath, spellings(part))), None)
    return found
