import itertools

import pytest
import torch
from torch.nn import functional

from flawlens.models.architectures import build
from flawlens.models.dfeld_yolo import Dall, DfeldDown, Gates, GhostBottleneck, SpaceToDepth, StripeAttention
from flawlens.models.parts.conv import fold
from flawlens.models.parts.yolo_blocks import AttentionStage


def scrambled(block):
    """In evaluation mode, with no weight or statistic left at a value that would hide a mistake."""
    torch.manual_seed(0)
    for name, tensor in block.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5) if name.endswith(("var", "weight")) else tensor.normal_(0, 0.3)
    return block.eval().requires_grad_(False)


def mlp(layers, x):
    return layers[2](layers[0](x).relu())


def spatial_weights(block, summary):
    def conv(layer, x, kernel, **options):
        assert layer.weight.shape[2:] == kernel
        return functional.conv2d(x, layer.weight, layer.bias, padding="same", **options)

    scales = [
        conv(pointwise, depthwise.norm(conv(depthwise.conv, summary, (k, k), groups=2)).relu(), (1, 1))  # 6
        for k, (depthwise, pointwise) in zip((3, 5, 7), block.scales, strict=True)
    ]
    multi = sum(share * scale for share, scale in zip(block.scale_weights.softmax(0), scales, strict=True))  # 7, 8
    down, first_norm, across, second_norm, _ = block.line
    line = second_norm(conv(across, first_norm(conv(down, multi, (5, 1))), (1, 5))).relu()  # 9
    local = conv(block.local[2], conv(block.local[0], multi, (7, 7)).relu(), (5, 5), dilation=2).sigmoid()  # 10
    return (multi + block.line_weight.sigmoid() * line + block.local_weight.sigmoid() * local).sigmoid()  # 11


@pytest.mark.parametrize(("context", "scale", "fusion"), list(itertools.product([True, False], repeat=3)))
def test_dall_follows_equations_1_to_15(context, scale, fusion):
    dall, x = scrambled(Dall(16, Gates(context, scale, fusion))), torch.randn(2, 16, 12, 8)
    average, largest = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    m_c = (mlp(dall.channel.mlp, average) + mlp(dall.channel.mlp, largest)).sigmoid()  # 1
    if context:
        m_c = m_c + dall.context_weight.sigmoid() * mlp(dall.context, x).sigmoid()  # 2, 3
    x_c = x * m_c  # 4
    x_s = x_c * spatial_weights(dall.spatial, torch.stack([x_c.mean(1), x_c.amax(1)], dim=1))  # 5, 12
    lambda_ = mlp(dall.fusion, x).sigmoid() if fusion else 1  # 13
    mu = mlp(dall.scale.logits, x_s).sigmoid() if scale else 1  # 14
    torch.testing.assert_close(dall(x), x + lambda_ * (x_s * mu))  # 15


def test_in_the_assembled_network_lambda_has_one_channel_and_mu_has_all():
    network, shapes = build("dfeld-yolo", 2), []
    for down in network.down2, network.down3, network.down4, network.down5:
        for gate in down.dall.scale.logits, down.dall.fusion:
            gate.register_forward_hook(lambda _, inputs, output: shapes.append(output.shape[1:]))
    network(torch.rand(2, 3, 64, 64))
    maps = [(16, 32, 32), (64, 16, 16), (128, 8, 8), (128, 4, 4)]
    assert shapes[0::2] == maps  # Eq. 14
    assert shapes[1::2] == [(1, rows, columns) for _, rows, columns in maps]  # Eq. 13


@pytest.mark.parametrize("block", [2, 4])
def test_dall_is_the_same_when_it_works_in_blocks(block):
    dall, x = scrambled(Dall(16, Gates())), 3 * torch.randn(2, 16, 5 * block, 3 * block)
    plain = dall(x)
    fold(dall)
    dall.work_in_blocks(block)
    torch.testing.assert_close(dall(x), plain)


