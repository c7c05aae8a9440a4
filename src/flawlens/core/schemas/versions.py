"""Each stored file states its `format`, and one that is newer than this program is refused."""

from typing import TypeVar

import msgspec

from flawlens.core.errors import FlawlensError

Stored = TypeVar("Stored")


class _Version(msgspec.Struct):
    format: int


def refuse_newer(source: object, stated: int, newest: int) -> None:
    """Raise a FlawlensError that names `source`, if its `stated` format is above the `newest` that is known."""
    if stated > newest:
        raise FlawlensError(f"{source} was written by a newer Flawlens. Upgrade Flawlens to use it.")


def decode_versioned(text: str, kind: type[Stored], newest: int, source: object) -> Stored:
    """The JSON `text` as a `kind`, unless `refuse_newer` refuses it. Its format is read first: it may not fit."""
    refuse_newer(source, msgspec.json.decode(text, type=_Version).format, newest)
    return msgspec.json.decode(text, type=kind)
