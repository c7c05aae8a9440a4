import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from flawlens.cli.common_options import Data, Device, Epochs, Harden, InputSize, Json, Minutes, Pretrained, Recipe

if TYPE_CHECKING:
    from flawlens.evaluation.study_schema import OverSeeds, Study


def study(
    data: Data,
    arch: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[:KEY=VALUE,...]", help="A row. May be repeated. By default every detector."),
    ] = None,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Add each paper's baseline and its table of parts.")
    ] = False,
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs for each row.")] = 3,
    epochs: Epochs = None,
    minutes: Minutes = None,
    input_size: InputSize = None,
    recipe: Recipe = None,
    harden: Harden = None,
    pretrained: Pretrained = None,
    device: Device = "auto",
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Runs at a time. By default as many as fit.")] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="By default runs/NAME-study.")] = None,
    as_json: Json = False,
) -> None:
    """Compare architectures over several seeds, at 40 epochs or another equal budget. Run it again to resume."""
    from flawlens.cli.print_summaries import print_json
    from flawlens.workflows.study import study

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that its runs are stopped too
    result = study(
        data,
        arch=arch or (),
        ablations=ablations,
        seeds=seeds,
        epochs=epochs,
        minutes=minutes,
        input_size=input_size,
        recipe=recipe,
        harden=harden or (),
        pretrained=pretrained,
        device=device,
        jobs=jobs,
        out=out,
        progress=True,
    )
    (print_json if as_json else _print_study)(result)


def _print_study(study: "Study") -> None:
    from flawlens.cli.print_summaries import print_table
    from flawlens.evaluation.study_schema import TITLES

    def mean_and_spread(figure: "OverSeeds", factor: int) -> str:
        return " +/- ".join(f"{factor * each:.1f}" for each in (figure.mean, figure.spread) if each is not None) or "-"

    rows = []
    for row in study.rows:
        scores = [mean_and_spread(score, 100) for score in row.scores.values()]
        costs = [f"{row.parameters / 1e6:.2f}", f"{row.gflops:.2f}", mean_and_spread(row.latency_ms, 1), row.precision]
        rows.append([row.name + " *" * row.pretrained, len(row.seeds), f"{row.epochs:g}", *scores, *costs])
    titles = [TITLES[key] for key in study.rows[0].scores]
    print_table(["", "seeds", "epochs", *titles, "M par.", "GFLOPs", "ms", "in"], rows)
    print("\nScores are in percent on val: the mean and standard deviation over the seeds. * is pretrained.")
    if any(row.differences for row in study.rows):
        _print_differences(study)
    print("The table and its plot are in the study's folder, as study.csv, study.json and study.png.")


def _print_differences(study: "Study") -> None:
    from flawlens.cli.print_summaries import print_table
    from flawlens.evaluation.study_schema import title_of
    from flawlens.reporting.study_report import caveats, interval_text

    lines = []
    for row in study.rows:
        for place, (key, each) in enumerate(row.differences.items()):
            names = ["", ""] if place else [row.name, row.baseline]
            lines.append([*names, title_of(key), f"{100 * each.mean:+.1f}", interval_text(each), each.verdict])
    print()
    print_table(["", "baseline", "score", "difference", "95 % interval", ""], lines, text_columns=(0, 1, 2, 5))
    print("\nDifferences are in points. The interval is over seeds and pictures.", *caveats(study), sep="\n")
