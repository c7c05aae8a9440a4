"""A picture's status. `clear` means that all of it was assessed, in a way that the model is known to handle."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from flawlens.core.model_card import Card
from flawlens.core.schemas.findings import Box, Status, status_of
from flawlens.runtime.ood import Coverage
from flawlens.runtime.quality import Fault, fine_sharpness
from flawlens.runtime.tiling import COARSEST, MUCH_LARGER, SMALLEST_TILE, Tiling, choose_scales, coarsest_scale
from flawlens.runtime.views import Window, sides_of

MOST_SHRINKING = 1.4  # times smaller than in training, which shrinks its samples as far
WORTH_A_REMARK = 2  # times smaller than `--tile auto` would see a large photo
# Shares of a picture that its bars must leave. Upright video in a wide frame has 0.32.
LEAST_WITHIN_BARS, LEAST_IF_SMALL = 0.3, 0.5  # the second, if what is left is smaller than the training pictures

FAULTS: dict[Fault, str] = {
    "black": "black",
    "blown out": "blown out",
    "plain": "plain or blurred, and unfamiliar to the model",
    "blurred": "blurred or too smooth, and so unfamiliar to the model",
    "unfamiliar": "unfamiliar: unlike anything that the model was trained on",
}


class Quality(NamedTuple):
    """How well a picture could be assessed. It does not depend on the thresholds."""

    fault: Status | None = None  # `partial` or `not_assessable`
    reason: str | None = None
    gaps: Sequence[Box] = ()  # the tiles that make it partial
    conclusive: bool = True  # False: its findings are valid, but having none does not make it clear

    def status(self, has_findings: bool) -> Status:
        return self.fault or status_of(has_findings, conclusive=self.conclusive)

    def remarking(self, remark: str) -> "Quality":
        return self._replace(reason=f"{self.reason} {remark}" if self.reason else remark)

    def inconclusive(self, reason: str) -> "Quality":
        return self.remarking(reason)._replace(conclusive=False)

    def with_model(self, card: Card) -> "Quality":
        """A blind model cannot show that a picture is clear."""
        return self.inconclusive(blindness) if (blindness := card.blindness) else self


def refused(reason: str) -> Quality:
    return Quality("not_assessable", reason)


def unusable(card: Card, window: Box, mm_per_px: float | None) -> Quality | None:
    """The refusal of a picture that has too few pixels, whatever it shows."""
    width, height = sides_of(window)
    if max(height, width) < SMALLEST_TILE:
        return refused(f"The picture is only {width}x{height} pixels.")
    if mm_per_px and card.mm_per_px and mm_per_px > COARSEST * card.mm_per_px:
        return refused(
            f"At {mm_per_px:.3g} mm to a pixel it is too coarse for a model trained at {card.mm_per_px:.3g}."
        )
    return None


def quality_of(
    coverage: Coverage, window: Window, card: Card, tile: Tiling, mm_per_px: float | None, *, shrunk: bool
) -> Quality:
    """`shrunk` says that the picture may have been shrunk, and that the finest scale makes up for that."""
    quality = _of_tiles(coverage, window.shown)
    if not quality.fault and card.familiar and _too_soft(coverage, card.familiar.least_fine_sharpness, shrunk):
        quality = quality.inconclusive("The picture is softer than the training pictures, which may hide a defect.")
    if tile != "auto":
        scale = coverage.levels[-1][0].scale
        times = choose_scales(card, window.length, "auto", mm_per_px)[-1] / scale
        remark = f"With --tile {tile} it was seen {times:.1f} times smaller than the model's training pictures."
        if coarsest_scale(card, window.length, mm_per_px) / scale > MOST_SHRINKING:
            quality = quality.inconclusive(remark)
        elif times > WORTH_A_REMARK:
            quality = quality.remarking(remark)
    if window.within_bars < 1:
        remark = f"Black bars, {100 * (1 - window.within_bars):.0f} % of the picture, were left out."
        may_hide = window.within_bars < (LEAST_IF_SMALL if shrunk else LEAST_WITHIN_BARS)
        quality = quality.inconclusive(f"{remark} They may hide the part.") if may_hide else quality.remarking(remark)
    if shrunk and COARSEST * window.length < card.picture_size.low:
        sizes = f"{window.length} px long, and the model's training pictures at least {card.picture_size.low:.0f}"
        quality = quality.inconclusive(f"The picture is too small to be called clear: it is {sizes}.")
    return quality


def _too_soft(coverage: Coverage, least: Sequence[float], shrunk: bool) -> bool:
    """A picture that was much enlarged must be sharp at that scale. Others, at some scale that counts."""
    levels = coverage.levels
    if shrunk and levels[-1][0].scale > MUCH_LARGER * levels[0][0].scale:
        levels = levels[-1:]
    elif not shrunk and len(levels) > 1:
        levels = [level for level in levels if level[0].scale in coverage.suited_scales]
    measured = [fine_sharpness([view.verdict for view in level]) for level in levels]
    return all(any(map(operator.lt, each, least)) for each in measured)


def _of_tiles(coverage: Coverage, shown: Box) -> Quality:
    if not coverage.sound:
        return refused(f"The picture is {FAULTS[coverage.faults[0]]}.")
    if not coverage.gaps:
        return Quality()
    gaps = [tuple((view.window + shown[:2] * 2).round().astype(int).tolist()) for view in coverage.gaps]
    tiles = "One tile is" if len(gaps) == 1 else f"{len(gaps)} tiles are"
    return Quality("partial", f"{tiles} {' or '.join(coverage.faults)}.", gaps)
