from typing import Annotated

import typer


def demo(out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = "flawlens-demo") -> None:
    """Draw a few steel plates, inspect them with the bundled steel model, and write a report."""
    from flawlens.cli.print_summaries import print_inspection
    from flawlens.workflows.demo import demo

    print("These plates are drawn, not photographed. The findings are the steel model's own.")
    print_inspection(demo(out, progress=True), out, report=True)
