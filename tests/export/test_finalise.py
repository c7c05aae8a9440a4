from types import SimpleNamespace

import numpy as np
import pytest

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
