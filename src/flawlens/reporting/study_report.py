"""The files of a study: JSON, a table and a plot."""

from pathlib import Path

from flawlens.core.overwrite_guard import write_json
from flawlens.evaluation.study_schema import TITLES, OverSeeds, Row, Study
from flawlens.reporting.csv_geojson import write_csv
from flawlens.reporting.html_rendering import counted
from flawlens.reporting.plots import figure_in

STUDY_FILES = JSON, TABLE, PLOT = "study.json", "study.csv", "study.png"


def write_study(study: Study, folder: Path) -> None:
    """Write `study` in `folder`, as study.json, study.csv and study.png."""
    write_json(folder / JSON, study)
    rows = [_cells(row) for row in study.rows]
    write_csv(folder / TABLE, list(rows[0]), (row.values() for row in rows))
    _plot(study, folder / PLOT)


def _cells(row: Row) -> dict[str, object]:
    cells: dict[str, object] = {"name": row.name, "seeds": len(row.seeds), "epochs": row.epochs}
    for key, figure in (row.scores | {"latency_ms": row.latency_ms}).items():
        for name, value in (key, figure.mean), (f"{key}_spread", figure.spread):
            cells[name] = value and round(value, 4)
    return cells | {key: getattr(row, key) for key in ("precision", "parameters", "gflops", "pretrained")}


def _plot(study: Study, path: Path) -> None:
    rows, settings = study.rows, study.settings
    scores = {f"{TITLES[key]}, %": [_percent(row.scores[key]) for row in rows] for key in rows[0].scores}
    costs = {
        "M parameters": [OverSeeds.of([row.parameters / 1e6]) for row in rows],
        "GFLOPs": [OverSeeds.of([row.gflops]) for row in rows],
        "latency, ms": [row.latency_ms for row in rows],
    }
    with figure_in(path, 11.5 + 0.08 * max(len(row.name) for row in rows), 1.4 + 0.3 * len(rows)) as figure:
        panels = figure.subplots(1, len(scores | costs), sharey=True)
        for axes, (title, figures) in zip(panels, (scores | costs).items(), strict=True):
            for place, each in enumerate(figures):
                if each.mean is not None:
                    axes.plot(each.runs, [place] * len(each.runs), "|", color="C1")
                    axes.errorbar(each.mean, place, xerr=each.spread, fmt="o", markersize=5, color="C0")
            axes.set_title(title, fontsize="medium")
            if title in costs:
                axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
            axes.grid(alpha=0.3)
        panels[0].set_yticks(range(len(rows)), [row.name + " *" * row.pretrained for row in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        budget = counted(settings.epochs, "epoch") if settings.epochs else f"{settings.minutes:g} minutes"
        figure.suptitle(f"After {budget}. Dot: mean. Bar: standard deviation. Stroke: one run. *: pretrained")


def _percent(figure: OverSeeds) -> OverSeeds:
    return OverSeeds.of([each and 100 * each for each in figure.runs])
