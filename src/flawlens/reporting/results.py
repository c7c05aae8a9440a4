"""The files of an inspection."""

from collections.abc import Sequence
from pathlib import Path

from flawlens.core.card import Card
from flawlens.core.files import to_json, write_bytes
from flawlens.core.findings import Inspection
from flawlens.reporting.geojson import write_geojson
from flawlens.reporting.pictures import Illustration
from flawlens.reporting.tables import write_findings, write_inputs

REPORT, GEOJSON = "report.html", "findings.geojson"


def write_results(
    inspection: Inspection, card: Card, illustrations: Sequence[Illustration] | None, folder: Path
) -> None:
    """Without illustrations, one for each finding, there is no report."""
    for name in (REPORT, GEOJSON):  # an earlier inspection's would contradict these findings
        (folder / name).unlink(missing_ok=True)
    write_bytes(folder / "findings.json", to_json(inspection))
    write_findings(inspection, folder / "findings.csv")
    write_inputs(inspection, folder / "inputs.csv")
    if any(entry.position for entry in inspection.inputs):
        write_geojson(inspection, folder / GEOJSON)
    if illustrations is not None:
        from flawlens.reporting.report import write_report

        write_report(inspection, card, illustrations, folder / REPORT)
