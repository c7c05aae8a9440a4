import argparse
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from flawlens.cli.common_options import (
    FAILED_GATE,
    INCOMPLETE,
    FailOn,
    InferenceSize,
    MmPerPx,
    Model,
    Roi,
    Rules,
    Threads,
    Threshold,
    Tile,
    Verify,
)

DEFAULT_OUT = "flawlens-out"


class InspectCommand(TyperCommand):
    """Withdraws the earlier verdict in --out before the arguments are parsed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A mistyped option is a failed run too, and must leave no earlier pass in --out."""
        lenient = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        lenient.add_argument("--out", nargs="?", default=DEFAULT_OUT, const=DEFAULT_OUT)
        if "--help" not in args:
            from flawlens.core.output_folders import withdraw_verdict

            withdraw_verdict(Path(lenient.parse_known_args(args)[0].out))
        return super().parse_args(ctx, args)


def inspect(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Photos, videos and folders; or a camera's number or a stream's URL."),
    ],
    model: Model,
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = DEFAULT_OUT,
    threshold: Threshold = None,
    tile: Tile = "auto",
    input_size: InferenceSize = None,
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
    from flawlens.cli.print_summaries import print_inspection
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
        input_size=input_size,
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
    if inspection.verdict == "check" or not inspection.complete:
        raise typer.Exit(INCOMPLETE)
