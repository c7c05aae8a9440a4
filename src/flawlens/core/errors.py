"""Errors whose message is written for the user."""

from pathlib import Path
from typing import Self


class FlawlensError(Exception):
    """A refusal. The message names the cause and, where there is one, the remedy."""


class FileKeptError(FlawlensError):
    """A file that stays as it was: it is the user's own, or another program holds it."""

    @classmethod
    def held(cls, path: Path, error: OSError) -> Self:
        """The error for a file at `path` that another program holds, as `error` showed."""
        return cls(
            f"{path} could not be replaced, and is out of date: {error.strerror}. "
            "If it is open in another program, such as Excel, close it there."
        )


class UnreadablePictureError(FlawlensError):
    """A file that cannot be decoded as a picture. `status` and `reason` are those that `inspect` gives it."""

    status = "not_assessable"

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason
