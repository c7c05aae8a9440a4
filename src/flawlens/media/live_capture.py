"""The subprocess that reads a camera or a stream for `LiveSource`.

FFmpeg prints a stream's address, with its password. It can be silenced only for a whole process, when that starts.

The first input line is the source, in JSON, and the answer is whether it opened. Each later line is "next" or "stop",
and the answer is a `Reply` as a line of JSON, followed by the bytes of its frame.
"""

import json
import signal
import sys
import threading
import time
from typing import NamedTuple

import cv2

from flawlens.core.array_types import Pixels

TIMEOUT_MS = 10_000  # with a stream that sends nothing


class Reply(NamedTuple):
    """The header of one frame."""

    shape: tuple[int, ...]  # of a BGR frame; empty after the last one
    time: float  # seconds from the first frame
    dropped: int  # frames so far
    fault: str | None


class _Reader(threading.Thread):
    """Reads all the time, and keeps only the newest frame."""

    def __init__(self, capture: cv2.VideoCapture) -> None:
        super().__init__()
        self.stop = threading.Event()
        self._capture = capture
        self._arrival = threading.Condition()
        self._newest: Pixels | None = None
        self._time, self._dropped, self._ended = 0.0, 0, False
        self._fault: str | None = None

    def run(self) -> None:
        started, read = time.monotonic(), False
        try:
            read, bgr = self._capture.read()
            started = time.monotonic()
            while read:
                with self._arrival:
                    self._dropped += self._newest is not None
                    self._newest, self._time = bgr, time.monotonic() - started
                    self._arrival.notify()
                if self.stop.is_set():
                    break
                read, bgr = self._capture.read()
        finally:
            with self._arrival:
                if not (read and self.stop.is_set()):
                    self._fault = f"It stopped sending after {time.monotonic() - started:.1f} s."
                self._ended = True
                self._arrival.notify()

    def take(self) -> tuple[Reply, bytes]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._newest is not None or self._ended)
            bgr, self._newest = self._newest, None
            reply = Reply(() if bgr is None else bgr.shape, self._time, self._dropped, self._fault)
        return reply, b"" if bgr is None else bgr.tobytes()


def _open(source: str) -> cv2.VideoCapture:
    if "://" not in source:
        return cv2.VideoCapture(int(source) if source.isdecimal() else source)
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, timeouts)


def _answer(message: object, content: bytes = b"") -> None:
    sys.stdout.buffer.writelines([json.dumps(message).encode(), b"\n", content])
    sys.stdout.buffer.flush()


def main() -> None:
    """Answer the requests on standard input until it closes."""
    for number in signal.SIGINT, signal.SIGTERM:  # Ctrl-C comes here too, but the parent decides when to stop
        signal.signal(number, signal.SIG_IGN)
    capture = _open(json.loads(sys.stdin.readline()))
    _answer(capture.isOpened())
    reader = _Reader(capture)
    reader.start()
    try:
        for request in sys.stdin:
            if request.strip() == "stop":
                reader.stop.set()
            _answer(*reader.take())
    finally:
        reader.stop.set()
        reader.join()
        capture.release()


if __name__ == "__main__":
    main()
