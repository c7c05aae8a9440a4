"""Decoding pictures. Training, evaluating and inspecting all come through `read_image`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from flawlens.core.arrays import Pixels
from flawlens.core.card import PADDING_GREY
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.core.patches import PATCH_SIDE

_PICTURES = ".jpg .jpeg .jpe .jfif .mpo .png .bmp .dib .tif .tiff .webp .pgm .ppm .pnm"
PICTURE_SUFFIXES = frozenset(_PICTURES.split())
_TIFF_SUFFIXES = (".tif", ".tiff")
_DAMAGED = "The file is damaged, cut short or not a picture."

# Failures are raised with a reason; OpenCV's own log would repeat them without naming the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_image(path: Path) -> Pixels:
    """The picture as upright 8-bit RGB."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UnreadablePictureError(path, f"The file cannot be read: {error.strerror}.") from error
    if not content:
        raise UnreadablePictureError(path, "The file is empty.")
    try:
        # imdecode rejects a truncated JPEG, where imread would fill the rest with grey.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        raise UnreadablePictureError(path, f"The picture cannot be decoded ({error.err}).") from error
    if pixels is None:
        raise UnreadablePictureError(path, _DAMAGED)
    try:
        return as_rgb(pixels)
    except FlawlensError as error:
        raise UnreadablePictureError(path, str(error)) from error


def as_rgb(pixels: Pixels) -> Pixels:
    """A grey, RGB or RGBA array of 8 or 16 bits as 8-bit RGB."""
    if not isinstance(pixels, np.ndarray):
        raise FlawlensError(f"Give a path or an RGB NumPy array, not a {type(pixels).__name__}.")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise FlawlensError(f"The pixels are {pixels.dtype}, whose range is unknown. Convert them to uint8.")
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.ndim not in (2, 3) or channels not in (1, 3, 4) or not pixels.size:
        raise FlawlensError(f"A picture has the shape (height, width, 3), not {pixels.shape}.")
    if pixels.dtype == np.uint16:
        pixels = cv2.convertScaleAbs(pixels, alpha=1 / 257)
    if channels != 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if channels == 1 else cv2.COLOR_RGBA2RGB)
    return pixels


def picture_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with header(path) as image:
        # Pillow has already turned a TIFF's size, and would decode a whole PNG to look for a tag that it lacks.
        tagged = image.format != "TIFF" and "exif" in image.info
        turned = tagged and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def has_more_pages(path: Path) -> bool:
    """Whether it is a TIFF with pictures beyond the first, which `read_image` gives."""
    if path.suffix.lower() not in _TIFF_SUFFIXES:
        return False
    return bool(cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED, range=(1, 2))[1])


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    # Halving averages whole blocks, which is fast and keeps the thin lines that one bilinear step would skip.
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def rescale(pixels: Pixels, scale: float) -> Pixels:
    height, width = pixels.shape[:2]
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def cut_patch(pixels: Pixels, window: Sequence[int]) -> Pixels:
    left, top, right, bottom = window
    return pad(rescale(pixels[top:bottom, left:right], PATCH_SIDE / max(right - left, bottom - top)), PATCH_SIDE)


def pad(pixels: Pixels, multiple: int, *, mirror: bool = False) -> Pixels:
    """Add grey, or a mirror image, below and to the right, until both sides are multiples of this."""
    below, right = -pixels.shape[0] % multiple, -pixels.shape[1] % multiple
    if below or right:
        border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
        return cv2.copyMakeBorder(pixels, 0, below, 0, right, border, value=(PADDING_GREY,) * 3)
    return np.ascontiguousarray(pixels)


def encode_jpeg(pixels: Pixels, quality: int = 85) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


@contextmanager
def header(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadablePictureError(path, "The picture has more than 178 megapixels. Cut it into parts.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UnreadablePictureError(path, _DAMAGED) from error
