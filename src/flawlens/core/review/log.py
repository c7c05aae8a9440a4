"""review.jsonl: the append-only log of a review."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.files import write_bytes
from flawlens.core.output_folders import REVIEW_FORMAT_1, REVIEW_LOG
from flawlens.core.review.history import Review
from flawlens.core.review.migration import read_format_1
from flawlens.core.schemas.review import REVIEW_FORMAT, Header, LogEntry
from flawlens.core.schemas.versions import decode_versioned
from flawlens.core.text_files import read_limited, reading


class ReviewLog:
    """The log in the results `folder`, and the `review` that it gives. Raises FlawlensError if it is damaged or newer.

    Without a log, a review.json of format 1 is read. The first action then copies it into a new log.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / REVIEW_LOG
        self._size = self._end = 0  # in bytes: of the file, and of its whole entries without the last line break
        if self.path.exists():
            entries = self._read()
        else:
            entries = read_format_1(folder / REVIEW_FORMAT_1) if (folder / REVIEW_FORMAT_1).exists() else []
        with reading(self.path, LookupError, FlawlensError):  # such as after a line was deleted by hand
            self.review = Review(entries)

    def has_changed(self) -> bool:
        """Whether something else has appended to the file since it was read, or has deleted it."""
        return self._size != (self.path.stat().st_size if self.path.exists() else 0)

    @contextmanager
    def appending(self) -> Iterator[Callable[[LogEntry], None]]:
        """Yield a function that appends an entry. After the block, they outlast a power cut. Hold the folder's lock."""
        if not self._size:
            start = b"\n".join(map(msgspec.json.encode, [Header(), *self.review.entries.values()]))
            write_bytes(self.path, start + b"\n", durable=True)
            self._end, self._size = len(start), len(start) + 1
        with self.path.open("r+b") as file:

            def append(entry: LogEntry) -> None:
                file.seek(self._end)
                file.write(b"\n%b\n" % msgspec.json.encode(entry))
                self._size = file.truncate()  # in case it has replaced a longer line that was torn
                self._end = self._size - 1
                self.review.add(entry)

            yield append
            os.fsync(file.fileno())

    def _read(self) -> list[LogEntry]:
        content = read_limited(self.path)
        whole = _without_torn_line(content)
        self._size, self._end = len(content), len(whole)
        header, *lines = whole.split(b"\n")
        with reading(self.path):
            decode_versioned(header.decode("utf-8-sig"), Header, REVIEW_FORMAT, self.path)
        entries = []
        for number, line in enumerate(lines, 2):
            with reading(f"Line {number} of {self.path}"):
                entries.append(msgspec.json.decode(line.decode(), type=LogEntry))
        return entries


def _without_torn_line(content: bytes) -> bytes:
    """A kill or a power cut may leave a part of the last line. The page has never called that action saved.

    Such a line lacks its line break, or has zeros in it. Any other was saved, so it is never dropped.
    """
    has_line_break, content = content.endswith(b"\n"), content.rstrip(b"\0\r\n ")
    before, _, last = content.rpartition(b"\n")
    if has_line_break and b"\0" not in last:
        return content
    try:
        msgspec.json.decode(last)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return before or content  # the header is written whole or not at all
    return content
