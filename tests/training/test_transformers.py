"""deim-n and pps-msdeim: their anchors, and their pretrained start."""

import copy
from pathlib import Path

import pytest
import timm
import torch
from torch.nn import functional

from flawlens.core.model_card import Spread
from flawlens.datasets.dataset import Sample
from flawlens.datasets.formats import read_dataset
from flawlens.models.architectures import build, pretrained_warning
from flawlens.models.network import seeded
from flawlens.training import pretraining
from flawlens.training.checkpoints import load_weights, save_weights
from flawlens.training.config import TrainConfig, start_run
from flawlens.training.input_size_choice import InputLayout, choose_layout, label_sides
from tests.support import make_found

CPU = torch.device("cpu")


def sample_with(box, side):
    return Sample(Path("drawn.png"), side, side, make_found([box], [1]))


def start(sides, **given):
    """The plan and the network of a new run, on 100 px pictures with square labels of these `sides`."""
    unset = dict.fromkeys(TrainConfig.__annotations__) | {"options": {}, "harden": (), "limits": []}
    samples = [sample_with([0, 0, side, side], side=100) for side in sides]
    plan, trainer = start_run(TrainConfig(**unset | given), samples, ["dent"], "", b"", CPU)
    return plan, trainer.ema.network


def proposed_sides(network):
    """Before training, a proposal is its anchor."""
    proposals = network.eval()(torch.rand(1, 3, 64, 64)).proposals
    return sorted({round(side, 3) for side in proposals.boxes[..., 2:].flatten().tolist()})


@pytest.mark.parametrize(("architecture", "sides"), [("deim-n", [0.25, 0.55]), ("pps-msdeim", [0.2, 0.4, 0.6])])
def test_anchors_follow_the_labels_and_stay_with_the_weights(architecture, sides, tmp_path):
    plan, network = start(range(10, 71), architecture=architecture)
    assert proposed_sides(network) == sides
    save_weights(tmp_path / "weights", plan, network)
    assert proposed_sides(load_weights(tmp_path / "weights")[1]) == sides
    assert proposed_sides(start([20], weights=tmp_path / "weights")[1]) == sides


def test_fixed_anchors_ignore_the_labels_and_others_stay_inside_the_input():
    assert proposed_sides(start([30], architecture="deim-n", options={"anchors": "fixed"})[1]) == [0.05, 0.1]
    assert proposed_sides(start([100], architecture="deim-n")[1]) == [0.9]


def test_a_label_is_measured_in_the_whole_picture_and_in_a_crop():
    layout = InputLayout(200, True, 0.5, Spread(1, 1, 1), Spread(1, 1, 1))
    assert label_sides([sample_with([0, 0, 20, 80], side=1000)], layout) == pytest.approx([0.04, 0.1])


def test_a_backbone_that_stays_random_is_not_passed_off_as_pretrained():
    assert [name for name in ("flawnet", "deim-n", "pps-msdeim", "yolo11n") if pretrained_warning(name)] == ["yolo11n"]


@pytest.mark.parametrize("architecture", ["deim-n", "pps-msdeim"])
def test_pretraining_distils_the_whole_backbone_and_nothing_else(architecture, drawn_data, monkeypatch):
    with seeded():
        teacher, network = timm.create_model(pretraining.NAME), build(architecture, 3)
    errors, mse_loss = [], functional.mse_loss
    monkeypatch.setattr(pretraining, "pretrained_weights", lambda _: teacher.state_dict())
    monkeypatch.setattr(pretraining, "DISTILLING_STEPS", 16)
    monkeypatch.setattr(functional, "mse_loss", lambda *pair: errors.append(mse_loss(*pair)) or errors[-1])
    samples, before = read_dataset(drawn_data).samples[:16], copy.deepcopy(network.state_dict())
    with seeded():
        pretraining.pretrain(network, samples, choose_layout(samples, 64), 0, CPU)
    changed = {name for name, x in network.named_parameters() if not torch.equal(x, before[name])}
    assert changed == {name for name, _ in network.named_parameters() if name.startswith("backbone.")}
    assert errors[-3] < 0.9 * errors[0]  # at stride 8
