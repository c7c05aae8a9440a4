"""Image corruptions, as from a moving, badly lit or cheap camera: blur, exposure, noise, JPEG. No label moves."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.errors import FlawlensError
from flawlens.media.image_ops import encode_jpeg

GRADES = ("mild", "moderate", "severe")
BLUR_REFERENCE_SIDE = 640  # pixels. A larger picture gets a longer blur, or shrinking it would undo the blur
CORRUPTED_SHARE = 0.5  # of the samples that harden a model
GAMMA = 2.2
NOISE_PER_STOP = 0.5  # grey levels


def _motion(pixels: Pixels, length: float, rng: np.random.Generator) -> Pixels:
    angle = rng.uniform(0, math.pi)
    x, y = _offsets(length / 2)
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    return _filtered(pixels, np.clip(length / 2 + 0.5 - abs(along), 0, 1) * np.clip(1 - abs(across), 0, 1))


def _defocus(pixels: Pixels, diameter: float, _: np.random.Generator) -> Pixels:
    radius = diameter / 2
    return _filtered(pixels, np.clip(radius + 0.5 - np.hypot(*_offsets(radius)), 0, 1))


def _over_exposure(pixels: Pixels, stops: float, _: np.random.Generator) -> Pixels:
    return cv2.convertScaleAbs(pixels, alpha=2 ** (stops / GAMMA))


def _low_light(pixels: Pixels, stops: float, rng: np.random.Generator) -> Pixels:
    return _noise(_over_exposure(pixels, -stops, rng), NOISE_PER_STOP * stops, rng)


def _noise(pixels: Pixels, spread: float, rng: np.random.Generator) -> Pixels:
    """The same in each colour, so that a grey picture stays grey."""
    grain = cv2.cvtColor(spread * rng.standard_normal(pixels.shape[:2], np.float32), cv2.COLOR_GRAY2RGB)
    return cv2.add(pixels, grain, dtype=cv2.CV_8U)


def _jpeg(pixels: Pixels, quality: float, _: np.random.Generator) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(encode_jpeg(pixels, round(quality)), np.uint8), cv2.IMREAD_COLOR_RGB))


class Condition(NamedTuple):
    """One kind of corruption. `wording` describes an amount of it to the user."""

    apply: Callable[[Pixels, float, np.random.Generator], Pixels]
    amounts: tuple[float, float, float, float]  # harmless, then at each grade
    wording: str


CONDITIONS = {
    "motion-blur": Condition(_motion, (1, 3, 7, 13), "{:g} px long"),
    "defocus": Condition(_defocus, (1, 3, 5, 9), "{:g} px across"),
    "over-exposure": Condition(_over_exposure, (0, 1, 2, 3), "+{:g} EV"),
    "low-light": Condition(_low_light, (0, 2, 4, 6), "-{:g} EV"),
    "noise": Condition(_noise, (0, 5, 10, 20), "{:g} grey levels"),
    "jpeg": Condition(_jpeg, (95, 50, 25, 10), "quality {:g}"),
}
GROUPS = {"blur": ["motion-blur", "defocus"], "light": ["over-exposure", "low-light"], "all": list(CONDITIONS)}


def amount_of(name: str, grade: float, side: float) -> float:
    """The amount of the condition `name`, in its own unit, for a picture whose long side is `side` pixels.

    `grade` runs from 0 (harmless) through 1 (mild) and 2 (moderate) to 3 (severe).
    """
    amount = float(np.interp(grade, range(1 + len(GRADES)), CONDITIONS[name].amounts))
    return amount * max(1, side / BLUR_REFERENCE_SIDE) if name in GROUPS["blur"] else amount


def corrupt(pixels: Pixels, name: str, grade: float, rng: np.random.Generator, side: int | None = None) -> Pixels:
    """`pixels` under the condition `name`, at a `grade` from 0 to 3. For a crop, `side` is its picture's long side."""
    return CONDITIONS[name].apply(pixels, amount_of(name, grade, side or max(pixels.shape[:2])), rng)


def corrupt_randomly(
    pixels: Pixels, conditions: Sequence[str], worst: str, rng: np.random.Generator, side: int | None = None
) -> Pixels:
    """With probability CORRUPTED_SHARE, `corrupt` with one of `conditions`, at a random grade up to `worst`."""
    if not conditions or rng.random() >= CORRUPTED_SHARE:
        return pixels
    return corrupt(pixels, rng.choice(conditions), rng.uniform(0.5, 1 + GRADES.index(worst)), rng, side)


def conditions_named(names: str | Iterable[str]) -> tuple[str, ...]:
    """The conditions that `names` stands for: conditions or GROUPS, in a list or with commas between."""
    words = (names if isinstance(names, str) else ",".join(names)).lower().replace("_", "-").replace(",", " ").split()
    if unknown := [word for word in words if word not in CONDITIONS and word not in GROUPS]:
        raise FlawlensError(f"There is no condition {unknown[0]!r}. Choose from: {', '.join([*CONDITIONS, *GROUPS])}.")
    return tuple(name for name in CONDITIONS if any(name in GROUPS.get(word, [word]) for word in words))


def _offsets(reach: float) -> tuple[Floats, Floats]:
    steps = np.arange(-math.ceil(reach), math.ceil(reach) + 1, dtype=np.float32)
    return steps[None], steps[:, None]


def _filtered(pixels: Pixels, kernel: Floats) -> Pixels:
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())
