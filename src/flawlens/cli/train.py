from typing import Annotated

import typer

from flawlens.cli.common_options import INCOMPLETE, Data, Device, Epochs, Harden, InputSize, Minutes, Pretrained, Recipe


def train(
    data: Data,
    arch: Annotated[str | None, typer.Option(metavar="NAME", help="The architecture. By default flawnet.")] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A switch of the architecture; see `flawlens models`. May be repeated."),
    ] = None,
    recipe: Recipe = None,
    harden: Harden = None,
    upright: Annotated[
        bool, typer.Option("--upright", help="Never turn a picture on its side: for parts that lie in a rig.")
    ] = False,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from a bundled model or a run folder.")
    ] = None,
    input_size: InputSize = None,
    epochs: Epochs = None,
    minutes: Minutes = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="By default 0.")] = None,
    device: Device = "auto",
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The run folder. By default a new one in runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an interrupted run.")] = False,
    pretrained: Pretrained = None,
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
    from flawlens.cli.print_evaluation import print_evaluation
    from flawlens.cli.process_settings import keep_freed_memory
    from flawlens.core.cpu_threads import is_first_process
    from flawlens.core.model_card import pairs_of
    from flawlens.workflows.train import train

    keep_freed_memory()
    run = train(
        data,
        arch=arch,
        options=pairs_of(option or []),
        recipe=recipe,
        harden=harden or (),
        upright=upright,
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
    if not is_first_process():
        return
    print_evaluation(run.evaluation)
    for score in run.card.unreliable_classes:
        print(f"{score.name} is not reliably checked: validation found {score.found} of {score.labelled}.")
    print(f"Exported in {run.card.precision}. {run.card.precision_reason}")
    print(f"Model: {run.model}")
    if run.card.untested:
        print("Validation had no defective picture, so it is untested whether the model is right to say clear.")
    if run.card.blindness:  # the scores above have said so
        print("Train it for longer or on more labels, or lower its thresholds with `evaluate --max-escape`.")
        raise typer.Exit(INCOMPLETE)
