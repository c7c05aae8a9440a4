"""The status of a picture or a video: `findings`, `clear`, `partial` or `not_assessable`, and the reason for it.

`clear` means that all of it was assessed, in a way that the model is known to handle. A large photo is run at several
scales, of which only some suit the model. The finest of those says where the gaps are.
"""

import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flawlens.core.array_types import Flags
from flawlens.core.boxes import BoxIndex, overlap_by
from flawlens.core.detections import Detections
from flawlens.core.model_card import Card
from flawlens.core.schemas.findings import Box, Status
from flawlens.runtime import ood, scales
from flawlens.runtime.quality import Fault, fine_sharpness, sharpness
from flawlens.runtime.roi import sides_of
from flawlens.runtime.tasks import Task
from flawlens.runtime.tiling import Level, TileResult
from flawlens.runtime.views import View

# docs/tuning.md has the sweep of each constant.
SAME_PLACE = 0.5  # of the smaller of two boxes
MOST_SHRINKING = 1.4  # times smaller than in training that --tile may show a clear picture; training shrinks as far
MOST_ENLARGING = 1.4  # times larger than in training that --input-size may show it; training enlarges as far
WORTH_A_REMARK = 2  # times smaller than `--tile auto` would show a large photo
LEAST_WITHIN_BARS = 0.3  # of a picture, for it to be clear. Upright video in a wide frame has 0.32
LEAST_WITHIN_BARS_IF_SMALL = 0.5  # the same, if what is left is smaller than the training pictures

UNLIT = ("black", "blown out")
FAULT_WORDS: dict[Fault, str] = {
    "black": "black",
    "blown out": "blown out",
    "plain": "plain or blurred, and unfamiliar to the model",
    "blurred": "blurred or too smooth, and so unfamiliar to the model",
    "unfamiliar": "unfamiliar: unlike anything that the model was trained on",
}


class Quality(NamedTuple):
    """How well a picture or a video could be assessed. It does not depend on the thresholds."""

    fault: Status | None = None  # `partial` or `not_assessable`
    reason: str | None = None
    gaps: Sequence[Box] = ()  # the tiles that make it partial
    conclusive: bool = True  # False: even without a fault, having no findings does not make it clear

    def status(self, has_findings: bool) -> Status:
        """The status that it has with findings, or without."""
        if self.fault:
            return self.fault
        if has_findings:
            return "findings"
        return "clear" if self.conclusive else "not_assessable"

    def with_remark(self, remark: str, *, conclusive: bool = True) -> "Quality":
        """With one more sentence in its reason. Unless that is `conclusive`, it can no longer be clear."""
        reason = f"{self.reason} {remark}" if self.reason else remark
        return self._replace(reason=reason, conclusive=self.conclusive and conclusive)

    def with_model(self, card: Card) -> "Quality":
        """As it is for the model with this `card`: a blind model cannot show that a picture is clear."""
        blindness = card.blindness
        return self.with_remark(blindness, conclusive=False) if blindness else self


def refused(reason: str) -> Quality:
    """The quality of a picture that is not assessable, for this `reason`."""
    return Quality("not_assessable", reason)


@dataclass(frozen=True)
class Coverage:
    """Which tiles of a picture could be assessed."""

    levels: list[Level]  # all tiles by their scale, the coarsest first
    valid: list[TileResult]  # their findings can be trusted; none if the picture is not assessable
    gaps: Sequence[TileResult]

    @property
    def suited_scales(self) -> set[float]:
        """The scales that suit the model. If none does, the finest, which is that of the training pictures."""
        return {tile.scale for tile in self.valid} or {self.levels[-1][0].scale}

    def doubtful(self, found: Detections) -> Flags:
        """For each box of `found`, whether no valid tile saw it."""
        if not self.valid or len(self.valid) == sum(map(len, self.levels)):
            return np.full(len(found), not self.valid)
        seen = Detections.concatenate([tile.found for tile in self.valid])
        index, doubtful = BoxIndex(seen.xyxy, self.levels[-1][0].side), np.ones(len(found), bool)
        for row, box in enumerate(found.xyxy):
            near = seen[index.near(box)]
            doubtful[row] = not overlap_by(near.xyxy[near.class_id == found.class_id[row]], box, SAME_PLACE).any()
        return doubtful


