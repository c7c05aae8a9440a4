"""Finding the pictures in what the user names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.results_folder import CUTOUT_NAME, PICTURES
from flawlens.media.decoding import PICTURE_SUFFIXES
from flawlens.media.video import is_video

# What cameras write and Flawlens does not decode. These are listed as not assessed, never passed over.
_UNDECODED = ".avif .gif .jp2 .jxl .dcm .exr .tga .psd .dng .cr2 .cr3 .nef .arw .raf .orf .rw2 .raw"
UNDECODED_SUFFIXES = frozenset(_UNDECODED.split())
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def walk(folder: Path) -> Iterator[Path]:
    """Every file below `folder` in name order, hidden ones aside. Links are followed, each folder once."""

    def refuse(error: OSError) -> None:
        raise FlawlensError(f"The folder {error.filename} cannot be read: {error.strerror}.")

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
        if Path(parent).name == PICTURES:  # the crops of an earlier inspection are no inputs
            files = [name for name in files if not CUTOUT_NAME.fullmatch(name)]
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def find_inputs(sources: Sequence[Path]) -> tuple[Path, list[Path], int]:
    """The folder that holds all the sources; their files, each once; and how many files are not pictures."""
    if not sources:
        raise FlawlensError("Name at least one picture or folder.")
    folders, files, seen = [], [], set()
    for source in sources:
        absolute = Path(os.path.abspath(source))  # noqa: PTH100  (resolve() would replace a link's name)
        if absolute.is_dir():
            seen.update(below := list(walk(absolute)))
            found = [
                path
                for path in below
                if is_picture(path) or is_video(path) or path.suffix.lower() in UNDECODED_SUFFIXES
            ]
            if not found:
                raise FlawlensError(f"There are no pictures or videos in {source}.")
            folders.append(absolute)
            files += found
        elif absolute.is_file():
            folders.append(absolute.parent)
            files.append(absolute)
        else:
            raise FlawlensError(f"There is no file or folder {source}.")
    return Path(os.path.commonpath(folders)), list(dict.fromkeys(files)), len(seen.difference(files))
