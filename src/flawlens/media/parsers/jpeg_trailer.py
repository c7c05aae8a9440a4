"""What follows a JPEG's end marker: more pictures, or only what a camera adds to one photo.

Cameras and phones add previews, gain maps, depth maps, data of their own, and the clip of a motion photo.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from flawlens.media.file_types import START_BYTES, format_of
from flawlens.media.parsers.jpeg import end_of_picture
from flawlens.media.parsers.tiff import is_reduced_size
from flawlens.media.pixel_limit import with_pixel_limit

_START = re.compile(rb"\xff\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe\xff]")
_PADDING = re.compile(rb"[\0\r\n]*")
_MAP = re.compile(rb"hdrgm:|HDRGainMap|AuxiliaryImageType|depthData|urn:iso:std:iso:ts:21496")
_MOTION_PHOTO = re.compile(rb"MotionPhoto|MicroVideo")
_PARSE_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, struct.error)


def has_more_pictures(content: bytes, end: int) -> bool:
    """Whether another picture or video follows the JPEG that ends at the offset `end` of `content`."""
    photo = _header(io.BytesIO(content), 0)
    xmp, listed = photo.info.get("xmp", b""), _mpf_types(photo)
    from_camera = Base.Make in photo.getexif()
    if any(kind.startswith("Multi-Frame") for kind in listed.values()):
        return True
    in_directory = xmp.count(b"image/jpeg") - 1 if b"Container:Directory" in xmp else 0  # Android lists them in XMP

    for number, (start, other, other_end) in enumerate(_jpegs(content, end)):
        if start in listed:
            is_map = any(_MAP.search(segment) for _, segment in other.applist)
            is_preview = "Thumbnail" in listed[start] and max(other.size) < max(photo.size)
            belongs = is_map or is_preview or is_reduced_size(other.size, photo.size)
        else:
            in_makers_data = from_camera and "exif" not in other.info and start > _after_padding(content, end)
            belongs = number < in_directory or in_makers_data
        if not belongs:
            return True
        end = other_end

    rest = format_of(content[end : end + START_BYTES]) or format_of(content[_after_padding(content, end) :])
    if rest == "video":
        return not (from_camera or _MOTION_PHOTO.search(xmp))
    return rest is not None


def _header(file: io.BytesIO, start: int) -> JpegImageFile:
    def step() -> JpegImageFile:
        file.seek(start)
        return JpegImageFile(file)

    return with_pixel_limit(step)


def _after_padding(content: bytes, start: int) -> int:
    padding = _PADDING.match(content, start)
    assert padding
    return padding.end()


def _mpf_types(photo: JpegImageFile) -> dict[int, str]:
    """The type of each later picture that the Multi-Picture Format lists, by its place in the file."""
    with suppress(*_PARSE_ERRORS):
        entries = (photo._getmp() or {})[0xB002][1:]
        return {photo.info["mpoffset"] + each["DataOffset"]: each["Attribute"]["MPType"] for each in entries}
    return {}


def _jpegs(content: bytes, start: int) -> Iterator[tuple[int, JpegImageFile, int]]:
    """The start, header and end of each JPEG from `start` on. Other data may hold the start marker by chance."""
    file = io.BytesIO(content)
    while marker := _START.search(content, start):
        try:
            picture = _header(file, marker.start())
        except _PARSE_ERRORS:
            start = marker.end()
        else:
            start = end_of_picture(content, file.tell())
            yield marker.start(), picture, start
