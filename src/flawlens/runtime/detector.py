"""A model as a function from a picture to its detections."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.boxes import area
from flawlens.core.card import STRIDE, Card
from flawlens.core.detections import Detections
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.steps import Steps, finish
from flawlens.media.decoding import pages_of, read_image
from flawlens.media.images import as_rgb, pad
from flawlens.runtime.coverage import Coverage, cover
from flawlens.runtime.joining import PIECE_SHARE
from flawlens.runtime.judging import Verdict, glance, judge
from flawlens.runtime.levels import merge_levels
from flawlens.runtime.signature import Engine
from flawlens.runtime.suppression import VOTER_SHARE, candidates, decide, suppress
from flawlens.runtime.tiling import OVERLAP, PATCH_OVERLAP, View, choose_scales, look, parse_tiling
from flawlens.runtime.verifying import verify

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
        self, image: PathLike | Pixels, threshold: float | None = None, tile: str | int = "auto"
    ) -> Detections:
        """All that reaches `threshold`, or the card's threshold for its class, most confident first."""
        thresholds = self.thresholds(threshold)
        return decide(self.survey(image, float(thresholds.min()), tile), thresholds)

    def survey(
        self, image: PathLike | Pixels, floor: float = LOWEST_CONFIDENCE, tile: str | int = "auto"
    ) -> Detections:
        """At least all that reaches `floor`. `decide` makes from it the result for any thresholds above that."""
        if isinstance(image, str | os.PathLike) and len(pages_of(Path(image))) > 1:
            raise FlawlensError(f"{image} has several pages. Pass one as an array, or use `flawlens.inspect`.")
        pixels = read_image(Path(image)) if isinstance(image, str | os.PathLike) else as_rgb(image)
        scales = choose_scales(self.card, max(pixels.shape[:2]), parse_tiling(tile))
        return finish(self.look_at(pixels, scales, floor))[0]

    def look_at(self, pixels: Pixels, scales: Sequence[float], floor: float) -> Steps[tuple[Detections, Coverage]]:
        """A survey at these scales, and how much of the picture it could assess."""
        side, overlap = self.card.input_size, PATCH_OVERLAP if self.card.classifies_patches else OVERLAP
        tiled = max(pixels.shape[:2]) * scales[-1] > side + 0.5
        # Weaker pieces help to shape a strong one. With these let through, a finding is the same at any threshold.
        weakest = floor * PIECE_SHARE if tiled or len(scales) > 1 else floor
        views: list[View] = []
        for scale in scales:
            detect = partial(self._detect_tile, floor=weakest, may_be_stitched=tiled and scale == scales[-1])
            views += yield from look(pixels, scale, side, detect, overlap, self.workers)
        coverage = cover(views, self.card.familiar.least_sharpness if self.card.familiar else 0)
        found = merge_levels(coverage)
        return verify(found, pixels, self.verifier, floor) if self.verifier else found, coverage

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
    ) -> Steps[tuple[Detections, Verdict, Floats]]:
        height, width = tile.shape[:2]
        verdict, padded = glance(tile), self.padded(tile)
        yield
        outputs = self.engine(padded[None])
        yield
        embedding = outputs.embedding[0]
        verdict = judge(verdict, tile, embedding, self.card, may_be_stitched)
        if outputs.scores.max(initial=0) < floor:
            return Detections.none(self.card.classes), verdict, embedding
        weakest = max(floor * VOTER_SHARE, LOWEST_CONFIDENCE)
        found = candidates(outputs.boxes[0], outputs.scores[0], weakest, self.card.classes)
        found = found.with_boxes(np.minimum(np.maximum(found.xyxy, 0), np.array([width, height] * 2, np.float32)))
        found = found[area(found.xyxy) > 0]
        return suppress(found, floor) if self.card.needs_nms else found[found.confidence >= floor], verdict, embedding
