"""An evaluation, as `train` and `evaluate` print it."""

from collections.abc import Callable
from typing import Any

from flawlens.cli.print_summaries import print_table
from flawlens.core.model_card import TaskName
from flawlens.evaluation.escape_reject_rates import GatePoint
from flawlens.evaluation.metrics import Evaluation, PatchEvaluation
from flawlens.evaluation.operating_point import OperatingPoint, Rate


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the scores of `evaluation` in percent, with its fitted thresholds and its robustness if it has them."""
    _PRINT_SCORES[evaluation.task](evaluation)
    if evaluation.unknown_to_model:
        print(f"The model has no class {', '.join(evaluation.unknown_to_model)}, so those count as missed.")
    if evaluation.blind:
        print(evaluation.blind)
    if evaluation.gate:
        _print_gate(evaluation.gate)
    if evaluation.operating_point:
        _print_operating_point(evaluation.operating_point)
    if evaluation.robustness:
        _print_robustness(evaluation)


def _print_robustness(evaluation: Evaluation) -> None:
    name, baseline = evaluation.headline
    count = evaluation.pictures.defective + evaluation.pictures.clean
    print(f"\nThe same {count} pictures, corrupted. The last two columns count pictures.\n")
    rows = [
        [
            *(each.condition, each.grade, each.amount, *_percent(each.score), f"{100 * (each.score - baseline):+.1f}"),
            *(*_percent(each.recall, each.precision), each.not_wholly_assessed, each.defective_shown_clear),
        ]
        for each in evaluation.robustness or []
    ]
    header = ["condition", "grade", "amount", name, "change", "recall", "precision", "not assessed", "wrongly clear"]
    print_table(header, rows, text_columns=(0, 1, 2))
    print()


def _print_gate(gate: GatePoint) -> None:
    if gate.max_escape is not None:
        aim = f"To pass at most {100 * gate.max_escape:g} % of the defective parts"
    else:
        aim = f"To stop at most {100 * (gate.max_reject or 0):g} % of the good parts"
    print(f"\n{aim}, the threshold is {gate.threshold:g} for every class. Cross-validated, with 95 % intervals:")
    _print_part_rates(gate)


def _print_operating_point(point: OperatingPoint) -> None:
    print(f"\nTo miss at most {100 * point.max_miss:g} % of each class. Cross-validated, with 95 % intervals:\n")
    rows = [
        [each.name, f"{each.threshold:g}", _rate_text(each.missed), "unreachable" if each.reachable is False else ""]
        for each in point.classes
    ]
    print_table(["class", "threshold", "missed", ""], [*rows, ["all", "", _rate_text(point.missed), ""]])
    _print_part_rates(point)


def _print_part_rates(point: GatePoint | OperatingPoint) -> None:
    print(f"\nDefective parts passed: {_rate_text(point.defective_passed)}")
    print(f"Clean parts rejected: {_rate_text(point.clean_rejected) if point.clean_rejected else 'no clean images'}")
    for note in point.notes:
        print(note)


def _rate_text(rate: Rate | None) -> str:
    if rate is None:
        return "-"
    share, low, high = _percent(rate.share, rate.low, rate.high)
    return f"{rate.count} of {rate.total}, {share} % ({low} to {high})"


def _print_patch_scores(evaluation: PatchEvaluation) -> None:
    names = [*(each.name for each in evaluation.classes), "normal"]
    rows = [
        [name, *counts, *_percent(counts[index] / sum(counts))]
        for index, (name, counts) in enumerate(zip(names, evaluation.confusion, strict=True))
        if sum(counts)
    ]
    print(f"Patches of the split {evaluation.split}: a row for each label, a column for each answer.\n")
    print_table(["", *names, "recall"], rows)
    accuracy, balanced = _percent(evaluation.accuracy, evaluation.balanced_accuracy)
    precision, recall, f1 = _percent(evaluation.precision, evaluation.recall, evaluation.f1)
    print(f"\nIn percent: accuracy {accuracy}, balanced accuracy {balanced}.")
    print(f"Means over the classes: precision {precision}, recall {recall}, F1 {f1}.")


def _print_box_scores(evaluation: Evaluation) -> None:
    rows: list[list[object]] = []
    for score in evaluation.classes:
        shares = _percent(score.precision, score.recall, score.ap50, score.ap50_95)
        rows.append([score.name, score.labelled, f"{score.threshold:g}", *shares])
    overall = _percent(evaluation.precision, evaluation.recall, evaluation.map50, evaluation.map50_95)
    rows.append(["all", sum(each.labelled for each in evaluation.classes), "", *overall])
    rows += [
        [f"{size} defects", "", "", "", "", *_percent(each.map50, each.map50_95)]
        for size, each in evaluation.by_size.items()
    ]
    print_table([f"split: {evaluation.split}", "labels", "threshold", "precision", "recall", "mAP50", "mAP50-95"], rows)
    f1, missed, false = _percent(evaluation.f1, evaluation.missed_detection_rate, evaluation.false_alarm_rate)
    print(f"\nOf boxes, in percent: F1 {f1}, missed-detection rate {missed}, false-alarm rate {false}.")
    pictures = evaluation.pictures
    stopped = f"{pictures.clean_flagged} of {pictures.clean} clean pictures stopped"
    clean = stopped if pictures.clean else "no clean pictures"
    print(f"{pictures.defective_shown_clear} of {pictures.defective} defective pictures shown as clear; {clean}.")
    if pictures.not_wholly_assessed:
        print(f"Not wholly assessed, and so stopped: {pictures.not_wholly_assessed} of all the pictures.")
    if pictures.auroc is not None:
        print(f"AUROC of whole pictures: {_percent(pictures.auroc)[0]} %.")


_PRINT_SCORES: dict[TaskName, Callable[[Any], None]] = {"boxes": _print_box_scores, "patch_class": _print_patch_scores}


def _percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{100 * share:.1f}" for share in shares]
