import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import flawlens
from flawlens.datasets.synthetic import draw_plate
from flawlens.export.finalise import Trial, choose_precision, write_model
from flawlens.runtime.engines.onnxruntime_engine import OnnxRuntimeEngine
from flawlens.training.checkpoints import load_weights
from flawlens.training.to_onnx import TorchEngine, to_onnx


@pytest.mark.parametrize(("height", "width"), [(96, 96), (64, 192)])
def test_the_export_gives_pytorchs_outputs(trained, tmp_path, height, width):
    network = load_weights(trained.folder / "weights.safetensors")[1].eval()
    write_model(to_onnx(network, 96), trained.card, tmp_path / "m.onnx")
    pixels = np.stack([draw_plate(["patches"], seed).pixels[:height, :width] for seed in (0, 1)])
    exported, original = OnnxRuntimeEngine(tmp_path / "m.onnx", 1)(pixels), TorchEngine(network, trained.card)(pixels)
    for got, expected in zip(exported, original, strict=True):
        np.testing.assert_allclose(got, expected, atol=5e-3, rtol=1e-3)


WITHOUT_PYTORCH = """
import sys
from pathlib import Path

sys.modules["torch"] = None  # importing it now raises ImportError

import onnx
from msgspec.structs import replace

import flawlens
from flawlens.datasets.formats import read_dataset
from flawlens.export.finalise import finalise
from flawlens.export.fit_ood import OodData
from flawlens.media.image_ops import rescale

data, run, folder = map(Path, sys.argv[1:])
splits = read_dataset(data).splits
card = replace(flawlens.load(run).card, ood=None, scores=None, precision_reason="")
pictures = [rescale(each.read(), card.input_size / each.long_side) for each in splits["train"]]
ood_data = OodData(splits["train"], splits["val"], pictures, False, 0.4, 0.15)
finalise(onnx.load(folder / "fp32.onnx"), card, pictures, ood_data, folder / "model.onnx")
"""


def test_an_onnx_graph_becomes_a_finished_model_without_pytorch(trained, drawn_data, tmp_path):
    onnx.save(to_onnx(load_weights(trained.folder / "weights.safetensors")[1], 96), tmp_path / "fp32.onnx")
    command = [sys.executable, "-c", WITHOUT_PYTORCH, drawn_data, trained.folder, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert done.returncode == 0, done.stderr
    model = flawlens.load(tmp_path / "model.onnx")
    assert model.card.ood is not None and model.card.scores.map50 > 0.8
    assert " in fp32" in model.card.precision_reason  # so INT8 ran, and was compared
    found = model(draw_plate(["patches"], 7).pixels)
    assert found.names[found.class_id[0]] == "patches"


def trial(aps):
    classes = [SimpleNamespace(name=f"class{index}", ap50=ap) for index, ap in enumerate(aps)]
    return Trial(None, None, SimpleNamespace(headline=("mAP50", np.mean(aps)), classes=classes), [])


@pytest.mark.parametrize(
    ("aps", "precision", "reason"),
    [
        ([0.79, 0.196], "int8", "49.3 against 50.0"),
        ([0.78, 0.19], "fp32", "more than a point"),
        ([0.9, 0.1], "fp32", "class1 would collapse"),
    ],
)
def test_int8_is_kept_only_if_it_is_as_good(aps, precision, reason):
    chosen, why = choose_precision(trial([0.8, 0.2]), trial(aps))
    assert chosen == precision
    assert reason in why
