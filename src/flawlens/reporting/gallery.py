"""A report's pictures, as files. Outlines are laid over them by the page, so the pixels stay as they were taken."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Pixels
from flawlens.core.files import write_bytes
from flawlens.core.patches import windows_around
from flawlens.core.results_folder import CUTOUT_NAME, PICTURES
from flawlens.core.schemas.findings import Box, Sighting
from flawlens.media.image_ops import encode_jpeg, rescale

OVERVIEW_SIDE, CROP_SIDE = 512, 256  # at most, in pixels
SMALLEST_CROP = 64  # source pixels, so that a tiny defect is seen in its surroundings


class Cutout(NamedTuple):
    name: str  # of its file
    window: Box  # the part of the source that it shows
    side: int


class Gallery:
    """A cutout's name follows from what it shows, so the findings alone say which files a report needs."""

    def __init__(self, results: Path) -> None:
        self.folder = results / PICTURES

    def keep(self, pixels: Pixels, digest: str, sightings: Sequence[Sighting]) -> None:
        self.add(cut_out(pixels, digest, sightings))

    def add(self, pictures: Iterable[tuple[str, bytes]]) -> None:
        self.folder.mkdir(exist_ok=True)
        for name, content in pictures:
            if not (self.folder / name).exists():
                write_bytes(self.folder / name, content)

    def names(self) -> set[str]:
        """Of the pictures that are there. Files of any other name are not Flawlens's."""
        return set(filter(CUTOUT_NAME.fullmatch, os.listdir(self.folder))) if self.folder.is_dir() else set()  # noqa: PTH208

    def prune(self, needed: Collection[str]) -> None:
        for name in self.names().difference(needed):
            with suppress(PermissionError):  # it is open, and goes the next time
                (self.folder / name).unlink()
        with suppress(OSError):
            self.folder.rmdir()  # if it is empty


def crop_window(box: Box, width: int, height: int, side: int = 0) -> Box:
    """The square that shows a box, at least `side` long if the picture has room."""
    [[left, top, right, bottom]] = windows_around(np.array([box]), width, height, max(SMALLEST_CROP, side)).tolist()
    return left, top, right, bottom


def cutouts(digest: str, seen: Sighting, width: int, height: int) -> tuple[Cutout, Cutout]:
    """The whole picture, and the crop around the box."""

    def cutout(window: Box, side: int) -> Cutout:
        key = ascii((digest, seen.path.rpartition("/")[2], seen.time, window, side)).encode()
        return Cutout(f"{hashlib.sha256(key).hexdigest()[:20]}.jpg", window, side)

    return cutout((0, 0, width, height), OVERVIEW_SIDE), cutout(crop_window(seen.box, width, height), CROP_SIDE)


def cut_out(pixels: Pixels, digest: str, sightings: Sequence[Sighting]) -> Iterator[tuple[str, bytes]]:
    """The name and the content of each file that shows these sightings."""
    for cutout in {each for seen in sightings for each in cutouts(digest, seen, pixels.shape[1], pixels.shape[0])}:
        yield cutout.name, cut_jpeg(pixels, cutout.window, cutout.side)


def cut_jpeg(pixels: Pixels, window: Sequence[int], side: int) -> bytes:
    left, top, right, bottom = window
    part = pixels[top:bottom, left:right]
    return encode_jpeg(rescale(part, min(1, side / max(part.shape[:2]))))
