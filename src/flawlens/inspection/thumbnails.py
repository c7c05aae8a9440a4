"""The pictures of a finding for the report: an overview, and a crop. The page draws the boxes over them."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Pixels
from flawlens.core.boxes import windows_around
from flawlens.core.schemas.findings import Box, Sighting
from flawlens.media.image_ops import encode_jpeg, rescale

OVERVIEW_SIDE, CROP_SIDE = 512, 256  # at most, in pixels
SMALLEST_CROP = 64  # pixels of the picture, so that a tiny defect is seen in its surroundings


class Thumbnail(NamedTuple):
    """Its name follows from what it shows, so the findings alone say which files a report needs."""

    name: str  # of its file
    window: Box  # the part of the picture that it shows
    side: int  # its long side in pixels, at most

    @property
    def scale(self) -> float:
        """Its pixels to one pixel of the picture, at most 1."""
        left, top, right, bottom = self.window
        return min(1, self.side / max(right - left, bottom - top))


def thumbnails_of(digest: str, sighting: Sighting, width: int, height: int) -> tuple[Thumbnail, Thumbnail]:
    """The overview and the crop of a `sighting`, in a picture of `width` x `height` whose file has this `digest`."""

    def thumbnail(window: Box, side: int) -> Thumbnail:
        key = ascii((digest, sighting.path.rpartition("/")[2], time, window, side)).encode()
        return Thumbnail(f"{hashlib.sha256(key).hexdigest()[:20]}.jpg", window, side)

    time = 0 if sighting.time == 0 else sighting.time  # the stored names of first frames were made from 0, not 0.0
    crop = crop_window(sighting.box, width, height)
    return thumbnail((0, 0, width, height), OVERVIEW_SIDE), thumbnail(crop, CROP_SIDE)


def make_thumbnails(pixels: Pixels, digest: str, sightings: Sequence[Sighting]) -> dict[str, bytes]:
    """The JPEG files, by name, that show the `sightings` in a picture whose file has this `digest`."""
    height, width = pixels.shape[:2]
    wanted = {each for sighting in sightings for each in thumbnails_of(digest, sighting, width, height)}
    return {each.name: cut_jpeg(pixels, each.window, each.side) for each in wanted}


def crop_window(box: Box, width: int, height: int, side: int = 0) -> Box:
    """The square that shows a `box` in a picture of `width` x `height`; at least `side` pixels long, if it fits."""
    [[left, top, right, bottom]] = windows_around(np.array([box]), width, height, max(SMALLEST_CROP, side)).tolist()
    return left, top, right, bottom


def cut_jpeg(pixels: Pixels, window: Sequence[int], side: int) -> bytes:
    """The part `window` of a picture as a JPEG file, shrunk to at most `side` pixels."""
    left, top, right, bottom = window
    part = pixels[top:bottom, left:right]
    return encode_jpeg(rescale(part, min(1, side / max(part.shape[:2]))))
