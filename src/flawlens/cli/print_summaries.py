"""What the commands print: JSON, tables, and the summaries of an inspection and of a data set."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens.core.files import printable, to_json
from flawlens.core.schemas.findings import Inspection
from flawlens.reporting.inspection_summary import severity_text, summarise

if TYPE_CHECKING:
    from flawlens.datasets.stats import DatasetStats

REASONS_SHOWN = 5
PROBLEMS_SHOWN = 10  # of each kind


def print_json(value: object) -> None:
    """Print `value` to standard output as JSON, in UTF-8."""
    sys.stdout.buffer.write(to_json(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: Sequence[int] = (0,)) -> None:
    """Print `rows` under `header`. The `text_columns`, given by index, are aligned left and the others right."""
    from rich import box, console, table

    grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        grid.add_column(title, justify="left" if index in text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(str, row))
    console.Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(grid)


def print_inspection(inspection: Inspection, out: str, report: bool) -> None:
    """Print the counts and the verdict of `inspection`, then the path of its `report` or of its folder `out`."""
    from flawlens.reporting.inspection_report import is_self_contained

    _print_counts(inspection)
    with_reason = [entry for entry in inspection.inputs if entry.reason]
    for entry in with_reason[:REASONS_SHOWN]:
        print(f"  {entry.path}: {entry.reason}")
    if len(with_reason) > REASONS_SHOWN:
        print(f"  and {len(with_reason) - REASONS_SHOWN} more, in inputs.csv")
    if inspection.other_files:
        print(f"Other files, which hold no pictures and were passed over: {inspection.other_files}")
    if inspection.model.untested:
        print("This model was validated on no defective picture, so its `clear` is untested.")
    if inspection.model.not_reliably_checked:
        print(f"Not reliably checked by this model: {', '.join(inspection.model.not_reliably_checked)}")
    folder = Path(out).absolute()
    if report and not is_self_contained(folder):
        print("report.html holds the pictures of the worst findings only. Send the folder report_files with it.")
    print(f"Verdict: {inspection.verdict}")
    print(f"Report: {printable(folder / 'report.html')}" if report else f"Results: {printable(folder)}")


def _print_counts(inspection: Inspection) -> None:
    summary = summarise(inspection.inputs, inspection.findings)
    findings, overlap = summary.to_act_on, summary.unassessed_with_findings
    doubtful = sum(finding.in_doubt for finding in findings)
    print(
        f"Findings: {len(findings)}{f', {doubtful} of them doubtful' if doubtful else ''}. "
        f"Inputs: {len(summary.with_findings)} with findings, {len(summary.clear)} clear, "
        f"{len(summary.unassessed)} not wholly assessed{f' ({overlap} of them with findings)' if overlap else ''}."
    )
    if inspection.rules and findings:
        for text, count in Counter(map(severity_text, findings)).items():
            print(f"  {text}: {count}")
        if any(finding.max_severity for finding in findings):
            print("Rules in millimetres need a scale, such as --mm-per-px.")
    if summary.unassessed_findings:
        print(f"Doubtful findings in inputs that were not wholly assessed: {len(summary.unassessed_findings)} more.")


def print_dataset_stats(stats: "DatasetStats") -> None:
    """Print the counts of a data set's `stats` by class and split, then its problems."""
    print(f"{stats.images} pictures with {stats.boxes} boxes, read as {stats.label_format}.\n")
    splits = stats.splits.values()
    rows = [[each.name, *each.boxes.values(), ", ".join(map(str, each.length or []))] for each in stats.by_class]
    totals = [
        ["pictures", *(each.images for each in splits), ""],
        ["clean pictures", *(each.clean for each in splits), ""],
    ]
    print_table(["", *stats.splits, "px: small, typical, large"], [*rows, *totals])
    for (kind, fatal), messages in stats.messages_by_kind().items():
        title = f"{kind.replace('_', ' ').capitalize()}: {len(messages):,}{', must be mended before training' * fatal}"
        print(f"\n{title}", *messages[:PROBLEMS_SHOWN], sep="\n  ")
        if len(messages) > PROBLEMS_SHOWN:
            print(f"  and {len(messages) - PROBLEMS_SHOWN:,} more")
    print()
