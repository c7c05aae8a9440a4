import itertools

import pytest
import torch
from torch.nn import functional

from flawlens.models.gsdd_net import ADown, CspEdlan, DualConv, QualityHead, TokenStatistics, four_largest
from flawlens.models.parts.conv import fold


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_adown_follows_equations_1_to_4():
    down, x = ADown(8, 16).eval(), torch.randn(2, 8, 6, 10)
    smooth = (x[..., :-1, :-1] + x[..., 1:, :-1] + x[..., :-1, 1:] + x[..., 1:, 1:]) / 4
    f_1, f_2 = down.strided(smooth[:, :4]), down.pooled(functional.max_pool2d(smooth[:, 4:], 3, 2, 1))
    assert f_1.shape == f_2.shape == (2, 8, 3, 5)
    torch.testing.assert_close(down(x), torch.cat([f_1, f_2], dim=1))


@pytest.mark.parametrize("width", [32, 64])
def test_dualconv_follows_equation_11_before_and_after_folding(width):
    dual, x = DualConv(width).eval().requires_grad_(False), torch.randn(2, width, 5, 4)
    for tensor in (dual.norm.weight, dual.norm.bias, dual.norm.running_mean, dual.norm.running_var):
        tensor.uniform_(0.5, 1.5)
    groups = zip(x.chunk(4, dim=1), dual.conv.weight.chunk(4), strict=True)
    grouped = torch.cat([functional.conv2d(part, kernel, padding=1) for part, kernel in groups], dim=1)
    expected = functional.silu(dual.norm(grouped + functional.conv2d(x, dual.pointwise.weight)))
    torch.testing.assert_close(dual(x), expected)
    fold(dual)
    torch.testing.assert_close(dual(x), expected)


def test_csp_edlan_follows_equations_5_to_10():
    stage, x = CspEdlan(8, 16).eval(), torch.randn(2, 8, 4, 5)

    def cbs(x, weight):  # an untrained BatchNorm only divides by the root of 1 + eps
        return functional.silu(functional.conv2d(x, weight) / 1.001**0.5)

    shortcut, z_0 = cbs(x, torch.cat([stage.bypass.conv.weight, stage.enter.conv.weight])).chunk(2, dim=1)
    z_1 = stage.first(z_0)
    gathered = torch.cat([shortcut, z_1, stage.second(z_1)], dim=1)
    assert gathered.shape[1] == (2 + 1) * 16 // 2
    torch.testing.assert_close(stage(x), cbs(gathered, stage.mix.conv.weight))


def test_token_statistics_follow_the_token_statistics_transformer():
    block, x = TokenStatistics(8), 2 * torch.randn(2, 8, 3, 4)
    block.temperature.data = torch.tensor([0.7, 2.0])
    for picture, output in zip(x, block(x), strict=True):
        heads = block.enter(picture).flatten(1).chunk(2)  # each [channels, tokens]
        energies = [functional.normalize(head, dim=1).square().sum(dim=0) for head in heads]
        membership = (block.temperature[:, None] * torch.stack(energies)).softmax(dim=0)
        updates = [
            -torch.diag(1 / (1 + head.square() @ (pi / pi.sum()))) @ head @ torch.diag(pi)
            for head, pi in zip(heads, membership, strict=True)
        ]
        torch.testing.assert_close(output, block.project(torch.cat(updates).view(8, 3, 4)))


def test_token_statistics_of_a_blank_map_are_finite():
    assert TokenStatistics(8)(torch.zeros(1, 8, 2, 2)).isfinite().all()


def test_four_largest_is_right_for_every_order():
    # Comparisons that sort every list of zeros and ones sort every list.
    lists = torch.tensor(list(itertools.product([0.0, 1.0], repeat=16))).T[None]
    assert torch.equal(four_largest(lists), lists.topk(4, dim=1).values)


def test_the_quality_head_follows_equations_16_to_18():
    head, x = QualityHead(8, 3), torch.randn(2, 8, 3, 4)
    head.quality[2].weight.data.normal_()
    top = head.edges(x).view(2, 12, 4, 16).softmax(dim=3).topk(4, dim=3).values
    f = torch.cat([top, top.mean(dim=3, keepdim=True)], dim=3).flatten(2)
    q = head.quality[2](head.quality[0](f).relu())
    assert q.shape == (2, 12, 1)
    torch.testing.assert_close(head(x).logits, head.classes(x) + q)
