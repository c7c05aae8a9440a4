"""JPEG: strict decoding, and what follows the end marker. OpenCV would fill damage with grey and say nothing."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import simplejpeg
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from flawlens.core.array_types import Pixels
from flawlens.media.file_types import START_BYTES, format_of
from flawlens.media.lift_pillow_limit import with_pixel_limit
from flawlens.media.parsers.tiff import is_reduced_size

SPARE_BYTES = 64  # some cameras pad the last row of blocks
_QUIRKS = re.compile("extraneous bytes|Invalid SOS|JFIF revision|Adobe color|subsampling")
END_MARKER = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # that starts a segment
_END = re.compile(END_MARKER)
_SCAN, _METADATA, _REMARKS = 0xDA, 0xE1, range(0xE0, 0xFF)
_SEQUENTIAL, _FRAMES = (0xC0, 0xC1), (0xC0, 0xC1, 0xC2)
_START = re.compile(rb"\xff\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe\xff]")
_PADDING = re.compile(rb"[\0\r\n]*")
_MAP = re.compile(rb"hdrgm:|HDRGainMap|AuxiliaryImageType|depthData|urn:iso:std:iso:ts:21496")
_MOTION_PHOTO = re.compile(rb"MotionPhoto|MicroVideo")
_PARSE_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, struct.error)


def decode_strictly(content: bytes) -> Pixels | None:
    """The RGB pixels of `content`. Damage is a ValueError. None for an intact file that needs a lenient decoder."""
    try:
        return simplejpeg.decode_jpeg(content)
    except ValueError as error:
        if not _QUIRKS.search(str(error)):
            raise
    try:  # the decoder stops at its first complaint, so a quirk in the header could hide damage further on
        simplejpeg.decode_jpeg(_with_plain_header(content), min_width=1, min_height=1)
    except ValueError as error:
        spare = re.search(r"(\d+) extraneous bytes before marker 0xd9", str(error))
        if "subsampling" not in str(error) and not (spare and int(spare[1]) <= SPARE_BYTES):
            raise
    return None


def read_layout(content: bytes) -> tuple[tuple[int, int] | None, int]:
    """The (width, height) of the JPEG `content`, or None if it has EXIF or XMP; and the offset at which it ends."""
    size, bare, end = None, True, 0
    for kind, start, end in _segments(content):  # noqa: B007  (the last end is where the scan starts)
        if kind == _METADATA:
            bare = False
        elif kind in _FRAMES:
            size = int.from_bytes(content[start + 7 : start + 9]), int.from_bytes(content[start + 5 : start + 7])
    return size if bare else None, _end_of_picture(content, end)


def _end_of_picture(content: bytes, scan: int) -> int:
    """The offset after the end marker of the JPEG in `content` whose first scan starts at `scan`."""
    marker = _END.search(content, scan)
    return marker.end() if marker else len(content)


def with_end_marker(content: bytes) -> bytes:
    """The JPEG `content` with the end marker that it lacks. If anything else is missing, that is a ValueError."""
    data = content.rstrip(b"\0")  # an unfinished copy may end in zeros, which would decode
    data = content[: len(data) + data.endswith(b"\xff")]  # but one zero follows each 0xFF of the data
    if not _has_every_scan(data):
        raise ValueError("it is cut short")
    simplejpeg.decode_jpeg(_with_plain_header(data) + END_MARKER, min_width=1, min_height=1)
    return data + END_MARKER


def _has_every_scan(content: bytes) -> bool:
    """A decoder does not complain of a file that is cut between two scans. It gives a blurred or a grey picture."""
    frame, missing = 0, set[tuple[int, int]]()  # a component and a coefficient
    for kind, start, end in _segments(content, all_scans=True):
        body = content[start + 4 : end]
        if kind in _FRAMES:  # in other kinds of frame, a cut within a scan would not show
            frame, missing = kind, set(product(body[6::3], range(64)))
        elif kind == _SCAN:
            first, last, bits = (0, 63, 0) if frame in _SEQUENTIAL else body[-3:]
            if bits % 16 == 0:  # no lower bits are left for a later scan
                missing -= set(product(body[1:-3:2], range(first, last + 1)))
    return bool(frame) and not missing


def _with_plain_header(content: bytes) -> bytes:
    segments, sequential = [content[:2]], False
    for kind, start, end in _segments(content):
        segment = content[start:end]
        sequential |= kind in _SEQUENTIAL
        if kind == _SCAN:  # a sequential one covers all 64 coefficients, whatever it says
            return b"".join([*segments, segment[:-3] + b"\x00\x3f\x00" if sequential else segment, content[end:]])
        if kind not in _REMARKS:
            segments.append(segment)
    raise ValueError("it has no scan")


def _segments(content: bytes, *, all_scans: bool = False) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each, up to the header of the first scan. Stray bytes between them are passed over."""
    kind, end = 0, 2
    while (all_scans or kind != _SCAN) and (marker := _MARKER.search(content, end)):
        kind, start = marker[0][1], marker.start()
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        yield kind, start, end


def has_more_pictures(content: bytes, end: int) -> bool:
    """Whether another picture or video follows the JPEG that ends at the offset `end` of `content`.

    What a camera adds to one photo does not count: previews, gain maps, depth maps, its own data, a motion photo's
    clip.
    """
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
            start = _end_of_picture(content, file.tell())
            yield marker.start(), picture, start
