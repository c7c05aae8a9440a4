"""Finding the pictures and videos in the files and folders that the user names."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import common_folder
from flawlens.core.output_folders import FINDINGS, PICTURES, THUMBNAIL_NAME
from flawlens.media.file_types import PICTURE_SUFFIXES, REFUSED_SUFFIXES, VIDEO_SUFFIXES, first_bytes, format_of

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")
_SYSTEM_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini")
_REPORTS = ("report.pdf", "findings.xlsx")  # Flawlens's own, if they lie beside its findings
_INPUT_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES | REFUSED_SUFFIXES
_MODEL_SUFFIXES = (".onnx", ".safetensors", ".pt", ".pth", ".ckpt")  # some are archives
_HARMLESS = """
    .txt .md .log .csv .tsv .json .jsonl .geojson .xml .yaml .yml .toml .ini .names .cache
    .xmp .srt .aae .gpx .kml .mrk .nav .obs .cpi .mpl .bdm .ctg .wav .mp3 .m4a .pyc
"""  # notes, labels and settings; then what cameras write beside their pictures, and audio
_HARMLESS_SUFFIXES = frozenset(_HARMLESS.split())
_TEXT_WITH_PICTURES = (".svg", ".eml", ".mht", ".mhtml", ".rtf", ".ps", ".eps", ".xpm", ".m3u8", ".url")
_NOT_IN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def _refuse(error: OSError) -> None:
    raise FlawlensError(f"The folder {error.filename} cannot be read: {error.strerror}.")


def walk(folder: Path, on_error: Callable[[OSError], None] = _refuse) -> Iterator[Path]:
    """Each file below `folder` in name order, but no hidden ones. `on_error` gets the error of an unreadable folder.

    Links are followed, and each folder is visited once.
    """
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
        if Path(parent).name == PICTURES:  # the crops of an earlier inspection are no inputs
            files = [name for name in files if not THUMBNAIL_NAME.fullmatch(name)]
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def is_picture(path: Path) -> bool:
    """Whether `path` has the suffix of an image format that Flawlens decodes."""
    return path.suffix.lower() in PICTURE_SUFFIXES


def may_hold_pictures(path: Path) -> bool:
    """True unless the file `path` is known to hold none. So an unreadable file is reported, and not skipped."""
    if (suffix := path.suffix.lower()) in _INPUT_SUFFIXES:
        return True
    if path.name.lower() in _SYSTEM_FILES or (path.name in _REPORTS and first_bytes(path.with_name(FINDINGS))):
        return False
    start = first_bytes(path)
    kind = format_of(start or b"")
    if suffix in _MODEL_SUFFIXES:
        return kind not in (None, "archive")
    if kind or suffix in _HARMLESS_SUFFIXES:
        return kind is not None
    return start is None or suffix in _TEXT_WITH_PICTURES or bool(_NOT_IN_TEXT.search(start))


def find_inputs(sources: Sequence[Path]) -> tuple[Path, list[Path], int]:
    """The common folder of `sources`, each input file in them once, and the number of files without pictures."""
    if not sources:
        raise FlawlensError("Name at least one picture or folder.")
    folders, files, seen = [], [], set()
    for source in sources:
        absolute = Path(os.path.abspath(source))  # noqa: PTH100  (resolve() would replace a link's name)
        if absolute.is_dir():
            below, unreadable = _search(absolute)
            seen.update(below)
            found = [*filter(may_hold_pictures, below), *unreadable]
            if not found:
                raise FlawlensError(f"There are no pictures or videos in {source}.")
            folders.append(absolute)
            files += found
        elif absolute.is_file():
            folders.append(absolute.parent)
            files.append(absolute)
        else:
            raise FlawlensError(f"There is no file or folder {source}.")
    return common_folder(folders), list(dict.fromkeys(files)), len(seen.difference(files))


def _search(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files below a folder, and the subfolders that cannot be read."""
    errors: list[OSError] = []
    files = list(walk(folder, errors.append))
    if errors and Path(errors[0].filename) == folder:
        _refuse(errors[0])
    return files, [Path(error.filename) for error in errors]
