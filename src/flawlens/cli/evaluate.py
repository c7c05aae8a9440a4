import sys
from typing import Annotated

import typer

from flawlens.cli.common_options import Data, InferenceSize, Json, MmPerPx, Model, Tile, Verify


def evaluate(
    data: Data,
    model: Model,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which split. By default val, or the only one there is.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Write evaluation.json and the plots here.")] = None,
    tile: Tile = "auto",
    input_size: InferenceSize = None,
    verify: Verify = None,
    mm_per_px: MmPerPx = None,
    max_miss: Annotated[
        float | None, typer.Option(metavar="X", help="Find the thresholds that miss at most this share, such as 0.05.")
    ] = None,
    max_escape: Annotated[
        float | None, typer.Option(metavar="X", help="Or those that pass at most this share of the defective parts.")
    ] = None,
    max_reject: Annotated[
        float | None, typer.Option(metavar="X", help="Or those that stop at most this share of the good parts.")
    ] = None,
    write_model: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write a copy of the model, with those thresholds."),
    ] = None,
    robustness: Annotated[
        bool, typer.Option("--robustness", help="Also score blurred, badly lit, noisy and compressed copies.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Score a model on labelled pictures."""
    from flawlens.cli.print_evaluation import print_evaluation
    from flawlens.cli.print_summaries import print_json
    from flawlens.workflows.evaluate import evaluate
    from flawlens.workflows.load import load

    evaluation = evaluate(
        data,
        model,
        split=split,
        out=out,
        tile=tile,
        input_size=input_size,
        verify=verify,
        mm_per_px=mm_per_px,
        max_miss=max_miss,
        max_escape=max_escape,
        max_reject=max_reject,
        write_model=write_model,
        robustness=robustness,
        progress=True,
    )
    if as_json:
        print_json(evaluation)
    else:
        print_evaluation(evaluation)
        if write_model:
            print(f"Model with these thresholds: {write_model}")
        print(f"Scores and plots: {out}" if out else "Add --out DIR for the confusion matrix and the curves.")
    if write_model and (blindness := load(write_model).card.blindness):
        print(f"{write_model}: {blindness}", file=sys.stderr)
