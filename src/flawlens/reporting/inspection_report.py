"""report.html, which opens with no network."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.output_folders import PICTURES, REPORT
from flawlens.core.schemas.findings import Finding, Input, Inspection, worst_first
from flawlens.inspection.thumbnails import Thumbnail, make_thumbnails, thumbnails_of
from flawlens.media.file_digest import read_input
from flawlens.reporting.html_rendering import data_uri, write_page
from flawlens.reporting.inspection_summary import summarise
from flawlens.reporting.thumbnail_folder import Gallery

MAX_FINDINGS = 20_000  # the worst are shown. A browser struggles with more
MAX_EMBEDDED_BYTES = 14_000_000  # of pictures. In base64 they make a file of about 20 MB, which e-mail takes


@dataclass(frozen=True)
class ShownFinding:
    """A finding with what its card needs."""

    finding: Finding
    place: int  # the index of its input
    entry: Input
    overview: Thumbnail
    crop: Thumbnail


class Report:
    """The report of an `inspection`, whose results and thumbnails are in `folder`."""

    def __init__(self, inspection: Inspection, folder: Path) -> None:
        self.inspection, self.folder = inspection, folder
        self._gallery = Gallery(folder)
        self._places = {entry.path: place for place, entry in enumerate(inspection.inputs)}

    def write(self) -> None:
        """Write report.html, with as many of its pictures embedded as fit, and delete unused thumbnails."""
        shown = self.shown()
        self._make_missing_thumbnails(shown)
        needed = list(dict.fromkeys(thumbnail.name for each in shown for thumbnail in (each.overview, each.crop)))
        sizes = self._gallery.sizes()
        totals = accumulate(sizes.get(name, 0) for name in needed)  # the worst findings come first
        embedded = {name for name, total in zip(needed, totals, strict=True) if total <= MAX_EMBEDDED_BYTES}

        def source(name: str) -> str:
            if name not in sizes:
                return data_uri(b"")
            return data_uri((self._gallery.folder / name).read_bytes()) if name in embedded else linked(name)

        values = self.values(shown)
        write_page(self.folder / REPORT, "report.html", **values, source=source, embedded=embedded, reviewing=False)
        self._gallery.prune([*needed, *_crops_before_review(shown)])  # only now: the old page may need the others

    def shown(self) -> list[ShownFinding]:
        """The findings that get a card, the worst first."""
        shown = []
        for finding in worst_first(self.inspection.findings, self.inspection.inputs)[:MAX_FINDINGS]:
            place = self._places[finding.sightings[0].path]
            shown.append(shown_finding(finding, place, self.inspection.inputs[place], self._gallery))
        return shown

    def _make_missing_thumbnails(self, shown: list[ShownFinding]) -> None:
        """Such as those of a box that a review has drawn or resized."""
        stored, missing = self._gallery.names(), defaultdict(list)
        for each in shown:
            if not (each.entry.frames or (each.crop.name in stored and each.overview.name in stored)):
                missing[each.place].append(each.finding.sightings[0])
        for place, sightings in missing.items():
            with suppress(UnreadablePictureError):
                entry = self.inspection.inputs[place]
                self._gallery.add(make_thumbnails(read_input(self.inspection, entry), entry.digest, sightings))

    def values(self, shown: list[ShownFinding]) -> dict[str, Any]:
        """What the template needs for a page with the cards `shown`."""
        inspection = self.inspection
        summary = summarise(inspection.inputs, inspection.findings)
        to_do = defaultdict(list)
        for each in summary.to_act_on:
            to_do[each.severity, each.min_severity, each.max_severity, each.action, each.class_name].append(each)
        classes = [*inspection.model.thresholds, *(each.class_name for each in inspection.findings)]
        return {
            "inspection": inspection,
            "shown": shown,
            "summary": summary,
            "folders": summary.by_folder(),
            "to_do": list(to_do.values()),
            "classes": list(dict.fromkeys(classes)),
            "script_data": {"inputs": {each.place: input_for_script(each.entry) for each in shown}},
        }


def is_self_contained(folder: Path) -> bool:
    """Whether the report that was just written in `folder` holds all its pictures."""
    return sum(Gallery(folder).sizes().values()) <= MAX_EMBEDDED_BYTES


def shown_finding(finding: Finding, place: int, entry: Input, gallery: Gallery) -> ShownFinding:
    """The `finding` with its thumbnails in the `gallery`. Its input is `entry`, with the index `place`."""
    overview, crop = thumbnails_of(entry.digest, finding.sightings[0], entry.width or 1, entry.height or 1)
    if entry.frames and not (gallery.folder / crop.name).exists():
        crop = overview  # its box was resized, and a video is not read again
    return ShownFinding(finding, place, entry, overview, crop)


def _crops_before_review(shown: list[ShownFinding]) -> Iterator[str]:
    """The names of the crops of the model's own boxes in video. An undo needs them again."""
    for each in shown:
        if each.entry.frames and each.finding.proposed:
            sighting = replace(each.finding.sightings[0], box=each.finding.proposed.box)
            yield thumbnails_of(each.entry.digest, sighting, *each.overview.window[2:])[1].name


def linked(name: str) -> str:
    """The address of the thumbnail of this `name`, from a page beside its folder."""
    return f"{PICTURES}/{name}"


def input_for_script(entry: Input) -> dict[str, object]:
    """What the viewer needs to know of the input `entry`."""
    return {
        "path": entry.path,
        "size": (entry.width, entry.height),
        "video": bool(entry.frames),
        "gaps": entry.gaps,
        "finished": entry.fully_reviewed,
    }
