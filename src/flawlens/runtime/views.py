"""Which part of a picture the model is shown, and at which scales. If one view is not assessable, the next is tried."""

from typing import NamedTuple

from flawlens.core.array_types import Pixels
from flawlens.core.schemas.findings import Box
from flawlens.runtime import scales
from flawlens.runtime.black_bars import within_bars
from flawlens.runtime.quality import pixel_stats
from flawlens.runtime.roi import Region, pixel_count, sides_of, with_surroundings
from flawlens.runtime.scales import Tiling
from flawlens.runtime.tasks import Task
from flawlens.runtime.tiling import Level, mean_embedding

NARROW = 0.75  # of a tile's side. A narrower region is OOD, unless its surroundings are shown too; see docs/tuning.md


class View(NamedTuple):
    """One way to show a picture to the model. The boxes are in the picture's pixels."""

    window: Box  # the status and the findings are of this part
    shown: Box  # the model sees this part: the window, perhaps with its surroundings
    long_side: int  # in pixels, from which the scales were chosen
    scales: list[float]
    tile: Tiling
    mm_per_px: float | None
    within_bars: float  # the share of the picture that is not black bars
    shrunk: bool  # the picture may have been shrunk, and the finest scale makes up for that
    enlarged: bool = False  # it is the result of `enlarged_view`


def plan_views(pixels: Pixels, task: Task, tile: Tiling, region: Region | None, mm_per_px: float | None) -> list[View]:
    """The views of a picture [H, W, 3] under the options of `inspect`, the best first. Empty if `region` is outside."""
    card, (height, width), views = task.card, pixels.shape[:2], []
    for picture in _with_and_without_bars(pixels, task, mm_per_px):
        window = region.within(width, height, picture) if region else picture
        if not pixel_count(window):
            continue
        # A small region is not enlarged beyond the size that the picture, or the training pictures, would give it.
        least_side = min(max(sides_of(picture)), round(card.picture_size.median))
        long_side = max(*sides_of(window), least_side)
        view = View(
            window=window,
            shown=window,
            long_side=long_side,
            scales=task.choose_scales(long_side, tile, mm_per_px),
            tile=tile,
            mm_per_px=mm_per_px,
            within_bars=pixel_count(picture) / (width * height),
            shrunk=task.may_be_shrunk(long_side, mm_per_px),
        )
        tile_side, (left, top, right, bottom) = card.input_size / view.scales[-1], window
        narrow = window != picture and min(sides_of(window)) < NARROW * tile_side
        if narrow and task.uses_context and not pixel_stats(pixels[top:bottom, left:right]).fault:
            views.append(view._replace(shown=with_surroundings(window, int(tile_side), picture)))
        views.append(view)
    return views


def enlarged_view(view: View, finest: Level, task: Task) -> View | None:
    """The `view` again at finer scales, if the embeddings of its `finest` tiles look like those of a shrunk picture.

    Where the training pictures had very different sizes, a picture's own size does not tell that it was shrunk.
    """
    card = task.card
    discriminant = card.ood and card.ood.shrunk
    if not discriminant or view.enlarged or view.tile != "auto" or scales.known_zoom(card, view.mm_per_px):
        return None
    if scales.MUCH_LARGER * view.long_side > card.picture_size.high or not discriminant.is_other(
        mean_embedding(finest)
    ):
        return None
    finer = scales.scales_if_shrunk(card, view.long_side, card.picture_size.high)
    return view._replace(scales=finer, shrunk=True, enlarged=True)


def _with_and_without_bars(pixels: Pixels, task: Task, mm_per_px: float | None) -> list[Box]:
    """The training pictures may have had the bars too. That is likelier if the picture is too small without them."""
    whole, inner = (0, 0, pixels.shape[1], pixels.shape[0]), within_bars(pixels)
    if inner == whole:
        return [whole]
    length = max(sides_of(inner))
    too_small = not task.card.crop_scale and length < max(whole) and task.may_be_shrunk(length, mm_per_px)
    return [whole, inner] if too_small else [inner, whole]
