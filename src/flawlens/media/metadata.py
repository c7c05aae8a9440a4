"""A photo's time and GPS position, and its scale if a DJI laser measured the range."""

import math
import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from PIL.ExifTags import GPS, IFD, Base

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.schemas.findings import Position
from flawlens.media.decoding import header
from flawlens.media.exif import exif_of

FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm
OFF_CENTRE = 0.05  # of the width, by which twice the optical centre may differ from it
SENSOR_SHAPES = (5 / 4, 4 / 3, 3 / 2, 16 / 9)

_SIZE_TAGS = (Base.ExifImageWidth, Base.ExifImageHeight), (Base.ImageWidth, Base.ImageLength)
_CROPPED = re.compile(r"""crs:HasCrop(\s*=\s*["']|>)True""")
_EDITOR = re.compile(r"(?!DJI)[a-z]{3}", re.IGNORECASE)  # a camera writes its firmware's number as the software

Value = TypeVar("Value")
Tags = Mapping[int, Any]
Size = tuple[int, int]


class Metadata(NamedTuple):
    """What a photo's EXIF and XMP say. A value that is missing or invalid is None."""

    taken: str | None = None  # ISO 8601, with an offset only if the camera wrote one
    position: Position | None = None
    mm_per_px: float | None = None


def read_metadata(path: Path) -> Metadata:
    """The metadata of the file `path`. An unreadable file has none."""
    try:
        with header(path) as image:
            if not (exif := exif_of(image)) and "xmp" not in image.info:
                return Metadata()
            camera, gps = ChainMap(exif.get_ifd(IFD.Exif), exif), exif.get_ifd(IFD.GPSInfo)
            xmp, size = image.info.get("xmp", b""), image.size
    except UnreadablePictureError:
        return Metadata()
    return Metadata(_or_none(_taken, camera), _or_none(_position, gps), _or_none(_scale, camera, xmp, size))


def _or_none(read: Callable[..., Value], *tags: object) -> Value | None:
    try:
        return read(*tags)
    except (KeyError, ValueError, TypeError, AttributeError, ZeroDivisionError):
        return None


def _taken(camera: Tags) -> str:
    moment = datetime.strptime(camera[Base.DateTimeOriginal].strip("\0 "), "%Y:%m:%d %H:%M:%S").isoformat()
    offset = re.match(r"[+-]\d\d:\d\d", str(camera.get(Base.OffsetTimeOriginal)))
    return moment + (offset[0] if offset else "")


def _position(gps: Tags) -> Position | None:
    def angle(parts: tuple[float, ...], side: str, sides: str) -> float:
        degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
        return round(degrees * (1, -1)[sides.index(side[:1].upper() or "?")], 8)

    latitude = angle(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS")
    longitude = angle(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW")
    # A camera without a fix writes zeros.
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        return None
    altitude = float(gps.get(GPS.GPSAltitude, math.nan)) * (-1 if gps.get(GPS.GPSAltitudeRef) in (1, b"\1") else 1)
    return Position(latitude, longitude, round(altitude, 2) if math.isfinite(altitude) else None)


def _scale(tags: Tags, packet: bytes, size: Size) -> float | None:
    """The range over the focal length. The drone's altitude is no range: it is measured from where it took off."""
    xmp = packet.decode(errors="replace")
    dji = dict(re.findall(r"""drone-dji:(\w+)(?:\s*=\s*["']|>)\s*([^"'<\s]+)""", xmp))
    # Cameras differ in whether the focal length that they write includes the digital zoom.
    if dji["LRFStatus"].lower() != "normal" or float(tags.get(Base.DigitalZoomRatio, 1)) > 1:
        return None
    if not _is_as_taken(tags, xmp, dji, size):
        return None
    focal = float(dji.get("CalibratedFocalLength", 0))  # in pixels
    if focal <= 0:
        focal = tags[Base.FocalLengthIn35mmFilm] * math.hypot(*size) / FULL_FRAME_DIAGONAL
    scale = 1000 * float(dji["LRFTargetDistance"]) / focal
    return float(f"{scale:.5g}") if 0 < scale < math.inf else None


def _is_as_taken(tags: Tags, xmp: str, dji: Mapping[str, str], size: Size) -> bool:
    """A crop keeps its scale and a shrunk photo does not. Their metadata is the same, so neither gets a scale."""
    stated = [sorted((tags[width], tags[height])) for width, height in _SIZE_TAGS if width in tags and height in tags]
    if any(each != sorted(size) for each in stated) or _CROPPED.search(xmp):
        return False
    # Many editors write the new size into the tags. None changes the optical centre.
    if centre := float(dji.get("CalibratedOpticalCenterX", 0)):
        return abs(2 * centre / max(size) - 1) < OFF_CENTRE
    has_sensor_shape = any(abs(max(size) / min(size) - shape) < 0.005 for shape in SENSOR_SHAPES)
    is_edited = _EDITOR.match(str(tags.get(Base.Software, ""))) or "xmpMM:History" in xmp
    return not is_edited and (has_sensor_shape or not stated)
