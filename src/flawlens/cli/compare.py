from collections import Counter
from pathlib import Path
from typing import Annotated, get_args

import typer

from flawlens.cli.common_options import INCOMPLETE


def compare(
    results: Annotated[
        list[str], typer.Argument(metavar="OLD NEW...", help="Folders that `inspect` wrote, the oldest first.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write.")] = "flawlens-comparison",
) -> None:
    """Mark each finding new, grown, unchanged or not seen again."""
    from flawlens.core.files import printable
    from flawlens.core.schemas.comparison import Change
    from flawlens.workflows.compare import compare

    comparison = compare(*results, out=out)
    counts = Counter(defect.change for defect in comparison.defects)
    print("Defects:", ", ".join(f"{counts[change]} {change}" for change in get_args(Change)) + ".")
    print(f"Pairs of pictures: {comparison.pairs}. Pictures without a partner: {len(comparison.unpaired)}.")
    for note in comparison.notes:
        print(note)
    print(f"Report: {printable(Path(out, 'comparison.html').absolute())}")
    if comparison.unpaired:
        raise typer.Exit(INCOMPLETE)
