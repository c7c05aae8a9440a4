"""Finding holes: runs of zero bytes that an interrupted copy or a failing disk leaves in a file of the right size."""

import mmap
import re
from collections.abc import Iterator

import numpy as np

Content = bytes | mmap.mmap

SECTOR = 512  # bytes. A disk loses no less
NOT_BLACK = 12  # a mean of bytes, from which a camera's picture does not fall to exactly 0 in one row

_NOT_ZERO = re.compile(rb"[^\0]")


def zero_runs(
    content: Content, start: int = 0, end: int | None = None, shortest: int = SECTOR
) -> Iterator[tuple[int, int]]:
    """The start and end offsets of each run of at least `shortest` zeros in `content[start:end]`."""
    end, zeros = len(content) if end is None else min(end, len(content)), bytes(shortest)
    while (first := content.find(zeros, start, end)) >= 0:
        after = _NOT_ZERO.search(content, first + shortest, end)
        start = after.start() if after else end
        yield first, start


def has_zero_run(content: Content, start: int = 0, end: int | None = None, shortest: int = SECTOR) -> bool:
    """Whether `content[start:end]` has at least `shortest` zeros in a row."""
    return any(zero_runs(content, start, end, shortest))


def has_hole_in_rows(content: Content, start: int, end: int, row_bytes: int, stride: int) -> bool:
    """Whether the uncompressed rows in `content[start:end]` have a hole. `stride` is `row_bytes` with its padding.

    Zeros are also black. But a black bar is made of whole rows, and a black background goes on in the next row. A hole
    starts or ends anywhere in a row, and the same columns of the next row are not black.
    """
    for first, last in zero_runs(content, start, end, max(SECTOR, stride)):
        row = first - (first - start) % stride
        above = content[first - stride : row - stride + row_bytes] if start < row < first else b""
        row = last - (last - start) % stride
        below = content[row + stride : last + stride] if last + stride <= end and last - row < row_bytes else b""
        if _is_lit(above[::-1]) or _is_lit(below):
            return True
    return False


def _is_lit(from_the_side: bytes) -> bool:
    """Whether a piece of a row, given from the picture's side inwards, shows something right up to that side."""
    return any(from_the_side[:4]) and bool(np.frombuffer(from_the_side, np.uint8).mean() >= NOT_BLACK)
