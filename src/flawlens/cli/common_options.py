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
InferenceSize = Annotated[
    int | None, typer.Option(metavar="PX", help="Run the model at this input size. By default as it was trained.")
]
Verify = Annotated[
    str | None, typer.Option(metavar="MODEL", help="An ed-net that gives a second opinion on each finding.")
]
Threshold = Annotated[
    float | None, typer.Option(metavar="X", help="One threshold from 0 to 1, in place of the model's own.")
]
Roi = Annotated[
    str | None, typer.Option(metavar="L,T,R,B", help="Inspect only this rectangle, in pixels or in percent.")
]
MmPerPx = Annotated[float | None, typer.Option(metavar="X", help="The scale, for sizes in millimetres.")]
Rules = Annotated[str | None, typer.Option(metavar="FILE", help="Rules that give severities and actions.")]
FailOn = Annotated[
    str | None, typer.Option(metavar="any|SEVERITY", help="The findings that fail a part: any, or from this severity.")
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="Use at most N cores. By default all that the process may use.")
]
Harden = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHAT", help="Also train on corrupted pictures: blur, light, noise, jpeg or all. May be repeated."
    ),
]
Recipe = Annotated[str | None, typer.Option(metavar="NAME", help="A paper's recipe, by the name of its architecture.")]
InputSize = Annotated[
    int | None, typer.Option(metavar="PX", help="The input's long side. By default chosen from the data.")
]
Epochs = Annotated[int | None, typer.Option(metavar="N", help="A budget in epochs.")]
Minutes = Annotated[float | None, typer.Option(metavar="N", help="A budget in minutes, export included.")]
Pretrained = Annotated[
    bool | None, typer.Option(help="Start from a pretrained backbone, fetched once. By default the model decides.")
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
