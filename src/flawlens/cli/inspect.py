import signal
import sys
import threading
from typing import Annotated

import typer

from flawlens.cli.shared import FAILED_GATE, INCOMPLETE, MmPerPx, Model, Roi, Rules, Threshold, Tile, Verify


def inspect(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Photos, videos and folders; or a camera's number or a stream's URL."),
    ],
    model: Model,
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = "flawlens-out",
    threshold: Threshold = None,
    tile: Tile = "auto",
    roi: Roi = None,
    verify: Verify = None,
    mm_per_px: MmPerPx = None,
    rules: Rules = None,
    report: Annotated[bool, typer.Option(help="Write report.html beside the JSON and CSV files.")] = True,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="What was inspected, for the report.")] = None,
    fail_on: Annotated[
        str | None, typer.Option(metavar="any|SEVERITY", help="Exit with 1 if a finding reaches this.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="local|ADDRESS", help="Inspect the photos on the workers of a Ray cluster.")
    ] = None,
) -> None:
    """Find defects in photos and video, and write a report."""
    from flawlens.cli.summaries import print_inspection
    from flawlens.core.findings import parse_gate
    from flawlens.media.video import is_live
    from flawlens.workflows.inspect import inspect

    if fail_on is not None:
        parse_gate(fail_on, rules is not None)
    stop = threading.Event()
    if any(map(is_live, sources)):
        print("Press Ctrl-C to stop and write the results.", file=sys.stderr, flush=True)
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: stop.set())
    inspection = inspect(
        sources,
        model,
        out,
        threshold=threshold,
        tile=tile,
        roi=roi,
        verify=verify,
        mm_per_px=mm_per_px,
        rules=rules,
        report=report,
        asset=asset,
        cluster=cluster,
        stop=stop,
        progress=True,
    )
    print_inspection(inspection, out, report)
    if fail_on is not None and (failing := inspection.failing(fail_on)):
        print(f"Failed the gate: {len(failing)} of the findings, such as {failing[0].id}.")
        raise typer.Exit(FAILED_GATE)
    if not inspection.complete:
        raise typer.Exit(INCOMPLETE)
