from typing import Annotated

import typer

from flawlens.cli.common_options import (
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


def serve(
    model: Model,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any that is free.")] = 8000,
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", envvar="FLAWLENS_TOKEN", help="What callers must send as a bearer.")
    ] = None,
    max_upload_mb: Annotated[float, typer.Option(metavar="X", help="The largest upload.")] = 50,
    max_megapixels: Annotated[float, typer.Option(metavar="X", help="The most pixels in an upload.")] = 64,
    queue: Annotated[int, typer.Option(metavar="N", min=0, help="Requests that may wait; more get 429.")] = 32,
    threshold: Threshold = None,
    tile: Tile = "auto",
    input_size: InferenceSize = None,
    roi: Roi = None,
    verify: Verify = None,
    mm_per_px: MmPerPx = None,
    rules: Rules = None,
    fail_on: FailOn = None,
    threads: Threads = None,
) -> None:
    """Answer each picture that is posted over HTTP with its findings."""
    from flawlens.core.cpu_threads import cores, limited_to
    from flawlens.workflows.optional_dependencies import require_extra

    require_extra("serve")
    from flawlens.inspection.inspector import Inspector, Settings
    from flawlens.serving.inspect_service import Limits, serve
    from flawlens.workflows.load import load

    settings = Settings(threshold=threshold, tile=tile, roi=roi, mm_per_px=mm_per_px, rules=rules, fail_on=fail_on)
    with limited_to(threads):
        inspector = Inspector(load(model, verify=verify, input_size=input_size, streams=cores()), settings)
        serve(inspector, host, port, token, Limits.from_options(max_upload_mb, max_megapixels, queue))
