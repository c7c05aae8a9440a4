"""CSV files that open correctly in a spreadsheet."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from flawlens.core.files import replacing
from flawlens.core.findings import Inspection


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_cell(value) for value in row] for row in rows)


def write_findings(inspection: Inspection, path: Path) -> None:
    def rows() -> Iterator[Sequence[object]]:
        for finding in inspection.findings:
            seen = finding.sightings[0]
            doubtful = str(finding.doubtful).lower()
            yield finding.id, finding.class_name, finding.confidence, doubtful, seen.path, *seen.box, *seen.size

    header = [
        "id",
        "class",
        "confidence",
        "doubtful",
        "path",
        "left",
        "top",
        "right",
        "bottom",
        "width_px",
        "height_px",
    ]
    write_csv(path, header, rows())


def write_inputs(inspection: Inspection, path: Path) -> None:
    counts = Counter(finding.sightings[0].path for finding in inspection.findings)
    rows = (
        (each.path, each.status, each.reason, counts[each.path], each.width, each.height) for each in inspection.inputs
    )
    write_csv(path, ["path", "status", "reason", "findings", "width_px", "height_px"], rows)


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
