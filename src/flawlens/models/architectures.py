"""The architectures by name."""

from collections.abc import Callable

from flawlens.core.errors import FlawlensError
from flawlens.models.flawnet import FlawNet
from flawlens.models.network import Network

ARCHITECTURES: dict[str, Callable[..., Network]] = {"flawnet": FlawNet}


def build(name: str, classes: int) -> Network:
    """A network with random weights."""
    if name not in ARCHITECTURES:
        raise FlawlensError(f"There is no architecture {name!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name](classes)
