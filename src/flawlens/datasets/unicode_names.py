"""Names with accents. macOS saves `é` as `e` and an accent, and other systems as one character."""

import os
from pathlib import Path
from unicodedata import normalize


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
