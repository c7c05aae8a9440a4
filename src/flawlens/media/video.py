"""Frames from a video file, a camera or a stream."""

import os
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import cv2

from flawlens.core.arrays import Pixels
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.media.inputs import digest_of

_VIDEOS = ".mp4 .mov .avi .mkv .m4v .mts .m2ts .ts .mpg .mpeg .wmv .webm .flv .3gp .h264"
VIDEO_SUFFIXES = frozenset(_VIDEOS.split())
FAILURES_AT_THE_END = 30  # reads in a row. After fewer, the file goes on past a damaged stretch
PATIENCE_MS = 10_000  # with a stream that sends nothing

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # it would print a stream's address, password included


class Frame(NamedTuple):
    pixels: Pixels  # upright
    time: float  # seconds from the start


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_live(source: object) -> bool:
    """A camera's number or device, or a stream's address. A file or folder of that name comes first."""
    text = str(source)
    return bool(re.fullmatch(r"/dev/video\d+|\w\w+://.+", text)) or (
        text in map(str, range(64)) and not Path(text).exists()
    )


def _without_secrets(address: str) -> str:
    """A password with an unescaped / ? or # runs on into what looks like the path, so then nothing is kept."""
    parts = urlsplit(address)
    if "@" in parts.path or ("@" in address and "@" not in parts.netloc):
        return f"{parts.scheme}://stream"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


class VideoFile:
    """Iterate for every frame. Afterwards `fault` says if some could not be read."""

    dropped = 0

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fault: str | None = None

    def digest(self) -> str:
        return digest_of(self.path)

    def __iter__(self) -> Iterator[Frame]:
        # Given an open file, FFmpeg reads neither its name as a pattern, nor other files that its content names.
        with self.path.open("rb") as file:
            capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            try:
                yield from self._frames(capture)
            finally:
                capture.release()

    def _frames(self, capture: cv2.VideoCapture) -> Iterator[Frame]:
        stated, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        count = failures = 0
        bgr = None  # one buffer serves every frame
        moment, steps = 0.0, Counter[int]()  # how often each step between frames came, in ms
        while capture.isOpened() and failures < FAILURES_AT_THE_END:
            read, bgr = capture.read(bgr)
            if not read:
                failures += 1
                continue
            if failures:
                self.fault, failures = self.fault or f"The video is damaged after {moment:.1f} s.", 0
            before, moment = moment, max(moment, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            count += 1
            steps[round(1000 * (moment - before))] += 1
            yield Frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), moment)
        if not count:
            raise UnreadablePictureError(self.path, "The file is damaged, cut short or not a video.")
        # Some formats state a duration, from which the count is only an estimate. So the times must fall short too.
        if count >= stated - 1 or rate <= 0:
            return
        usual = steps.most_common(1)[0][0]
        steady = sum(times for step, times in steps.items() if abs(step - usual) <= 1 + usual / 5) >= 0.9 * (count - 1)
        if moment + 3 * (usual if steady else max(steps)) / 1000 < stated / rate:
            self.fault = f"The video is cut short or damaged: {moment:.1f} s of {stated / rate:.1f} could be read."
        elif steady and max(steps) > 3.5 * usual:
            self.fault = self.fault or f"The video is damaged or skips: {max(steps) / 1000:.1f} s have no frames."


class LiveSource:
    """Iterate for the newest frame, until `stop` is set or the source ends. `dropped` counts those passed over."""

    def __init__(self, source: str, stop: threading.Event) -> None:
        self.name = f"camera {source}" if source.isdecimal() else _without_secrets(source)
        self.fault: str | None = None
        self.dropped = 0
        self._source, self._stop = source, stop
        self._newest: Frame | None = None
        self._ended = False
        self._arrival = threading.Condition()

    def digest(self) -> str:
        """What a camera shows never comes again."""
        return secrets.token_hex(16)

    def __iter__(self) -> Iterator[Frame]:
        if "://" in self._source:
            patience = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, PATIENCE_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, PATIENCE_MS]
            capture = cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, patience)
        else:
            capture = cv2.VideoCapture(int(self._source) if self._source.isdecimal() else self._source)
        if not capture.isOpened():
            raise FlawlensError(f"Cannot open {self.name}. Check that it is connected, and that nothing else uses it.")
        reader = threading.Thread(target=self._read, args=[capture])
        reader.start()
        try:
            while frame := self._take():
                yield Frame(cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB), frame.time)
        finally:
            self._ended = True
            reader.join()
            capture.release()

    def _take(self) -> Frame | None:
        with self._arrival:
            self._arrival.wait_for(lambda: self._newest or self._ended)
            frame, self._newest = self._newest, None
        return frame

    def _read(self, capture: cv2.VideoCapture) -> None:
        started = None
        try:
            while not (self._ended or self._stop.is_set()):
                read, bgr = capture.read()
                started = started or time.monotonic()
                if not read:
                    self.fault = f"It stopped sending after {time.monotonic() - started:.1f} s."
                    break
                with self._arrival:
                    self.dropped += self._newest is not None
                    self._newest = Frame(bgr, time.monotonic() - started)
                    self._arrival.notify()
        finally:
            with self._arrival:
                self._ended = True
                self._arrival.notify()
