"""report.html, which opens with no network, and the review page, which is the same with tools added."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.results_folder import PICTURES, REPORT
from flawlens.core.schemas.findings import Finding, Input, Inspection
from flawlens.inspection.thumbnails import Thumbnail, make_thumbnails, thumbnails_of
from flawlens.media.file_digest import read_input
from flawlens.reporting.gallery import Gallery
from flawlens.reporting.pages import data_uri, templates, write_page

MOST_SHOWN = 20_000  # findings, the worst. A browser struggles with more
LARGEST_EMBEDDED = 14_000_000  # bytes of pictures. In base64 they make a file of about 20 MB, which e-mail takes


@dataclass(frozen=True)
class Shown:
    finding: Finding
    place: int  # of its input
    entry: Input
    overview: Thumbnail
    crop: Thumbnail


class Report:
    def __init__(self, inspection: Inspection, folder: Path) -> None:
        self.inspection, self.folder = inspection, folder
        self._gallery = Gallery(folder)
        self._places = {entry.path: place for place, entry in enumerate(inspection.inputs)}

    def write(self) -> None:
        shown = self._shown(self.inspection.findings)
        self._cut_missing(shown)
        there = self._gallery.names() & {thumbnail.name for each in shown for thumbnail in (each.overview, each.crop)}
        embedded = sum((self._gallery.folder / name).stat().st_size for name in there) <= LARGEST_EMBEDDED

        def source(name: str) -> str:
            if name not in there:
                return data_uri(b"")
            return data_uri((self._gallery.folder / name).read_bytes()) if embedded else _linked(name)

        write_page(self.folder / REPORT, "report.html", **self._values(shown, False), source=source, embedded=embedded)
        self._gallery.prune(there)  # only now, since the old page may need the others

    def review_page(self) -> str:
        values = self._values(self._shown(self.inspection.findings), True)
        return templates().get_template("report.html").render(values, source=_linked, embedded=False)

    def changes(self, path: str) -> dict[str, object]:
        """The parts of the review page that a decision on this input may have changed."""
        shown = self._shown([each for each in self.inspection.findings if each.sightings[0].path == path])
        values, place = self._values(shown, True) | {"source": _linked, "embedded": False}, self._places[path]
        parts: Any = templates().get_template("parts.html").make_module(values)
        entry = self.inspection.inputs[place]
        return {
            "input": place,
            "entry": _for_script(entry),
            "verdict": str(parts.verdict()),
            "listed": str(parts.listed(place, entry)),
            "cards": "".join(map(parts.card, shown)),
        }

    def _shown(self, findings: list[Finding]) -> list[Shown]:
        shown = []
        for finding in sorted(findings, key=lambda each: each.rank)[:MOST_SHOWN]:
            entry = self.inspection.inputs[place := self._places[finding.sightings[0].path]]
            overview, crop = thumbnails_of(entry.digest, finding.sightings[0], entry.width or 1, entry.height or 1)
            if (
                entry.frames and not (self._gallery.folder / crop.name).exists()
            ):  # resized, and a video is not read again
                crop = overview
            shown.append(Shown(finding, place, entry, overview, crop))
        return shown

    def _cut_missing(self, shown: list[Shown]) -> None:
        """Such as those of a box that was drawn or resized."""
        there, missing = self._gallery.names(), defaultdict(list)
        for each in shown:
            if not (each.entry.frames or (each.crop.name in there and each.overview.name in there)):
                missing[each.place].append(each.finding.sightings[0])
        for place, sightings in missing.items():
            with suppress(UnreadablePictureError):
                entry = self.inspection.inputs[place]
                self._gallery.add(make_thumbnails(read_input(self.inspection, entry), entry.digest, sightings))

    def _values(self, shown: list[Shown], reviewing: bool) -> dict[str, Any]:
        inspection = self.inspection
        groups: dict[str, list[Shown]] = defaultdict(list)  # the folder with the worst finding comes first
        for each in shown:
            groups[_folder(each.entry)].append(each)
        statuses: dict[str, Counter[str]] = defaultdict(Counter)
        for entry in inspection.inputs:
            statuses[_folder(entry)][entry.status] += 1
        standing = sorted((each for each in inspection.findings if each.stands), key=lambda each: each.rank)
        to_do = defaultdict(list)
        for finding in standing:
            to_do[finding.severity, finding.action, finding.class_name].append(finding.in_doubt)
        places = range(len(inspection.inputs)) if reviewing else {each.place for each in shown}
        return {
            "inspection": inspection,
            "reviewing": reviewing,
            "shown": shown,
            "groups": {name: groups.get(name, []) for name in [*groups, *sorted(statuses)]},
            "statuses": statuses,
            "standing": standing,
            "to_do": to_do,
            "classes": list(
                dict.fromkeys([*inspection.model.thresholds, *(each.class_name for each in inspection.findings)])
            ),
            "script_inputs": {place: _for_script(inspection.inputs[place]) for place in places},
        }


def _linked(name: str) -> str:
    return f"{PICTURES}/{name}"


def _folder(entry: Input) -> str:
    return "" if "://" in entry.path else "/".join(PurePosixPath(entry.path).parts[:-1])


def _for_script(entry: Input) -> dict[str, object]:
    return {
        "path": entry.path,
        "folder": _folder(entry),
        "size": (entry.width, entry.height),
        "video": bool(entry.frames),
        "gaps": entry.gaps,
        "finished": entry.fully_reviewed,
    }
