"""Decoding JPEG strictly. OpenCV would fill a damaged stretch with grey and say nothing."""

import re

import simplejpeg

from flawlens.core.arrays import Pixels

SPARE_BYTES = 64  # some cameras pad the last row of blocks
_QUIRKS = re.compile("extraneous bytes|Invalid SOS|JFIF revision|Adobe color|subsampling")
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_SCAN, _SEQUENTIAL, _REMARKS = 0xDA, (0xC0, 0xC1), range(0xE0, 0xFF)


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


def _with_plain_header(content: bytes) -> bytes:
    segments, place, sequential = [content[:2]], 2, False
    while marker := _MARKER.search(content, place):
        kind, start = marker[0][1], marker.end()
        place = start + int.from_bytes(content[start : start + 2])
        segment = content[marker.start() : place]
        sequential |= kind in _SEQUENTIAL
        if kind == _SCAN:  # a sequential one covers all 64 coefficients, whatever it says
            return b"".join([*segments, segment[:-3] + b"\x00\x3f\x00" if sequential else segment, content[place:]])
        if kind not in _REMARKS:
            segments.append(segment)
    raise ValueError("it has no scan")
