"""What every task does: it says how a picture is shown to its network, and decodes the network's outputs."""

from abc import ABC, abstractmethod

from flawlens.core.array_types import Pixels
from flawlens.core.detections import Detections
from flawlens.core.model_card import STRIDE, Card
from flawlens.media.image_ops import pad
from flawlens.runtime import scales
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.scales import Tiling


class Task(ABC):
    """The defaults suit a network that was trained on whole photos, or on crops of them."""

    overlap = 0.2  # of neighbouring tiles, at least, as a share of their side
    sample_tiling: Tiling | None = None  # how its labelled samples are run, if that is not the user's choice
    uses_context = True  # it gains from seeing more than the defect: a region's surroundings, or a stitched picture

    def __init__(self, card: Card, input_size: int | None = None) -> None:
        """The task of the model with this `card`, run at `input_size` pixels if that is given."""
        self.card = card.at_input_size(input_size) if input_size else card
        self.trained_size = card.input_size

    @abstractmethod
    def decode(self, outputs: Outputs, width: int, height: int, min_confidence: float) -> Detections:
        """The detections in one tile of `width` x `height` pixels, from `outputs` with a batch of one.

        They are in the tile's pixels, and all reach `min_confidence`.
        """

    def choose_scales(self, long_side: int, tile: Tiling = "auto", mm_per_px: float | None = None) -> list[float]:
        """The scales for a picture of `long_side` pixels under the option `tile`; see `runtime/scales.py`."""
        if tile == "auto":
            return self.auto_scales(long_side, mm_per_px)
        whole = self.card.input_size / long_side
        return [whole] if tile == "off" or tile >= long_side else [whole, self.card.input_size / tile]

    def auto_scales(self, long_side: int, mm_per_px: float | None) -> list[float]:
        """The scales for a picture of `long_side` pixels at `mm_per_px`, under `--tile auto`."""
        return scales.auto_scales(self.card, long_side, mm_per_px)

    def may_be_shrunk(self, long_side: int, mm_per_px: float | None) -> bool:
        """Whether a picture of `long_side` pixels at `mm_per_px` may be a shrunk one, which has lost detail."""
        return scales.may_be_shrunk(self.card, long_side, mm_per_px)

    def pad(self, tile: Pixels) -> Pixels:
        """A `tile` [H, W, 3] in a size that the network takes. It is mirrored: grey would put a thin strip OOD."""
        return pad(tile, self.card.input_size) if self.card.fixed_input else pad(tile, STRIDE, mirror=True)
