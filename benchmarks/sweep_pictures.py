"""For sweep.py: the constants of scales, tiles, NMS, merging, quality and status, and the trials that they affect."""

import functools
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from gate import CHANGES, DATA_OF, ROI_MARGIN
from large_pictures import canvases, enlarged, labelled
from msgspec.structs import replace

import flawlens
from flawlens.core.model_card import Spread
from flawlens.datasets.dataset import Sample
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.label_matching import UNMATCHED, match
from flawlens.media.decoding import read_image
from flawlens.runtime.engines.interface import Engine, Outputs
from flawlens.runtime.model import Model

NEVER = 1e9  # switches a rule off
# For each constant: its trials, a lower and a higher value, and the value that switches its rule off, if there is one.
CONSTANTS = {
    "runtime.scales": {
        "MUCH_LARGER": ("zoomed shrunk", 1.2, 2.2, NEVER),
        "MUCH_SMALLER": ("val shrunk", 1.0, 1.5, NEVER),
        "MOST_ENLARGED": ("shrunk tiny", 2, 6),
        "NEARLY_FITS": ("scaled", 1.4, 1),
        "LARGEST_STEP": ("large zoomed", 1.8, 4),
    },
    "runtime.tasks.base.Task": {"overlap": ("large cracks", 0.1, 0.3)},
    "runtime.views": {"NARROW": ("roi", 0.4, 1, 0)},
    "runtime.roi": {"LEAST_REACH": ("roi", 8, 1e-6)},
    "runtime.black_bars": {
        "BAR_LEVEL": ("bars", 8, 60, -1),
        "BAR_NOISE": ("bars covered", 0, 12, NEVER),
        "RINGING_ROWS": ("bars", 4, 32),
        "RINGING_LEVEL": ("bars val covered", 40, 255),
        "LIT_LEVEL": ("bars", 8, 50),
        "SAMPLES": ("bars", 16, 256),
        "LIT_SHARE": ("bars", 0.1, 0.7),
    },
    "runtime.nms": {
        "NMS_IOU": ("val", 0.4, 0.65),
        "CROSS_CLASS_IOU": ("val", 0.6, 1),
        "VOTER_SHARE": ("val", 0.03, 0.4, 1),
    },
    "runtime.merge": {
        "SEAM_IOU": ("large cracks", 0.2, 0.6),
        "SEAM_MARGIN": ("large cracks", 2, 12),
        "PIECE_SHARE": ("large", 0.2, 0.7),
        "PIECE_INSIDE": ("large cracks", 0.1, 0.7),
        "CORNER_INSIDE": ("large cracks", 0.7, 1.01),
        "WRONG_CLASS_IOU": ("large", 0.4, 0.8, NEVER),
        "CRACK_LENGTH": ("large cracks", 0, 1.6, NEVER),
        "CRACK_DEVIATION": ("large cracks", 0.1, 0.4),
        "UNSUITED_WEIGHT": ("large zoomed", 0, 0.6, 1),
        "CROSS_SCALE_OVERLAP": ("large zoomed", 0.4, 0.8, NEVER),
        "FINER_WINS": ("large zoomed", 0.4, 1),
        "FINER_SPAN": ("large zoomed", 0.7, 0),
    },
    "runtime.quality": {
        "BLACK": ("covered unlit backdrop", 8, 50, 0),
        "WHITE": ("covered unlit backdrop", 225, 255),
        "NEARLY_ALL": ("covered unlit sky", 0.9, 1),
        "PLAIN": ("sky backdrop unlit foreign", 1, 8, -1),
        "LEAST_CONTRAST": ("blurred sky val large zoomed", 300, 0),
    },
    "runtime.ood": {
        "IN_DISTRIBUTION_SHARE": ("large foreign", 0.1, 0.7),
        "CLEARLY_IN": ("large foreign val", 0.6, 1),
        "MANY_TILES": ("wide foreign", 12, 2),
        "CLEARLY_OUT": ("val covered", 2.5, 1),
    },
    "runtime.status": {
        "SAME_PLACE": ("large sky", 0.2, 0.9),
        "MOST_SHRINKING": ("forced", 1.1, 2, NEVER),
        "LEAST_WITHIN_BARS": ("covered framed", 0.6, 0),
        "LEAST_WITHIN_BARS_IF_SMALL": ("covered framed", 0.8, 0),
    },
}


class Case(NamedTuple):
    model: Model
    pixels: np.ndarray
    sample: Sample | None  # None for a picture of another kind of part
    options: dict | None = None
    boxes_fit: bool = True  # False if the labels' boxes do not belong to the changed picture


