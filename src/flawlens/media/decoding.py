"""Decoding an image file to upright 8-bit RGB. Training, evaluating and inspecting all use `PictureFile`."""

import importlib
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile

from flawlens.core.array_types import Pixels
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.media.exif import SWAPS_SIDES, as_stored, orientation_of, upright
from flawlens.media.file_types import (
    PICTURE_FORMATS,
    PICTURE_SUFFIXES,
    REFUSED_SUFFIXES,
    START_BYTES,
    UNFINISHED_SUFFIXES,
    first_bytes,
    format_of,
    is_named_jpeg,
)
from flawlens.media.image_damage import find_damage
from flawlens.media.image_ops import as_rgb
from flawlens.media.lift_pillow_limit import MOST_PIXELS, OVER_THE_LIMIT, with_pixel_limit
from flawlens.media.out_of_memory import within_memory
from flawlens.media.parsers.jpeg import END_MARKER, decode_strictly, has_more_pictures, read_layout, with_end_marker
from flawlens.media.parsers.tiff import is_thumbnail

LARGEST_FILE, MAX_PAGES = 2 * 2**30, 10_000

_DAMAGED = "The file is damaged, cut short or not a picture."
_SEVERAL_JPEGS = "The file holds several pictures, as Motion JPEG or a stereo photo does. Save each alone."
_FOLDER = "The folder cannot be read, so nothing in it was inspected."
_NO_HEIC = 'HEIC needs the extra flawlens[heic]: in a checkout of Flawlens, run `pip install ".[heic]"`.'
_TOO_LARGE = f"The picture has more than {MOST_PIXELS // 10**6} megapixels. Cut it into parts."
# Opened directly, since Image.open would take a JPEG with a preview for two pictures.
_READERS = [
    *((f"PIL.{name}ImagePlugin", f"{name}ImageFile") for name in ("Jpeg", "Png", "Tiff", "Bmp", "Ppm", "WebP")),
    ("pillow_heif", "HeifImageFile"),
]
_PARSE_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    TypeError,
    LookupError,
    RuntimeError,
    ArithmeticError,
    struct.error,
)
_EIGHT_BITS = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK")


