"""Tables: CSV files that open correctly in a spreadsheet, and the findings as GeoJSON."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from flawlens.core.overwrite_guard import replacing_own, warning_if_kept, write_json
from flawlens.core.schemas.findings import Input, Inspection

_PLAIN = {int, float, type(None)}  # most cells, which need no escaping
_PLACE = "taken latitude longitude altitude"
_SIZE = "width_px height_px width_mm height_mm size_approximate"
_FINDING = "id class confidence doubtful severity action path time left top right bottom"
FINDING_COLUMNS = f"{_FINDING} {_SIZE} {_PLACE} review merged_into comment other_classes".split()
_INPUT = "path status reason findings width_px height_px mm_per_px frames dropped_frames seconds"
INPUT_COLUMNS = f"{_INPUT} {_PLACE} fully_reviewed score".split()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write `header` and `rows` at `path`. If the file cannot be replaced, it is named in a warning."""
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    with warning_if_kept(), replacing_own(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([value if type(value) in _PLAIN else _cell(value) for value in row] for row in rows)


def _finding_values(inspection: Inspection) -> Iterator[tuple[object, ...]]:
    inputs = {entry.path: entry for entry in inspection.inputs}
    for finding in inspection.findings:
        seen, size = finding.sightings[0], finding.size
        yield (
            *(finding.id, finding.class_name, finding.confidence, finding.doubtful, finding.severity, finding.action),
            *(seen.path, seen.time, *seen.box, *size.px, *(size.mm or (None, None)), size.approximate),
            *_when_and_where(inputs[seen.path]),
            *(finding.review, finding.merged_into, finding.comment, ", ".join(finding.other_classes)),
        )


def write_findings(inspection: Inspection, path: Path) -> None:
    """Write a CSV file at `path`, with a row for each finding of `inspection`."""
    write_csv(path, FINDING_COLUMNS, _finding_values(inspection))


def write_inputs(inspection: Inspection, path: Path) -> None:
    """Write a CSV file at `path`, with a row for each input of `inspection`."""
    counts = Counter(finding.sightings[0].path for finding in inspection.findings if finding.stands)
    rows = (
        (
            *(each.path, each.status, each.reason, counts[each.path], each.width, each.height, each.mm_per_px),
            *(each.frames, each.dropped_frames, each.seconds, *_when_and_where(each), each.fully_reviewed, each.score),
        )
        for each in inspection.inputs
    )
    write_csv(path, INPUT_COLUMNS, rows)


def write_geojson(inspection: Inspection, path: Path) -> None:
    """Write at `path` each finding of `inspection` whose photo has GPS, as a point at the camera's position."""
    features = []
    for values in _finding_values(inspection):
        row = dict(zip(FINDING_COLUMNS, values, strict=True))
        if row["latitude"] is not None:
            point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
            features.append({"type": "Feature", "geometry": point, "properties": row})
    write_json(path, {"type": "FeatureCollection", "features": features})


def _when_and_where(entry: Input) -> tuple[object, ...]:
    return entry.taken, *(msgspec.structs.astuple(entry.position) if entry.position else (None, None, None))


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return str(value).lower() if isinstance(value, bool) else value