class CachedEngine:
    """Runs each input once, since most constants do not change what the network is shown."""

    def __init__(self, engine: Engine) -> None:
        self.card, self._engine, self._outputs = engine.card, engine, {}

    def __call__(self, pixels: np.ndarray) -> Outputs:
        if (key := (pixels.shape, zlib.crc32(pixels))) not in self._outputs:
            self._outputs[key] = self._engine(pixels)
        return self._outputs[key]


class MaskEngine:
    """A perfect detector of the white parts of a mask. No bundled model knows cracks."""

    def __init__(self, like: Model) -> None:
        size = Spread(960, 960, 960)
        self.card = replace(like.card, input_size=160, crop_scale=1, whole_pictures=False, picture_size=size, ood=None)

    def __call__(self, pixels: np.ndarray) -> Outputs:
        boxes = boxes_in(pixels[0])[None]
        return Outputs(boxes, np.full((*boxes.shape[:2], 1), 0.9, np.float32), np.zeros((1, 1), np.float32))


def boxes_in(mask: np.ndarray) -> np.ndarray:
    stats = cv2.connectedComponentsWithStats((mask[..., 0] > 200).astype(np.uint8))[2][1:, :4].astype(np.float32)
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])


def tally(cases: list[Case]) -> dict[str, int]:
    """The counts that docs/tuning.md explains."""
    counts = Counter(dict.fromkeys(["findings", "found", "extra", "doubtful", "escapes", "rejects", "refused"], 0))
    for case in cases:
        result = case.model(case.pixels, **case.options or {})
        good, clear = bool(case.sample and case.sample.is_clean), result.status == "clear"
        counts.update(escapes=clear and not good, rejects=good and not clear, doubtful=int(result.doubtful.sum()))
        counts.update(findings=len(result), refused=result.status in ("partial", "not_assessable"))
        if case.sample and case.boxes_fit:
            found = int((match(case.sample.labels, result) != UNMATCHED).sum())
            counts.update(found=found, extra=len(result) - found)
    return {"pictures": len(cases), **counts}


