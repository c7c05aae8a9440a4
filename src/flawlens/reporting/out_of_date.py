"""Marking a folder's files as older than its review. The marks stay if the review is killed before it writes them."""

import os
from contextlib import suppress
from pathlib import Path

from flawlens.core.output_folders import FINDINGS, OUT_OF_DATE, REPORT, outdated_by, withdraw_verdict
from flawlens.core.overwrite_guard import is_own, remove_own, replacing_own, warning_if_kept

NOTICE = (
    "Flawlens: the review has decisions that the report, the tables or findings.json in this folder do not show yet.\n"
    "An open review writes them after a few seconds, and then deletes this file.\n"
    "If this file stays, close any program that has them open, and run `flawlens review` on this folder.\n"
)
BANNER = (
    b'<p class="warning" id="out-of-date" style="position:fixed;z-index:2;inset:auto 0 0;margin:0">'
    b"<b>This report is out of date.</b> The review has later decisions. Reload this page in a few seconds. "
    b"If this stays, run <code>flawlens review</code> on its folder.</p>\n"
)


def mark_out_of_date(folder: Path) -> None:
    """Set the verdict in `folder` to `check`, put a banner on the report, and write a notice beside the tables.

    No file is written again, so its time does not depend on their sizes.
    """
    if not outdated_by(folder):
        withdraw_verdict(folder, by="review")
        with (folder / FINDINGS).open("r+b") as file:  # a power cut must not keep a decision and an old pass
            os.fsync(file.fileno())
    if not is_out_of_date(folder):
        with warning_if_kept(), replacing_own(folder / OUT_OF_DATE) as draft:
            draft.write_text(NOTICE, encoding="utf-8")
    with suppress(PermissionError):  # another program holds it, and the notice must do
        _add_banner(folder / REPORT)


def mark_up_to_date(folder: Path) -> None:
    """Delete the notice in `folder`. The other marks went when the files were written."""
    with warning_if_kept():
        remove_own(folder / OUT_OF_DATE)


def is_out_of_date(folder: Path) -> bool:
    """Whether `folder` has the notice."""
    return (folder / OUT_OF_DATE).exists()


def _add_banner(report: Path) -> None:
    if is_own(report):
        with report.open("r+b") as file:
            file.seek(-len(BANNER), os.SEEK_END)
            if file.read() != BANNER:
                file.write(BANNER)  # a browser shows what follows the page's end as a part of it
