"""Damage and extra pictures that image decoders hide: they fill in what is lost, and stop after one picture."""

import io
import re
import struct
from contextlib import suppress

import cv2
import numpy as np
from PIL.ExifTags import Base
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from flawlens.media.file_types import PICTURE_FORMATS, START_BYTES, format_of
from flawlens.media.parsers import mp4_heif, png, tiff
from flawlens.media.parsers.zero_runs import Content, has_hole_in_rows, has_zero_run

ANIMATION = "The file is an animation. Save it as a video, or each frame alone."
SEVERAL = "The file holds several pictures. Save each alone."
CUT_SHORT = "The file is damaged or cut short."
HOLE = "The file is damaged: a stretch of it is filled with zeros, as after an interrupted copy."

WEBP_ZEROS = 64  # bytes in a row, from which a WebP is checked. A small file has no room for a sector of them
WEBP_TAIL = 16  # bytes. An encoder leaves fewer unused
_BIGTIFF_STARTS = (b"II+\0\x08\0\0\0", b"MM\0+\0\x08\0\0")
_PICTURE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|RIFF....WEBP", re.DOTALL)


def find_damage(image: ImageFile, content: Content) -> str | None:
    """Why the open `image` is damaged, or is not all that its file's `content` holds; else None. Not for JPEG."""
    if isinstance(image, TiffImageFile):
        return _tiff_damage(image, content)
    if image.format == "HEIF":
        return _heif_damage(content)
    if getattr(image, "is_animated", False):
        return ANIMATION
    checks = {"PNG": _png_damage, "WEBP": _webp_damage, "BMP": _bmp_damage, "PPM": _pnm_damage}
    return checks[str(image.format)](image, content)


def _png_damage(image: ImageFile, content: Content) -> str | None:
    """The decoder finds holes, by their checksums."""
    *_, (kind, start, end) = png.chunks(content)
    if not kind.isalpha():
        return None if len(content) - start <= 4 else CUT_SHORT
    return _trailer_damage(content, end + 4)


def _webp_damage(image: ImageFile, content: Content) -> str | None:
    start, end = 12, 8 + int.from_bytes(content[4:8], "little")
    while start < min(end, len(content)):
        kind, size = content[start : start + 4], int.from_bytes(content[start + 4 : start + 8], "little")
        stop = start + 8 + size
        suspect = kind in (b"VP8 ", b"VP8L") and has_zero_run(content, start, stop, WEBP_ZEROS)
        if suspect and _leaves_tail_unused(content, stop):
            return HOLE
        start = stop + size % 2
    return _trailer_damage(content, end)


def _leaves_tail_unused(content: Content, end: int) -> bool:
    """Plain areas of an intact WebP are zeros too. But after a hole, the decoder finishes before its data does."""
    data = np.frombuffer(content[:], np.uint8).copy()
    as_it_is = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    data[end - WEBP_TAIL : end] ^= 0xFF
    changed = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    return as_it_is is None or (changed is not None and np.array_equal(as_it_is, changed))


def _bmp_damage(image: ImageFile, content: Content) -> str | None:
    decoder, _, start, _ = image.tile[0]
    if decoder != "raw":  # run-length encoded, where two zeros end a row
        end = start + int.from_bytes(content[34:38], "little")
        return HOLE if has_zero_run(content, start, end) else _trailer_damage(content, end)
    bits = int.from_bytes(content[24:26] if content[14] == 12 else content[28:30], "little")
    row_bytes = (image.width * bits + 7) // 8
    return _rows_damage(content, start, image.height, row_bytes, stride=(row_bytes + 3) // 4 * 4)


def _pnm_damage(image: ImageFile, content: Content) -> str | None:
    decoder, _, start, _ = image.tile[0]
    if decoder == "ppm_plain":  # numbers as text
        if re.compile(rb"(?m)^[^#P\n]*P[1-6]\s").search(content, start):
            return SEVERAL
        return HOLE if content.find(b"\0", start) >= 0 else None
    if image.mode == "1":
        row_bytes = (image.width + 7) // 8
        return _trailer_damage(content, start + image.height * row_bytes)
    largest = float(content[:start].split()[-1])
    row_bytes = image.width * len(image.getbands()) * (2 if largest > 255 else 1)
    return _rows_damage(content, start, image.height, row_bytes, stride=row_bytes)


def _rows_damage(content: Content, start: int, rows: int, row_bytes: int, stride: int) -> str | None:
    end = start + rows * stride
    return HOLE if has_hole_in_rows(content, start, end, row_bytes, stride) else _trailer_damage(content, end)


def _tiff_damage(image: TiffImageFile, content: Content) -> str | None:
    tags = image.tag_v2
    if Base.DNGVersion in tags or (image.tell() == 0 and tiff.is_marked_reduced(tags)):
        return "This is the preview of a raw or layered file. Save it as a plain TIFF."
    if tiff.has_unlisted_pictures(image):
        return "The file holds pictures that are not among its pages, as a raw or layered file does. Save each alone."
    ranges, row_bytes = tiff.data_ranges(tags), tiff.row_bytes(tags)
    for start, end in ranges:
        if image.info["compression"] == "raw" and has_hole_in_rows(content, start, end, row_bytes, row_bytes):
            return HOLE
        if image.info["compression"] in ("jpeg", "packbits") and has_zero_run(content, start, end):
            return HOLE
    if ranges and not tags.next and _has_another_tiff(content, ranges[-1][1]):
        return SEVERAL
    return None


def _has_another_tiff(content: Content, start: int) -> bool:
    """Metadata may follow the last page's data too. A second file has a header that leads to a picture."""
    for signature, order in (b"II*\0", "<"), (b"MM\0*", ">"):
        place = content.find(signature, start)
        while 0 <= place <= len(content) - 8:
            first_ifd = place + struct.unpack_from(order + "I", content, place + 4)[0]
            tags = content[first_ifd + 2 : first_ifd + 2 + 12 * 4].ljust(12 * 4, b"\0")  # the first four, of 12 bytes
            if {Base.ImageWidth, Base.ImageLength} <= set(struct.unpack(order + "H10x" * 4, tags)):
                with suppress(SyntaxError, OSError):
                    return bool(TiffImageFile(io.BytesIO(content[place:])))
            place = content.find(signature, place + 1)
    return any(content.find(signature, start) >= 0 for signature in _BIGTIFF_STARTS)


def _heif_damage(content: Content) -> str | None:
    boxes = list(mp4_heif.boxes(content))
    if any(kind == b"moov" for kind, _, _ in boxes):
        return "The file holds an image sequence. Save it as a video, or each frame alone."
    if mp4_heif.is_joined(content) or any(format_of(content[end : end + 32]) in PICTURE_FORMATS for _, _, end in boxes):
        return SEVERAL
    for start, end in mp4_heif.coded_ranges(content):
        if end > len(content):
            return CUT_SHORT
        if has_zero_run(content, start, end, shortest=16):  # H.265 never has three in a row, outside a length
            return HOLE
    return None


def _trailer_damage(content: Content, end: int) -> str | None:
    """Another file may follow the picture's end: at once, after line breaks or padding, or after a stream's header."""
    follows = content[end : end + START_BYTES]
    if format_of(follows) or format_of(follows.lstrip(b"\0\r\n\t ")) or _PICTURE_START.search(content, end):
        return SEVERAL
    return None
