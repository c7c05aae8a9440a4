import pytest
import torch

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.training.trainer import Trainer


def test_a_pytorch_without_the_tracing_exporter_is_refused_before_the_first_step(drawn_data, tmp_path, monkeypatch):
    def export(*_, **__):
        raise TypeError("the TorchScript exporter has been removed")

    monkeypatch.setattr(torch.onnx, "export", export)
    monkeypatch.setattr(Trainer, "train_step", lambda *_: pytest.fail("training has started"))
    with pytest.raises(FlawlensError, match=r"cannot export.*has been removed.*pip install"):
        flawlens.train(drawn_data, input_size=64, pretrained=False, out=tmp_path)
    assert list(tmp_path.glob("*.safetensors")) == []
