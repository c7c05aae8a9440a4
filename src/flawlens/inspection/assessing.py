"""A detector with the settings of one inspection."""

from dataclasses import dataclass

from flawlens.core.array_types import Pixels
from flawlens.core.steps import Steps, finish
from flawlens.runtime.model import Detector
from flawlens.runtime.prediction import Assessment
from flawlens.runtime.roi import Region
from flawlens.runtime.tiling import Tiling


@dataclass(frozen=True)
class Assessor:
    detector: Detector
    threshold: float | None = None
    tile: Tiling = "auto"
    region: Region | None = None

    def __call__(self, pixels: Pixels, mm_per_px: float | None = None) -> Assessment:
        return finish(self.in_stages(pixels, mm_per_px))

    def in_stages(self, pixels: Pixels, mm_per_px: float | None) -> Steps[Assessment]:
        return self.detector.assess(pixels, self.threshold, self.tile, self.region, mm_per_px)
