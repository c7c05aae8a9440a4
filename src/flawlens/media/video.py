"""Reading frames from a video file, a camera or a stream."""

import json
import math
import mmap
import os
import re
import secrets
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import cv2
import numpy as np

from flawlens.core.array_types import Pixels
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.media import live_capture
from flawlens.media.file_digest import digest_of
from flawlens.media.file_types import REFUSED_SUFFIXES, VIDEO_SUFFIXES, first_bytes, format_of, is_named_jpeg
from flawlens.media.silence_decoders import QUIET_ENVIRONMENT
from flawlens.media.video_container import Container, read_container, refers_to_other_files
from flawlens.media.video_damage import find_damage, open_capture

FAILURES_AT_THE_END = 30  # reads in a row. After fewer, the file goes on past a damaged stretch
DEFAULT_FPS = 25  # frames a second, where a file states none
MAX_PIXEL_ASPECT = 4  # no camera has longer pixels, and a damaged header must not fill the memory
HEADER_SLACK = 0.1  # seconds by which a header may overstate the longest track
OLDEST_OPENCV = (5, 1)  # older ones give noise for interlaced frames, and report no error

_NO_VIDEO = "The file is damaged, cut short or not a video."


class Frame(NamedTuple):
    """One decoded frame."""

    pixels: Pixels  # upright RGB
    time: float  # seconds from the start


def is_video(path: Path) -> bool:
    """Whether `path` is a video, by its content. If that is unknown, or may be Motion JPEG, its suffix decides."""
    if is_named_jpeg(path) or (suffix := path.suffix.lower()) in REFUSED_SUFFIXES or not (start := first_bytes(path)):
        return False
    kind = format_of(start)
    return kind == "video" or (kind in (None, "JPEG") and suffix in VIDEO_SUFFIXES)


def is_live(source: object) -> bool:
    """Whether `source` is a camera's number or device, or a stream's address. A file named by a number is not."""
    text = str(source)
    is_camera_number = text in map(str, range(64)) and not Path(text).exists()
    return is_camera_number or bool(re.fullmatch(r"/dev/video\d+|\w\w+://.+", text))


def _opencv_fault() -> str | None:
    """Installing another OpenCV package replaces the files of the one that Flawlens asked for."""
    if tuple(map(int, cv2.__version__.split(".")[:2])) >= OLDEST_OPENCV:
        return None
    oldest = ".".join(map(str, OLDEST_OPENCV))
    return f"OpenCV {cv2.__version__} may decode a video wrongly. Upgrade every OpenCV package to {oldest} or later."


def _joined(*faults: str | None) -> str | None:
    return " ".join(filter(None, faults)) or None


def _without_secrets(address: str) -> str:
    """A password with an unescaped / ? or # runs on into what looks like the path, so then nothing is kept."""
    parts = urlsplit(address)
    if "@" in parts.path or ("@" in address and "@" not in parts.netloc):
        return f"{parts.scheme}://stream"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


