"""The files of an evaluation."""

from pathlib import Path

from flawlens.core.files import to_json, write_bytes
from flawlens.core.run_folder import EVALUATION
from flawlens.evaluation.patches import PatchEvaluation
from flawlens.evaluation.scoring import Evaluation
from flawlens.reporting.plots import plot_confusion, plot_gate, plot_precision_recall, plot_robustness


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    write_bytes(folder / EVALUATION, to_json(evaluation))
    if not isinstance(evaluation, PatchEvaluation):
        plot_precision_recall(evaluation, folder / "precision-recall.png")
    plot_confusion(evaluation, folder / "confusion.png")
    optional = [
        ("gate.png", plot_gate, evaluation.pictures.auroc is not None),
        ("robustness.png", plot_robustness, bool(evaluation.robustness)),
    ]
    for name, plot, wanted in optional:
        if wanted:
            plot(evaluation, folder / name)
        else:  # it would be of another model
            (folder / name).unlink(missing_ok=True)
