"""File digests, and reading an inspected photo again only if it has not changed since."""

import hashlib
from pathlib import Path

from flawlens.core.array_types import Pixels
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.schemas.findings import Input, Inspection
from flawlens.media.decoding import read_image


def digest_of(path: Path, content: bytes | None = None) -> str:
    """32 hex digits of the SHA-256 of the file `path`. Pass its `content` if that is already read."""
    if content:
        return hashlib.sha256(content).hexdigest()[:32]
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise UnreadablePictureError(path, f"The file cannot be read: {error.strerror}.") from error


def unchanged_file(inspection: Inspection, entry: Input) -> Path:
    """The path of the input `entry` of `inspection`. A changed file is an `UnreadablePictureError`."""
    if digest_of(path := inspection.file_of(entry)) != entry.digest:
        raise UnreadablePictureError(path, "The file has changed since it was inspected.")
    return path


def read_input(inspection: Inspection, entry: Input) -> Pixels:
    """The upright RGB pixels of the input `entry` of `inspection`, if its file has not changed."""
    return read_image(unchanged_file(inspection, entry), entry.page - 1)