def coverage_of(tiles: Sequence[TileResult], card: Card) -> Coverage:
    """Sort a picture's `tiles`, coarsest first, into valid ones and gaps, by the limits on the `card`."""
    least_sharpness = card.ood.least_sharpness if card.ood else 0
    by_scale = itertools.groupby(tiles, key=operator.attrgetter("scale"))
    levels = [_mark_if_blurred(list(level), least_sharpness) for _, level in by_scale]
    suited = [level for level in levels if _suits_model(level)]
    if not suited:
        return Coverage(levels, [], levels[0])

    valid = [tile for level in suited for tile in level if _is_valid(tile, len(level))]
    if len(valid) == len(tiles):
        return Coverage(levels, valid, [])
    finest, trusted = suited[-1], set(valid)
    coarser = np.array([tile.window for tile in valid if tile.scale < finest[0].scale]).reshape(-1, 4)

    def is_background(tile: TileResult) -> bool:
        """Sky is plain. Where a coarser tile shows it around a familiar part, it is no gap."""
        return tile.quality.fault == "plain" and bool(overlap_by(coarser, tile.window, SAME_PLACE).any())

    gaps = [tile for tile in finest if tile not in trusted and not is_background(tile)]
    if levels[-1] is not finest:
        gaps += [tile for tile in levels[-1] if tile.quality.fault in UNLIT]
    return Coverage(levels, valid, gaps)


def too_few_pixels(view: View, card: Card) -> Quality | None:
    """The refusal of a `view` that is too small or too coarse for the model, whatever it shows."""
    width, height = sides_of(view.window)
    if max(height, width) < scales.SMALLEST_TILE:
        return refused(f"The picture is only {width}x{height} pixels.")
    if view.mm_per_px and card.mm_per_px and view.mm_per_px > scales.MOST_ENLARGED * card.mm_per_px:
        return refused(
            f"At {view.mm_per_px:.3g} mm to a pixel it is too coarse for a model trained at {card.mm_per_px:.3g}."
        )
    return None


def picture_quality(view: View, coverage: Coverage, task: Task) -> Quality:
    """How well a picture was assessed in this `view`, given the `coverage` of its tiles."""
    card, quality = task.card, _tiles_quality(coverage)
    if not quality.fault and card.ood and _too_soft(coverage, card.ood.least_fine_sharpness, view.shrunk):
        remark = "The picture is softer than the training pictures, which may hide a defect."
        quality = quality.with_remark(remark, conclusive=False)
    if view.tile != "auto":
        quality = _with_forced_tiling(quality, view, task)
    if card.input_size != task.trained_size:
        quality = _with_other_input_size(quality, task)
    if view.within_bars < 1:
        remark = f"Black bars, {100 * (1 - view.within_bars):.0f} % of the picture, were left out."
        may_hide = view.within_bars < (LEAST_WITHIN_BARS_IF_SMALL if view.shrunk else LEAST_WITHIN_BARS)
        if may_hide:
            remark += " They may hide the part."
        quality = quality.with_remark(remark, conclusive=not may_hide)
    if view.shrunk and scales.MOST_ENLARGED * view.long_side < card.picture_size.low:
        sizes = f"{view.long_side} px long, and the model's training pictures at least {card.picture_size.low:.0f}"
        quality = quality.with_remark(f"The picture is too small to be called clear: it is {sizes}.", conclusive=False)
    return quality


class VideoQuality:
    """The quality of a video, gathered frame by frame."""

    def __init__(self) -> None:
        self.frames = 0
        self._faults: Counter[Status] = Counter()
        self._first_fault = ""
        self._others = Quality()  # of the frames without a fault

    def add(self, frame: Quality, seconds: float) -> None:
        """Count the quality of the next `frame`, which is so many `seconds` into the video."""
        self.frames += 1
        if frame.fault:
            self._faults[frame.fault] += 1
            self._first_fault = self._first_fault or f"At {seconds:.1f} s: {frame.reason}"
        elif self._others.conclusive and not frame.conclusive:
            self._others = Quality(reason=f"At {seconds:.1f} s: {frame.reason}", conclusive=False)
        elif not self._others.reason:
            self._others = frame

    def total(self, damage: str | None, dropped: int) -> Quality:
        """The quality of the whole video. `damage` is what was wrong with its source, which `dropped` frames."""
        reasons = [damage] if damage else []
        if dropped:
            reasons.append(f"{dropped} of {self.frames + dropped} frames were dropped to keep up.")
        if gaps := self._faults.total():
            reasons.append(f"{gaps} of {self.frames} frames were not wholly assessed. {self._first_fault}")
        if not reasons:
            return self._others
        fault: Status = "not_assessable" if self._faults["not_assessable"] == self.frames else "partial"
        return Quality(fault, " ".join(filter(None, [*reasons, self._others.reason])))


