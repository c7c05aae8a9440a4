from typing import Annotated

import typer


def explain(
    sources: Annotated[list[str], typer.Argument(metavar="PHOTO...", help="Photos, and folders of them.")],
    model: Annotated[
        list[str], typer.Option("--model", metavar="MODEL", help="A bundled model or a run folder. May be repeated.")
    ],
    class_name: Annotated[str | None, typer.Option("--class", metavar="NAME", help="Explain only this class.")] = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = "flawlens-explained",
) -> None:
    """Draw Grad-CAM heat maps of where each model looked."""
    from flawlens.core.files import printable
    from flawlens.workflows.explain import explain

    written = explain(sources, model, out, class_name=class_name, progress=True)
    print(f"Heat maps: {printable(written[0] if len(written) == 1 else out)}")
