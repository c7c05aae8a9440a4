"""Setting an environment variable for a library, without leaving it set in the calling program."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ONE_AT_A_TIME = threading.RLock()  # or a second thread would take the first one's value for the program's own


@contextmanager
def temporary_variable(name: str, value: str) -> Iterator[None]:
    """Set the environment variable `name` to `value` while the block lasts."""
    with _ONE_AT_A_TIME:
        before = os.environ.get(name)
        os.environ[name] = value
        try:
            yield
        finally:
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before
