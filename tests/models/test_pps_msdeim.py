import math

import cv2
import numpy as np
import pytest
import timm
import torch
from torch.nn import functional

from flawlens.models.architectures import build
from flawlens.models.counting import count
from flawlens.models.parts import pretrained, timm_backbones
from flawlens.models.parts.transformer import to_tokens
from flawlens.models.pps_msdeim import STEP, Mdsc, Msfam, PpsFormer, ProbSparseAttention, patches_of

PARTS = ("mdsc", "ppsformer", "mfadpn")


def test_mdsc_sees_as_far_as_its_largest_kernel_through_one_bottleneck():
    torch.manual_seed(0)
    block, x = Mdsc(8, 32).eval(), torch.randn(1, 8, 15, 15, requires_grad=True)
    block(x)[0, :, 7, 7].sum().backward()
    assert torch.nonzero(x.grad[0].abs().sum(0)).aminmax() == (4, 10)
    assert [scale[1].conv.weight.shape for scale in block.scales] == [(8, 1, side, side) for side in (3, 5, 7)]


def test_msfam_is_equations_2_to_6():
    torch.manual_seed(0)
    module, x = Msfam(4).eval(), torch.randn(1, 4, 16, 16)
    dilated = [
        functional.conv2d(x, conv.weight, padding=rate, dilation=rate, groups=4)
        for conv, rate in zip(module.contexts, (1, 3, 5), strict=True)
    ]
    sobel = [
        sum(cv2.Sobel(plane, -1, *order, borderType=cv2.BORDER_CONSTANT) for order in ((1, 0), (0, 1))) / 8
        for plane in x[0].numpy()
    ]
    torch.testing.assert_close(module(x), module.mix(x + sum(dilated) + torch.tensor(np.array(sobel))) + x)


@pytest.mark.parametrize("length", [4, 6, 49, 400])
def test_patches_are_equations_7_and_8(length):
    cells = torch.randn(2, length, 5)
    padded = functional.pad(cells.transpose(1, 2), (0, STEP), "replicate")
    expected = padded.unfold(2, 2 * STEP, STEP).permute(0, 2, 3, 1).flatten(2)
    assert torch.equal(patches_of(cells), expected)
    assert expected.shape[1] == (length - 2 * STEP) // STEP + 2


def test_ppsformer_reaches_every_cell():
    torch.manual_seed(0)
    level = torch.randn(1, 16, 7, 7)
    assert ((PpsFormer(16)(level) - level).abs().sum(dim=1) > 0).all()


def test_probsparse_attention_is_equations_10_and_11():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 60, 4)
    scores = query @ key.T / 2
    active = (scores.amax(1) - scores.mean(1)).topk(math.ceil(5 * math.log(60))).indices
    expected = value.mean(0).repeat(60, 1)
    expected[active] = scores[active].softmax(1) @ value
    actual = ProbSparseAttention(32).attend(query[None, None], key[None, None], value[None, None], None)
    torch.testing.assert_close(actual[0, 0], expected)
    assert len(active) == 21


def test_it_detects_on_p2_p3_and_p4_and_repeats_itself():
    network, images = build("pps-msdeim", 2).eval(), torch.rand(1, 3, 128, 128)
    assert [level.shape[2] for level in network.encoder(network.backbone(images))] == [32, 16, 8]
    assert torch.equal(network(images).boxes, network(images).boxes)


def test_without_its_parts_it_is_deim_n():
    baseline, bare = build("deim-n", 2).eval(), build("pps-msdeim", 2, dict.fromkeys(PARTS, False)).eval()
    bare.load_state_dict(baseline.state_dict())
    images = torch.rand(1, 3, 64, 64)
    assert torch.equal(bare(images).logits, baseline(images).logits)


def test_with_mixed_patches_its_parts_add_what_table_2_says():
    baseline, mixed = count("deim-n", size=64).parameters, {"patches": "mixed"}
    assert baseline / 1e6 == pytest.approx(3.73, abs=0.01)
    for on, added in [(["mdsc"], 0.49), (["ppsformer"], 0.20), (["mfadpn"], 0.30), (PARTS, 0.84)]:
        size = count("pps-msdeim", size=64, options={part: part in on for part in PARTS} | mixed).parameters
        assert (size - baseline) / 1e6 == pytest.approx(added, abs=0.09)


def test_deim_n_can_take_the_published_backbone_weights(monkeypatch):
    published = timm.create_model(timm_backbones.HGNET_NAME).state_dict()
    monkeypatch.setattr(pretrained, "pretrained_weights", lambda _: dict(published))
    network = build("deim-n", 2, {"pretraining": "imagenet"})
    assert network.backbone_to_distil() is None
    network.load_pretrained(torch.rand(1, 3, 64, 64))
    loaded = {key: value for key, value in network.backbone.state_dict().items() if key.startswith("stages")}
    assert loaded and all(torch.equal(value, published[key]) for key, value in loaded.items())


@pytest.fixture(scope="module")
def assembled():
    """The network, and the inputs and output of each module. 288 px gives 27 patches, of which 17 attend."""
    torch.manual_seed(0)
    network, seen = build("pps-msdeim", 2), {}
    hooks = [
        each.register_forward_hook(lambda module, inputs, output: seen.update({module: (inputs, output)}))
        for each in network.modules()
    ]
    with torch.no_grad():
        network(torch.rand(1, 3, 288, 288))
    for hook in hooks:
        hook.remove()
    return network, seen


def test_every_hg_block_is_an_inverted_mdsc_with_its_pooling_and_shortcut(assembled):
    network, seen = assembled
    blocks = [block for stage in network.backbone.stages for block in stage.blocks]
    for block, has_shortcut in zip(blocks, (False, False, False, True, False), strict=True):
        (x,), output = seen[block]
        narrow = block.bottleneck(x)
        width, branches = narrow.shape[1], []
        for (pointwise, depthwise), side in zip(block.scales, (3, 5, 7), strict=True):
            assert pointwise.conv.weight.shape == (width, width, 1, 1)
            assert depthwise.conv.weight.shape == (width, 1, side, side)
            branches.append(depthwise(pointwise(narrow)))
        merged = block.merge(torch.cat([*branches, functional.max_pool2d(narrow, 3, 1, 1)], dim=1))
        torch.testing.assert_close(output, merged + x if has_shortcut else merged)


def test_in_the_network_only_the_peaked_queries_attend(assembled):
    network, seen = assembled
    attention = network.encoder.attention.layer.attention
    values, (attended,) = seen[attention.value][1], seen[attention.project][0]
    moved = (attended - values.mean(dim=1)).reshape(27, 8, -1).abs().amax(dim=2) > 1e-5
    assert moved.sum(dim=0).tolist() == [17] * 8


def test_in_the_network_each_channel_is_patched_and_embedded_alone(assembled):
    network, seen = assembled
    former = network.encoder.attention
    cells, tokens = to_tokens(seen[former][0][0]), seen[former.embed][1]
    changed = cells + functional.one_hot(torch.tensor(5), 128)
    difference = (former.embed(patches_of(changed)) - tokens).abs().amax(dim=(0, 1))
    assert torch.nonzero(difference > 1e-5).tolist() == [[5]]


def test_in_the_network_msfam_has_dilations_1_3_and_5(assembled):
    msfam = assembled[0].encoder.aggregate
    assert [each.dilation for each in msfam.contexts] == [(1, 1), (3, 3), (5, 5)]
    assert all(each in assembled[1] for each in msfam.contexts)


def test_the_decoder_gets_the_aggregate_joined_with_p2_and_with_p4(assembled):
    network, seen = assembled
    neck, p2 = network.encoder, seen[network.backbone][1][0]
    whole, p4 = seen[neck.aggregate][1], seen[neck.top_down][1]
    finest = neck.fuse2(p2 + functional.interpolate(neck.to2(whole), scale_factor=2))
    expected = [finest, neck.to3(whole), neck.bottom_up(neck.shrink(whole), p4)]
    torch.testing.assert_close(seen[network.decoder][0][0], expected)
