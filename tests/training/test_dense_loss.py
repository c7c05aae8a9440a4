import copy

import pytest
import torch
from torch import nn

from flawlens.models.parts.dense_prediction import DensePrediction, cell_geometry, distances_to_boxes
from flawlens.training import fast_depthwise
from flawlens.training.batches import Batch
from flawlens.training.losses.dense import dense_loss
from flawlens.training.losses.task_aligned_assigner import assign
from flawlens.training.recipes import Recipe


def untrained_prediction():
    centres, strides = cell_geometry([torch.zeros(1, 1, side, side) for side in (16, 8, 4)])
    boxes = distances_to_boxes(centres, 2 * strides.expand(1, -1, 4)).requires_grad_()
    logits = torch.full((1, len(centres), 2), -4.0, requires_grad=True)
    return DensePrediction(boxes, logits, torch.zeros(1), [], centres, strides)


def batch_of(boxes, class_id):
    return Batch(torch.zeros(1), torch.tensor([boxes], dtype=torch.float32), torch.tensor([class_id]))


def test_every_box_gets_cells_of_its_own_even_a_tiny_one():
    prediction = untrained_prediction()
    assigned = assign(prediction, batch_of([[20, 20, 100, 90], [7, 7, 9, 9], [0, 0, 0, 0]], [0, 1, -1]))
    assert set(assigned.class_id.tolist()) == {0, 1}
    assert len(set(assigned.cell.tolist())) == len(assigned.cell)
    centres = prediction.centres[assigned.cell[assigned.class_id == 0]]
    assert len(centres) >= 10
    assert ((centres >= 20) & (centres <= torch.tensor([100, 90]))).all()


def test_the_best_cell_learns_its_overlap_as_its_score():
    assigned = assign(untrained_prediction(), batch_of([[28, 28, 60, 68]], [0]))
    assert assigned.quality.max() == pytest.approx(32 * 32 / (32 * 40))


def test_a_clean_picture_pushes_every_score_down():
    prediction = untrained_prediction()
    terms = dense_loss(prediction, batch_of([[0, 0, 0, 0]], [-1]), Recipe())
    sum(terms.values()).backward()
    assert terms["box"] == 0
    assert (prediction.logits.grad > 0).all()


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1)])
@pytest.mark.parametrize("shape", [(8, 8), (7, 10), (2, 1)])
def test_the_quick_depthwise_gradients_equal_pytorchs(kernel, stride, shape):
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6)
    quick = copy.deepcopy(plain)
    fast_depthwise.use_fast_depthwise(quick)
    assert type(quick) is not nn.Conv2d
    x = torch.randn(2, 6, *shape, requires_grad=True)
    expected, got = (torch.autograd.grad(each(x).square().sum(), [x, *each.parameters()]) for each in (plain, quick))
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)
