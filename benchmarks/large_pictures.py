"""Recall and extra findings when the val pictures are pasted into large canvases, or enlarged, against one by one."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

import flawlens
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.detections import Detections
from flawlens.datasets.dataset import Sample
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.label_matching import UNMATCHED, match

Labelled = tuple[np.ndarray, Sample]


def labelled(pixels: np.ndarray, boxes: np.ndarray, class_id: np.ndarray) -> Labelled:
    return pixels, Sample(Path(), pixels.shape[1], pixels.shape[0], Detections.labels(boxes, class_id, []))


def canvases(samples: Sequence[Sample], across: int, down: int, seed: int) -> Iterator[Labelled]:
    """Each picture lies anywhere in a grey cell half as large again as itself."""
    rng, side = np.random.default_rng(seed), samples[0].long_side
    cell, order = side * 3 // 2, rng.permutation(len(samples))
    for start in range(0, len(samples), across * down):
        chosen = [samples[index] for index in order[start : start + across * down]]
        pixels, boxes = np.full((down * cell, across * cell, 3), 128, np.uint8), []
        for place, sample in enumerate(chosen):
            left, top = cell * np.array([place % across, place // across]) + rng.integers(10, cell - side - 10, 2)
            pixels[top : top + side, left : left + side] = sample.read()
            boxes.append(sample.labels.xyxy + np.array([left, top] * 2))
        yield labelled(pixels, np.concatenate(boxes), np.concatenate([each.labels.class_id for each in chosen]))


def enlarged(samples: Sequence[Sample], times: int) -> Iterator[Labelled]:
    for each in samples:
        pixels = cv2.resize(each.read(), None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)
        yield labelled(pixels, each.labels.xyxy * times, each.labels.class_id)


def tally(model: str, pictures: Iterable[Labelled]) -> tuple[float, int, int]:
    """Recall at IoU 0.5, the findings that match no label, and how many of those are marked doubtful."""
    assess = flawlens.load(model, streams=cores())

    def count(picture: Labelled) -> list[int]:
        pixels, sample = picture
        seen = assess(pixels)
        extra = match(sample.labels, seen) == UNMATCHED
        return [len(sample.labels), (~extra).sum(), extra.sum(), (extra & seen.doubtful).sum()]

    labels, hits, extra, doubtful = np.sum(list(map_in_order(count, pictures, cores(), 2)), axis=0).tolist()
    return hits / labels, extra, doubtful


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds steel and blades")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    steel, blades = (read_dataset(arguments.data / name).splits["val"] for name in ("steel", "blades"))
    for model, title, pictures in [
        ("steel", "one by one", enlarged(steel, 1)),
        ("steel", "3000x1800 canvases", canvases(steel, 10, 6, arguments.seed)),
        ("blade", "one by one", enlarged(blades, 1)),
        ("blade", "4800x2880 canvases", canvases(blades, 5, 3, arguments.seed)),
        ("blade", "enlarged 4x", enlarged(blades, 4)),
    ]:
        recall, extra, doubtful = tally(model, pictures)
        print(f"{model}, {title}: recall {100 * recall:.1f}, extra findings {extra} ({doubtful} doubtful)", flush=True)


if __name__ == "__main__":
    main()
