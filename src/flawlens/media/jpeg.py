"""Decoding JPEG strictly. OpenCV would fill a damaged stretch with grey and say nothing."""

import re
from collections.abc import Iterator

import simplejpeg

from flawlens.core.arrays import Pixels

SPARE_BYTES = 64  # some cameras pad the last row of blocks
_QUIRKS = re.compile("extraneous bytes|Invalid SOS|JFIF revision|Adobe color|subsampling")
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_SCAN, _METADATA, _REMARKS = 0xDA, 0xE1, range(0xE0, 0xFF)
_SEQUENTIAL, _FRAMES = (0xC0, 0xC1), (0xC0, 0xC1, 0xC2)


def decode_strictly(content: bytes) -> Pixels | None:
    """None for a sound file with a quirk, which is left to a lenient decoder. Damage is a ValueError."""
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


def bare_size(content: bytes) -> tuple[int, int] | None:
    """The width and height of a JPEG without EXIF or XMP, whose header has nothing else to tell."""
    size = None
    for kind, start, _ in _segments(content) if content.startswith(b"\xff\xd8") else ():
        if kind == _METADATA:
            return None
        if kind in _FRAMES:
            size = int.from_bytes(content[start + 7 : start + 9]), int.from_bytes(content[start + 5 : start + 7])
    return size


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


def _segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each, up to the header of the first scan. Stray bytes between them are passed over."""
    kind, end = 0, 2
    while kind != _SCAN and (marker := _MARKER.search(content, end)):
        kind, start = marker[0][1], marker.start()
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        yield kind, start, end