def _mark_if_blurred(level: Level, least_sharpness: float) -> Level:
    """Soft tiles may be familiar, as background. A picture that is soft all over is not."""
    if sharpness(tile.quality for tile in level) >= least_sharpness:
        return level
    return [replace(tile, quality=tile.quality._replace(fault=tile.quality.fault or "blurred")) for tile in level]


def _suits_model(level: Level) -> bool:
    showing = [tile.quality for tile in level if tile.quality.fault not in (*UNLIT, "plain")]
    return ood.scale_suits_model([np.inf if each.fault else each.ood_score for each in showing], len(level))


def _is_valid(tile: TileResult, tiles: int) -> bool:
    fault = tile.quality.fault
    return not fault or (fault != "blurred" and ood.may_be_chance(tile.quality.ood_score, tiles))


def _tiles_quality(coverage: Coverage) -> Quality:
    if coverage.valid and not coverage.gaps:
        return Quality()
    counts = Counter(tile.quality.fault for tile in coverage.gaps)
    faults: list[Fault] = [fault for fault, _ in counts.most_common() if fault] or ["unfamiliar"]
    if not coverage.valid:
        return refused(f"The picture is {FAULT_WORDS[faults[0]]}.")
    gaps = [tuple(tile.window.round().astype(int).tolist()) for tile in coverage.gaps]
    tiles = "One tile is" if len(gaps) == 1 else f"{len(gaps)} tiles are"
    return Quality("partial", f"{tiles} {' or '.join(faults)}.", gaps)


def _too_soft(coverage: Coverage, least: Sequence[float], shrunk: bool) -> bool:
    """A picture that was much enlarged must be sharp at that scale. Others, at some scale that counts."""
    levels = coverage.levels
    if shrunk and levels[-1][0].scale > scales.MUCH_LARGER * levels[0][0].scale:
        levels = levels[-1:]
    elif not shrunk and len(levels) > 1:
        levels = [level for level in levels if level[0].scale in coverage.suited_scales]
    measured = [fine_sharpness([tile.quality for tile in level]) for level in levels]
    return all(any(map(operator.lt, each, least)) for each in measured)


def _with_other_input_size(quality: Quality, task: Task) -> Quality:
    """--input-size changes every scale alike, so that none may be left at which the model learnt the defects."""
    used, trained = task.card.input_size, task.trained_size
    if trained / used <= MOST_SHRINKING and used / trained <= MOST_ENLARGING:
        return quality
    remark = f"With --input-size {used} it was seen at {used / trained:.2f} times the size that the model learnt."
    return quality.with_remark(remark, conclusive=False)


def _with_forced_tiling(quality: Quality, view: View, task: Task) -> Quality:
    """--tile may show the defects smaller than the model learnt them."""
    card, used = task.card, view.scales[-1]
    shrinking = task.trained_size / card.input_size  # that of --input-size comes on top
    finest = least = task.choose_scales(view.long_side, "auto", view.mm_per_px)[-1] * shrinking
    if scales.is_much_larger(card, view.long_side) and not scales.known_zoom(card, view.mm_per_px):
        least = finest * card.picture_size.median / view.long_side  # it may show the same part in more detail
    remark = (
        f"With --tile {view.tile} it was seen {finest / used:.1f} times smaller than the model's training pictures."
    )
    if least / used > MOST_SHRINKING:
        return quality.with_remark(remark, conclusive=False)
    return quality.with_remark(remark) if finest / used > WORTH_A_REMARK else quality
