"""Exit codes and the options that several commands take."""

from typing import Annotated

import typer

FAILED_GATE, REFUSED, INCOMPLETE = 1, 2, 3

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A labelled folder, or its index file. The format is recognised.")
]
Model = Annotated[
    str,
    typer.Option(
        "--model", metavar="MODEL", help="A bundled model, such as steel or blade, a run folder or an .onnx file."
    ),
]
Tile = Annotated[
    str,
    typer.Option(metavar="auto|off|PX", help="Tile large photos as the model needs, never, or in tiles of PX pixels."),
]
Verify = Annotated[
    str | None, typer.Option(metavar="MODEL", help="An ed-net that gives a second opinion on each finding.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
