"""Flawlens's limit on a picture's pixels. It is above Pillow's, which holds for the whole process."""

import threading
from collections.abc import Callable
from typing import TypeVar

from PIL import Image

MOST_PIXELS = 500_000_000
OVER_THE_LIMIT = (Image.DecompressionBombError, Image.DecompressionBombWarning)  # a program may raise its warnings

Result = TypeVar("Result")

_RAISING = threading.Lock()


def with_pixel_limit(step: Callable[[], Result]) -> Result:
    """The result of `step`. If Pillow's limit refuses it, it runs again with the limit at MOST_PIXELS."""
    try:
        return step()
    except OVER_THE_LIMIT:
        with _RAISING:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS
            try:
                return step()
            finally:
                Image.MAX_IMAGE_PIXELS = limit
