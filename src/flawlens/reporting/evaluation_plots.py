"""The files of an evaluation: evaluation.json and its plots."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from flawlens.core.model_card import TaskName
from flawlens.core.output_folders import EVALUATION
from flawlens.core.overwrite_guard import remove_own, warning_if_kept, write_json
from flawlens.evaluation.average_precision import RECALLS
from flawlens.evaluation.metrics import Evaluation
from flawlens.evaluation.robustness import UNCHANGED
from flawlens.media.corruptions import CONDITIONS
from flawlens.reporting.plots import figure_in


class _ConfusionLabels(NamedTuple):
    title: str
    last_column: str
    last_row: str
    corner: str | None = None  # under the count in the last cell


_CONFUSION_LABELS: dict[TaskName, _ConfusionLabels] = {
    "boxes": _ConfusionLabels(
        "Boxes at the thresholds\nThe corner counts clean pictures that passed",
        "nothing (missed)",
        "nothing (false alarm)",
        corner="clean",
    ),
    "patch_class": _ConfusionLabels("Patches", "normal", "normal"),
}


def evaluation_files(task: TaskName, *, gate: bool, robustness: bool) -> list[str]:
    """The names of the files that an evaluation of this `task` has.

    `gate` is whether there are both good and defective pictures, and `robustness` whether it is measured.
    """
    wanted = {"precision-recall.png": task == "boxes", "gate.png": gate, "robustness.png": robustness}
    return [name for name in (EVALUATION, *_PLOTS) if wanted.get(name, True)]


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    """Write `evaluation` and its plots in `folder`, and remove the plots that it does not have."""
    write_json(folder / EVALUATION, evaluation)
    has_gate = evaluation.pictures.auroc is not None
    wanted = evaluation_files(evaluation.task, gate=has_gate, robustness=bool(evaluation.robustness))
    for name, plot in _PLOTS.items():
        if name in wanted:
            plot(evaluation, folder / name)
        else:  # it would be of another model
            with warning_if_kept():
                remove_own(folder / name)


def _plot_precision_recall(evaluation: Evaluation, path: Path) -> None:
    with figure_in(path, 8, 5) as figure:
        axes = figure.subplots()
        lines, names = [], []
        for score in evaluation.classes:
            if score.name in evaluation.curves:
                lines += axes.plot(RECALLS, evaluation.curves[score.name])
                names.append(f"{score.name}, AP50 {100 * (score.ap50 or 0):.1f}")
                axes.plot(score.recall or 0, score.precision or 0, "o", color=lines[-1].get_color(), linestyle="")
        title = "Precision and recall at IoU 0.5; dots mark the thresholds"
        axes.set(title=title, xlabel="recall", ylabel="precision", xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        axes.grid(alpha=0.3)
        if lines:
            figure.legend(lines, names, loc="outside right center")


def _plot_confusion(evaluation: Evaluation, path: Path) -> None:
    counts = np.array(evaluation.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [score.name for score in evaluation.classes]
    labels = _CONFUSION_LABELS[evaluation.task]
    side = min(4.5 + 0.45 * len(names), 24)
    with figure_in(path, side, side - 0.5) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            in_corner = row == column == len(names)
            text = f"{count}\n{labels.corner}" if in_corner and labels.corner else str(count or "")
            axes.text(column, row, text, ha="center", va="center", color="w" if shares[row, column] > 0.55 else "k")
        axes.set_xticks(range(len(counts)), [*names, labels.last_column], rotation=35, ha="right")
        axes.set_yticks(range(len(counts)), [*names, labels.last_row])
        axes.set(xlabel="reported", ylabel="labelled")
        figure.suptitle(labels.title)


def _plot_gate(evaluation: Evaluation, path: Path) -> None:
    pictures = evaluation.pictures
    thresholds, escapes, rejects = np.array([(each.threshold, each.escapes, each.rejects) for each in pictures.curve]).T
    with figure_in(path, 10, 4) as figure:
        trade_off, by_threshold = figure.subplots(1, 2, sharey=True)
        trade_off.plot(rejects, escapes, label="one threshold for all classes")
        own = pictures.clean_flagged / pictures.clean, pictures.defective_shown_clear / pictures.defective
        trade_off.plot(*own, "o", label="the model's thresholds")
        trade_off.set(title=f"Whole pictures, AUROC {100 * (pictures.auroc or 0):.1f}", ylim=(-0.02, 1.02))
        trade_off.set(xlabel="rejects: share of the good stopped", ylabel="escapes: share of the defective passed")
        by_threshold.step(thresholds, escapes, where="post", label="escapes")
        by_threshold.step(thresholds, rejects, where="post", label="rejects")
        by_threshold.set(title="The same by threshold", xlabel="threshold")
        for axes in trade_off, by_threshold:
            axes.set(xlim=(-0.02, 1.02))
            axes.grid(alpha=0.3)
            axes.legend()


def _plot_robustness(evaluation: Evaluation, path: Path) -> None:
    name, _ = evaluation.headline
    pictures = evaluation.pictures.defective + evaluation.pictures.clean
    with figure_in(path, 10, 4) as figure:
        scores, refusals = figure.subplots(1, 2, sharey=True)
        for condition in CONDITIONS:
            trials = [each for each in evaluation.robustness or [] if each.condition in (UNCHANGED, condition)]
            grades = [each.grade for each in trials]
            scores.plot(grades, [each.score for each in trials], marker=".", label=condition)
            refusals.plot(grades, [each.not_wholly_assessed / pictures for each in trials], marker=".")
        for axes, title in (scores, name), (refusals, "Share of the pictures that are not wholly assessed"):
            axes.set(title=title, ylim=(-0.02, 1.02))
            axes.grid(alpha=0.3)
        figure.legend(loc="outside right center")


_PLOTS = {
    "confusion.png": _plot_confusion,
    "precision-recall.png": _plot_precision_recall,
    "gate.png": _plot_gate,
    "robustness.png": _plot_robustness,
}
