import signal
import sys
import threading
from typing import Annotated

import typer

from flawlens.cli.shared import FAILED_GATE, INCOMPLETE, Model, Tile, Verify


def inspect(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Photos, videos and folders; or a camera's number or a stream's URL."),
    ],
    model: Model,
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = "flawlens-out",
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="One threshold from 0 to 1, in place of the model's own.")
    ] = None,
    tile: Tile = "auto",
    roi: Annotated[
        str | None, typer.Option(metavar="L,T,R,B", help="Inspect only this rectangle, in pixels or in percent.")
    ] = None,
    verify: Verify = None,
    mm_per_px: Annotated[float | None, typer.Option(metavar="X", help="The scale, for sizes in millimetres.")] = None,
    rules: Annotated[str | None, typer.Option(metavar="FILE", help="Rules that give severities and actions.")] = None,
    report: Annotated[bool, typer.Option(help="Write report.html beside the JSON and CSV files.")] = True,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="What was inspected, for the report.")] = None,
    fail_on: Annotated[
        str | None, typer.Option(metavar="any|SEVERITY", help="Exit with 1 if a finding reaches this.")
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
        stop=stop,
        progress=True,
    )
    print_inspection(inspection, out, report)
    if fail_on is not None and (failing := inspection.failing(fail_on)):
        print(f"Failed the gate: {len(failing)} of the findings, such as {failing[0].id}.")
        raise typer.Exit(FAILED_GATE)
    if not inspection.complete:
        raise typer.Exit(INCOMPLETE)
