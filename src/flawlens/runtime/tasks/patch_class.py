"""Patch classification: the network gives one box, its whole input. It slides over a larger picture."""

from flawlens.core.detections import Detections
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.nms import candidates
from flawlens.runtime.scales import is_much_larger, known_zoom, scales_between
from flawlens.runtime.tasks.base import Task


class PatchClassTask(Task):
    """A classifier of small patches, such as ED Net. `normal` is not among its classes."""

    overlap = 0.6  # it has learnt defects near the middle of its input
    sample_tiling = "off"  # a sample is one patch, however large
    uses_context = False

    def decode(self, outputs: Outputs, width: int, height: int, min_confidence: float) -> Detections:
        return candidates(outputs, self.card.classes, width, height, min_confidence)

    def auto_scales(self, long_side: int, mm_per_px: float | None) -> list[float]:
        """Tiles of the sizes that its patches had in their photos."""
        card = self.card
        if not is_much_larger(card, long_side):
            return [card.input_size / long_side]
        zoom = known_zoom(card, mm_per_px) or 1
        longest = min(card.defect_size.high / zoom, long_side)
        shortest = min(card.defect_size.low / zoom, long_side)
        return scales_between(card.input_size / longest, card.input_size / shortest)

    def may_be_shrunk(self, long_side: int, mm_per_px: float | None) -> bool:
        """Never: its patches were cut in every size, and all were resized to one."""
        return False
