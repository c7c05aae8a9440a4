import math
from dataclasses import replace

import pytest
import torch

from flawlens.models.architectures import build
from flawlens.training.batches import Batch
from flawlens.training.losses.dense import dense_loss, distribution_focal_loss
from flawlens.training.losses.task_aligned_assigner import assign
from flawlens.training.recipes import Recipe

RECIPE = Recipe(dfl_weight=0.3, domain_weight=0.7)


@pytest.fixture
def prediction():
    torch.manual_seed(0)
    return build("fdc-yolo", 2)(torch.rand(2, 3, 64, 64))


@pytest.fixture
def batch():
    boxes = torch.tensor([[[5.0, 9, 41, 50]], [[30, 2, 62, 27]]])
    return Batch(torch.zeros(2, 64, 64, 3, dtype=torch.uint8), boxes, torch.tensor([[0], [1]]))


def edge_loss(logits, distance):
    """Eq. 6 of Generalized Focal Loss."""
    below, logs = math.floor(distance), logits.log_softmax(dim=0)
    return -((below + 1 - distance) * logs[below] + (distance - below) * logs[below + 1])


def test_dfl_is_the_mean_over_four_edges_weighted_by_quality(prediction, batch):
    assigned, expected = assign(prediction, batch), 0
    for picture, cell, box, quality in zip(
        assigned.picture, assigned.cell, assigned.boxes, assigned.quality, strict=True
    ):
        (x, y), (left, top, right, bottom) = prediction.centres[cell], box
        distances = torch.stack([x - left, y - top, right - x, bottom - y]) / prediction.strides[cell]
        expected += quality * sum(map(edge_loss, prediction.bins[picture, cell], distances.tolist())) / 4
    expected = 0.3 * expected / assigned.quality.sum().clamp(min=1)
    torch.testing.assert_close(dense_loss(prediction, batch, RECIPE)["dfl"], expected)


def test_an_edge_beyond_the_bins_is_learnt_as_the_nearest_bin():
    bins, box = torch.randn(1, 4, 16), torch.tensor([[103.0, -900, 900, 98]])
    loss = distribution_focal_loss(bins, torch.tensor([[100.0, 100]]), torch.tensor([[8.0]]), box)
    torch.testing.assert_close(loss[0], -bins[0].log_softmax(dim=1)[range(4), [0, 15, 15, 0]].mean())


def test_the_domain_term_is_bce_towards_one_on_assigned_cells(prediction, batch):
    assigned, chance = assign(prediction, batch), prediction.domain.sigmoid()
    y = torch.zeros_like(chance)
    y[assigned.picture, assigned.cell] = 1
    expected = -(y * chance.log() + (1 - y) * (1 - chance).log()).sum() / y.sum()
    torch.testing.assert_close(dense_loss(prediction, batch, RECIPE)["domain"], 0.7 * expected)


def test_a_term_is_present_only_if_the_head_predicts_for_it(prediction, batch):
    assert list(dense_loss(prediction, batch, RECIPE)) == ["class", "box", "dfl", "domain"]
    assert list(dense_loss(replace(prediction, domain=None), batch, RECIPE)) == ["class", "box", "dfl"]
    assert list(dense_loss(replace(prediction, domain=None, bins=None), batch, RECIPE)) == ["class", "box"]


def test_clean_pictures_teach_only_the_background(prediction, batch):
    clean = replace(batch, boxes=torch.zeros(2, 1, 4), class_id=torch.full((2, 1), -1))
    terms = dense_loss(prediction, clean, RECIPE)
    assert terms["dfl"] == terms["box"] == 0
    assert 0 < terms["domain"] < math.inf
