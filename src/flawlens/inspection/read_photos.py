"""The photos of an inspection: one for each page of a file, and reading a batch of them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flawlens.core.array_types import Pixels
from flawlens.core.batching import BATCH_PIXEL_BYTES
from flawlens.core.errors import UnreadablePictureError
from flawlens.media.decoding import PictureFile, pages_of
from flawlens.media.file_digest import digest_of
from flawlens.media.metadata import Metadata, read_metadata
from flawlens.media.out_of_memory import within_memory


class Photo(NamedTuple):
    """A photo that is to be inspected."""

    path: Path
    name: str  # in the results
    page: int = 0  # of a TIFF, counted from 0

    def file_size(self) -> int:
        """In bytes; 0 if the file is out of reach."""
        with suppress(OSError):
            return self.path.stat().st_size
        return 0


class DecodedPhoto(NamedTuple):
    """A photo with its upright RGB pixels, the digest of its file, and its metadata."""

    photo: Photo
    pixels: Pixels
    digest: str
    metadata: Metadata


def photos_in(path: Path, name: str) -> list[Photo]:
    """One photo for each page of the file `path`. The first is called `name`, the second `name#2`, and so on."""
    return [Photo(path, f"{name}#{page + 1}" if page else name, page) for page in pages_of(path)]


def decode_photos(photos: Sequence[Photo]) -> tuple[list[DecodedPhoto], dict[Photo, str]]:
    """Decode the first `photos`, as many as a thread may hold. Returns them, and why each unreadable one failed."""
    decoded, unreadable, held = [], {}, 0
    for photo in photos:
        try:
            with within_memory(photo.path):
                file = PictureFile(photo.path)
                digest = digest_of(photo.path, file.content)
                metadata = Metadata() if file.bare else read_metadata(photo.path)
                decoded.append(DecodedPhoto(photo, file.pixels(photo.page), digest, metadata))
        except UnreadablePictureError as error:
            unreadable[photo] = error.reason
            continue
        held += decoded[-1].pixels.nbytes
        if held >= BATCH_PIXEL_BYTES:
            break
    return decoded, unreadable
