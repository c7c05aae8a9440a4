"""Giving one picture its status. `clear` is given only when all of it was assessed."""

from dataclasses import dataclass, field

import numpy as np

from flawlens.core.arrays import Flags, Pixels
from flawlens.core.detections import Detections
from flawlens.core.findings import Box, Status
from flawlens.core.steps import Steps, finish
from flawlens.inspection.region import Region
from flawlens.runtime.detector import Detector
from flawlens.runtime.judging import Fault
from flawlens.runtime.suppression import decide
from flawlens.runtime.tiling import COARSEST, SMALLEST_TILE, Tiling, choose_scales

FAULTS: dict[Fault, str] = {
    "black": "black",
    "blown out": "blown out",
    "plain": "plain or blurred, and unfamiliar to the model",
    "blurred": "blurred or too smooth, and so unfamiliar to the model",
    "unfamiliar": "unfamiliar: unlike anything that the model was trained on",
}


@dataclass(frozen=True, eq=False)
class Assessment:
    status: Status
    reason: str | None
    found: Detections
    doubtful: Flags  # for each of `found`
    window: Box  # the part of the picture that was asked for
    gaps: list[Box] = field(default_factory=list)


@dataclass(frozen=True)
class Assessor:
    """A detector with the settings of one inspection."""

    detector: Detector
    threshold: float | None = None
    tile: Tiling = "auto"
    region: Region | None = None

    def __call__(self, pixels: Pixels, mm_per_px: float | None = None) -> Assessment:
        return finish(self.in_stages(pixels, mm_per_px))

    def in_stages(self, pixels: Pixels, mm_per_px: float | None) -> Steps[Assessment]:
        card, (height, width) = self.detector.card, pixels.shape[:2]
        window = left, top, right, bottom = self.region.within(width, height) if self.region else (0, 0, width, height)
        reason: str | None = None
        if right <= left or bottom <= top:
            reason = f"The region lies outside the picture, which is {width}x{height} pixels."
            return Assessment("not_assessable", reason, Detections.none(card.classes), np.zeros(0, bool), window)
        # A small region is not enlarged beyond the size that the picture, or the training pictures, would give it.
        length = max(right - left, bottom - top, min(max(width, height), round(card.picture_size.median)))
        scales, part = choose_scales(card, length, self.tile, mm_per_px), pixels[top:bottom, left:right]
        thresholds = self.detector.thresholds(self.threshold)
        found, coverage = yield from self.detector.look_at(part, scales, float(thresholds.min()))
        found = decide(found, thresholds)

        status: Status = "findings" if len(found) else "clear"
        doubtful = coverage.doubts(found)
        gaps, corner = [], np.array([left, top] * 2, np.float32)
        if unusable := self._unusable(part, mm_per_px):
            status, reason, doubtful = "not_assessable", unusable, np.ones(len(found), bool)
        elif not coverage.sound:
            status, reason = "not_assessable", f"The picture is {FAULTS[coverage.faults[0]]}."
        elif coverage.gaps:
            gaps = [tuple((view.window + corner).round().astype(int).tolist()) for view in coverage.gaps]
            tiles = "One tile is" if len(gaps) == 1 else f"{len(gaps)} tiles are"
            status, reason = "partial", f"{tiles} {' or '.join(coverage.faults)}."
        if (shrunk := choose_scales(card, length, "auto", mm_per_px)[-1] / scales[-1]) > 2:
            remark = (
                f"With --tile {self.tile} it was seen {shrunk:.1f} times smaller than the model's training pictures."
            )
            reason = f"{reason} {remark}" if reason else remark
        return Assessment(status, reason, found.moved(corner), doubtful, window, gaps)

    def _unusable(self, pixels: Pixels, mm_per_px: float | None) -> str | None:
        (height, width), learnt = pixels.shape[:2], self.detector.card.mm_per_px
        if max(height, width) < SMALLEST_TILE:
            return f"The picture is only {width}x{height} pixels."
        if mm_per_px and learnt and mm_per_px > COARSEST * learnt:
            return f"At {mm_per_px:.3g} mm to a pixel it is too coarse for a model trained at {learnt:.3g}."
        return None
