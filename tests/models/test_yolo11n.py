import pytest
import torch
from torch.nn import functional

from flawlens.models.parts.yolo_blocks import SPPF, SelfAttention
from flawlens.models.parts.yolo_head import BINS
from flawlens.models.yolo11n import Yolo11n

PUBLISHED_PARAMETERS = {
    "stem": 464,
    "down2": 4_672,
    "stage2": 6_640,
    "down3": 36_992,
    "stage3": 26_080,
    "down4": 147_712,
    "stage4": 87_040,
    "down5": 295_424,
    "stage5": 346_112,
    "pyramid": 164_608,
    "attention": 249_728,
    "merge4": 111_296,
    "merge3": 32_096,
    "shrink3": 36_992,
    "out4": 86_720,
    "shrink4": 147_712,
    "out5": 378_880,
    "heads": 431_842 - BINS,  # the published count includes the bins' fixed places
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_every_layer_has_its_published_parameters():
    counts = {name: sum(p.numel() for p in layer.parameters()) for name, layer in Yolo11n(6).named_children()}
    assert {name: count for name, count in counts.items() if count} == PUBLISHED_PARAMETERS


def test_it_predicts_from_every_cell_of_an_oblong_picture():
    prediction = Yolo11n(3)(torch.rand(2, 3, 64, 96))
    cells = 8 * 12 + 4 * 6 + 2 * 3
    assert prediction.boxes.shape == (2, cells, 4)
    assert prediction.logits.shape == (2, cells, 3)
    assert prediction.bins.shape == (2, cells, 4, BINS)
    assert prediction.features.shape == (2, 128, 8, 12)
    assert prediction.domain is None


def test_an_edge_lies_at_the_mean_of_its_bins():
    network = Yolo11n(1).eval()
    bias = torch.full((4, BINS), -50.0)
    bias[0, 1] = bias[1, 2] = bias[2, 3] = bias[2, 4] = bias[3, 15] = 0
    for head in network.heads:
        head.edges.last.weight.data.zero_()
        head.edges.last.bias.data = bias.flatten()
    boxes = network(torch.rand(1, 3, 32, 32)).boxes[0]
    assert boxes[0].tolist() == pytest.approx([4 - 8, 4 - 2 * 8, 4 + 3.5 * 8, 4 + 15 * 8])
    assert boxes[-1].tolist() == pytest.approx([16 - 32, 16 - 2 * 32, 16 + 3.5 * 32, 16 + 15 * 32])


def test_the_pyramid_pools_over_5_9_and_13_cells():
    pyramid, x = SPPF(8).eval(), torch.randn(1, 8, 15, 17)
    pooled = [functional.max_pool2d(pyramid.enter(x), side, 1, side // 2) for side in (1, 5, 9, 13)]
    torch.testing.assert_close(pyramid(x), pyramid.mix(torch.cat(pooled, dim=1)))


def test_self_attention_is_scaled_dot_product_attention_plus_position():
    block, x = SelfAttention(16).eval(), 3 * torch.randn(2, 16, 3, 5)
    heads = [layer(x).view(2, 2, -1, 15).transpose(2, 3) for layer in (block.query, block.key, block.value)]
    attended = functional.scaled_dot_product_attention(*heads).transpose(2, 3).reshape(x.shape)
    torch.testing.assert_close(block(x), block.project(attended + block.position(block.value(x))))
