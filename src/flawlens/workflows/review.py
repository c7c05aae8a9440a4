"""A folder of results under review. Each action is appended to the log at once; the other files follow later."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder
from flawlens.core.folder_lock import holding, writing_in
from flawlens.core.output_folders import (
    FINDINGS,
    REVIEW_LOCK,
    outdated_by,
    read_inspection,
    require_findings,
    stored_id,
    write_inspection,
)
from flawlens.core.overwrite_guard import refuse_foreign
from flawlens.core.review.log import ReviewLog
from flawlens.core.schemas.findings import Inspection
from flawlens.core.schemas.review import Action
from flawlens.inspection.review.actions import entry_for
from flawlens.inspection.review.apply import ReviewedInput, ReviewedResults
from flawlens.reporting.inspection_files import refuse_foreign_results, write_report, write_tables
from flawlens.reporting.out_of_date import mark_out_of_date, mark_up_to_date

Changes = dict[str, set[str]]  # the ids of the findings that have come, gone or changed, by the paths of their inputs


class ReviewSession:
    """The review of the folder `results`, in memory. Threads may share it, and hold `mutex` to read `results`.

    Several sessions cannot collide: each takes the folder's lock to write, and first reads what the others wrote.
    """

    def __init__(self, results: PathLike) -> None:
        self.folder = Path(results)
        self.mutex = threading.RLock()
        self._writing_report, self._writing_tables = threading.Lock(), threading.Lock()  # taken in this order
        self._worsenings = self._worsenings_written = 0  # the numbers of actions that made an input worse
        self._lock, self._lock_users = ExitStack(), 0
        self._modified = 0  # the time of findings.json when its id was last read
        self._refusals: dict[str, str] = {}
        self._earlier: dict[str, Inspection] = {}  # that `inspect` has replaced. A page may still show one
        self._load(read_inspection(self.folder))
        _require_pictures(self.results.inspection, results)

    @property
    def length(self) -> int:
        """The number of entries in the log."""
        return len(self.results.review.entries)

    @property
    def tables_understate(self) -> bool:
        """Whether findings.json or the tables may show an input as better than the saved actions do."""
        return self._worsenings > self._worsenings_written

    def refresh(self) -> None:
        """Read the folder again if it holds another inspection, or if something else has changed the log."""
        with self.mutex:
            inspection, modified = self.results.inspection, (self.folder / FINDINGS).stat().st_mtime_ns
            # It is not opened without need: on Windows, `inspect` could not replace it meanwhile.
            if modified != self._modified and stored_id(self.folder) != inspection.id:
                self._earlier[inspection.id] = inspection
                self._load(read_inspection(self.folder))
            elif self._log.has_changed():
                self._load(inspection)
            self._modified = modified

    def save(self, inspection_id: str, actions: Sequence[Action]) -> dict[str, str]:
        """Append `actions`, made on the inspection of this id. Returns why any was refused, by the action's id.

        An action that is sent again changes nothing. So if this raises an error, try again with the same actions.
        """
        with self.mutex, self._folder_lock():
            self.refresh()
            seen = self._results_of(inspection_id)
            mark_out_of_date(self.folder)  # first, so that a kill cannot leave files that look up to date
            with self._log.appending() as append:
                for action in actions:
                    if action.id in seen.review.entries or action.id in self._refusals:
                        continue
                    try:
                        entry = entry_for(action, seen)
                    except FlawlensError as error:
                        self._refusals[action.id] = str(error)
                        continue
                    before = self.results.touched_by(entry)
                    append(entry)
                    after = self.results.touched_by(entry)
                    self._changes.append(_changes(before, after))
                    self._worsenings += any(after[path].worst_severity > before[path].worst_severity for path in after)
            return {each.id: self._refusals[each.id] for each in actions if each.id in self._refusals}

    def changes_since(self, inspection_id: str, length: int) -> Changes | None:
        """What has changed since a page saw this inspection with `length` log entries. None if it must be reloaded."""
        missed = self.length - length
        if inspection_id != self.results.inspection.id or not 0 <= missed <= len(self._changes):
            return None
        changes: Changes = defaultdict(set)
        for each in self._changes[len(self._changes) - missed :]:
            for path, ids in each.items():
                changes[path] |= ids
        return changes

    def write_files(self) -> list[str]:
        """Write findings.json, the tables and the report. Returns the names of those that could not be replaced.

        Other threads can save while the tables and the report are written.
        """
        with self._writing_report, self._folder_lock():
            inspection, length, kept = self.write_tables()
            kept += write_report(inspection, self.folder)
            with self.mutex:
                if self.length != length:
                    mark_out_of_date(self.folder)
                elif not kept:
                    mark_up_to_date(self.folder)
            return kept

    def write_tables(self) -> tuple[Inspection, int, list[str]]:
        """Write findings.json and the tables, without waiting for the report.

        Returns what they hold, the log's length at that time, and the names of those that could not be replaced.
        """
        with self._writing_tables, self._folder_lock():
            with self.mutex:
                self.refresh()
                inspection, length, worsenings = self.results.whole(), self.length, self._worsenings
                if outdated_by(self.folder) == "inspect":  # one has failed since this folder was read
                    inspection = replace(inspection, verdict="check", outdated_by="inspect")
                write_inspection(inspection, self.folder)
            kept = write_tables(inspection, self.folder)
            self._worsenings_written = worsenings
            return inspection, length, kept

    def _load(self, inspection: Inspection) -> None:
        self._log = ReviewLog(self.folder)
        self.results = ReviewedResults(inspection, self._log.review)
        self._changes: list[Changes] = []  # one for each entry that was appended since

    def _results_of(self, inspection_id: str) -> ReviewedResults:
        if inspection_id == self.results.inspection.id:
            return self.results
        if inspection_id not in self._earlier:
            raise FlawlensError("This folder has been inspected again. Reload the page.")
        return ReviewedResults(self._earlier[inspection_id], self._log.review)

    @contextmanager
    def _folder_lock(self) -> Iterator[None]:
        """Keep other commands out of the folder. This session's threads share the lock."""
        with self.mutex:
            if not self._lock_users:
                self._lock.enter_context(writing_in(self.folder))
                self._modified = 0  # a writer reads the id in any case: some file systems keep only whole seconds
            self._lock_users += 1
        try:
            yield
        finally:
            with self.mutex:
                self._lock_users -= 1
                if not self._lock_users:
                    self._lock.close()


