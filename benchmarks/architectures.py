"""Time each exported architecture on one core, interleaved. Weights are random: only the network is timed."""

import argparse
import itertools
import tempfile
import timeit
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from flawlens.core.cpu_threads import cores
from flawlens.core.model_card import Card, Spread
from flawlens.export.finalise import write_model
from flawlens.export.quantise import quantise
from flawlens.models.architectures import ARCHITECTURES, build, network_class
from flawlens.models.counting import count
from flawlens.models.network import Network, Prediction, to_images
from flawlens.models.parts.conv import Conv
from flawlens.runtime.engines.select import ENGINES
from flawlens.training.to_onnx import to_onnx

BASELINE, CLASSES, ROUNDS = "yolo11n", list("abcdef"), 9


class Peak(Network):
    """Wide, dense convolutions on a small map, which are as fast as this machine and engine multiply."""

    WIDTH, DEPTH, STRIDE = 256, 8, 16

    def __init__(self) -> None:
        super().__init__()
        layers = (Conv(self.WIDTH, self.WIDTH, 3, activation=torch.nn.ReLU) for _ in range(self.DEPTH))
        self.layers = torch.nn.Sequential(Conv(3, self.WIDTH, 1, self.STRIDE), *layers, Conv(self.WIDTH, 4))

    def forward(self, images: torch.Tensor) -> Prediction:
        cells = (level := self.layers(images)).flatten(2).transpose(1, 2)
        return Prediction(cells.exp(), cells, level, [])


def gflops(name: str, size: int) -> float:
    if name == "peak":
        return 2 * 9 * Peak.DEPTH * (Peak.WIDTH * size / Peak.STRIDE) ** 2 / 1e9
    return count(name, size=size).gflops


def export(name: str, network: Network, pixels: np.ndarray, folder: Path) -> None:
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network(to_images(torch.tensor(pixels)))  # true statistics, or deep layers would compute with denormals
    size, any_size = pixels.shape[1], Spread(1, 1, 1)
    card = Card(
        architecture=name,
        classes=CLASSES,
        thresholds=dict.fromkeys(CLASSES, 0.5),
        input_size=size,
        picture_size=any_size,
        defect_size=any_size,
    )
    graph = to_onnx(network, size)
    write_model(graph, card, folder / f"{name}-fp32.onnx")
    write_model(quantise(graph, list(pixels)), card, folder / f"{name}-int8.onnx")


def time_files(names: list[str], folder: Path, engine: str, precision: str, pixels: np.ndarray) -> dict[str, float]:
    engines = [ENGINES[engine](folder / f"{name}-{precision}.onnx", cores()) for name in names]
    rounds = [[timeit.timeit(partial(each, pixels[:1]), number=2) for each in engines] for _ in range(ROUNDS)]
    return dict(zip(names, 500 * np.median(rounds, axis=0), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=640)
    size = parser.parse_args().size
    pixels = np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8)
    names = [*(name for name in ARCHITECTURES if network_class(name).task == "boxes"), "peak"]
    work = {name: gflops(name, size) for name in names}
    print(f"Median ms for one picture at {size} px, the ratio to {BASELINE}, and GFLOPs a second")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            export(name, Peak() if name == "peak" else build(name, len(CLASSES)), pixels, Path(scratch))
        for engine, precision in itertools.product(filter(find_spec, ["openvino", "onnxruntime"]), ("int8", "fp32")):
            times = time_files(names, Path(scratch), engine, precision, pixels)
            print(f"{engine} {precision}")
            for name, ms in times.items():
                print(f"  {name:14}{ms:7.1f}{ms / times[BASELINE]:6.2f}{1000 * work[name] / ms:6.0f}", flush=True)


if __name__ == "__main__":
    main()
