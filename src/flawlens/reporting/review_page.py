"""The review page: the report with tools added, and the parts of it that its script asks for again."""

from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import msgspec

from flawlens.core.array_types import Pixels
from flawlens.core.review.decisions import VERDICTS_AFTER
from flawlens.core.schemas.findings import Input
from flawlens.core.schemas.review import Draw, LogEntry
from flawlens.inspection.review.apply import ReviewedResults
from flawlens.inspection.thumbnails import cut_jpeg
from flawlens.media.file_digest import read_input, unchanged_file
from flawlens.media.image_ops import encode_jpeg, rescale
from flawlens.media.video import frame_at
from flawlens.reporting.html_rendering import templates
from flawlens.reporting.inspection_report import Report, ShownFinding, input_for_script, linked, shown_finding
from flawlens.reporting.thumbnail_folder import Gallery

MAX_PHOTO_SIDE = 12_000  # pixels that a browser is sent
STEPS_SENT = 50  # that a page can undo or redo before it next hears from the server


class ReviewPage:
    """The page for these `results`, whose thumbnails are in `folder`."""

    def __init__(self, results: ReviewedResults, folder: Path) -> None:
        self.results, self._folder = results, folder
        self._gallery = Gallery(folder)
        self._thumbnails: dict[str, ShownFinding] = {}  # by the name of each that a card has asked for
        self._context = {"inspection": results.inspection, "source": linked, "embedded": (), "reviewing": True}
        self._parts: Any = templates().get_template("parts.html").make_module(self._context)
        self._review_parts: Any = templates().get_template("review_parts.html").module

    def html(self) -> str:
        """The whole page."""
        report = Report(self.results.whole(), self._folder)
        values = report.values(self._remember(report.shown()))
        verdicts = {kind.__name__.lower(): after for kind, after in VERDICTS_AFTER.items()}
        values["script_data"] = {
            "inspection": self.results.inspection.id,
            "inputs": dict(enumerate(map(input_for_script, report.inspection.inputs))),
            "verdictsAfter": verdicts,
            "history": self.history(),
        }
        inputs = [self.results.of_input(path) for path in self.results.places]
        return templates().get_template("review.html").render(self._context | values, reviewed_inputs=inputs)

    def verdict(self) -> str:
        """The HTML of the counts at the page's top."""
        values = Report(self.results.whole(), self._folder).values([])
        parts: Any = templates().get_template("parts.html").make_module(self._context | values)
        return str(parts.verdict())

    def changed_inputs(self, changes: Mapping[str, Set[str]]) -> list[dict[str, object]]:
        """What the script needs to update the page. `changes` has the ids of findings, by the paths of their inputs."""
        changed: list[dict[str, object]] = []
        for path, ids in changes.items():
            place, reviewed = self.results.places[path], self.results.of_input(path)
            findings = [finding for finding in reviewed.findings if finding.id in ids]
            shown = self._remember([shown_finding(each, place, reviewed.entry, self._gallery) for each in findings])
            changed.append(
                {
                    "place": place,
                    "entry": input_for_script(reviewed.entry),
                    "listed": str(self._review_parts.listed(place, reviewed)),
                    "cards": "".join(map(self._parts.card, shown)),
                    "gone": sorted(ids - {finding.id for finding in findings}),
                }
            )
        return changed

    def history(self) -> dict[str, object]:
        """The log's length, the last steps that can be undone and redone, and the classes so far."""
        review = self.results.review
        return {
            "length": len(review.entries),
            "done": [self._step(entry) for entry in review.done[-STEPS_SENT:]],
            "undone": [self._step(entry) for entry in review.undone[-STEPS_SENT:]],
            "classes": self.results.classes(),
        }

    def drawn_ids(self, action_ids: Iterable[str]) -> dict[str, str]:
        """The id of the finding that each saved `Draw` among these actions made, by the action's id."""
        entries = filter(None, map(self.results.review.entries.get, action_ids))
        return {each.action.id: each.subjects[0].finding for each in entries if isinstance(each.action, Draw)}

    def photo(self, place: int) -> bytes:
        """The input with the index `place` as a JPEG file; of a video, its first frame."""
        pixels = self._pixels(self.results.inspection.inputs[place], None)
        return encode_jpeg(rescale(pixels, min(1, MAX_PHOTO_SIDE / max(pixels.shape))), quality=95)

    def thumbnail(self, name: str) -> bytes:
        """The JPEG file of this `name`. One that is not in the folder yet, such as that of a new box, is cut now."""
        path = self._gallery.folder / name
        if path.exists() or name not in self._thumbnails:
            return path.read_bytes()
        shown = self._thumbnails[name]
        wanted = shown.crop if shown.crop.name == name else shown.overview
        return cut_jpeg(self._pixels(shown.entry, shown.finding.sightings[0].time), wanted.window, wanted.side)

    def _pixels(self, entry: Input, time: float | None) -> Pixels:
        inspection = self.results.inspection
        return frame_at(unchanged_file(inspection, entry), time or 0) if entry.frames else read_input(inspection, entry)

    def _remember(self, shown: list[ShownFinding]) -> list[ShownFinding]:
        self._thumbnails.update({thumbnail.name: each for each in shown for thumbnail in (each.overview, each.crop)})
        return shown

    def _step(self, entry: LogEntry) -> dict[str, object]:
        """An action as the script keeps it. One from an earlier inspection gets the ids that its findings have now."""
        inputs = self.results.touched_by(entry)
        own = [path for path, each in inputs.items() if each.picture and each.picture.number == entry.picture]
        path = next(iter(own or inputs), None)
        ids: list[str | None] = [subject.finding for subject in entry.subjects]
        if entry.inspection != self.results.inspection.id:
            now = {finding.decision: finding.id for finding in inputs[path].findings} if path else {}
            ids = [now.get(subject.decision) for subject in entry.subjects]
        return {
            "action": msgspec.to_builtins(entry.action),
            "input": self.results.places[path] if path else None,
            "findings": ids,
            "before": [subject.verdict for subject in entry.subjects],
        }
