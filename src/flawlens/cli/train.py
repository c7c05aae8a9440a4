from typing import Annotated

import typer

from flawlens.cli.shared import Data
from flawlens.core.errors import FlawlensError


def train(
    data: Data,
    arch: Annotated[str | None, typer.Option(metavar="NAME", help="The architecture. By default flawnet.")] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A switch of the architecture; see `flawlens models`. May be repeated."),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="A paper's recipe, by the name of its architecture.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from a bundled model or a run folder.")
    ] = None,
    input_size: Annotated[
        int | None, typer.Option(metavar="PX", help="The input's long side. By default chosen from the data.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="A budget in epochs.")] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="A budget in minutes, export included.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="By default 0.")] = None,
    device: Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")] = "auto",
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The run folder. By default a new one in runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an interrupted run.")] = False,
    pretrained: Annotated[
        bool | None, typer.Option(help="Start from a pretrained backbone, fetched once. By default only flawnet does.")
    ] = None,
    mm_per_px: Annotated[
        float | None, typer.Option(metavar="X", help="The scale of the pictures, if all have one, for the card.")
    ] = None,
    credit: Annotated[str | None, typer.Option(metavar="TEXT", help="Who made the data, for the card.")] = None,
    licence: Annotated[str | None, typer.Option(metavar="TEXT", help="The model's licence, for the card.")] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A known limit, for the card. May be repeated.")
    ] = None,
) -> None:
    """Train a model on labelled pictures, and write model.onnx."""
    from flawlens.cli.summaries import print_evaluation
    from flawlens.workflows.train import train

    run = train(
        data,
        arch=arch,
        options=_pairs(option or []),
        recipe=recipe,
        start_from=start_from,
        input_size=input_size,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        device=device,
        out=out,
        resume=resume,
        pretrained=pretrained,
        mm_per_px=mm_per_px,
        credit=credit,
        licence=licence,
        limits=limit or (),
        progress=True,
    )
    print_evaluation(run.evaluation)
    for score in run.card.unreliable_classes:
        print(f"{score.name} is not reliably checked: validation found {score.found} of {score.labelled}.")
    print(f"Exported in {run.card.precision}. {run.card.precision_reason}")
    print(f"Model: {run.model}")


def _pairs(options: list[str]) -> dict[str, str]:
    if malformed := [text for text in options if "=" not in text]:
        raise FlawlensError(f"--option takes KEY=VALUE, such as hfm=off, not {malformed[0]!r}.")
    return dict(text.split("=", 1) for text in options)
