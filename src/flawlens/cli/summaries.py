"""What the commands print when they are done."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens.core.files import printable, to_json
from flawlens.core.findings import Inspection

if TYPE_CHECKING:
    from flawlens.datasets.census import Census
    from flawlens.evaluation.operating import OperatingPoint, Rate
    from flawlens.evaluation.patches import PatchEvaluation
    from flawlens.evaluation.scoring import Evaluation

REASONS_SHOWN = 5


def print_json(value: object) -> None:
    sys.stdout.buffer.write(to_json(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: Sequence[int] = (0,)) -> None:
    from rich import box, console, table

    grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        grid.add_column(title, justify="left" if index in text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(str, row))
    console.Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120).print(grid)


def print_inspection(inspection: Inspection, out: str, report: bool) -> None:
    standing = [finding for finding in inspection.findings if finding.stands]
    doubtful = sum(finding.in_doubt for finding in standing)
    findings = f"{len(standing)}, {doubtful} of them doubtful" if doubtful else len(standing)
    print(
        f"Findings: {findings}. Inputs: {inspection.count('findings')} with findings, "
        f"{inspection.count('clear')} clear, {len(inspection.unassessed)} not wholly assessed."
    )
    if inspection.rules and standing:
        counts = Counter(finding.severity or 0 for finding in standing)
        print("By severity:", ", ".join(f"{key or 'no rule'}: {counts[key]}" for key in sorted(counts, reverse=True)))
        if any(not each.severity and not each.size.mm for each in standing):
            print("Rules in millimetres need a scale, such as --mm-per-px.")
    remarked = [entry for entry in inspection.inputs if entry.reason]
    for entry in remarked[:REASONS_SHOWN]:
        print(f"  {entry.path}: {entry.reason}")
    if len(remarked) > REASONS_SHOWN:
        print(f"  and {len(remarked) - REASONS_SHOWN} more, in inputs.csv")
    if inspection.other_files:
        print(f"Other files, not named as pictures or videos and passed over: {inspection.other_files}")
    if inspection.model.not_reliably_checked:
        print(f"Not reliably checked by this model: {', '.join(inspection.model.not_reliably_checked)}")
    folder = Path(out).absolute()
    print(f"Report: {printable(folder / 'report.html')}" if report else f"Results: {printable(folder)}")


def print_census(census: "Census") -> None:
    from flawlens.datasets.problems import summarise

    print(f"{census.images} pictures with {census.boxes} boxes, read as {census.label_format}.\n")
    splits = census.splits.values()
    rows = [[each.name, *each.boxes.values(), ", ".join(map(str, each.length or []))] for each in census.by_class]
    totals = [
        ["pictures", *(each.images for each in splits), ""],
        ["clean pictures", *(each.clean for each in splits), ""],
    ]
    print_table(["", *census.splits, "px: small, typical, large"], [*rows, *totals])
    for title, fatal in ("Must be mended before training", True), ("Worth a look", False):
        if lines := list(summarise([each for each in census.problems if each.fatal == fatal])):
            print(f"\n{title}:", *lines, sep="\n  ")
    print()


def print_evaluation(evaluation: "Evaluation") -> None:
    from flawlens.evaluation.patches import PatchEvaluation

    if isinstance(evaluation, PatchEvaluation):
        _print_patch_scores(evaluation)
    else:
        _print_box_scores(evaluation)
    if evaluation.unknown_to_model:
        print(f"The model has no class {', '.join(evaluation.unknown_to_model)}, so those count as missed.")
    if evaluation.operating_point:
        _print_operating_point(evaluation.operating_point)
    if evaluation.robustness:
        _print_robustness(evaluation)


def _print_robustness(evaluation: "Evaluation") -> None:
    (name, unspoilt), pictures = evaluation.headline, evaluation.pictures
    print(f"\nThe same {pictures.defective + pictures.clean} pictures, spoilt. The last two columns count pictures.\n")
    rows = [
        [
            *(each.condition, each.grade, each.amount, *_percent(each.score), f"{100 * (each.score - unspoilt):+.1f}"),
            *(*_percent(each.recall, each.precision), each.not_wholly_assessed, each.defective_shown_clear),
        ]
        for each in evaluation.robustness or []
    ]
    header = ["condition", "grade", "amount", name, "change", "recall", "precision", "not assessed", "wrongly clear"]
    print_table(header, rows, text_columns=(0, 1, 2))
    print()


def _print_operating_point(point: "OperatingPoint") -> None:
    def described(rate: "Rate | None") -> str:
        if rate is None:
            return "-"
        share, low, high = _percent(rate.share, rate.low, rate.high)
        return f"{rate.count} of {rate.total}, {share} % ({low} to {high})"

    print(f"\nTo miss at most {100 * point.max_miss:g} % of each class. Cross-validated, with 95 % intervals:\n")
    rows = [
        [each.name, f"{each.threshold:g}", described(each.missed), "unreachable" if each.reachable is False else ""]
        for each in point.classes
    ]
    print_table(["class", "threshold", "missed", ""], [*rows, ["all", "", described(point.missed), ""]])
    print(f"\nDefective parts passed: {described(point.defective_passed)}")
    print(f"Clean parts rejected: {described(point.clean_rejected) if point.clean_rejected else 'no clean images'}")
    for note in point.notes:
        print(note)


def _print_patch_scores(evaluation: "PatchEvaluation") -> None:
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


def _print_box_scores(evaluation: "Evaluation") -> None:
    rows = [
        [
            each.name,
            each.labelled,
            f"{each.threshold:g}",
            *_percent(each.precision, each.recall, each.ap50, each.ap50_95),
        ]
        for each in evaluation.classes
    ]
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
    clean = (
        f"{pictures.clean_flagged} of {pictures.clean} clean pictures flagged"
        if pictures.clean
        else "no clean pictures"
    )
    print(f"{pictures.defective_shown_clear} of {pictures.defective} defective pictures shown as clear; {clean}.")


def _percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{100 * share:.1f}" for share in shares]
