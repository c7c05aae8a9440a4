"""Errors whose message is written for the user."""

from pathlib import Path


class FlawlensError(Exception):
    """A refusal. The message names the cause and, where there is one, the remedy."""


class UnreadablePictureError(FlawlensError):
    """A file that cannot be decoded as a picture. `status` and `reason` are those that `inspect` gives it."""

    status = "not_assessable"

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason
