"""Cutting frames from videos, to be labelled."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.core.files import PathLike, filling, printable, write_bytes
from flawlens.media.distinct_frames import distinct_frames
from flawlens.media.image_ops import encode_jpeg
from flawlens.media.video import Frame, VideoFile, is_video
from flawlens.reporting.progress import Progress

JPEG_QUALITY = 95
LONGEST_NAME = 200  # bytes of a video's name. With the frame's number and time, a file's name must stay within 255


class VideoFrames(msgspec.Struct):
    """What was cut from one video."""

    video: str  # its path, as it was given
    read: int = 0  # frames
    written: int = 0
    fault: str | None = None  # why it could not be read whole


def write_frames(
    videos: PathLike | Iterable[PathLike], out: PathLike, *, min_gap: float = 0.5, progress: bool = False
) -> list[VideoFrames]:
    """Write the frames of videos as JPEG files for labelling, without near-duplicates.

    Args:
        videos: one video file, or several.
        out: a new or empty folder. A file's name has its video, its frame number and its time: `clip_f000050_2000ms`.
        min_gap: the least time between two written frames, in seconds.
        progress: whether to show progress on standard error.

    Returns:
        For each video, how many frames were read and written. Check its `fault`: a damaged video is no error.

    Raises:
        FlawlensError: for a wrong option, a missing file, or an `out` that is not empty.
    """
    paths = list(dict.fromkeys(map(Path, [videos] if isinstance(videos, str | os.PathLike) else videos)))
    if not paths:
        raise FlawlensError("Name at least one video.")
    if not 0 <= min_gap < math.inf:
        raise FlawlensError(f"--min-gap must be 0 or more seconds, not {min_gap:g}.")
    for path in paths:
        if path.is_dir():
            raise FlawlensError(f"{path} is a folder. Name each video file in it.")
        if not path.is_file():
            raise FlawlensError(f"There is no file {path}.")
    with filling(Path(out), beside=paths[0]) as folder:
        named = Progress(progress).track("Cutting frames", zip(paths, _distinct_names(paths), strict=True), len(paths))
        return [_write_video(path, name, folder, min_gap) for path, name in named]


def _distinct_names(paths: list[Path]) -> Iterator[str]:
    """Cameras give the same names again, and some file systems ignore case."""
    taken = set()
    for path in paths:
        shortened = os.fsencode(path.stem)[:LONGEST_NAME].decode(errors="ignore")
        name = stem = shortened.lstrip(".")  # a hidden picture would not be read as data
        count = 1
        while name.casefold() in taken:
            count += 1
            name = f"{stem}-{count}"
        taken.add(name.casefold())
        yield name


def _write_video(path: Path, name: str, folder: Path, min_gap: float) -> VideoFrames:
    video, result = VideoFile(path), VideoFrames(printable(path))
    if not is_video(path):
        return VideoFrames(result.video, fault="The file is not a video, or cannot be read.")

    def counted() -> Iterator[Frame]:
        for frame in video:
            result.read += 1
            yield frame

    try:
        for number, frame in distinct_frames(counted(), min_gap):
            file = folder / f"{name}_f{number:06}_{round(1000 * frame.time)}ms.jpg"
            write_bytes(file, encode_jpeg(frame.pixels, JPEG_QUALITY))
            result.written += 1
        result.fault = video.fault
    except UnreadablePictureError as error:
        result.fault = error.reason
    return result
