"""Inspecting photos: a status for each, the findings, and the report."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from flawlens.core.detections import Detections
from flawlens.core.files import PathLike, make_folder, printable, to_json, write_bytes
from flawlens.core.findings import Finding, Input, Inspection, ModelUsed
from flawlens.core.parallel import cores, map_in_order
from flawlens.inspection.assessing import assess
from flawlens.inspection.findings import number_findings
from flawlens.media.sources import find_inputs
from flawlens.reporting.pictures import Illustration, illustrate
from flawlens.reporting.progress import Progress
from flawlens.reporting.tables import write_findings, write_inputs
from flawlens.runtime.tiling import parse_tiling
from flawlens.workflows.load import load, model_name

REPORT = "report.html"


def inspect(
    source: PathLike | Iterable[PathLike],
    model: PathLike,
    out: PathLike = "flawlens-out",
    *,
    threshold: float | None = None,
    tile: str | int = "auto",
    verify: PathLike | None = None,
    report: bool = True,
    asset: str | None = None,
    progress: bool = False,
) -> Inspection:
    """Inspect files and folders, and write findings.json, findings.csv, inputs.csv and report.html in `out`."""
    root, paths, other_files = find_inputs(
        [Path(each) for each in ([source] if isinstance(source, str | os.PathLike) else source)]
    )
    tiling = parse_tiling(tile)
    streams = min(cores(), len(paths))
    detector = load(model, verify=verify, streams=streams)
    card = detector.card
    thresholds = dict(zip(card.classes, detector.thresholds(threshold).tolist(), strict=True))
    folder = make_folder(out)

    def examine(path: Path) -> tuple[Input, Detections | None, Illustration | None]:
        """All the work on a picture is done by one thread, which then lets go of its pixels."""
        seen = assess(path, printable(path.relative_to(root).as_posix()), detector, threshold, tiling)
        if report and seen.pixels is not None and seen.found:
            return seen.input, seen.found, illustrate(seen.pixels, seen.found.xyxy)
        return seen.input, seen.found, None

    inputs: list[Input] = []
    findings: list[Finding] = []
    illustrations: dict[str, Illustration] = {}
    # One thread more than the engine has streams, so that a decoded picture is always waiting for it.
    results = map_in_order(examine, paths, streams + 1)
    for entry, found, illustration in Progress(progress).track("Inspecting", results, len(paths)):
        inputs.append(entry)
        if found:
            findings += number_findings(entry, found, len(findings) + 1)
        if illustration:
            illustrations[entry.path] = illustration

    inspection = Inspection(
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        asset=asset and printable(asset),
        root=printable(root),
        model=ModelUsed(
            model_name(model),
            thresholds,
            [score.name for score in card.unreliable_classes],
            None if verify is None else model_name(verify),
        ),
        other_files=other_files,
        inputs=inputs,
        findings=findings,
    )
    (folder / REPORT).unlink(missing_ok=True)  # an earlier inspection's report would contradict these findings
    write_bytes(folder / "findings.json", to_json(inspection))
    write_findings(inspection, folder / "findings.csv")
    write_inputs(inspection, folder / "inputs.csv")
    if report:
        from flawlens.reporting.report import write_report

        write_report(inspection, card, illustrations, folder / REPORT)
    return inspection
