"""Giving one input its status. `clear` is given only when all of it was looked at."""

from dataclasses import dataclass
from pathlib import Path

import cv2

from flawlens.core.arrays import Pixels
from flawlens.core.detections import Detections
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.findings import Input, Status
from flawlens.media.images import has_more_pages, read_image
from flawlens.media.sources import UNDECODED_SUFFIXES
from flawlens.runtime.detector import Detector
from flawlens.runtime.tiling import SMALLEST_TILE, Tiling, choose_scales

BLACK, WHITE = 20, 250  # grey levels; 12 bits stored in 16 stay below BLACK


@dataclass(frozen=True, eq=False)
class Assessment:
    input: Input
    pixels: Pixels | None = None
    found: Detections | None = None


def assess(path: Path, name: str, detector: Detector, threshold: float | None, tile: Tiling) -> Assessment:
    reason: str | None = None
    if path.suffix.lower() in UNDECODED_SUFFIXES:
        reason = f"Flawlens does not read {path.suffix.lower()} files. Save the pictures as JPEG, PNG or TIFF."
        return Assessment(Input(name, "not_assessable", reason))
    try:
        pixels = read_image(path)
    except UnreadablePictureError as error:
        return Assessment(Input(name, "not_assessable", error.reason))

    found = detector(pixels, threshold, tile)
    height, width = pixels.shape[:2]
    status: Status = "findings" if len(found) else "clear"
    if fault := _fault(pixels):
        status, reason = "not_assessable", fault
    elif has_more_pages(path):
        status, reason = "partial", "It has several pages, and only the first was inspected."
    elif tile != "auto":
        needed, used = (choose_scales(detector.card, max(width, height), each)[-1] for each in ("auto", tile))
        if needed > 2 * used:
            reason = (
                f"With --tile {tile} it was seen {needed / used:.1f} times smaller than the model's training pictures."
            )
    return Assessment(Input(name, status, reason, width, height), pixels, found)


def _fault(pixels: Pixels) -> str | None:
    """Why nothing could be seen in this picture, whatever the model."""
    height, width = pixels.shape[:2]
    if max(height, width) < SMALLEST_TILE:
        return f"The picture is only {width}x{height} pixels."
    # Nearly every picture passes on a few of its rows.
    return _blank(pixels[:: max(1, height // 8)].copy()) and _blank(pixels)


def _blank(pixels: Pixels) -> str | None:
    darkest, brightest, *_ = cv2.minMaxLoc(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    if brightest < BLACK:
        return "The picture is black."
    if darkest > WHITE:
        return "The picture is blown out."
    return "The picture is one flat colour." if brightest - darkest < 2 else None
