"""TIFF pages, thumbnails and strips: which pictures a file holds, and where their data lies."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

Tags = Mapping[int, Any]

MAX_SUB_IFDS = 1000
_IMAGE_DEPTH = 32997


def is_reduced_size(size: tuple[int, int], full: tuple[int, int]) -> bool:
    """Whether `size` is small enough for a preview or a pyramid level of a picture of size `full`."""
    return max(size) <= math.ceil(max(full) / 2)


def is_marked_reduced(tags: Tags) -> bool:
    """Whether a page's `tags` call it a reduced copy of another."""
    return bool(tags.get(Base.NewSubfileType, 0) & 1)


def is_thumbnail(tags: Tags, full: tuple[int, int]) -> bool:
    """Whether `tags` are of a thumbnail of a page of size `full`. Some programs mark full pages as reduced."""
    return is_marked_reduced(tags) and is_reduced_size((tags[Base.ImageWidth], tags[Base.ImageLength]), full)


def has_unlisted_pictures(image: TiffImageFile) -> bool:
    """Whether the page `image` has pictures that are no pages: SubIFDs, layers of a volume, or an ImageJ stack."""
    tags = image.tag_v2
    stack = re.match(r"ImageJ=.*\nimages=(\d+)", str(tags.get(Base.ImageDescription)))
    if tags.get(_IMAGE_DEPTH, 1) > 1 or (stack and int(stack[1]) > 1 and not image.is_animated):
        return True
    return not all(is_thumbnail(sub_ifd, image.size) for sub_ifd in _sub_ifds(image))


def data_ranges(tags: Tags) -> list[tuple[int, int]]:
    """The start and end offsets of the strips or tiles in a page's `tags`. Adjacent ones are joined."""
    offsets = tags.get(Base.StripOffsets) or tags.get(Base.TileOffsets, ())
    sizes = tags.get(Base.StripByteCounts) or tags.get(Base.TileByteCounts, ())
    ranges: list[tuple[int, int]] = []
    for offset, size in sorted(zip(offsets, sizes, strict=False)):
        start = ranges.pop()[0] if ranges and ranges[-1][1] == offset else offset
        ranges.append((start, offset + size))
    return ranges


def row_bytes(tags: Tags) -> int:
    """The bytes in one row of an uncompressed strip or tile, by its page's `tags`."""
    samples = 1 if tags.get(Base.PlanarConfiguration) == 2 else tags.get(Base.SamplesPerPixel, 1)
    width = tags.get(Base.TileWidth, tags[Base.ImageWidth])
    return math.ceil(width * samples * tags.get(Base.BitsPerSample, (1,))[0] / 8)


def _sub_ifds(image: TiffImageFile) -> Iterator[Tags]:
    listed, file = image.tag_v2.get(Base.SubIFDs, ()), image.fp
    waiting, seen = list(listed) if isinstance(listed, tuple) else [listed], {0}
    assert file
    while waiting:
        if (offset := waiting.pop()) in seen:
            continue
        seen.add(offset)
        if len(seen) > MAX_SUB_IFDS:
            raise ValueError("it has too many SubIFDs")
        file.seek(0)
        start = file.read(16)
        sub_ifd = ImageFileDirectory_v2(start if start[2] == ord("+") else start[:8])  # BigTIFF has a longer header
        file.seek(offset)
        sub_ifd.load(file)
        waiting.append(sub_ifd.next or 0)
        yield sub_ifd
