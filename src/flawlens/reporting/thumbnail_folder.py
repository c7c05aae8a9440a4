"""The folder of a report's thumbnails."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from flawlens.core.files import write_bytes
from flawlens.core.output_folders import PICTURES, THUMBNAIL_NAME


class Gallery:
    """The thumbnails in the folder `results`, which `inspect` writes."""

    def __init__(self, results: Path) -> None:
        self.folder = results / PICTURES

    def add(self, thumbnails: Mapping[str, bytes]) -> None:
        """Write the JPEG files, given by their names, that are not there yet."""
        if thumbnails:
            self.folder.mkdir(exist_ok=True)
        for name, content in thumbnails.items():
            if not (self.folder / name).exists():
                write_bytes(self.folder / name, content)

    def names(self) -> set[str]:
        """The names of the thumbnails that are there. Files of any other name are not Flawlens's."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208
        return set(filter(THUMBNAIL_NAME.fullmatch, names))

    def sizes(self) -> dict[str, int]:
        """The size in bytes of each thumbnail that is there, by its name."""
        return {name: (self.folder / name).stat().st_size for name in self.names()}

    def prune(self, needed: Collection[str]) -> None:
        """Delete the thumbnails whose names are not among the `needed`."""
        for name in self.names().difference(needed):
            with suppress(PermissionError):  # it is open, and goes the next time
                (self.folder / name).unlink()
        with suppress(OSError):
            self.folder.rmdir()  # if it is empty
