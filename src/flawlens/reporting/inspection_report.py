"""report.html, which opens with no network, and the review page, which is the same with tools added."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.output_folders import PICTURES, REPORT
from flawlens.core.schemas.findings import Finding, Input, Inspection, worst_first
from flawlens.inspection.thumbnails import Thumbnail, make_thumbnails, thumbnails_of
from flawlens.media.file_digest import read_input
from flawlens.reporting.html_rendering import data_uri, templates, write_page
from flawlens.reporting.inspection_summary import summarise
from flawlens.reporting.thumbnail_folder import Gallery

MAX_FINDINGS = 20_000  # the worst are shown. A browser struggles with more
MAX_EMBEDDED_BYTES = 14_000_000  # of pictures. In base64 they make a file of about 20 MB, which e-mail takes


@dataclass(frozen=True)
class _ShownFinding:
    finding: Finding
    place: int  # the index of its input
    entry: Input
    overview: Thumbnail
    crop: Thumbnail


class Report:
    """The pages of an `inspection`, whose results and thumbnails are in `folder`."""

    def __init__(self, inspection: Inspection, folder: Path) -> None:
        self.inspection, self.folder = inspection, folder
        self._gallery = Gallery(folder)
        self._places = {entry.path: place for place, entry in enumerate(inspection.inputs)}

    def write(self) -> None:
        """Write report.html, with as many of its pictures embedded as fit, and delete unused thumbnails."""
        shown = self._shown(self.inspection.findings)
        self._make_missing_thumbnails(shown)
        needed = list(dict.fromkeys(thumbnail.name for each in shown for thumbnail in (each.overview, each.crop)))
        sizes = self._gallery.sizes()
        totals = accumulate(sizes.get(name, 0) for name in needed)  # the worst findings come first
        embedded = {name for name, total in zip(needed, totals, strict=True) if total <= MAX_EMBEDDED_BYTES}

        def source(name: str) -> str:
            if name not in sizes:
                return data_uri(b"")
            return data_uri((self._gallery.folder / name).read_bytes()) if name in embedded else _linked(name)

        values = self._values(shown, reviewing=False)
        write_page(self.folder / REPORT, "report.html", **values, source=source, embedded=embedded)
        self._gallery.prune(needed)  # only now, since the old page may need the others

    def review_page(self) -> str:
        """The HTML of the review page."""
        values = self._values(self._shown(self.inspection.findings), reviewing=True)
        return templates().get_template("report.html").render(values, source=_linked, embedded=())

    def changes(self, path: str) -> dict[str, object]:
        """The parts of the review page that a decision on the input at `path` may have changed, for its script."""
        shown = self._shown([each for each in self.inspection.findings if each.sightings[0].path == path])
        values = self._values(shown, reviewing=True) | {"source": _linked, "embedded": ()}
        place = self._places[path]
        parts: Any = templates().get_template("parts.html").make_module(values)
        entry = self.inspection.inputs[place]
        return {
            "input": place,
            "entry": _for_script(entry),
            "verdict": str(parts.verdict()),
            "listed": str(parts.listed(place, entry)),
            "cards": "".join(map(parts.card, shown)),
        }

    def _shown(self, findings: list[Finding]) -> list[_ShownFinding]:
        shown = []
        for finding in worst_first(findings, self.inspection.inputs)[:MAX_FINDINGS]:
            place = self._places[finding.sightings[0].path]
            entry = self.inspection.inputs[place]
            overview, crop = thumbnails_of(entry.digest, finding.sightings[0], entry.width or 1, entry.height or 1)
            if entry.frames and not (self._gallery.folder / crop.name).exists():
                crop = overview  # its box was resized, and a video is not read again
            shown.append(_ShownFinding(finding, place, entry, overview, crop))
        return shown

    def _make_missing_thumbnails(self, shown: list[_ShownFinding]) -> None:
        """Such as those of a box that a review has drawn or resized."""
        stored, missing = self._gallery.names(), defaultdict(list)
        for each in shown:
            if not (each.entry.frames or (each.crop.name in stored and each.overview.name in stored)):
                missing[each.place].append(each.finding.sightings[0])
        for place, sightings in missing.items():
            with suppress(UnreadablePictureError):
                entry = self.inspection.inputs[place]
                self._gallery.add(make_thumbnails(read_input(self.inspection, entry), entry.digest, sightings))

    def _values(self, shown: list[_ShownFinding], reviewing: bool) -> dict[str, Any]:
        inspection = self.inspection
        summary = summarise(inspection.inputs, inspection.findings)
        to_do = defaultdict(list)
        for each in summary.to_act_on:
            to_do[each.severity, each.min_severity, each.max_severity, each.action, each.class_name].append(each)
        classes = [*inspection.model.thresholds, *(each.class_name for each in inspection.findings)]
        places = range(len(inspection.inputs)) if reviewing else {each.place for each in shown}
        return {
            "inspection": inspection,
            "reviewing": reviewing,
            "shown": shown,
            "summary": summary,
            "folders": summary.by_folder(),
            "to_do": list(to_do.values()),
            "classes": list(dict.fromkeys(classes)),
            "script_inputs": {place: _for_script(inspection.inputs[place]) for place in places},
        }


def is_self_contained(folder: Path) -> bool:
    """Whether the report that was just written in `folder` holds all its pictures."""
    return sum(Gallery(folder).sizes().values()) <= MAX_EMBEDDED_BYTES


def _linked(name: str) -> str:
    return f"{PICTURES}/{name}"


def _for_script(entry: Input) -> dict[str, object]:
    return {
        "path": entry.path,
        "size": (entry.width, entry.height),
        "video": bool(entry.frames),
        "gaps": entry.gaps,
        "finished": entry.fully_reviewed,
    }
