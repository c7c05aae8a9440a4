import sys
from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.common_options import INCOMPLETE, Data, Json

data = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Check, split, convert or cut data.")
NewFolder = Annotated[str, typer.Option("--out", metavar="DIR", help="A new folder to write.")]


@data.command()
def check(
    data: Data,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to write check.html. By default flawlens-check.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Count the pictures and boxes, and list every problem, leaks between splits included."""
    from flawlens.cli.print_summaries import print_dataset_stats, print_json
    from flawlens.core.files import printable
    from flawlens.reporting.data_check_report import readiness_text
    from flawlens.workflows.check_data import PAGE, check_data

    out = out or (None if as_json else "flawlens-check")
    stats = check_data(data, out)
    if as_json:
        print_json(stats)
    else:
        print_dataset_stats(stats)
        print(f"{readiness_text(stats)}.")
        print(f"Every problem, and samples: {printable(Path(str(out), PAGE).absolute())}")
    if any(problem.fatal for problem in stats.problems):
        raise typer.Exit(INCOMPLETE)


@data.command()
def split(
    data: Data,
    out: NewFolder = "flawlens-split",
    val: Annotated[float, typer.Option(metavar="X", help="The share for validation.")] = 0.2,
    test: Annotated[float, typer.Option(metavar="X", help="The share for testing.")] = 0,
    group_by: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Keep pictures together whose names match this alike.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    to: Annotated[str | None, typer.Option(metavar="coco|yolo|voc", help="By default its own format.")] = None,
) -> None:
    """Write a copy with new, stratified splits. Copies and groups stay on one side."""
    from flawlens.cli.print_summaries import print_dataset_stats
    from flawlens.workflows.split_data import split_data

    print_dataset_stats(split_data(data, out, val=val, test=test, group_by=group_by, seed=seed, to=to))
    print(f"Written: {out}")


@data.command()
def convert(data: Data, to: Annotated[str, typer.Option(metavar="coco|yolo|voc")], out: NewFolder) -> None:
    """Write a copy in another format."""
    from flawlens.cli.print_summaries import print_dataset_stats
    from flawlens.workflows.convert_data import convert_data

    print_dataset_stats(convert_data(data, to, out))
    print(f"Written: {out}")


@data.command()
def patches(data: Data, out: NewFolder = "flawlens-patches") -> None:
    """Cut 56x56 grey patches for ed-net: each defect, and normal ones from the background."""
    from flawlens.cli.print_summaries import print_table
    from flawlens.workflows.write_patches import write_patches

    counts = write_patches(data, out)
    names = sorted({name for split in counts.values() for name in split})
    print_table(["class", *counts], ([name, *(split.get(name, 0) for split in counts.values())] for name in names))
    print(f"\nPatches: {out}")


@data.command()
def frames(
    videos: Annotated[list[str], typer.Argument(metavar="VIDEO...", help="Video files.")],
    out: NewFolder,
    min_gap: Annotated[float, typer.Option(metavar="SECONDS", help="The least time between two frames.")] = 0.5,
) -> None:
    """Write the frames of videos for labelling, without near-duplicates."""
    from flawlens.cli.print_summaries import print_table
    from flawlens.workflows.write_frames import write_frames

    results = write_frames(videos, out, min_gap=min_gap, progress=True)
    print_table(["video", "frames", "written"], ([each.video, each.read, each.written] for each in results))
    print(f"\nFrames: {out}")
    if faults := [f"{each.video}: {each.fault}" for each in results if each.fault]:
        print(*faults, sep="\n", file=sys.stderr)
        raise typer.Exit(INCOMPLETE)
