"""The files of an inspection."""

from pathlib import Path

import msgspec

from flawlens.core.files import replacing
from flawlens.core.findings import Inspection
from flawlens.core.results_folder import FINDINGS, REPORT
from flawlens.reporting.geojson import write_geojson
from flawlens.reporting.pictures import Gallery
from flawlens.reporting.tables import write_findings, write_inputs

GEOJSON = "findings.geojson"


def write_results(inspection: Inspection, folder: Path, *, report: bool) -> None:
    for name in (REPORT, GEOJSON, "findings.csv", "inputs.csv"):  # earlier ones would contradict these findings
        (folder / name).unlink(missing_ok=True)
    _write_json(inspection, folder / FINDINGS)
    write_findings(inspection, folder / "findings.csv")
    write_inputs(inspection, folder / "inputs.csv")
    if any(entry.position for entry in inspection.inputs):
        write_geojson(inspection, folder / GEOJSON)
    if report:
        from flawlens.reporting.report import Report

        Report(inspection, folder).write()
    else:
        Gallery(folder).prune(())


def _write_json(inspection: Inspection, path: Path) -> None:
    """An input or a finding to a line, so that the whole text is never in memory."""
    fields = msgspec.structs.asdict(inspection)
    lists = {name: fields.pop(name) for name in ("inputs", "findings")}
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(msgspec.json.encode(fields).removesuffix(b"}"))
        for name, members in lists.items():
            file.write(b',\n"%b": [' % name.encode())
            file.writelines(
                b"%b\n%b" % (b"," * (row > 0), msgspec.json.encode(each)) for row, each in enumerate(members)
            )
            file.write(b"]")
        file.write(b"}\n")
