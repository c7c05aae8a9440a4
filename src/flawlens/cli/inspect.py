from typing import Annotated

import typer

from flawlens.cli.shared import FAILED_GATE, INCOMPLETE, Model, Tile, Verify
from flawlens.core.errors import FlawlensError


def inspect(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Photos, and folders of them.")],
    model: Model,
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = "flawlens-out",
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="One threshold from 0 to 1, in place of the model's own.")
    ] = None,
    tile: Tile = "auto",
    verify: Verify = None,
    report: Annotated[bool, typer.Option(help="Write report.html beside the JSON and CSV files.")] = True,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="What was inspected, for the report.")] = None,
    fail_on: Annotated[str | None, typer.Option(metavar="any", help="Exit with 1 if there is a finding.")] = None,
) -> None:
    """Find defects in photos, and write a report."""
    from flawlens.cli.summaries import print_inspection
    from flawlens.workflows.inspect import inspect

    if fail_on not in (None, "any"):
        raise FlawlensError(f"--fail-on takes `any`, not {fail_on!r}: findings have no severity.")
    inspection = inspect(
        sources, model, out, threshold=threshold, tile=tile, verify=verify, report=report, asset=asset, progress=True
    )
    print_inspection(inspection, out, report)
    if fail_on and inspection.findings:
        raise typer.Exit(FAILED_GATE)
    if not inspection.complete:
        raise typer.Exit(INCOMPLETE)
