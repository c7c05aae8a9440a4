"""The files of an evaluation."""

from pathlib import Path

from flawlens.core.files import to_json, write_bytes
from flawlens.core.run_folder import EVALUATION
from flawlens.evaluation.patches import PatchEvaluation
from flawlens.evaluation.scoring import Evaluation
from flawlens.reporting.plots import plot_confusion, plot_precision_recall, plot_robustness


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    write_bytes(folder / EVALUATION, to_json(evaluation))
    if not isinstance(evaluation, PatchEvaluation):
        plot_precision_recall(evaluation, folder / "precision-recall.png")
    plot_confusion(evaluation, folder / "confusion.png")
    if evaluation.robustness:
        plot_robustness(evaluation, folder / "robustness.png")
    else:  # it would be of another model
        (folder / "robustness.png").unlink(missing_ok=True)
