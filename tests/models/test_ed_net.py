import pytest
import torch
from torch import nn
from torch.nn import functional

from flawlens.models.architectures import build
from flawlens.models.counting import count
from flawlens.models.ed_net import Eac, Pooling
from flawlens.models.parts.conv import fold
from flawlens.models.parts.patch_classifier import PatchPrediction
from flawlens.training.batches import Batch
from flawlens.training.losses.patch_class import patch_loss
from flawlens.training.recipes import Recipe


def test_it_is_the_size_that_its_paper_gives():
    assert count("ed-net", classes=2).parameters / 1e6 == pytest.approx(3.39, rel=0.01)


@pytest.mark.parametrize("enhanced", [True, False])
def test_eac_is_three_branches_which_fold_into_one_by_equation_4(enhanced):
    torch.manual_seed(0)
    block, x = Eac(6, enhanced, nn.GELU), torch.randn(4, 6, 9, 9)
    block(3 * x + 1)  # moves the statistics off their starting values
    block.eval()
    branches = [each.norm(each.conv(each.mix(x) if enhanced else x)) for each in block.branches]
    expected = x + functional.gelu(sum(branches))
    assert [each.conv.kernel_size for each in block.branches] == [(3, 3), (1, 3), (3, 1)]
    torch.testing.assert_close(block(x), expected)
    with torch.no_grad():
        fold(block)
    assert [each.kernel_size for each in block.branches] == [(3, 3)]
    torch.testing.assert_close(block(x), expected)


def test_the_nonlinear_eac_has_gelu_after_each_1x1_and_survives_folding():
    torch.manual_seed(0)
    block, x = build("ed-net", 2, {"block": "eac-nonlinear"}).groups[0][0].eval(), torch.randn(2, 64, 5, 5)
    branches = [rest.norm(rest.conv(functional.gelu(mix(x)))) for mix, _, rest in block.branches]
    expected = x + functional.gelu(sum(branches))
    torch.testing.assert_close(block(x), expected)
    with torch.no_grad():
        fold(block)
    torch.testing.assert_close(block(x), expected)


@pytest.mark.parametrize(("options", "act"), [({}, functional.gelu), ({"activation": "relu"}, functional.relu)])
def test_the_assembled_network_is_section_2_2_1_with_one_activation_throughout(options, act):
    torch.manual_seed(0)
    network, grey = build("ed-net", 2, options), torch.randn(2, 1, 56, 56)
    x = act(network.stem[:2](grey))
    for eac, pooling, narrow in network.groups:
        x = x + act(sum(branch(x) for branch in eac.branches))
        x = torch.cat([functional.avg_pool2d(x, 2), functional.max_pool2d(x, 2)], dim=1)
        first, _, second = pooling.gate.mlp
        x = x * second(act(first(x.mean(dim=(2, 3), keepdim=True)))).sigmoid()
        x = act(narrow[:2](x))
    assert x.shape == (2, 256, 7, 7)
    expected = act(network.dense[1](x.flatten(1)))
    torch.testing.assert_close(network.extract_features(grey)[2], expected, atol=1e-4, rtol=0)


def test_dpci_se_is_equations_5_to_8():
    torch.manual_seed(0)
    block, x = Pooling(64, "dpci-se", nn.GELU), torch.randn(2, 64, 6, 6)
    both = torch.cat([functional.avg_pool2d(x, 2), functional.max_pool2d(x, 2)], dim=1)
    first, _, second = block.gate.mlp
    weights = second(functional.gelu(first(both.mean(dim=(2, 3), keepdim=True)))).sigmoid()
    torch.testing.assert_close(block(x), both * weights)
    assert first.out_channels == 128 // 16


def test_the_loss_smooths_the_labels_and_a_patch_without_one_is_normal():
    logits = torch.tensor([[[2.0, 0.5, -1.0]], [[0.0, 1.0, 3.0]]])
    batch = Batch(torch.empty(0), torch.empty(0), torch.tensor([[0], [-1]]))
    targets = torch.tensor([[0.9, 0, 0], [0, 0, 0.9]]) + 0.1 / 3
    expected = -(targets * logits[:, 0].log_softmax(1)).sum(1).mean()
    torch.testing.assert_close(
        patch_loss(PatchPrediction(None, logits, None, []), batch, Recipe(label_smoothing=0.1))["class"], expected
    )


def test_doubt_between_two_defects_does_not_make_a_patch_normal():
    scores = PatchPrediction(None, torch.tensor([[[0.35, 0.25, 0.4]]]).log(), None, []).scores()
    torch.testing.assert_close(scores, torch.tensor([[[0.6, 0.6 * 25 / 35]]]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"depth": 2},
        {"depth": 7},
        {"block": "ac"},
        {"block": "eac-nonlinear"},
        {"attention": "se"},
        {"attention": "cam"},
        {"activation": "relu"},
    ],
    ids=str,
)
def test_every_row_of_its_ablations_is_another_network_that_learns(options):
    torch.manual_seed(0)
    network = build("ed-net", 2, options)
    assert (str(network) == str(build("ed-net", 2))) == (not options)
    prediction = network(torch.rand(3, 3, 56, 56))
    assert prediction.boxes.tolist() == [[[0, 0, 56, 56]]] * 3
    (prediction.logits * torch.randn(3, 1, 3)).sum().backward()
    assert all(each.grad is not None for each in network.parameters())
    assert network.stem[0].weight.grad.abs().sum() > 0
