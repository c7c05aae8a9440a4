"""The photos of an inspection, and how they are handed out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flawlens.media.decoding import pages_of

HANDFUL_BYTES = 400_000


class Photo(NamedTuple):
    path: Path
    name: str  # in the results
    page: int = 0

    @property
    def size(self) -> int:
        """Of its file, in bytes; 0 if that is out of reach."""
        with suppress(OSError):
            return self.path.stat().st_size
        return 0


def photos_in(path: Path, name: str) -> list[Photo]:
    """One for each page."""
    return [Photo(path, name + f"#{page + 1}" * (page > 0), page) for page in pages_of(path)]


def grouped(photos: Iterable[Photo], most: int, most_bytes: int = HANDFUL_BYTES) -> Iterator[list[Photo]]:
    """Small files go together, and a large one ends its group."""
    group, weight = [], 0
    for photo in photos:
        group.append(photo)
        weight += photo.size
        if len(group) >= most or weight >= most_bytes:
            yield group
            group, weight = [], 0
    if group:
        yield group
