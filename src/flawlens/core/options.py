"""An architecture's options as they are typed: KEY=VALUE."""

from collections.abc import Iterable

from flawlens.core.card import Options
from flawlens.core.errors import FlawlensError


def pairs_of(options: Iterable[str]) -> Options:
    pairs = [text.partition("=") for text in options]
    if malformed := [key for key, sign, _ in pairs if not sign]:
        raise FlawlensError(f"An option is KEY=VALUE, such as hfm=off, not {malformed[0]!r}.")
    return {key: value for key, _, value in pairs}


def as_typed(options: Options) -> list[str]:
    return [
        f"{key.replace('_', '-')}={('on' if value else 'off') if isinstance(value, bool) else value}"
        for key, value in options.items()
    ]
