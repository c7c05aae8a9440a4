"""Running out of memory on one input, which each library reports in its own way."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flawlens.core.errors import FlawlensError, UnreadablePictureError

_NO_MEMORY = "There is not enough memory for this picture. Cut it into parts, or use a machine with more memory."
_WORDS = re.compile(
    "insufficient memory|out of memory|bad[_ ]alloc|failed to allocate|memory allocation", re.IGNORECASE
)


@contextmanager
def within_memory(path: Path) -> Iterator[None]:
    """Turn a lack of memory inside the block into an `UnreadablePictureError` for `path`."""
    try:
        yield
    except Exception as error:
        if _is_lack_of_memory(error):
            raise UnreadablePictureError(path, _NO_MEMORY) from error
        raise


def _is_lack_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, FlawlensError):  # any other, such as a GPU's failure, is not this picture's
        return isinstance(error, UnreadablePictureError) and _is_lack_of_memory(error.__cause__)
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or bool(_WORDS.search(str(error)))
