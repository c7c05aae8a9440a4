"""Choosing from the data how large the input is, and whether it shows whole pictures or crops."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from flawlens.core.array_types import Floats
from flawlens.core.boxes import PATCH_SIDE, area, sides
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import STRIDE, Spread, check_input_size
from flawlens.datasets.dataset import Sample
from flawlens.datasets.patches import source_side

SMALLEST_INPUT, LARGEST_INPUT = 224, 640  # of those chosen; the user may go beyond
VISIBLE_DEFECT = 16  # input pixels: two cells of the finest feature map
TOLERATED_SHRINKING = 0.8  # of the wanted scale, before whole pictures give way to crops


class InputLayout(msgspec.Struct, frozen=True):
    """How pictures are shown to the network. Each field goes to the card's field of the same name."""

    input_size: int
    whole_pictures: bool
    crop_scale: float | None
    picture_size: Spread
    defect_size: Spread

    def describe(self) -> str:
        """One line for the user."""
        views = ["whole pictures"] if self.whole_pictures else []
        if self.crop_scale:
            views.append(
                f"crops at {self.crop_scale:.2f} of full size, since the photos are large beside their defects"
            )
        return f"Input: {self.input_size} px, {' and '.join(views)}"


def choose_layout(samples: Sequence[Sample], input_size: int | None = None) -> InputLayout:
    """A detector's layout for the training `samples`, at the user's `input_size` in pixels if there is one.

    Pictures shrink as far as the small defects of every class stay visible. If they are still too large, they are
    cropped.
    """
    check_input_size(input_size)
    boxes = np.concatenate([sample.labels.xyxy for sample in samples])
    class_id = np.concatenate([sample.labels.class_id for sample in samples])
    defect = np.sqrt(area(boxes))
    picture_side = np.concatenate([np.full(len(sample.labels), sample.long_side) for sample in samples])
    pictures, defects = _spread(np.array([sample.long_side for sample in samples], float)), _spread(defect)

    def by_class(values: Floats, percentile: int) -> list[float]:
        return [float(np.percentile(values[class_id == each], percentile)) for each in np.unique(class_id)]

    # The long side that keeps the small defects visible. Enlarging would add no detail.
    wanted = min(VISIBLE_DEFECT / min(by_class(defect / picture_side, 25)), pictures.high)
    if wanted * TOLERATED_SHRINKING <= max(input_size or 0, LARGEST_INPUT):
        return InputLayout(input_size or _input_for(wanted), True, None, pictures, defects)

    scale = round(min(1.0, VISIBLE_DEFECT / min(by_class(defect, 25))), 4)
    longest = scale * max(by_class(sides(boxes).max(axis=1), 90))
    size = input_size or _input_for(2 * longest)
    # Defects that no crop can hold are learnt from whole pictures, mixed in.
    return InputLayout(size, longest > size, scale, pictures, defects)


def label_sides(samples: Sequence[Sample], layout: InputLayout) -> Floats:
    """The root of each label's area [N], as a share of the input, in each way that the `layout` shows the `samples`."""
    shares = []
    for sample in samples:
        lengths = np.sqrt(area(sample.labels.xyxy))
        if layout.whole_pictures:
            shares.append(lengths / sample.long_side)
        if layout.crop_scale:
            shares.append(lengths * layout.crop_scale / layout.input_size)
    return np.concatenate(shares)


def patch_layout(patches: Sequence[Sample], input_size: int | None) -> InputLayout:
    """A patch classifier's layout for the training `patches`. Any other `input_size` than theirs is refused."""
    if input_size not in (None, PATCH_SIDE):
        raise FlawlensError(f"A patch classifier's input is {PATCH_SIDE} px. Leave out --input-size.")
    lengths = np.array([(patch.long_side, source_side(patch)) for patch in patches], float)
    return InputLayout(PATCH_SIDE, True, None, _spread(lengths[:, 0]), _spread(lengths[:, 1]))


def _input_for(length: float) -> int:
    return min(max(STRIDE * math.ceil(length / STRIDE), SMALLEST_INPUT), LARGEST_INPUT)


def _spread(lengths: Floats) -> Spread:
    return Spread(*np.percentile(lengths, [5, 50, 95]).round(1).tolist())
