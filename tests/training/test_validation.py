import math

import pytest
import torch

from flawlens.datasets.formats import read_dataset_leniently
from flawlens.models.architectures import build
from flawlens.runtime.model import Model
from flawlens.training import validation
from flawlens.training.input_size_choice import choose_layout
from flawlens.training.recipes import Recipe
from flawlens.training.run_state import State
from flawlens.training.to_onnx import TorchEngine
from flawlens.training.trainer import Trainer
from tests.support import CLASSES, make_card


@pytest.mark.parametrize("architecture", ["flawnet-tiny", "deim-n"])
def test_validation_repeats_itself_changes_nothing_and_stops_in_time(architecture, drawn_data, tmp_path, monkeypatch):
    val = read_dataset_leniently(drawn_data).split("val")[:3]
    trainer = Trainer(network := build(architecture, len(CLASSES), {}), Recipe(batch_size=2), torch.device("cpu"))
    card = make_card(classes=CLASSES, input_size=64, fixed_input=network.fixed_input)
    model, layout = Model(TorchEngine(trainer.ema.network, card)), choose_layout(val, 64)
    before, generator = {name: x.clone() for name, x in trainer.state_dict().items()}, torch.get_rng_state()

    first, second = (
        validation.validate(model, trainer, layout, val, State(validation_pictures=3), tmp_path) for _ in range(2)
    )
    assert first == second
    assert list(first[0]) == ["mAP50", "mAP50-95", "precision", "recall"]
    assert 0 < first[1] < math.inf
    assert all(torch.equal(x, before[name]) for name, x in trainer.state_dict().items())
    assert torch.equal(generator, torch.get_rng_state())

    monkeypatch.setattr(validation, "SHORTEST_VALIDATION", -1)
    validation.validate(model, trainer, layout, val, state := State(seconds=-100), tmp_path)
    assert state.validation_pictures == 1
