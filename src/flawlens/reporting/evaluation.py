"""The files of an evaluation."""

from pathlib import Path

from flawlens.core.model_card import TaskName
from flawlens.core.overwrite_guard import remove_own, warning_if_kept, write_json
from flawlens.core.run_folder import EVALUATION
from flawlens.evaluation.metrics import Evaluation
from flawlens.reporting.plots import plot_confusion, plot_gate, plot_precision_recall, plot_robustness

PLOTS = {
    "confusion.png": plot_confusion,
    "precision-recall.png": plot_precision_recall,
    "gate.png": plot_gate,
    "robustness.png": plot_robustness,
}


def evaluation_files(task: TaskName, *, gate: bool, robustness: bool) -> list[str]:
    """`gate` is whether there are both good and defective pictures."""
    wanted = {"precision-recall.png": task == "boxes", "gate.png": gate, "robustness.png": robustness}
    return [name for name in (EVALUATION, *PLOTS) if wanted.get(name, True)]


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    write_json(folder / EVALUATION, evaluation)
    wanted = evaluation_files(
        evaluation.task,
        gate=evaluation.pictures.auroc is not None,
        robustness=bool(evaluation.robustness),
    )
    for name, plot in PLOTS.items():
        if name in wanted:
            plot(evaluation, folder / name)
        else:  # it would be of another model
            with warning_if_kept():
                remove_own(folder / name)
