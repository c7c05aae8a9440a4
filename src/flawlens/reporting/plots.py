"""Plots of a training run and of an evaluation."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from flawlens.core.overwrite_guard import replacing_own, warning_if_kept
from flawlens.evaluation.average_precision import RECALLS
from flawlens.evaluation.metrics import Evaluation
from flawlens.evaluation.patch_metrics import PatchEvaluation
from flawlens.evaluation.robustness import UNCHANGED
from flawlens.media.corruptions import CONDITIONS

Curves = Mapping[str, Sequence[tuple[float, float]]]  # points by the name of their line

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]  # Okabe and Ito's
_ONE_AT_A_TIME = threading.RLock()  # Matplotlib's settings are global: plots that overlap would leave ours in place
_STYLE = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # class names are text, dollar signs included
}


def plot_training(losses: Curves, scores: Curves, path: Path) -> None:
    with figure_in(path, 10, 4) as figure:
        titles = "Training loss", "Validation score of the averaged weights"
        for axes, title, curves in zip(figure.subplots(1, 2, sharex=True), titles, (losses, scores), strict=True):
            for name, points in curves.items():
                axes.plot(*zip(*points, strict=True), marker=".", label=name)
            axes.set(title=title, xlabel="epoch", ylim=(0, 1 if curves is scores else None))
            axes.grid(alpha=0.3)
            if curves:
                axes.legend()


def plot_precision_recall(evaluation: Evaluation, path: Path) -> None:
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


def plot_confusion(evaluation: Evaluation, path: Path) -> None:
    counts = np.array(evaluation.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [score.name for score in evaluation.classes]
    patches = isinstance(evaluation, PatchEvaluation)
    side = min(4.5 + 0.45 * len(names), 24)
    with figure_in(path, side, side - 0.5) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            text = f"{count}\nclean" if row == column == len(names) and not patches else str(count or "")
            axes.text(column, row, text, ha="center", va="center", color="w" if shares[row, column] > 0.55 else "k")
        axes.set_xticks(
            range(len(counts)), [*names, "normal" if patches else "nothing (missed)"], rotation=35, ha="right"
        )
        axes.set_yticks(range(len(counts)), [*names, "normal" if patches else "nothing (false alarm)"])
        axes.set(xlabel="reported", ylabel="labelled")
        figure.suptitle(
            "Patches" if patches else "Boxes at the thresholds\nThe corner counts clean pictures that passed"
        )


def plot_gate(evaluation: Evaluation, path: Path) -> None:
    """It needs both good and defective pictures."""
    pictures = evaluation.pictures
    thresholds, escapes, rejects = np.array([(each.threshold, each.escapes, each.rejects) for each in pictures.curve]).T
    with figure_in(path, 10, 4) as figure:
        against, along = figure.subplots(1, 2, sharey=True)
        against.plot(rejects, escapes, label="one threshold for all classes")
        own = pictures.clean_flagged / pictures.clean, pictures.defective_shown_clear / pictures.defective
        against.plot(*own, "o", label="the model's thresholds")
        against.set(title=f"Whole pictures, AUROC {100 * (pictures.auroc or 0):.1f}", ylim=(-0.02, 1.02))
        against.set(xlabel="rejects: share of the good stopped", ylabel="escapes: share of the defective passed")
        along.step(thresholds, escapes, where="post", label="escapes")
        along.step(thresholds, rejects, where="post", label="rejects")
        along.set(title="The same by threshold", xlabel="threshold")
        for axes in against, along:
            axes.set(xlim=(-0.02, 1.02))
            axes.grid(alpha=0.3)
            axes.legend()


def plot_robustness(evaluation: Evaluation, path: Path) -> None:
    (name, _), pictures = evaluation.headline, evaluation.pictures.defective + evaluation.pictures.clean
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


@contextmanager
def figure_in(path: Path, width: float, height: float) -> Iterator[Figure]:
    with _ONE_AT_A_TIME, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=110, layout="constrained")  # own_files.py knows a plot by its dpi
        yield figure
        with warning_if_kept(), replacing_own(path) as draft:
            figure.savefig(draft, dpi="figure")