class VideoFile:
    """Iterate for every frame of the file `path`. Afterwards, `fault` says if a part of it could not be read."""

    dropped = 0

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fault: str | None = None

    def digest(self) -> str:
        """The hex digest of the file."""
        return digest_of(self.path)

    def __iter__(self) -> Iterator[Frame]:
        if format_of(first_bytes(self.path) or b"") not in ("video", "JPEG"):  # a playlist would lead to other files
            raise UnreadablePictureError(self.path, _NO_VIDEO)
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if refers_to_other_files(content):
                raise UnreadablePictureError(self.path, "The video refers to other files. Save it as one file.")
            container = read_container(file)
            with open_capture(file) as capture:
                yield from self._frames(capture, container)
            self.fault = self.fault or find_damage(file, content, container)
        if container.video_tracks > 1:
            tracks = f"Only the first of its {container.video_tracks} video tracks was inspected. Save each alone."
            self.fault = _joined(self.fault, tracks)
        self.fault = _joined(self.fault, _opencv_fault())

    def _frames(self, capture: cv2.VideoCapture, container: Container) -> Iterator[Frame]:
        rate = container.frame_rate or max(0, capture.get(cv2.CAP_PROP_FPS)) or DEFAULT_FPS
        stretch = _stretch(capture)
        count = failures = 0
        bgr = None  # one buffer serves every frame
        seconds, steps = 0.0, Counter[int]()  # how often each step between frames came, in ms
        while capture.isOpened() and failures < FAILURES_AT_THE_END:
            read, bgr = capture.read(bgr)
            if not read:
                failures += 1
                continue
            if failures:
                self.fault, failures = self.fault or f"The video is damaged after {seconds:.1f} s.", 0
            before, seconds = seconds, max(0.0, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            if count and seconds <= before:  # a raw stream has no timestamps, and those of joined files start again
                seconds = before + 1 / rate
            count += 1
            steps[round(1000 * (seconds - before))] += 1
            pixels = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            yield Frame(pixels if stretch == (1, 1) else cv2.resize(pixels, None, None, *stretch), seconds)
        if not count:
            raise UnreadablePictureError(self.path, _opencv_fault() or _no_frames(container))
        self.fault = _missing_time(capture, container, seconds, steps) or self.fault


def frame_at(path: Path, time: float) -> Pixels:
    """The first frame of the video `path` from `time` seconds on. All frames before it are decoded too."""
    for frame in VideoFile(path):
        if round(frame.time, 3) >= time:
            return frame.pixels
    raise UnreadablePictureError(path, f"The video ends before {time:.1f} s.")


def _no_frames(container: Container) -> str:
    if container.broken or not container.video_tracks:
        return _NO_VIDEO
    return f"The video is damaged, or OpenCV cannot decode this kind of {container.codec}. Convert it to H.264."


def _stretch(capture: cv2.VideoCapture) -> tuple[float, float]:
    """The factors across and down that make the pixels of an upright frame square, as a player does."""
    wide, high = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    if min(wide, high) <= 0 or max(wide, high) > MAX_PIXEL_ASPECT * min(wide, high):
        return 1, 1
    on_its_side = capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180
    return (1, wide / high) if on_its_side else (wide / high, 1)


def _missing_time(capture: cv2.VideoCapture, container: Container, last: float, steps: Counter[int]) -> str | None:
    """`last` is the last frame's time, and `steps` counts the steps between frames, in ms."""
    count, usual = steps.total(), steps.most_common(1)[0][0]
    estimate, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    if count >= estimate or rate <= 0:  # OpenCV's count includes trimmed frames, and the time of longer audio
        return None
    usual_steps = sum(times for step, times in steps.items() if abs(step - usual) <= 1 + usual / 5)
    steady = usual_steps >= 0.9 * (count - 1)
    slack = 3 * (usual if steady else max(steps)) / 1000
    # Where a cut file's header is all that knows its length, no track reaches that length.
    stated = container.seconds
    if container.format != "MPEG-4" and container.longest_seconds + slack + HEADER_SLACK < estimate / rate:
        stated = estimate / rate
    if last + slack < stated:
        return f"The video is cut short or damaged: {last:.1f} s of {stated:.1f} could be read."
    if steady and count < estimate - 1 and max(steps) > 3.5 * usual:
        return f"The video is damaged or skips: {max(steps) / 1000:.1f} s have no frames."
    return None


class LiveSource:
    """Iterate for the newest frame of `source`, until it ends or `stop` is set. `dropped` counts skipped frames."""

    def __init__(self, source: str, stop: threading.Event) -> None:
        self.name = f"camera {source}" if source.isdecimal() else _without_secrets(source)
        self.fault: str | None = None
        self.dropped = 0
        self._source, self._stop = source, stop

    def digest(self) -> str:
        """A random digest: a camera never shows the same content again."""
        return secrets.token_hex(16)

    def __iter__(self) -> Iterator[Frame]:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", live_capture.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | QUIET_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        ) as process:
            if not _ask(process, json.dumps(self._source)):
                advice = "Check that it is connected, and that nothing else uses it."
                raise FlawlensError(f"Cannot open {self.name}. {advice}")
            while frame := self._next_frame(process):
                yield frame
        self.fault = _joined(self.fault, _opencv_fault())

    def _next_frame(self, process: subprocess.Popen[bytes]) -> Frame | None:
        assert process.stdout
        if answer := _ask(process, "stop" if self._stop.is_set() else "next"):
            shape, seconds, self.dropped, self.fault = live_capture.Reply(*answer)
            if not shape:
                return None
            bgr = np.frombuffer(process.stdout.read(math.prod(shape)), np.uint8)
            if bgr.size == math.prod(shape):
                return Frame(cv2.cvtColor(bgr.reshape(shape), cv2.COLOR_BGR2RGB), seconds)
        self.fault = "The process that reads it has crashed."
        return None


def _ask(process: subprocess.Popen[bytes], request: str) -> Any:
    """None if the process has ended."""
    assert process.stdin and process.stdout
    try:
        os.write(process.stdin.fileno(), f"{request}\n".encode())
        return json.loads(process.stdout.readline())
    except (OSError, ValueError):
        return None
