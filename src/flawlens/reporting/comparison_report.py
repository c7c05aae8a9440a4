"""The files of a comparison: a page with each defect through time, a table, and JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.overwrite_guard import write_json
from flawlens.core.schemas.comparison import Comparison, HistoryEntry
from flawlens.core.schemas.findings import Box, Inspection
from flawlens.inspection.thumbnails import crop_window, cut_jpeg
from flawlens.media.file_digest import read_input
from flawlens.reporting.csv_geojson import write_csv
from flawlens.reporting.html_rendering import data_uri, write_page

COMPARISON_FILES = JSON, TABLE, PAGE = "comparison.json", "comparison.csv", "comparison.html"
CROP_SIDE = 176  # pixels
MAX_CROPS = 3000  # keeps the page to about 20 MB; the defects after them are listed without pictures
COLUMNS = "class change length_ratio area_ratio first_path first_finding last_path last_finding reason"


def write_comparison(comparison: Comparison, inspections: Sequence[Inspection], folder: Path) -> None:
    """Write `comparison` in `folder`. The page's crops are cut from the photos of the compared `inspections`."""
    write_json(folder / JSON, comparison)
    rows = []
    for defect in comparison.defects:
        first, last = defect.history[0], defect.history[-1]
        ends = first.path, first.finding, last.path, last.finding
        rows.append((defect.class_name, defect.change, defect.length_ratio, defect.area_ratio, *ends, defect.reason))
    write_csv(folder / TABLE, COLUMNS.split(), rows)
    counts = Counter(defect.change for defect in comparison.defects)
    crops = _crops(comparison, inspections)
    write_page(folder / PAGE, "comparison.html", comparison=comparison, counts=counts, crops=crops)


def _crops(comparison: Comparison, inspections: Sequence[Inspection]) -> dict[tuple[int, int], tuple[str, Box]]:
    """A data URI and its window, by the indices of defect and inspection. One defect's crops share a scale."""
    wanted: dict[tuple[int, str], list[tuple[int, HistoryEntry, int]]] = defaultdict(list)
    count = 0
    for place, defect in enumerate(comparison.defects):
        if (count := count + len(defect.history)) > MAX_CROPS:
            break
        longest = max(max(each.box[2] - each.box[0], each.box[3] - each.box[1]) for each in defect.history)
        for each in defect.history:
            wanted[each.inspection, each.path].append((place, each, longest * 3 // 2))
    crops, entries = {}, [{entry.path: entry for entry in each.inputs} for each in inspections]
    for (number, path), observations in wanted.items():
        with suppress(UnreadablePictureError):
            pixels = read_input(inspections[number], entries[number][path])
            for place, each, side in observations:
                window = crop_window(each.box, pixels.shape[1], len(pixels), side)
                crops[place, number] = data_uri(cut_jpeg(pixels, window, CROP_SIDE)), window
    return crops
