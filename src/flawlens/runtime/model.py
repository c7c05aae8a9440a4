"""`Model.predict`: from pictures to their detections and their quality. Every caller runs a model through it."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.batching import batches
from flawlens.core.cpu_threads import map_in_order
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.model_card import check_scale
from flawlens.media.decoding import pages_of, read_image
from flawlens.media.image_ops import as_rgb
from flawlens.media.metadata import read_metadata
from flawlens.runtime import merge
from flawlens.runtime.engines.interface import Engine
from flawlens.runtime.nms import LOWEST_CONFIDENCE
from flawlens.runtime.patch_verifier import verify
from flawlens.runtime.prediction import Prediction, Result
from flawlens.runtime.roi import Region, in_region, sides_of
from flawlens.runtime.scales import Tiling, parse_tiling
from flawlens.runtime.status import Coverage, coverage_of, picture_quality, too_few_pixels
from flawlens.runtime.tasks import TASKS
from flawlens.runtime.tiling import Tile, needs_tiles, plan_tiles, run_tiles
from flawlens.runtime.views import View, enlarged_view, plan_views


class Model:
    """A loaded model.onnx. Call it with a path or an RGB array. Several threads may share one.

    Attributes:
        card: its classes, thresholds, input size, scores and limits. The input size is the one that it runs at.
        name: as reports show it.
        verifier: the patch classifier that gives a second opinion, if any.
        workers: how many threads share the tiles of one call.
    """

    def __init__(
        self,
        engine: Engine,
        name: str = "",
        verifier: "Model | None" = None,
        workers: int = 1,
        input_size: int | None = None,
    ) -> None:
        self.engine, self.name, self.verifier, self.workers = engine, name, verifier, workers
        self.task = TASKS[engine.card.task](engine.card, input_size)
        self.card = self.task.card

    def __call__(
        self,
        image: PathLike | Pixels,
        threshold: float | None = None,
        tile: str | int = "auto",
        *,
        roi: str | Sequence[int] | None = None,
        mm_per_px: float | None = None,
    ) -> Result:
        """Find the defects in one picture, as `flawlens inspect` does.

        Args:
            image: a file, or an RGB array [H, W, 3].
            threshold: from 0 to 1, for all classes. By default each class has the card's.
            tile: `auto`, `off`, or a tile's side in pixels.
            roi: the region to inspect: left, top, right and bottom in pixels, or text such as `0%,25%,100%,75%`.
            mm_per_px: the picture's scale. By default it comes from the file's metadata.

        Returns:
            The boxes in pixels, the most confident first, with the picture's `status`, `reason` and `score`.

        Raises:
            FlawlensError: for a wrong option, or a file that cannot be read. The second has `status` and `reason`.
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
        thresholds = self.thresholds(threshold)
        [prediction] = self.predict([pixels], [mm_per_px], float(thresholds.min()), tiling, region)
        return prediction.result(self.card, thresholds)

    def thresholds(self, threshold: float | None = None) -> Floats:
        """One threshold for each class: `threshold`, from 0 to 1, or else the card's."""
        if threshold is None:
            return np.array([self.card.thresholds[name] for name in self.card.classes])
        if not 0 <= threshold <= 1:
            raise FlawlensError(f"The threshold must be between 0 and 1, not {threshold}.")
        return np.full(len(self.card.classes), float(threshold))

    def predict(
        self,
        pictures: Sequence[Pixels],
        mm_per_px: Sequence[float | None] | None = None,
        min_confidence: float = LOWEST_CONFIDENCE,
        tile: Tiling = "auto",
        region: Region | None = None,
        cancel: threading.Event | None = None,
    ) -> list[Prediction]:
        """Run a batch of pictures. Most need one view; one that is not assessable in it is run again in the next.

        Args:
            pictures: RGB arrays [H, W, 3] of uint8, of any sizes.
            mm_per_px: the scale of each picture, where it is known.
            min_confidence: the lowest threshold that will be applied to the predictions.
            tile: `auto`, `off`, or a tile's side in pixels.
            region: the part of each picture to inspect.
            cancel: once it is set, the work ends with a CancelledError.

        Returns:
            A prediction for each picture, in their order.
        """
        untried = [
            plan_views(pixels, self.task, tile, region, scale)
            for pixels, scale in zip(pictures, mm_per_px or [None] * len(pictures), strict=True)
        ]
        tried: list[list[Prediction]] = [[] for _ in pictures]
        run_batch = partial(run_tiles, self.engine, self.task, cancel=cancel)
        while any(untried):
            rows = [row for row, views in enumerate(untried) if views]
            views = [untried[row].pop(0) for row in rows]
            tiles = [
                self._plan_tiles(pictures[row], view, min_confidence) for row, view in zip(rows, views, strict=True)
            ]
            planned = list(batches(list(chain(*tiles)), self.workers))  # several pictures may share a batch
            if self.workers > 1 and len(planned) > 1:
                results = chain(*map_in_order(run_batch, planned, self.workers))
            else:
                results = chain(*map(run_batch, planned))
            for row, view, own_tiles in zip(rows, views, tiles, strict=True):
                own_results = list(islice(results, len(own_tiles)))
                coverage = coverage_of(own_results, self.card)
                if coverage.valid and (enlarged := enlarged_view(view, coverage.levels[-1], self.task)):
                    untried[row].insert(0, enlarged)
                    continue
                tried[row].append(self._merge(pictures[row], view, coverage, min_confidence))
                if not tried[row][-1].quality.fault:
                    untried[row].clear()
        return [self._choose(pixels, predictions) for pixels, predictions in zip(pictures, tried, strict=True)]

    def _plan_tiles(self, pixels: Pixels, view: View, min_confidence: float) -> list[Tile]:
        min_confidence = _min_confidence_in(view, min_confidence)
        if len(view.scales) > 1 or needs_tiles(max(sides_of(view.shown)), view.scales[-1], self.card.input_size):
            min_confidence *= merge.PIECE_SHARE  # weak pieces shape a strong one, which must not depend on a threshold
        return plan_tiles(pixels, view.shown, view.scales, self.task, min_confidence)

    def _merge(self, pixels: Pixels, view: View, coverage: Coverage, min_confidence: float) -> Prediction:
        found, faint_score = merge.merge(coverage.levels, view.scales if view.shrunk else coverage.suited_scales)
        if self.verifier:
            found = verify(found, pixels, view.shown, self.verifier.engine, _min_confidence_in(view, min_confidence))
        if view.shown != view.window:
            found, faint_score = in_region(found, view.window), 0.0
        score = max([faint_score, *found.confidence.tolist()])
        if refusal := too_few_pixels(view, self.card):
            return Prediction(found, score, refusal, view, replace(coverage, valid=[]))
        return Prediction(found, score, picture_quality(view, coverage, self.task), view, coverage)

    def _choose(self, pixels: Pixels, tried: list[Prediction]) -> Prediction:
        """The prediction that stands for a picture, from those of the views that were `tried`."""
        if not tried:
            height, width = pixels.shape[:2]
            return Prediction.refusal(
                self.card, f"The region lies outside the picture, which is {width}x{height} pixels."
            )
        *failed, last = tried
        if not failed:
            return last
        if last.quality.fault:  # all have failed. A fault of a region's surroundings is not its own
            return next(each for each in tried if each.view and each.view.shown == each.view.window)
        return replace(last, failed_views=failed)


def _min_confidence_in(view: View, min_confidence: float) -> float:
    """A region that is shown with its surroundings keeps its faint boxes, since its score must come from its own."""
    return min_confidence if view.shown == view.window else LOWEST_CONFIDENCE
