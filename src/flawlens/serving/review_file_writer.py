"""When an open review writes findings.json, the tables and the report: in the background, once the reviewer pauses.

Only an action that makes an input worse cannot wait. A program would read `clear` for a part with a known defect.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from flawlens.core.errors import FlawlensError
from flawlens.reporting.out_of_date import is_out_of_date
from flawlens.workflows.review import ReviewSession

MIN_PAUSE_SECONDS = 2.0
PAUSE_PER_WRITE = 5  # times the length of the last write, so that a large report does not keep a core busy


class FileWriter:
    """Writes the files of a `session`: first at once, which raises FlawlensError if it cannot, and then on request."""

    def __init__(self, session: ReviewSession) -> None:
        self.fault = ""  # why the last write left some file out of date
        self._session = session
        self._requested = self._closed = False
        self._woken = threading.Event()
        self._write()
        threading.Thread(target=self._write_in_pauses, daemon=True).start()

    def after_saving(self) -> None:
        """Write what cannot wait, and the rest after a pause."""
        if self._session.tables_understate:
            with self._noting_errors():
                *_, kept = self._session.write_tables()
                self._note_kept(kept)
        self.write_after_pause()

    def write_after_pause(self) -> None:
        """Write the files, unless this is called again before the pause has ended."""
        self._requested = True
        self._woken.set()

    def write_now(self) -> None:
        """Write the files if they are out of date. After an error, it tries again by itself."""
        if self._requested or is_out_of_date(self._session.folder):
            with self._noting_errors():
                self._write()

    def close(self) -> None:
        """Write the files for the last time, and warn if they stay out of date."""
        self._closed = True
        self._woken.set()
        self.write_now()
        if self.fault and is_out_of_date(self._session.folder):
            logging.getLogger(__name__).warning("The decisions are saved, but not in %s", self.fault)

    def _write_in_pauses(self) -> None:
        while not self._closed:
            if self._woken.wait(self._pause):
                self._woken.clear()
            elif self._requested and not self._closed:
                self.write_now()

    def _write(self) -> None:
        started, self._requested = time.monotonic(), False
        kept = self._session.write_files()
        self._pause = max(MIN_PAUSE_SECONDS, PAUSE_PER_WRITE * (time.monotonic() - started))
        self._note_kept(kept)

    def _note_kept(self, names: list[str]) -> None:
        self.fault = f"{' or '.join(names)}. Is it open in another program?" if names else ""

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (FlawlensError, OSError) as error:
            self.fault = f"the report and the tables. {error}"
            self.write_after_pause()
