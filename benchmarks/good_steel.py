"""Write the steel data with good plates added to its training split. It has none, and plain steel looks pitted.

Some are strips of the training pictures that have no label, mirrored to full size. The others are drawn.
"""

import argparse
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from flawlens.core.detections import Detections
from flawlens.datasets.dataset import Sample
from flawlens.datasets.formats import WRITERS, read_dataset
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.image_ops import encode_jpeg

SHARP_EDGED = ("inclusion", "scratches")  # beside the other classes' labels there is often more of the defect
NARROWEST, MARGIN = 80, 10  # pixels
DRAWN_SEEDS = range(10_000, 10_080)  # no test and no demo uses these


def strips(samples: Sequence[Sample], classes: Sequence[str]) -> Iterator[np.ndarray]:
    for sample in samples:
        if all(classes[index] in SHARP_EDGED for index in sample.labels.class_id):
            left, right = int(sample.labels.xyxy[:, 0].min()) - MARGIN, int(sample.labels.xyxy[:, 2].max()) + MARGIN
            pixels = sample.read()
            strip = max(pixels[:, : max(left, 0)], pixels[:, right:], key=lambda each: each.shape[1])
            if strip.shape[1] >= NARROWEST:
                yield cv2.copyMakeBorder(strip, 0, 0, 0, sample.width - strip.shape[1], cv2.BORDER_REFLECT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steel", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    dataset, scratch = read_dataset(arguments.steel), arguments.out / "good"
    scratch.mkdir(parents=True)
    train, good = dataset.splits["train"], []
    real = list(strips(train, dataset.classes))
    for number, pixels in enumerate([*real, *(draw_plate([], seed).pixels for seed in DRAWN_SEEDS)]):
        (path := scratch / f"good_{number}.jpg").write_bytes(encode_jpeg(pixels, 95))
        good.append(Sample(path, pixels.shape[1], pixels.shape[0], Detections.none([])))
    WRITERS["coco"](replace(dataset, splits={**dataset.splits, "train": [*train, *good]}), arguments.out)
    shutil.rmtree(scratch)
    print(f"Added {len(real)} strips and {len(DRAWN_SEEDS)} drawn plates.")


if __name__ == "__main__":
    main()
