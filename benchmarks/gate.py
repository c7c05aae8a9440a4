"""What the gate does when the val pictures differ in an ordinary way: in size, turn, blur, light, bars or region."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import flawlens
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.datasets.dataset import Sample
from flawlens.datasets.formats import read_dataset
from flawlens.runtime.model import Model

DATA_OF = {"screw": "screws", "steel": "steel", "steel-tiny": "steel", "blade": "blades", "blade-tiny": "blades"}
ROI_MARGIN = 8  # pixels


class Change(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray] = lambda pixels: pixels
    mild: bool = False  # an ordinary day brings it, so it should seldom be refused
    roi: Callable[[Sample], np.ndarray] | None = None  # the box to inspect, in a defective picture


class Tally(NamedTuple):
    """Counts of pictures under one change."""

    found_unchanged: int
    now_clear: int  # of those
    pictures: int
    refused: int  # partial or not assessable
    good: int
    good_stopped: int


def shrunk(share: float) -> Change:
    return Change(lambda pixels: cv2.resize(pixels, None, fx=share, fy=share, interpolation=cv2.INTER_AREA))


def turned(quarters: int) -> Change:
    return Change(lambda pixels: np.ascontiguousarray(np.rot90(pixels, quarters)), mild=True)


def smeared(rows: int, columns: int) -> Change:
    return Change(lambda pixels: cv2.blur(pixels, (columns, rows)))


def lit(red: float, green: float, blue: float) -> Change:
    return Change(lambda pixels: cv2.transform(pixels, np.diag([red, green, blue])), mild=True)


def band(sample: Sample) -> np.ndarray:
    """A line through the middle of the first defect, as wide as the picture."""
    middle = sample.labels.xyxy[0, 1::2].mean()
    return np.array([0, middle, sample.width, middle])


def barred(down: float, across: float) -> Change:
    """Each bar is this share of the picture. It is saved as JPEG, which disturbs the bars' edges."""

    def apply(pixels: np.ndarray) -> np.ndarray:
        rows, columns = round(down * pixels.shape[0]), round(across * pixels.shape[1])
        framed = np.pad(pixels, [(rows, rows), (columns, columns), (0, 0)])
        return cv2.imdecode(cv2.imencode(".jpg", framed)[1], cv2.IMREAD_COLOR)

    return Change(apply, mild=True)


CHANGES = {
    "unchanged": Change(),
    **{f"shrunk to {share}": shrunk(share) for share in (0.4, 0.5, 0.7)},
    **{f"turned by {90 * quarters}": turned(quarters) for quarters in (1, 2, 3)},
    **{f"motion blur across, {length} px": smeared(1, length) for length in (9, 15)},
    **{f"motion blur down, {length} px": smeared(length, 1) for length in (9, 15)},
    "Gaussian blur, sigma 2.5": Change(lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 2.5)),
    "region around the first defect": Change(roi=lambda sample: sample.labels.xyxy[0]),
    "region around all defects": Change(
        roi=lambda sample: np.r_[sample.labels.xyxy.min(0)[:2], sample.labels.xyxy.max(0)[2:]]
    ),
    "band across the first defect": Change(roi=band),
    "10 % warmer": lit(1.1, 1, 0.9),
    "10 % cooler": lit(0.9, 1, 1.1),
    "30 % darker": lit(0.7, 0.7, 0.7),
    "30 % brighter": lit(1.3, 1.3, 1.3),
    "bars at the sides": barred(0, 1 / 6),
    "bars above and below": barred(1 / 6, 0),
}


def statuses(detector: Model, samples: Sequence[Sample], change: Change) -> list[str | None]:
    """None where the change does not apply."""

    def status(sample: Sample) -> str | None:
        if not change.roi:
            return detector(change.apply(sample.read())).status
        if not len(sample.labels):
            return None
        box = np.maximum(change.roi(sample) + ROI_MARGIN * np.array([-1, -1, 1, 1]), 0)
        return detector(sample.read(), roi=box.round().astype(int).tolist()).status

    return list(map_in_order(status, samples, cores()))


def tally(model: str, samples: Sequence[Sample], names: Sequence[str] = tuple(CHANGES)) -> dict[str, Tally]:
    detector = flawlens.load(model, streams=cores())
    before, tallies = statuses(detector, samples, CHANGES["unchanged"]), {}
    for name in names:
        counts = Counter()
        for sample, was, now in zip(samples, before, statuses(detector, samples, CHANGES[name]), strict=True):
            good, found = not len(sample.labels), len(sample.labels) > 0 and was == "findings"
            if now is not None:
                counts.update(found_unchanged=int(found), now_clear=int(found and now == "clear"))
                counts.update(pictures=1, refused=int(now in ("partial", "not_assessable")))
                counts.update(good=int(good), good_stopped=int(good and now != "clear"))
        tallies[name] = Tally(**counts)
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds steel, blades and screws")
    parser.add_argument("models", nargs="*", default=list(DATA_OF), help="a bundled name, or MODEL=DATA_SET")
    parser.add_argument("--only", default="", help="only the changes with this in their names")
    arguments = parser.parse_args()
    for given in arguments.models:
        model, _, data = given.partition("=")
        samples = read_dataset(arguments.data / (data or DATA_OF[model])).splits["val"]
        print(f"\n{model:32}{'become clear':>14}{'refused':>14}{'good stopped':>14}")
        for name, each in tally(model, samples, [name for name in CHANGES if arguments.only in name]).items():
            pairs = (
                (each.now_clear, each.found_unchanged),
                (each.refused, each.pictures),
                (each.good_stopped, each.good),
            )
            print(f"{name:32}", *(f"{f'{count} of {total}' if total else '-':>13}" for count, total in pairs))


if __name__ == "__main__":
    main()
