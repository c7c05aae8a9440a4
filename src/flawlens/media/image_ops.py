"""Operations on images in memory: converting to RGB, resizing, padding and encoding."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np

from flawlens.core.array_types import Pixels
from flawlens.core.boxes import PATCH_SIDE
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import PADDING_GREY

DEPTH_SETTING = "FLAWLENS_BIT_DEPTH"
MIN_SATURATED = 8  # pixels at the top value of a range, which a dark frame would not have

_thread_counts: list[int] = []  # OpenCV's, as each open `one_thread_each` found it
_THREAD_COUNTS_LOCK = threading.Lock()


def as_rgb(pixels: Pixels, depth: int | None = None) -> Pixels:
    """Grey, RGB or RGBA `pixels` of 8 or 16 bits as 8-bit RGB. `depth` is how many of 16 bits are used, if known."""
    if not isinstance(pixels, np.ndarray):
        raise FlawlensError(f"Give a path or an RGB NumPy array, not a {type(pixels).__name__}.")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise FlawlensError(f"The pixels are {pixels.dtype}, whose range is unknown. Convert them to uint8.")
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.ndim not in (2, 3) or channels not in (1, 3, 4) or not pixels.size:
        raise FlawlensError(f"A picture has the shape (height, width, 3), not {pixels.shape}.")
    if pixels.dtype == np.uint16:
        pixels = pixels[..., :3] if channels == 4 else pixels
        pixels = (pixels >> (_depth_of(pixels, depth) - 8)).astype(np.uint8)
    if pixels.shape[2:] != (3,):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if channels == 1 else cv2.COLOR_RGBA2RGB)
    return pixels


def _depth_of(pixels: Pixels, stated: int | None) -> int:
    """A dark 16-bit frame and a bright 12-bit one have the same values, so without evidence neither is assumed."""
    brightest, setting = int(pixels.max()), os.environ.get(DEPTH_SETTING)
    if setting and setting not in map(str, range(8, 17)):
        raise FlawlensError(f"{DEPTH_SETTING} must be from 8 to 16, not {setting!r}.")
    if (depth := stated or int(setting or 0)) and brightest < 2**depth:
        return depth
    if brightest >= 2**14 or not (pixels % 257).any():  # the second is 8 bits, stretched to 16
        return 16
    likely = max(10, brightest.bit_length() + brightest.bit_length() % 2)
    if brightest == 2**likely - 1 and np.count_nonzero(pixels == brightest) >= MIN_SATURATED * pixels[0, 0].size:
        return likely  # highlights are cut off at the sensor's top value
    raise FlawlensError(
        f"Its 16-bit values go no higher than {brightest}, so it is either very dark or has fewer bits. "
        f"Set {DEPTH_SETTING} to your camera's number of bits, such as {likely} or 16."
    )


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Limit OpenCV to one thread inside the block. While pictures keep every core busy, more would only spin.

    The limit holds for the whole process. Of blocks that overlap, the last to end restores what the first found.
    """
    with _THREAD_COUNTS_LOCK:
        _thread_counts.append(cv2.getNumThreads())
        cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _THREAD_COUNTS_LOCK:
            cv2.setNumThreads(_thread_counts.pop())


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """`pixels` at `width` x `height`. Thin lines survive shrinking."""
    if pixels.shape[:2] == (height, width):
        return pixels
    # Halving averages whole blocks, which is fast and keeps the thin lines that one bilinear step would skip.
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def rescale(pixels: Pixels, scale: float) -> Pixels:
    """`pixels` resized by the factor `scale`, to at least 1 x 1."""
    height, width = pixels.shape[:2]
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def cut_patch(pixels: Pixels, window: Sequence[int]) -> Pixels:
    """The xyxy `window` of `pixels`, scaled and padded to a square of PATCH_SIDE pixels."""
    left, top, right, bottom = window
    return pad(rescale(pixels[top:bottom, left:right], PATCH_SIDE / max(right - left, bottom - top)), PATCH_SIDE)


def pad(pixels: Pixels, multiple: int, *, mirror: bool = False) -> Pixels:
    """Pad `pixels` below and to the right until `multiple` divides both sides: with grey, or with a `mirror` image."""
    below, right = -pixels.shape[0] % multiple, -pixels.shape[1] % multiple
    if below or right:
        border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
        return cv2.copyMakeBorder(pixels, 0, below, 0, right, border, value=(PADDING_GREY,) * 3)
    return np.ascontiguousarray(pixels)


def encode_jpeg(pixels: Pixels, quality: int = 85) -> bytes:
    """RGB `pixels` as a JPEG file, at a `quality` from 0 to 100."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
