"""The files of an evaluation."""

from pathlib import Path

from flawlens.core.files import to_json, write_bytes
from flawlens.evaluation.patches import PatchEvaluation
from flawlens.evaluation.scoring import Evaluation
from flawlens.reporting.plots import plot_confusion, plot_precision_recall


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    write_bytes(folder / "evaluation.json", to_json(evaluation))
    if not isinstance(evaluation, PatchEvaluation):
        plot_precision_recall(evaluation, folder / "precision-recall.png")
    plot_confusion(evaluation, folder / "confusion.png")
