"""The files of an inspection."""

from pathlib import Path

from flawlens.core.files import to_json, write_bytes
from flawlens.core.findings import Inspection
from flawlens.core.results_folder import FINDINGS, REPORT
from flawlens.reporting.geojson import write_geojson
from flawlens.reporting.pictures import Gallery
from flawlens.reporting.tables import write_findings, write_inputs

GEOJSON = "findings.geojson"


def write_results(inspection: Inspection, folder: Path, *, report: bool) -> None:
    for name in (REPORT, GEOJSON):  # earlier ones would contradict these findings
        (folder / name).unlink(missing_ok=True)
    write_bytes(folder / FINDINGS, to_json(inspection))
    write_findings(inspection, folder / "findings.csv")
    write_inputs(inspection, folder / "inputs.csv")
    if any(entry.position for entry in inspection.inputs):
        write_geojson(inspection, folder / GEOJSON)
    if report:
        from flawlens.reporting.report import Report

        Report(inspection, folder).write()
    else:
        Gallery(folder, inspection.id).prune(())
