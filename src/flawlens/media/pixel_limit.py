"""Reading a picture that has more pixels than Pillow allows. Pillow has one limit for the whole program."""

import threading
from collections.abc import Callable
from typing import TypeVar

from PIL import Image

MOST_PIXELS = 500_000_000
OVER_THE_LIMIT = (Image.DecompressionBombError, Image.DecompressionBombWarning)  # a program may raise its warnings

Result = TypeVar("Result")

_RAISING = threading.Lock()


def up_to_most_pixels(step: Callable[[], Result]) -> Result:
    """If Pillow refuses this step, the limit is raised for a second try, and then put back."""
    try:
        return step()
    except OVER_THE_LIMIT:
        with _RAISING:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS
            try:
                return step()
            finally:
                Image.MAX_IMAGE_PIXELS = limit
