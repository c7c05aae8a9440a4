"""The files of a study: JSON, a table and a plot."""

import math
from pathlib import Path

from matplotlib.figure import SubFigure

from flawlens.core.overwrite_guard import write_json
from flawlens.evaluation.study_schema import (
    CLASS_AP50,
    DETECTOR_MAIN,
    FEWEST_GROUPS,
    PATCH_MAIN,
    TITLES,
    Difference,
    OverSeeds,
    Row,
    Study,
    title_of,
)
from flawlens.reporting.csv_geojson import write_csv
from flawlens.reporting.html_rendering import counted
from flawlens.reporting.plots import figure_in

STUDY_FILES = JSON, TABLE, PLOT = "study.json", "study.csv", "study.png"
PANELS_ACROSS = 4
COLOURS = {"better": "C2", "no clear difference": "0.4", "worse": "C1"}


def write_study(study: Study, folder: Path) -> None:
    """Write `study` in `folder`, as study.json, study.csv and study.png."""
    write_json(folder / JSON, study)
    rows = [_cells(row) | _difference_cells(row, study.settings.patches) for row in study.rows]
    write_csv(folder / TABLE, list(rows[0]), (row.values() for row in rows))
    _plot(study, folder / PLOT)


def interval_text(difference: Difference) -> str:
    """The interval of a `difference` in points, such as `-1.2 to +3.4`."""
    if difference.low is None or difference.high is None:
        return "too few pictures"
    return f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}"


def caveats(study: Study) -> list[str]:
    """Sentences that say what the intervals of the `study` leave out."""
    differences = [(row.name, each) for row in study.rows for each in row.differences.values()]
    notes = []
    if names := dict.fromkeys(name for name, each in differences if not each.covers_seeds):
        which = f" for {', '.join(names)}" if any(each.covers_seeds for _, each in differences) else ""
        notes.append(f"Seeds are not covered{which}: with one run, the interval is too narrow. Raise --seeds.")
    if any(each.low is None for _, each in differences):
        notes.append(f"A score that rests on fewer than {FEWEST_GROUPS} independent pictures has no interval.")
    return notes


def _cells(row: Row) -> dict[str, object]:
    cells: dict[str, object] = {"name": row.name, "seeds": len(row.seeds), "epochs": row.epochs}
    for key, figure in (row.scores | {"latency_ms": row.latency_ms}).items():
        for name, value in (key, figure.mean), (f"{key}_spread", figure.spread):
            cells[name] = value and round(value, 4)
    return cells | {key: getattr(row, key) for key in ("precision", "parameters", "gflops", "pretrained")}


def _difference_cells(row: Row, patches: bool) -> dict[str, object]:
    """The classes share one cell, since the overwrite guard knows the file by a header that is free of their names."""
    cells: dict[str, object] = {"baseline": row.baseline}
    for key in PATCH_MAIN if patches else DETECTOR_MAIN:
        each = row.differences.get(key)
        for name, field in ("difference", "mean"), ("low", "low"), ("high", "high"), ("verdict", "verdict"):
            value = each and getattr(each, field)
            cells[f"{key}_{name}"] = round(value, 4) if isinstance(value, float) else value
    if not patches:
        cells["class_ap50_points"] = "; ".join(
            f"{key.removeprefix(CLASS_AP50)}: {100 * each.mean:+.1f} ({interval_text(each)}), {each.verdict}"
            for key, each in row.differences.items()
            if key.startswith(CLASS_AP50)
        )
    return cells | {"covers_seeds": next((each.covers_seeds for each in row.differences.values()), None)}


def _plot(study: Study, path: Path) -> None:
    compared = [row for row in study.rows if row.differences]
    heights = [1.4 + 0.3 * len(study.rows)]
    if compared:
        heights.append(0.8 + math.ceil(len(compared[0].differences) / PANELS_ACROSS) * (0.7 + 0.3 * len(compared)))
    with figure_in(path, 12.5 + 0.08 * max(len(row.name) for row in study.rows), sum(heights)) as figure:
        parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        _plot_scores(study, parts[0])
        if compared:
            _plot_differences(compared, caveats(study), parts[1])


def _plot_differences(rows: list[Row], notes: list[str], figure: SubFigure) -> None:
    keys = list(rows[0].differences)
    across = min(len(keys), PANELS_ACROSS)
    panels = figure.subplots(math.ceil(len(keys) / across), across, sharey=True, squeeze=False).ravel()
    for axes, key in zip(panels, keys, strict=False):
        axes.axvline(0, color="black", linewidth=0.8)
        for place, each in enumerate(row.differences[key] for row in rows):
            colour = COLOURS[each.verdict]
            axes.plot(100 * each.mean, place, "o", markersize=5, color=colour)
            if each.low is not None and each.high is not None:
                axes.plot([100 * each.low, 100 * each.high], [place, place], "-", color=colour)
            beside = axes.get_yaxis_transform()
            axes.text(1.02, place, each.verdict, transform=beside, va="center", color=colour, fontsize="small")
        axes.set_title(title_of(key), fontsize="medium")
        axes.grid(alpha=0.3)
    for axes in panels[len(keys) :]:
        axes.remove()
    panels[0].set_yticks(range(len(rows)), [f"{row.name} vs {row.baseline}" for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    title = "Difference to the baseline, in points. Bar: 95 % interval over seeds and pictures"
    figure.suptitle("\n".join([title, *notes]), wrap=True)


def _plot_scores(study: Study, figure: SubFigure) -> None:
    rows, settings = study.rows, study.settings
    scores = {f"{TITLES[key]}, %": [_percent(row.scores[key]) for row in rows] for key in rows[0].scores}
    costs = {
        "M parameters": [OverSeeds.of([row.parameters / 1e6]) for row in rows],
        "GFLOPs": [OverSeeds.of([row.gflops]) for row in rows],
        "latency, ms": [row.latency_ms for row in rows],
    }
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
