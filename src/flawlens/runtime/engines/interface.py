"""What every model.onnx takes and gives, whichever engine runs it."""

from pathlib import Path
from typing import NamedTuple, Protocol

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card


class Outputs(NamedTuple):
    """The fields have the names of the graph's outputs."""

    boxes: Floats  # [batch, candidates, 4], in input pixels
    scores: Floats  # [batch, candidates, classes], 0 to 1
    embedding: Floats  # [batch, features]


class Engine(Protocol):
    """A loaded network, with its card."""

    card: Card

    def __call__(self, pixels: Pixels) -> Outputs:
        """Run a batch [batch, height, width, 3]. Several threads may call at once."""


class DamagedModelError(FlawlensError):
    """A file that is not a whole ONNX model."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged, or is not an ONNX model.")