@contextmanager
def sole_review(results: PathLike) -> Iterator[None]:
    """Refuse a second review of the folder `results` meanwhile. An inspection may run: each write takes a lock."""
    require_findings(folder := Path(results))  # so that no lock is made in a folder that holds none
    refuse_foreign([folder / FINDINGS])
    refuse_foreign_results(folder, report=True)
    busy = f"Another `flawlens review` has {folder} open. Use its page, or stop it first."
    with holding(make_folder(folder) / REVIEW_LOCK, busy):
        yield


def _require_pictures(inspection: Inspection, results: PathLike) -> None:
    photos = [entry for entry in inspection.inputs if entry.width and inspection.root]
    if photos and not any(inspection.file_of(entry).exists() for entry in photos):
        raise FlawlensError(
            f"The pictures are no longer in {inspection.root}. Put them back, or inspect them again with "
            f"--out {results}; the decisions so far are kept."
        )


def _changes(before: dict[str, ReviewedInput], after: dict[str, ReviewedInput]) -> Changes:
    changes = {}
    for path, new in after.items():
        was, now = ({finding.id: finding for finding in each.findings} for each in (before[path], new))
        changes[path] = {
            name for name in was | now if before[path].entry != new.entry or was.get(name) != now.get(name)
        }
    return changes
