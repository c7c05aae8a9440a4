"""The training pictures, decoded once at the network's scale and kept in a memory-mapped file."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.detections import Detections
from flawlens.core.model_card import PADDING_GREY
from flawlens.datasets.dataset import Sample
from flawlens.media.image_ops import rescale
from flawlens.training.input_size_choice import InputLayout


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded training picture [H, W, 3], with its labels in those pixels."""

    pixels: Pixels
    labels: Detections


def load_pictures(samples: Sequence[Sample], layout: InputLayout, scratch: Path) -> tuple[list[Picture], list[Picture]]:
    """Decode the `samples` for the `layout`. Returns those to show whole and those to crop; either list may be empty.

    The pixels are mapped from a nameless file in the folder `scratch`, so a data set may be larger than memory.
    """

    def decode(sample: Sample) -> list[Pixels]:
        pixels = _hide_ignored(sample.read(), sample)
        scales = [layout.input_size / sample.long_side if layout.whole_pictures else None, layout.crop_scale]
        return [np.ascontiguousarray(rescale(pixels, scale)) for scale in scales if scale]

    places = []
    with tempfile.TemporaryFile(dir=scratch) as file:
        for sample, versions in zip(samples, map_in_order(decode, samples, cores()), strict=True):
            for pixels in versions:
                places.append((sample, file.tell(), pixels.shape))
                file.write(pixels.data)
        file.flush()
        store = np.asarray(np.memmap(file, np.uint8, "r"))

    pictures = []
    for sample, start, (height, width, _) in places:
        pixels = store[start : start + height * width * 3].reshape(height, width, 3)
        pictures.append(Picture(pixels, sample.labels.transform((width / sample.width, height / sample.height))))
    if layout.whole_pictures and layout.crop_scale:
        return pictures[0::2], pictures[1::2]
    return (pictures, []) if layout.whole_pictures else ([], pictures)


def _hide_ignored(pixels: Pixels, sample: Sample) -> Pixels:
    """Ignored regions become padding, so that they teach nothing. Labelled defects in them stay."""
    if not sample.ignored:
        return pixels
    shown = pixels.copy()
    for region in sample.ignored:
        shown[_slices(region.box)] = PADDING_GREY
    for box in sample.labels.xyxy:
        shown[_slices(box)] = pixels[_slices(box)]
    return shown


def _slices(box: Floats) -> tuple[slice, slice]:
    left, top, right, bottom = box.tolist()
    return slice(int(top), math.ceil(bottom)), slice(int(left), math.ceil(right))
