"""The files of an inspection."""

from pathlib import Path

from flawlens.core.findings import Inspection
from flawlens.core.results_folder import REPORT, write_inspection
from flawlens.reporting.geojson import write_geojson
from flawlens.reporting.pictures import Gallery
from flawlens.reporting.tables import write_findings, write_inputs

GEOJSON = "findings.geojson"


def write_results(inspection: Inspection, folder: Path, *, report: bool) -> None:
    for name in (REPORT, GEOJSON, "findings.csv", "inputs.csv"):  # earlier ones would contradict these findings
        (folder / name).unlink(missing_ok=True)
    write_inspection(inspection, folder)
    write_findings(inspection, folder / "findings.csv")
    write_inputs(inspection, folder / "inputs.csv")
    if any(entry.position for entry in inspection.inputs):
        write_geojson(inspection, folder / GEOJSON)
    if report:
        from flawlens.reporting.report import Report

        Report(inspection, folder).write()
    else:
        Gallery(folder).prune(())
