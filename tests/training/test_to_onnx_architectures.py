from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch import nn

from flawlens.core.model_card import Card, Spread
from flawlens.export.finalise import write_model
from flawlens.export.quantise import quantise
from flawlens.models.architectures import build
from flawlens.models.network import to_images
from flawlens.runtime.engines.onnxruntime_engine import OnnxRuntimeEngine
from flawlens.runtime.engines.openvino_engine import OpenVinoEngine
from flawlens.training.to_onnx import TorchEngine, to_onnx

CARD = Card(
    architecture="any",
    classes=["a", "b"],
    thresholds={"a": 0.5, "b": 0.5},
    input_size=224,
    picture_size=Spread(1, 1, 1),
    defect_size=Spread(1, 1, 1),
)
NETWORKS = [
    ("yolo11n", {}),
    ("dfeld-yolo", {}),
    ("fdc-yolo", {}),
    ("gsdd-net", {}),
    ("dfeld-yolo", {"sampling": "spd", "position_encoding": True, "stripe_width": 3, "fusion_gate": False}),
    ("fdc-yolo", {"hfm_position": "input"}),
]
ENGINES = [
    OnnxRuntimeEngine,
    pytest.param(OpenVinoEngine, marks=pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86")),
]


def noise(*shape):
    """Pictures with detail at every scale, so that deep maps vary too."""
    rng, (batch, rows, columns) = np.random.default_rng(0), shape
    layers = [
        rng.integers(0, 64, (batch, -(-rows // side), -(-columns // side), 3), np.uint8).repeat(side, 1).repeat(side, 2)
        for side in (1, 4, 16, 32)
    ]
    return sum(layer[:, :rows, :columns] for layer in layers)


def settled(name, options, side):
    """A network whose every layer bears on its outputs."""
    torch.manual_seed(0)
    network = build(name, 2, options)
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
                # Centred on the bend of its activations, a random network magnifies rounding errors layer by layer.
                layer.weight.fill_(0.5)
                layer.bias.fill_(1.0)
            elif isinstance(layer, nn.Linear):  # some start too near to zero to show a mistake
                layer.weight.normal_(0, layer.in_features**-0.5)
        for parameter in network.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        network(to_images(torch.tensor(noise(4, side, side))))  # gives each BatchNorm true statistics
    return network.eval()


@pytest.fixture(scope="module", params=NETWORKS, ids=str)
def exported(request, tmp_path_factory):
    """A network, and the folder with its fp32 and INT8 files."""
    network = settled(*request.param, 128)
    folder, graph = tmp_path_factory.mktemp("model"), to_onnx(network, CARD.input_size)
    write_model(graph, CARD, folder / "fp32.onnx")
    write_model(quantise(graph, noise(2, 128, 128)), CARD, folder / "int8.onnx")
    return TorchEngine(network, CARD), folder


@pytest.mark.parametrize("engine", ENGINES)
def test_the_file_gives_pytorchs_outputs_at_any_size(exported, engine):
    reference, folder = exported
    deployed = engine(folder / "fp32.onnx", 1)
    for shape in [(1, 224, 224), (2, 96, 320), (3, 32, 64), (1, 160, 32)]:
        expected, actual = reference(noise(*shape)), deployed(noise(*shape))
        assert np.abs(expected.boxes - reference(255 - noise(*shape)).boxes).max() > 0.5  # the picture matters
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.02)
        np.testing.assert_allclose(actual.scores, expected.scores, rtol=1e-3)
        np.testing.assert_allclose(actual.embedding, expected.embedding, atol=1e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_int8_file_runs_and_stays_near(exported, engine):
    reference, folder = exported
    deployed = engine(folder / "int8.onnx", 1)
    for pixels in noise(1, 128, 128), noise(1, 96, 160):  # OpenVINO compiles for the first shape, then for any
        expected, actual = reference(pixels), deployed(pixels)
        assert np.abs(actual.boxes - expected.boxes).mean() < 1
        assert np.abs(actual.scores / expected.scores - 1).mean() < 0.1


@pytest.fixture(
    scope="module", params=[("deim-n", 288), ("pps-msdeim", 128), ("ed-net", 56), ("shufflenet-v2", 56)], ids=str
)
def fixed(request, tmp_path_factory):
    """The same, for a network that takes one size."""
    name, side = request.param
    network, folder = settled(name, {}, side), tmp_path_factory.mktemp("model")
    graph = to_onnx(network, side)
    write_model(graph, CARD, folder / "fp32.onnx")
    write_model(quantise(graph, noise(2, side, side)), CARD, folder / "int8.onnx")
    return TorchEngine(network, CARD), folder, side


@pytest.mark.parametrize("engine", ENGINES)
def test_a_file_of_fixed_size_gives_pytorchs_outputs_for_any_batch(fixed, engine):
    reference, folder, side = fixed
    deployed = engine(folder / "fp32.onnx", 1)
    for pixels in noise(1, side, side), 255 - noise(2, side, side):
        expected, actual = reference(pixels), deployed(pixels)
        # Queries whose scores tie may come in either order.
        order = np.abs(expected.boxes[:, :, None] - actual.boxes[:, None]).sum(3).argmin(2)[..., None]
        np.testing.assert_allclose(np.take_along_axis(actual.boxes, order, 1), expected.boxes, atol=0.05)
        np.testing.assert_allclose(np.take_along_axis(actual.scores, order, 1), expected.scores, rtol=3e-3)
        np.testing.assert_allclose(actual.embedding, expected.embedding, atol=1e-3)
        assert np.abs(expected.scores / reference(255 - pixels).scores - 1).max() > 0.01  # the picture matters
        assert np.array_equal(actual.boxes, deployed(pixels).boxes)
    rough = engine(folder / "int8.onnx", 1)(pixels)
    np.testing.assert_allclose(rough.scores.mean(1), expected.scores.mean(1), rtol=0.2)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_deepest_ed_net_runs_though_its_map_shrinks_to_one_cell(engine, tmp_path):
    write_model(to_onnx(build("ed-net", 2, {"depth": 7}), 56), CARD, tmp_path / "model.onnx")
    assert engine(tmp_path / "model.onnx", 1)(noise(1, 56, 56)).scores.shape == (1, 1, 2)