def trials(data: Path) -> dict[str, Callable[[], dict[str, int]]]:
    models = {name: Model(CachedEngine(flawlens.load(name).engine)) for name in ("steel", "blade", "screw")}
    val = {name: read_dataset(data / DATA_OF[name]).splits["val"] for name in models}
    for name, model in models.items():
        assert val[name][0].labels.names == model.card.classes

    def some(count: int, start: int = 0) -> Iterator[tuple[Model, Sample]]:
        for name, samples in val.items():
            yield from ((models[name], each) for each in samples[start :: len(samples) // count][:count])

    def changed(word: str) -> Iterator[Case]:
        for start, change in enumerate(change for name, change in CHANGES.items() if word in name):
            for model, sample in some(15, start):
                yield Case(model, change.apply(sample.read()), sample, boxes_fit=False)

    def large() -> Iterator[Case]:
        yield from (Case(models["steel"], *each) for each in islice(canvases(val["steel"], 10, 6, 0), 3))
        yield from (Case(models["blade"], *each) for each in islice(canvases(val["blade"], 5, 3, 0), 3))

    def zoomed() -> Iterator[Case]:
        for name, times, step in ("steel", 2, 9), ("blade", 2, 9), ("blade", 4, 13), ("screw", 3, 20):
            yield from (Case(models[name], *each) for each in enlarged(val[name][::step], times))

    def scaled() -> Iterator[Case]:
        """With both scales known, and the picture a little larger than the model's input."""
        engine = CachedEngine(models["steel"].engine)
        engine.card = replace(engine.card, mm_per_px=1)
        for row, sample in enumerate(val["steel"][::2]):
            yield Case(Model(engine), sample.read(), sample, {"mm_per_px": 1.05 + row % 4 / 10})

    def wide() -> Iterator[Case]:
        """Two tiles of steel: a strip, and part of the next."""
        for first, second in pairwise(val["steel"]):
            yield Case(models["steel"], np.hstack([first.read(), second.read()[:, :120]]), first, boxes_fit=False)

    def tiny() -> Iterator[Case]:
        for model, sample in some(30):
            pixels = cv2.resize(sample.read(), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
            yield Case(model, pixels, sample, boxes_fit=False)

    def roi() -> Iterator[Case]:
        for model, sample in some(40):
            box = sample.labels.xyxy[0] if len(sample.labels) else np.array([100, 100, 160, 160])
            edges = np.maximum(box + ROI_MARGIN * np.array([-1, -1, 1, 1]), 0).round().astype(int).tolist()
            yield Case(model, sample.read(), sample, {"roi": edges})
            yield Case(model, sample.read(), sample, {"roi": "20%,30%,70%,45%"}, boxes_fit=False)

    def covered() -> Iterator[Case]:
        """Deep shadow, glare or flat black over both ends of the picture."""
        for row, (model, sample) in enumerate(some(40)):
            pixels, end = sample.read().copy(), int(sample.width * (0.2, 0.3, 0.38)[row % 3])
            gain, offset = ((0.06, 0), (0.15, 0), (0.04, 246), (0, 0))[row % 4]
            for part in pixels[:, :end], pixels[:, -end:]:
                part[:] = np.minimum(gain * part + offset, 255)
            yield Case(model, pixels, sample, boxes_fit=False)

    def unlit() -> Iterator[Case]:
        """A large photo with its labelled part black or blown out."""
        for row, (pixels, sample) in enumerate(enlarged(val["blade"][::4], 3)):
            left, top, right, bottom = sample.labels.xyxy[0].astype(int).tolist()
            part = pixels[max(top - 400, 0) : bottom + 400, max(left - 400, 0) : right + 400]
            part[:] = 0.02 * part + (3, 250.5)[row % 2]
            yield Case(models["blade"], pixels, sample, boxes_fit=False)

    def backdrop() -> Iterator[Case]:
        """Steel strips on a grey backdrop with a camera's noise. In every second picture, one strip is unlit."""
        rng = np.random.default_rng(0)
        for row, (pixels, sample) in enumerate(islice(canvases(val["steel"], 4, 3, 0), 12)):
            if row % 2:
                pixels[300:600, 300:600] = (4, 253)[row // 2 % 2]
            noisy = np.clip(pixels + rng.normal(0, 1, (*pixels.shape[:2], 1)), 0, 255).astype(np.uint8)
            yield Case(models["steel"], noisy, sample)

    def framed() -> Iterator[Case]:
        """Black bars painted over all four edges."""
        for row, (model, sample) in enumerate(some(60)):
            pixels, share = sample.read(), (0.12, 0.17, 0.21)[row % 3]
            rows, columns = int(share * sample.height), int(share * sample.width)
            inner = pixels[rows:-rows, columns:-columns]
            yield Case(model, np.pad(inner, [(rows, rows), (columns, columns), (0, 0)]), sample, boxes_fit=False)

    def foreign() -> Iterator[Case]:
        for own, sample in some(20):
            yield from (Case(model, sample.read(), None) for model in models.values() if model is not own)

    def sky() -> Iterator[Case]:
        yield from (Case(models["blade"], read_image(path), None) for path in sorted((data / "photos").glob("*.[jJ]*")))
        yield from (Case(models["blade"], *each) for each in enlarged(val["blade"][3::13], 3))

    def forced() -> Iterator[Case]:
        for sample in val["screw"][::2]:
            yield from (
                Case(models["screw"], sample.read(), sample, {"tile": tile}) for tile in (340, 400, 460, 600, "off")
            )

    def cracks() -> Iterator[Case]:
        """The masks of real cracks, twice their size, on noise."""
        model, rng = Model(MaskEngine(models["screw"])), np.random.default_rng(0)
        for path in sorted((data / "cracks").rglob("masks/**/*.png")):
            mask = cv2.resize(read_image(path), (960, 640))
            pixels = np.maximum(255 * (mask > mask.max() / 2), rng.integers(60, 120, (640, 960, 1))).astype(np.uint8)
            boxes = boxes_in(pixels)
            yield Case(model, *labelled(pixels, boxes, np.zeros(len(boxes), int)))

    makers = {
        "val": lambda: (Case(models[name], each.read(), each) for name in models for each in val[name]),
        "shrunk": lambda: changed("shrunk"),
        "blurred": lambda: changed("blur"),
        "bars": lambda: changed("bars"),
        **{
            each.__name__: each
            for each in (
                large,
                zoomed,
                scaled,
                wide,
                tiny,
                roi,
                covered,
                unlit,
                backdrop,
                framed,
                foreign,
                sky,
                forced,
                cracks,
            )
        },
    }
    cases = functools.lru_cache(4)(lambda name: list(makers[name]()))
    return {name: lambda name=name: tally(cases(name)) for name in makers}
