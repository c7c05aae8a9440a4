import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.shared import (
    FAILED_GATE,
    INCOMPLETE,
    FailOn,
    MmPerPx,
    Model,
    Roi,
    Rules,
    Threads,
    Threshold,
    Tile,
    Verify,
)


def _withdraw_verdict(out: str) -> str:
    """Before the other options are read, since a wrong one is a failed run too."""
    from flawlens.core.results_folder import withdraw_verdict

    withdraw_verdict(Path(out))
    return out


def inspect(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Photos, videos and folders; or a camera's number or a stream's URL."),
    ],
    model: Model,
    out: Annotated[
        str, typer.Option(metavar="DIR", help="Where to write.", is_eager=True, callback=_withdraw_verdict)
    ] = "flawlens-out",
    threshold: Threshold = None,
    tile: Tile = "auto",
    roi: Roi = None,
    verify: Verify = None,
    mm_per_px: MmPerPx = None,
    rules: Rules = None,
    report: Annotated[bool, typer.Option(help="Write report.html beside the JSON and CSV files.")] = True,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="What was inspected, for the report.")] = None,
    fail_on: FailOn = None,
    threads: Threads = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="local|ADDRESS", help="Inspect the photos on the workers of a Ray cluster.")
    ] = None,
) -> None:
    """Find defects in photos and video, and write a report."""
    from flawlens.cli.summaries import print_inspection
    from flawlens.media.video import is_live
    from flawlens.workflows.inspect import inspect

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
        fail_on=fail_on,
        threads=threads,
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
