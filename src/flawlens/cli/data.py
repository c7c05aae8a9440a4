from typing import Annotated

import typer

from flawlens.cli.shared import Data

data = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Work on labelled data.")


@data.command()
def patches(
    data: Data, out: Annotated[str, typer.Option(metavar="DIR", help="A new folder to write.")] = "flawlens-patches"
) -> None:
    """Cut 56x56 grey patches for ed-net: each defect, and normal ones from the background."""
    from flawlens.cli.summaries import print_table
    from flawlens.workflows.write_patches import write_patches

    counts = write_patches(data, out)
    names = sorted({name for split in counts.values() for name in split})
    print_table(["class", *counts], ([name, *(split.get(name, 0) for split in counts.values())] for name in names))
    print(f"\nPatches: {out}")
