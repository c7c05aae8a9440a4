"""From a picture's file to upright 8-bit RGB. Training, evaluating and inspecting all come through `PictureFile`."""

import importlib
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile

from flawlens.core.arrays import Pixels
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.media.images import as_rgb
from flawlens.media.jpeg import bare_size, decode_strictly

_PICTURES = ".jpg .jpeg .jpe .jfif .mpo .png .bmp .dib .tif .tiff .webp .pgm .ppm .pnm .heic .heif"
PICTURE_SUFFIXES = frozenset(_PICTURES.split())
MOST_PIXELS, LARGEST_FILE, MOST_PAGES = 500_000_000, 2 * 2**30, 10_000

_DAMAGED = "The file is damaged, cut short or not a picture."
_TOO_LARGE = f"The picture has more than {MOST_PIXELS // 10**6} megapixels. Cut it into parts."
# Opened directly, since Image.open would take a JPEG with a preview for two pictures.
_READERS = [
    *((f"PIL.{name}ImagePlugin", f"{name}ImageFile") for name in ("Jpeg", "Png", "Tiff", "Bmp", "Ppm", "WebP")),
    ("pi_heif", "HeifImageFile"),
]
_COMPLAINTS = (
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
_NEXT_FRAME = b"\xff\xd9\xff\xd8\xff"  # in a photo, a preview follows so only if EXIF, XMP or MPF announces it
_PAGED = (".tif", ".tiff", ".heic", ".heif")
_EIGHT_BITS = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK")
_UPRIGHT = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}

# Failures are raised with a reason; the libraries' own words would repeat them without naming the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
if Image.MAX_IMAGE_PIXELS:  # it would refuse a TIFF of 179 megapixels, and has no setting for a single file
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)


class PictureFile:
    """A JPEG is read once for all that is asked of it. Other files may be very large, and are left on disk."""

    def __init__(self, path: Path) -> None:
        self.path, self.content = path, None
        with _opened(path) as file:
            if file.read(2) == b"\xff\xd8":
                file.seek(0)
                self.content = file.read()
        self.bare = bool(self.content and (size := bare_size(self.content)) and size[0] * size[1] <= MOST_PIXELS)

    def pixels(self, page: int = 0) -> Pixels:
        if self.content and self.bare:
            if _NEXT_FRAME in self.content and b"MPF\0" not in self.content:
                raise UnreadablePictureError(
                    self.path, "The file is Motion JPEG. Save it as a video, or each frame alone."
                )
            try:
                if (pixels := decode_strictly(self.content)) is not None:
                    return pixels
            except ValueError as error:
                raise UnreadablePictureError(self.path, _DAMAGED) from error
        return _decode(self.path, page, None if self.bare else self.content)


def read_image(path: Path, page: int = 0) -> Pixels:
    return PictureFile(path).pixels(page)


def _decode(path: Path, page: int, jpeg: bytes | None) -> Pixels:
    with header(path, page) as image:
        if image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False):
            raise UnreadablePictureError(path, "The file is an animation. Save it as a video, or each frame alone.")
        if image.format == "HEIF":
            return np.array(image.convert("RGB"))
        if image.format == "TIFF" and _is_thumbnail(image):
            raise UnreadablePictureError(path, "This is the preview of a raw or layered file. Save it as a plain TIFF.")
        if jpeg and (pixels := decode_strictly(jpeg)) is not None:
            return _upright(pixels, _orientation(image))
        if isinstance(image, TiffImageFile) and (pixels := _from_tiff(image)) is not None:
            return pixels
        stated = _stated_depth(image)
        content, flags = np.memmap(path, np.uint8, "r"), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        try:
            pages = (
                cv2.imdecodemulti(content, flags, range=(page, page + 1))[1] if page else [cv2.imdecode(content, flags)]
            )
        except cv2.error as error:
            raise UnreadablePictureError(path, _DAMAGED) from error
    if not pages or pages[0] is None:
        raise UnreadablePictureError(path, _DAMAGED)
    try:
        return as_rgb(pages[0], stated)
    except FlawlensError as error:
        raise UnreadablePictureError(path, str(error)) from error


def picture_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with header(path) as image:
        return (image.height, image.width) if _orientation(image) in (5, 6, 7, 8) else image.size


def pages_of(path: Path) -> list[int]:
    """The pages of a TIFF or HEIC, without its thumbnails. Any other file, and one that cannot be read, has one."""
    pages = [0]
    if path.suffix.lower() in _PAGED:
        with suppress(UnreadablePictureError), header(path) as image:
            for page in range(1, MOST_PAGES + 1):
                pages.append(page)  # so that a damaged page is listed, and then said to be damaged
                try:
                    image.seek(page)
                except EOFError:
                    return pages[:-1]
                if _is_thumbnail(image):
                    pages.pop()
    return pages


@contextmanager
def header(path: Path, page: int = 0) -> Iterator[Image.Image]:
    """The picture, not yet decoded, once it is known to be within the limits."""
    with _opened(path) as file:
        if page >= MOST_PAGES:
            raise UnreadablePictureError(path, f"The file has more than {MOST_PAGES:,} pages. Cut it into parts.")
        try:
            image = _open(file)
            if page:
                image.seek(page)
            if image.width * image.height > MOST_PIXELS:
                raise UnreadablePictureError(path, _TOO_LARGE)
            yield image
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise UnreadablePictureError(path, _TOO_LARGE) from error
        except _COMPLAINTS as error:
            raise UnreadablePictureError(path, _DAMAGED) from error


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if not 0 < (size := path.stat().st_size) <= LARGEST_FILE:  # a pipe has no size, and would never open
            raise UnreadablePictureError(path, "The file is larger than 2 GB." if size else "The file is empty.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise UnreadablePictureError(path, f"The file cannot be read: {error.strerror}.") from error


def _open(file: BinaryIO) -> Image.Image:
    for module, name in _READERS:
        with suppress(SyntaxError, OSError):
            file.seek(0)
            return getattr(importlib.import_module(module), name)(file)
    raise ValueError("no reader knows it")


def _is_thumbnail(image: Image.Image) -> bool:
    return bool(image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1)


def _orientation(image: Image.Image) -> int:
    """Pillow has already turned a TIFF or a HEIC, and would decode a whole PNG to look for a tag that it lacks."""
    with suppress(*_COMPLAINTS):
        if image.format not in ("TIFF", "HEIF") and "exif" in image.info:
            return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _from_tiff(image: TiffImageFile) -> Pixels | None:
    """None for more than 8 bits, which are left to OpenCV. Up to 8, it would pass over damage and apply the alpha."""
    tags = image.tag_v2
    if image.mode not in _EIGHT_BITS or np.max(tags.get(ExifTags.Base.BitsPerSample, 1)) > 8:
        return None
    image.load()
    return as_rgb(np.array(image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB")))


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    across_diagonal, flip = _UPRIGHT.get(orientation, (False, None))
    pixels = cv2.transpose(pixels) if across_diagonal else pixels
    return pixels if flip is None else cv2.flip(pixels, flip)


def _stated_depth(image: Image.Image) -> int | None:
    """The bits that are used of each 16, where a TIFF or a PGM says so."""
    largest = None
    if image.format == "TIFF":
        largest = image.getexif().get(ExifTags.Base.MaxSampleValue)
    elif isinstance(image, PpmImageFile) and isinstance(arguments := image.tile[0].args, tuple):
        largest = arguments[1] if len(arguments) == 2 else None
    bits = int(np.max(largest or 0)).bit_length()
    return bits if 8 < bits < 16 else None
