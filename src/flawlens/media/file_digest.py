"""Going back to a photo that was inspected. The next flight may have been copied over it since."""

import hashlib
from pathlib import Path

from flawlens.core.array_types import Pixels
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.schemas.findings import Input, Inspection
from flawlens.media.decoding import read_image


def digest_of(path: Path, content: bytes | None = None) -> str:
    """`content` is the file's, if it is at hand."""
    if content:
        return hashlib.sha256(content).hexdigest()[:32]
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise UnreadablePictureError(path, f"The file cannot be read: {error.strerror}.") from error


def unchanged_file(inspection: Inspection, entry: Input) -> Path:
    if digest_of(path := inspection.file_of(entry)) != entry.digest:
        raise UnreadablePictureError(path, "The file has changed since it was inspected.")
    return path


def read_input(inspection: Inspection, entry: Input) -> Pixels:
    return read_image(unchanged_file(inspection, entry), entry.page - 1)