@pytest.mark.parametrize("by_channel", [True, False])
def test_space_to_depth_follows_equations_16_and_17(by_channel):
    block, x = scrambled(SpaceToDepth(3, 8, by_channel)), torch.randn(2, 3, 6, 4)
    places = [(0, 0), (0, 1), (1, 0), (1, 1)]
    if by_channel:
        maps = [x[:, channel, row::2, column::2] for channel in range(3) for row, column in places]
    else:
        maps = [x[:, channel, row::2, column::2] for row, column in places for channel in range(3)]
    expected = block.norm(block.conv(torch.stack(maps, dim=1))).relu()
    torch.testing.assert_close(block(x), expected)
    fold(block)
    torch.testing.assert_close(block(x), expected)


def test_dfeldown_gates_its_output_twice_as_in_equations_18_and_19():
    down, x = scrambled(DfeldDown(16, 32, Gates(), "cw-spd")), torch.randn(2, 16, 8, 12)
    x_channel = down.halve.norm(down.halve.conv(functional.pixel_unshuffle(down.dall(x), 2))).relu()
    x_lsdd = x_channel * mlp(down.sampling.logits, x_channel).sigmoid()
    torch.testing.assert_close(down(x), x_lsdd * mlp(down.confidence.logits, x_lsdd).sigmoid())


@pytest.mark.parametrize("se", [True, False])
def test_the_ghost_bottleneck_follows_equations_20_to_23(se):
    def ghost(module, x, activation):
        primary = activation(module.primary.norm(module.primary.conv(x)))
        return torch.cat([primary, activation(module.cheap.norm(module.cheap.conv(primary)))], dim=1)

    block, x = scrambled(GhostBottleneck(8, se)), torch.randn(2, 8, 5, 6)
    wide = ghost(block.widen, x, torch.relu)
    if se:
        wide = wide * mlp(block.se.mlp, wide.mean((2, 3), keepdim=True)).sigmoid()
    torch.testing.assert_close(block(x), x + ghost(block.narrow, wide, lambda linear: linear))


@pytest.mark.parametrize(("compression", "d_k"), [("soft", 4), ("full", 4), ("none", 8)])
@pytest.mark.parametrize(("stripe", "rows", "columns"), [(2, 4, 6), (2, 7, 3), (3, 1, 5), (1, 2, 2)])
@pytest.mark.parametrize("position", [False, True])
def test_stripe_attention_follows_equations_25_to_33(compression, d_k, stripe, rows, columns, position):
    block, x = scrambled(StripeAttention(16, stripe, compression, position)), 2 * torch.randn(2, 16, rows, columns)
    query, key, value = (layer(x).view(2, 2, -1, rows, columns) for layer in (block.query, block.key, block.value))
    attended = torch.zeros_like(value)
    horizontal = [(0, slice(first, first + stripe), slice(None)) for first in range(0, rows, stripe)]
    vertical = [(1, slice(None), slice(first, first + stripe)) for first in range(0, columns, stripe)]
    for head, down, across in horizontal + vertical:
        q, k, v = (each[:, head, :, down, across] for each in (query[:, :, :d_k], key, value))
        weights = (q.flatten(2).mT @ k.flatten(2) / d_k**0.5).softmax(dim=2)
        attended[:, head, :, down, across] = (weights @ v.flatten(2).mT).mT.reshape(v.shape)
    encoding = block.position(block.value(x)) if position else 0
    torch.testing.assert_close(block(x), block.project(attended.flatten(1, 2) + encoding))


def test_c2cs_follows_equations_24_and_34_to_37():
    attention = StripeAttention(8, 2, "soft", False)
    stage, x = scrambled(AttentionStage(16, attention)), torch.randn(2, 16, 4, 4)
    widen, narrow = stage.inner[1]
    x_a, x_b = stage.bypass(x), stage.enter(x)
    x_cssa = x_b + attention(x_b)
    torch.testing.assert_close(stage(x), stage.mix(torch.cat([x_cssa + narrow(widen(x_cssa)), x_a], dim=1)))