class PictureFile:
    """The image file `path`. A file of another kind is an `UnreadablePictureError`.

    `content` has the bytes of a JPEG, which is read only once. Other files may be very large, and stay on disk. `bare`
    is true for a JPEG without EXIF or XMP, whose header needs no parsing.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.content, self.bare = path, None, False
        self._end, self._ended = 0, True  # where a JPEG ends, and whether it has its end marker
        if (suffix := path.suffix.lower()) in REFUSED_SUFFIXES:
            raise UnreadablePictureError(path, _refusal_of_suffix(suffix))
        with _opened(path) as file:
            if (start := file.read(START_BYTES)).startswith(b"\xff\xd8"):
                file.seek(0)
                self.content = file.read()
                size, self._end = read_layout(self.content)
                self._ended = self.content.endswith(END_MARKER, 0, self._end)
                self.bare = bool(size and size[0] * size[1] <= MOST_PIXELS)
            elif (kind := format_of(start)) not in PICTURE_FORMATS and (kind or suffix not in PICTURE_SUFFIXES):
                raise UnreadablePictureError(path, _refusal_of_format(kind))
            elif is_named_jpeg(path) and len(_pages(path)) > 1:
                raise UnreadablePictureError(path, f"The file is a {kind} with several pages. Correct its suffix.")

    def pixels(self, page: int = 0) -> Pixels:
        """Decode `page`, counted from 0, to upright 8-bit RGB. Damage is an `UnreadablePictureError`."""
        with _refusing_damage(self.path):
            if self.content and self._end < len(self.content) and has_more_pictures(self.content, self._end):
                raise UnreadablePictureError(self.path, _SEVERAL_JPEGS)
            if self.content and self.bare and self._ended and (pixels := decode_strictly(self.content)) is not None:
                return pixels
        return _decode(self.path, page, self.content, self._ended)


def _refusal_of_suffix(suffix: str) -> str:
    if suffix in UNFINISHED_SUFFIXES:
        return f"A {suffix} file is a download or a copy that has not finished."
    return f"Flawlens does not read {suffix} files. Save the pictures as JPEG, PNG or TIFF."


def _refusal_of_format(kind: str | None) -> str:
    if kind == "video":
        return "The file is a video, not a picture. Inspect it under a video's suffix, such as .mp4."
    if kind:
        return f"Flawlens does not read {kind} files. Save the pictures in it as JPEG, PNG or TIFF."
    return "The file is damaged or of an unknown kind, and may hold pictures. If it holds none, move it away."


def read_image(path: Path, page: int = 0) -> Pixels:
    """`page` of the file `path` as upright 8-bit RGB [height, width, 3], or an `UnreadablePictureError`."""
    with within_memory(path):
        return PictureFile(path).pixels(page)


def _decode(path: Path, page: int, jpeg: bytes | None, ended: bool) -> Pixels:
    with header(path, page) as image:
        if image.format != "JPEG" and (damage := _damage(path, image)):
            raise UnreadablePictureError(path, damage)
        if image.format == "HEIF":
            return np.array(image.convert("RGB"))
        if jpeg and not ended:
            jpeg = with_end_marker(jpeg)
        if jpeg and (pixels := decode_strictly(jpeg)) is not None:
            return upright(pixels, orientation_of(image))
        if isinstance(image, TiffImageFile) and (pixels := _from_tiff(image)) is not None:
            return pixels
        stated = _stated_depth(image)
        orientation = 1 if image.format == "TIFF" else orientation_of(image)  # OpenCV always turns a TIFF
        content = np.frombuffer(jpeg, np.uint8) if jpeg else np.memmap(path, np.uint8, "r")
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        try:
            if page:
                decoded = next(iter(cv2.imdecodemulti(content, flags, range=(page, page + 1))[1]), None)
            else:
                decoded = cv2.imdecode(content, flags)
        except cv2.error as error:
            raise UnreadablePictureError(path, _DAMAGED) from error
    if decoded is None:
        raise UnreadablePictureError(path, _DAMAGED)
    try:
        return upright(as_rgb(decoded, stated), orientation)
    except FlawlensError as error:
        raise UnreadablePictureError(path, str(error)) from error


def _damage(path: Path, image: ImageFile) -> str | None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return find_damage(image, content)


def picture_size(path: Path) -> tuple[int, int]:
    """The upright width and height in pixels of the file `path`, from its header alone."""
    with header(path) as image:
        width, height = image.size
        if isinstance(image, TiffImageFile):  # its size is already turned, also by XMP
            width, height = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        return (height, width) if orientation_of(image) in SWAPS_SIDES else (width, height)


def pages_of(path: Path) -> list[int]:
    """The page numbers of the TIFF or HEIC `path`, without thumbnails. Any other or unreadable file gives [0]."""
    return _pages(path) if may_have_pages(path) else [0]


def may_have_pages(path: Path) -> bool:
    """Whether `path` is a TIFF or a HEIC, by its first bytes. This is quick, and `pages_of` may be slow."""
    if is_named_jpeg(path) or path.suffix.lower() in REFUSED_SUFFIXES:
        return False
    return format_of(first_bytes(path) or b"") in ("TIFF", "HEIF")


def _pages(path: Path) -> list[int]:
    pages = [0]
    with suppress(UnreadablePictureError), header(path) as image:
        full = image.size
        for page in range(1, MAX_PAGES + 1 if image.format in ("TIFF", "HEIF") else 0):
            pages.append(page)  # so that a damaged page is listed, and then said to be damaged
            try:
                _seek(image, page)
            except EOFError:
                return pages[:-1]
            if isinstance(image, TiffImageFile) and page < MAX_PAGES and is_thumbnail(image.tag_v2, full):
                pages.pop()
            else:
                full = image.size
    return pages


@contextmanager
def header(path: Path, page: int = 0) -> Iterator[ImageFile]:
    """Open `page` of the file `path` in Pillow, without decoding it. A picture over a limit is refused."""
    with _opened(path) as file:
        if page >= MAX_PAGES:
            raise UnreadablePictureError(path, f"The file has more than {MAX_PAGES:,} pages. Cut it into parts.")
        if format_of(file.read(START_BYTES)) == "HEIF" and not find_spec("pillow_heif"):
            raise UnreadablePictureError(path, _NO_HEIC)
        with _refusing_damage(path):
            image = with_pixel_limit(partial(_open, file))
            if page != image.tell():  # a HEIC opens at its primary picture, which need not be the first
                _seek(image, page)
            if image.width * image.height > MOST_PIXELS:
                raise UnreadablePictureError(path, _TOO_LARGE)
            yield image


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except OVER_THE_LIMIT as error:
        raise UnreadablePictureError(path, _TOO_LARGE) from error
    except _PARSE_ERRORS as error:
        raise UnreadablePictureError(path, _DAMAGED) from error


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if not 0 < (size := path.stat().st_size) <= LARGEST_FILE:  # a pipe has no size, and would never open
            reason = "The file is larger than 2 GB." if size else "The file is empty."
            raise UnreadablePictureError(path, _FOLDER if path.is_dir() else reason)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise UnreadablePictureError(path, _why_unreadable(path, error)) from error


def _why_unreadable(path: Path, error: OSError) -> str:
    with suppress(OSError):
        if path.is_dir():
            return _FOLDER
        if path.is_symlink():
            return f"The link leads to a file or folder that cannot be read: {error.strerror}."
    return f"The file cannot be read: {error.strerror}."


def _open(file: BinaryIO) -> ImageFile:
    for module, name in _READERS:
        with suppress(SyntaxError, OSError, ModuleNotFoundError):
            file.seek(0)
            return getattr(importlib.import_module(module), name)(file)
    raise ValueError("no reader knows it")


def _seek(image: ImageFile, page: int) -> None:
    def step() -> None:
        if image.tell() == page:  # a first try was refused, and left the page half read
            image.seek(0)
        image.seek(page)

    with_pixel_limit(step)


def _from_tiff(image: TiffImageFile) -> Pixels | None:
    """None for more than 8 bits, which are left to OpenCV. Up to 8, it would pass over damage and apply the alpha."""
    tags = image.tag_v2
    if image.mode not in _EIGHT_BITS or np.max(tags.get(ExifTags.Base.BitsPerSample, 1)) > 8:
        return None
    # Pillow turns a TIFF by its tag, or else by its XMP, which is undone.
    by_xmp = 1 if ExifTags.Base.Orientation in tags else image.getexif().get(ExifTags.Base.Orientation, 1)
    with_pixel_limit(image.load)  # older versions of Pillow check the limit here
    pixels = np.array(image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB"))
    return as_stored(as_rgb(pixels), by_xmp)


def _stated_depth(image: Image.Image) -> int | None:
    """The bits that are used of each 16, where a TIFF or a PGM says so."""
    largest = None
    if image.format == "TIFF":
        largest = image.getexif().get(ExifTags.Base.MaxSampleValue)
    elif isinstance(image, PpmImageFile) and isinstance(arguments := image.tile[0].args, tuple):
        largest = arguments[1] if len(arguments) == 2 else None
    bits = int(np.max(largest or 0)).bit_length()
    return bits if 8 < bits < 16 else None
