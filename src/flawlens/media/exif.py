"""Reading EXIF and applying its orientation. An orientation in XMP is ignored, as browsers and labelling tools do."""

import mmap
import struct
from contextlib import suppress

import cv2
from PIL import Image
from PIL.ExifTags import Base
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from flawlens.core.array_types import Pixels
from flawlens.media.parsers import png

SWAPS_SIDES = (5, 6, 7, 8)

# Whether to mirror across the diagonal, and then how to flip.
_UPRIGHT = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}


def exif_of(image: ImageFile) -> Image.Exif:
    """The EXIF of `image`, without decoding its pixels."""
    if isinstance(image, TiffImageFile):
        return image.getexif()
    exif = Image.Exif()
    if block := image.info.get("exif") or (image.format == "PNG" and _late_exif(image)):
        exif.load(block)
    return exif


def _late_exif(image: ImageFile) -> bytes:
    assert image.fp
    with mmap.mmap(image.fp.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return next((content[start:end] for kind, start, end in png.chunks(content) if kind == b"eXIf"), b"")


def orientation_of(image: ImageFile) -> int:
    """The EXIF orientation of `image`, from 1 to 8. A HEIC gives 1, since its reader applies its rotation."""
    with suppress(SyntaxError, ValueError, TypeError, LookupError, struct.error):
        if image.format != "HEIF":
            return int((image.tag_v2 if isinstance(image, TiffImageFile) else exif_of(image)).get(Base.Orientation, 1))
    return 1


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Stored `pixels`, rotated and mirrored as the EXIF `orientation` says."""
    across_diagonal, flip = _UPRIGHT.get(orientation, (False, None))
    pixels = cv2.transpose(pixels) if across_diagonal else pixels
    return pixels if flip is None else cv2.flip(pixels, flip)


def as_stored(pixels: Pixels, orientation: int) -> Pixels:
    """The reverse of `upright`: upright `pixels` as a file with this `orientation` stores them."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))
