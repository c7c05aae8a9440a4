"""A model as a function from a picture to its detections."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import area, clip
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.model_card import STRIDE, Card, check_scale
from flawlens.core.steps import Steps, finish
from flawlens.media.decoding import pages_of, read_image
from flawlens.media.image_ops import as_rgb, pad
from flawlens.media.metadata import read_metadata
from flawlens.runtime.engines.interface import Engine
from flawlens.runtime.levels import highest_confidence, merge_levels
from flawlens.runtime.merge import PIECE_SHARE
from flawlens.runtime.nms import VOTER_SHARE, best_score, candidates, suppress
from flawlens.runtime.ood import Coverage, cover
from flawlens.runtime.prediction import Assessment, Result, Survey
from flawlens.runtime.quality import Verdict, glance, judge
from flawlens.runtime.roi import Region
from flawlens.runtime.second_opinion import verify
from flawlens.runtime.status import quality_of, refused, unusable
from flawlens.runtime.tiling import (
    MUCH_LARGER,
    OVERLAP,
    PATCH_OVERLAP,
    Tiling,
    View,
    choose_scales,
    look,
    may_be_shrunk,
    mean_embedding,
    parse_tiling,
    scales_if_shrunk,
)
from flawlens.runtime.views import Window, in_region, pixel_count, windows_to_try

LOWEST_CONFIDENCE = 0.001  # below this a candidate is noise, whatever the threshold


class Detector:
    """Call it with a path or an RGB array. Several threads may share one."""

    def __init__(self, engine: Engine, verifier: Engine | None = None, workers: int = 1) -> None:
        """`workers` is how many of one picture's tiles are in hand at a time."""
        self.engine, self.verifier, self.workers = engine, verifier, workers

    @property
    def card(self) -> Card:
        return self.engine.card

    def __call__(
        self,
        image: PathLike | Pixels,
        threshold: float | None = None,
        tile: str | int = "auto",
        *,
        roi: str | Sequence[int] | None = None,
        mm_per_px: float | None = None,
    ) -> Result:
        """All that reaches `threshold`, or the card's threshold for its class, most confident first, and the status.

        The other arguments are the options of `flawlens inspect`. A file that cannot be read raises a FlawlensError,
        which has the `status` and the `reason`.
        """
        check_scale(mm_per_px)
        tiling, region = parse_tiling(tile), None if roi is None else Region.parse(roi)
        if isinstance(image, str | os.PathLike):
            if len(pages_of(path := Path(image))) > 1:
                raise FlawlensError(f"{image} has several pages. Pass one as an array, or use `flawlens.inspect`.")
            pixels = read_image(path)
            if self.card.mm_per_px and not mm_per_px:  # a model without a scale has no use for the photo's
                mm_per_px = read_metadata(path).mm_per_px
        else:
            pixels = as_rgb(image)
        seen = finish(self.assess(pixels, threshold, tiling, region, mm_per_px))
        found, score = seen.found, round(seen.survey.score, 4)
        return Result(found.xyxy, found.confidence, found.class_id, found.names, seen.status, seen.reason, score)

    def assess(
        self, pixels: Pixels, threshold: float | None, tile: Tiling, region: Region | None, mm_per_px: float | None
    ) -> Steps[Assessment]:
        thresholds = self.thresholds(threshold)
        survey = yield from self.survey(pixels, float(thresholds.min()), tile, region, mm_per_px)
        return Assessment.of(survey, self.card, thresholds)

    def survey(
        self,
        pixels: Pixels,
        floor: float = LOWEST_CONFIDENCE,
        tile: Tiling = "auto",
        region: Region | None = None,
        mm_per_px: float | None = None,
    ) -> Steps[Survey]:
        """At least all that reaches `floor`, and how well the picture could be assessed. Every caller comes here."""
        height, width = pixels.shape[:2]
        if region and not pixel_count(region.within(width, height)):
            reason = f"The region lies outside the picture, which is {width}x{height} pixels."
            return Survey(Detections.none(self.card.classes), 0, refused(reason))
        refusals: list[Survey] = []
        for window in windows_to_try(pixels, self.card, tile, region, mm_per_px):
            survey = yield from self._survey_window(pixels, window, floor, tile, mm_per_px)
            if not survey.quality.fault:  # it stands, unless it would clear what an earlier window found
                flagged = (each for each in (survey, *refusals) if each.flags(self.thresholds()))
                return next(flagged, survey) if refusals else survey
            refusals.append(survey)
        return next(each for each in refusals if each.origin == each.window[:2])  # not for its surroundings' faults

    def _survey_window(
        self, pixels: Pixels, window: Window, floor: float, tile: Tiling, mm_per_px: float | None
    ) -> Steps[Survey]:
        card, (left, top, right, bottom) = self.card, window.shown
        with_context = window.shown != window.asked  # then the score too must be of the region's own boxes
        look_at = partial(
            self.look_at, pixels[top:bottom, left:right], floor=LOWEST_CONFIDENCE if with_context else floor
        )
        shrunk = may_be_shrunk(card, window.length, mm_per_px)
        found, coverage, score = yield from look_at(
            choose_scales(card, window.length, tile, mm_per_px), all_count=shrunk
        )
        if tile == "auto" and not card.zoom_at(mm_per_px) and self._looks_shrunk(coverage, window.length):
            shrunk = True
            scales = scales_if_shrunk(card, window.length, card.picture_size.high)
            found, coverage, score = yield from look_at(scales, all_count=True)
        found = found.transform(offset=(left, top)) if left or top else found
        if with_context:
            found = in_region(found, window.asked)
            score = float(found.confidence.max(initial=0))
        if refusal := unusable(card, window.asked, mm_per_px):
            return Survey(found, score, refusal, window.asked, None, (left, top))
        quality = quality_of(coverage, window, card, tile, mm_per_px, shrunk=shrunk)
        return Survey(found, score, quality, window.asked, coverage, (left, top))

    def _looks_shrunk(self, coverage: Coverage, long_side: int) -> bool:
        """Where the training pictures had very different sizes, a picture's own size does not tell."""
        discriminant = self.card.familiar and self.card.familiar.shrunk
        if not discriminant or not coverage.sound or MUCH_LARGER * long_side > self.card.picture_size.high:
            return False
        return discriminant.is_other(mean_embedding(coverage.levels[-1]))

    def look_at(
        self, pixels: Pixels, scales: Sequence[float], floor: float, *, all_count: bool = False
    ) -> Steps[tuple[Detections, Coverage, float]]:
        """What is found at these scales, how much of the picture could be assessed, and the highest confidence.

        A scale at which the picture is unfamiliar counts for less, unless `all_count`.
        """
        side, overlap = self.card.input_size, PATCH_OVERLAP if (self.card.task == "patch_class") else OVERLAP
        tiled = max(pixels.shape[:2]) * scales[-1] > side + 0.5
        # Weaker pieces help to shape a strong one. With these let through, a finding is the same at any threshold.
        weakest = floor * PIECE_SHARE if tiled or len(scales) > 1 else floor
        views: list[View] = []
        for scale in scales:
            detect = partial(self._detect_tile, floor=weakest, may_be_stitched=tiled and scale == scales[-1])
            views += yield from look(pixels, scale, side, detect, overlap, self.workers)
        coverage = cover(views, self.card.familiar.least_sharpness if self.card.familiar else 0)
        believed = scales if all_count else coverage.suited_scales
        found = merge_levels(coverage, believed)
        found = verify(found, pixels, self.verifier, floor) if self.verifier else found
        return found, coverage, highest_confidence(found, coverage, believed)

    def thresholds(self, threshold: float | None = None) -> Floats:
        """One for each class."""
        if threshold is None:
            return np.array([self.card.thresholds[name] for name in self.card.classes])
        if not 0 <= threshold <= 1:
            raise FlawlensError(f"The threshold must be between 0 and 1, not {threshold}.")
        return np.full(len(self.card.classes), float(threshold))

    def padded(self, tile: Pixels) -> Pixels:
        """A tile as the network takes it. Grey beside a thin strip would make it unfamiliar, hence the mirror."""
        return pad(tile, self.card.input_size) if self.card.fixed_input else pad(tile, STRIDE, mirror=True)

    def _detect_tile(
        self, tile: Pixels, floor: float, may_be_stitched: bool
    ) -> Steps[tuple[Detections, Verdict, Floats, float]]:
        """The last is the highest confidence, if nothing reaches the floor."""
        height, width = tile.shape[:2]
        verdict, padded = glance(tile), self.padded(tile)
        yield
        boxes, scores, embedding = (output[0] for output in self.engine(padded[None]))
        yield
        verdict = judge(verdict, tile, embedding, self.card, may_be_stitched)
        if (best := best_score(boxes, scores, width, height)) >= floor:
            found = candidates(boxes, scores, max(floor * VOTER_SHARE, LOWEST_CONFIDENCE), self.card.classes)
            found = found.with_boxes(clip(found.xyxy, width, height))
            found = found if (inside := area(found.xyxy) > 0).all() else found[inside]
            found = suppress(found, floor) if self.card.needs_nms else found[found.confidence >= floor]
            return found, verdict, embedding, 0 if len(found) else best
        return Detections.none(self.card.classes), verdict, embedding, best
