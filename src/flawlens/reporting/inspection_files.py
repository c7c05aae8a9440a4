"""Writing all the files of an inspection: findings.json, the tables and the report."""

from pathlib import Path

from flawlens.core.output_folders import FINDINGS, PICTURES, REPORT, write_inspection
from flawlens.core.overwrite_guard import foreign_file, refuse_foreign, remove_own, warning_if_kept
from flawlens.core.schemas.findings import Inspection
from flawlens.reporting.csv_geojson import write_findings, write_geojson, write_inputs
from flawlens.reporting.out_of_date import mark_up_to_date
from flawlens.reporting.thumbnail_folder import Gallery

FINDINGS_TABLE, INPUTS_TABLE, GEOJSON = "findings.csv", "inputs.csv", "findings.geojson"


def refuse_foreign_results(folder: Path, *, report: bool) -> None:
    """Raise FlawlensError if the tables, or the `report`, would replace a user's own file in `folder`.

    findings.geojson is checked when it is written, since only the photos show whether it is needed.
    """
    names = [FINDINGS_TABLE, INPUTS_TABLE, REPORT] if report else [FINDINGS_TABLE, INPUTS_TABLE]
    refuse_foreign(folder / name for name in names)
    if report and (folder / PICTURES).is_file():
        raise foreign_file(folder / PICTURES)


def write_results(inspection: Inspection, folder: Path, *, report: bool) -> None:
    """Write `inspection` in `folder`, with or without the `report`.

    findings.json comes first. Any other file that cannot be replaced is named in a warning, and is skipped.
    """
    write_inspection(inspection, folder)
    if not write_tables(inspection, folder) + write_report(inspection if report else None, folder):
        mark_up_to_date(folder)


def write_tables(inspection: Inspection, folder: Path) -> list[str]:
    """Write the CSV and GeoJSON files, after findings.json. Returns the names of those that could not be replaced."""
    started = (folder / FINDINGS).stat().st_mtime_ns
    write_findings(inspection, folder / FINDINGS_TABLE)
    write_inputs(inspection, folder / INPUTS_TABLE)
    with warning_if_kept():
        if any(entry.position for entry in inspection.inputs):
            write_geojson(inspection, folder / GEOJSON)
        else:  # an earlier one would contradict these findings
            remove_own(folder / GEOJSON)
    return _older_than(started, folder / FINDINGS_TABLE, folder / INPUTS_TABLE)


def write_report(inspection: Inspection | None, folder: Path) -> list[str]:
    """As `write_tables`, for the report. Without an `inspection`, an earlier report is deleted."""
    started = (folder / FINDINGS).stat().st_mtime_ns
    with warning_if_kept():
        if inspection:
            from flawlens.reporting.inspection_report import Report

            Report(inspection, folder).write()
        else:
            remove_own(folder / REPORT)
            Gallery(folder).prune(())
    return _older_than(started, folder / REPORT)


def _older_than(time_ns: int, *paths: Path) -> list[str]:
    return [path.name for path in paths if path.exists() and path.lstat().st_mtime_ns < time_ns]
