"""When and where a photo was taken, and its scale if a DJI laser measured the range."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from PIL.ExifTags import GPS, IFD, Base

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.findings import Position
from flawlens.media.decoding import header
from flawlens.media.exif import exif_of

FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm

Value = TypeVar("Value")
Tags = Mapping[int, Any]


class Metadata(NamedTuple):
    taken: str | None = None  # ISO 8601, with an offset only if the camera wrote one
    position: Position | None = None
    mm_per_px: float | None = None


def read_metadata(path: Path) -> Metadata:
    """What is missing or makes no sense is None: the picture can be inspected without it."""
    try:
        with header(path) as image:
            if not (exif := exif_of(image)) and "xmp" not in image.info:
                return Metadata()
            size = image.size
            camera, gps, xmp = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo), image.info.get("xmp", b"")
    except UnreadablePictureError:
        return Metadata()
    return Metadata(_sensible(_taken, camera), _sensible(_position, gps), _sensible(_scale, camera, xmp, size))


def _sensible(read: Callable[..., Value], *tags: object) -> Value | None:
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


def _scale(camera: Tags, xmp: bytes, size: tuple[int, int]) -> float | None:
    """The range over the focal length. The drone's altitude is no range: it is measured from where it took off."""
    dji = dict(re.findall(r"""drone-dji:(\w+)(?:\s*=\s*["']|>)\s*([^"'<\s]+)""", xmp.decode(errors="replace")))
    # Cameras differ in whether the focal length that they write includes the digital zoom.
    if dji["LRFStatus"].lower() != "normal" or float(camera.get(Base.DigitalZoomRatio, 1)) > 1:
        return None
    as_taken = camera.get(Base.ExifImageWidth, size[0]), camera.get(Base.ExifImageHeight, size[1])
    if "CalibratedOpticalCenterX" in dji:
        as_taken = 2 * float(dji["CalibratedOpticalCenterX"]), 2 * float(dji["CalibratedOpticalCenterY"])
    focal = float(dji.get("CalibratedFocalLength", 0))
    if focal > 0:  # in pixels of the photo as it was taken, which may have been shrunk since
        focal *= 1 if abs(max(size) / max(as_taken) - 1) < 0.05 else max(size) / max(as_taken)
    else:
        focal = camera[Base.FocalLengthIn35mmFilm] * math.hypot(*size) / FULL_FRAME_DIAGONAL
    scale = 1000 * float(dji["LRFTargetDistance"]) / focal
    return float(f"{scale:.5g}") if 0 < scale < math.inf else None
