"""The result of one upload as a part of the service's page: the verdict, and each picture with its findings."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flawlens.core.schemas.findings import Box, Finding, Input, Inspection
from flawlens.inspection.read_photos import Photo
from flawlens.inspection.thumbnails import CROP_SIDE, crop_window, cut_jpeg
from flawlens.media.decoding import read_image
from flawlens.reporting.html_rendering import data_uri, templates

PREVIEW_SIDE = 1280  # pixels, at most
MAX_CLOSE_UPS = 60  # for each picture: the worst findings


class _CloseUp(NamedTuple):
    finding: Finding
    window: Box
    source: str


class _Picture(NamedTuple):
    entry: Input
    findings: list[Finding]
    source: str | None  # None if the file is unreadable
    close_ups: list[_CloseUp]


def preview_html(inspection: Inspection, photos: Sequence[Photo]) -> str:
    """The HTML that shows an `inspection` of these `photos`, one for each of its inputs.

    It embeds the pixels that the model saw. A browser cannot show a TIFF, and may turn a photo in another way.
    """
    findings = defaultdict(list)
    for finding in inspection.findings:
        findings[finding.sightings[0].path].append(finding)
    pictures = [
        _picture(photo, entry, findings[entry.path]) for photo, entry in zip(photos, inspection.inputs, strict=True)
    ]
    entries, gated = {entry.path: entry for entry in inspection.inputs}, inspection.failing(inspection.fail_on or "any")
    failing = sum(finding.needs_action(entries[finding.sightings[0].path]) for finding in gated)
    return templates().get_template("preview.html").render(inspection=inspection, failing=failing, pictures=pictures)


def _picture(photo: Photo, entry: Input, findings: list[Finding]) -> _Picture:
    if not (entry.width and entry.height):
        return _Picture(entry, findings, None, [])
    pixels, close_ups = read_image(photo.path, photo.page), []
    for finding in findings[:MAX_CLOSE_UPS]:
        window = crop_window(finding.sightings[0].box, entry.width, entry.height)
        close_ups.append(_CloseUp(finding, window, data_uri(cut_jpeg(pixels, window, CROP_SIDE))))
    whole = cut_jpeg(pixels, (0, 0, entry.width, entry.height), PREVIEW_SIDE)
    return _Picture(entry, findings, data_uri(whole), close_ups)
