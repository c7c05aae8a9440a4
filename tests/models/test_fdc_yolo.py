import pytest
import torch
from torch.nn import functional

from flawlens.models.fdc_yolo import EDGE, LARGEST_RADIUS, Dsad, Dsau, FdcYolo, Hfm, HighPass
from flawlens.models.parts.conv import fold
from flawlens.training.batches import Batch
from flawlens.training.recipes import Recipe
from flawlens.training.trainer import Trainer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def spatial_attention(block, x):
    return block.conv(torch.stack([x.mean(1), x.amax(1)], dim=1)).sigmoid()


@pytest.mark.parametrize("shape", [(32, 32), (64, 160)])
@pytest.mark.parametrize("radius", [0.5, 5.0, 11.0, 40.0])
def test_the_high_pass_equals_equation_5_through_an_fft(shape, radius):
    high_pass, images = HighPass(), torch.rand(2, 3, *shape)
    high_pass.radius.data.fill_(radius)
    u, v = (torch.fft.fftfreq(side) * side for side in shape)
    kept = ((u[:, None].hypot(v) - min(radius, LARGEST_RADIUS)) / EDGE).sigmoid()
    expected = torch.fft.ifft2(torch.fft.fft2(images.mean(1, keepdim=True)) * kept).abs()
    torch.testing.assert_close(high_pass(images), expected, atol=5e-5, rtol=0)


def test_the_high_pass_removes_uneven_light_and_keeps_texture():
    def wave(cycles):
        return torch.cos(2 * torch.pi * cycles * torch.arange(64) / 64).expand(1, 3, 64, 64)

    with torch.autocast("cpu", torch.bfloat16):
        high = HighPass()(0.5 + 0.3 * wave(1) + 0.1 * wave(12).mT)
    torch.testing.assert_close(high, 0.1 * wave(12).mT[:, :1].abs(), atol=1e-3, rtol=0)


def test_the_radius_starts_at_5_and_moves_without_weight_decay():
    network = FdcYolo(2)
    radius = network.detail2.high_pass.radius
    assert radius.tolist() == [5.0]
    trainer = Trainer(network, Recipe(), torch.device("cpu"))
    [group] = [
        group for group in trainer.optimisers["adamw"].param_groups if any(each is radius for each in group["params"])
    ]
    assert group["weight_decay"] == 0
    pixels = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    trainer.train_step(Batch(pixels, torch.tensor([[[8.0, 8, 40, 40]]] * 2), torch.tensor([[0], [1]])), 0, 0.5)
    assert abs(radius.item() - 5) == pytest.approx(Recipe().learning_rate_at(0.5), rel=0.05)


def test_hfm_follows_equations_6_to_8():
    hfm, f_e, images = Hfm(8, 4).eval(), torch.randn(2, 8, 8, 16), torch.rand(2, 3, 32, 64)
    aligned = hfm.align[1](functional.avg_pool2d(hfm.high_pass(images), 4))
    depthwise, pointwise = hfm.fuse
    fused = pointwise(depthwise(torch.cat([f_e, aligned], dim=1)))
    f_a = f_e + fused * hfm.mask(fused).sigmoid()
    mlp = hfm.channel.mlp
    weighted = f_a * (mlp(f_a.mean((2, 3), keepdim=True)) + mlp(f_a.amax((2, 3), keepdim=True))).sigmoid()
    torch.testing.assert_close(hfm(f_e, images), weighted * spatial_attention(hfm.spatial, weighted))


def test_the_assembled_fusion_of_equation_6_is_depthwise_over_3x3_places_and_then_pointwise():
    depthwise, pointwise = (layer.conv for layer in FdcYolo(2).detail2.fuse)
    assert (depthwise.weight.shape, depthwise.groups) == ((64, 1, 3, 3), 64)
    assert pointwise.weight.shape == (32, 64, 1, 1)


def test_dsau_follows_equations_1_and_2():
    dsau, (deep, shallow) = Dsau(64), torch.randn(2, 2, 64, 2, 3)
    narrow, _, widen = dsau.se.mlp
    w_c = widen(narrow((deep - shallow).mean((2, 3), keepdim=True)).relu()).sigmoid()
    torch.testing.assert_close(dsau(deep, shallow), w_c * deep)


def test_dsad_follows_equations_3_and_4():
    dsad, shallow, deep = Dsad(8, 16).eval(), torch.randn(2, 8, 6, 10), torch.randn(2, 16, 3, 5)
    deep_up = dsad.project(deep.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3))
    torch.testing.assert_close(dsad(shallow, deep), spatial_attention(dsad.spatial, shallow - deep_up) * shallow)


def test_dsas_compares_the_layers_that_the_paper_names():
    network, given, made = FdcYolo(2), {}, {}
    for name, layer in network.named_children():
        layer.register_forward_pre_hook(lambda _, inputs, name=name: given.update({name: inputs}))
        layer.register_forward_hook(lambda _, inputs, output, name=name: made.update({name: output}))
    network(torch.rand(2, 3, 64, 64))
    for block, sources in {
        "before_up5": ("attention", "down5"),
        "before_up4": ("merge4", "down4"),
        "before_down3": ("merge3", "merge4"),
        "before_down4": ("out4", "attention"),
    }.items():
        assert all(x is made[source] for x, source in zip(given[block], sources, strict=True))


@pytest.mark.parametrize(("position", "slot"), [("input", "detail0"), ("c2", "detail2"), ("c3", "detail3")])
def test_hfm_is_in_the_one_position_asked_for(position, slot):
    layers = FdcYolo(2, hfm_position=position).named_children()
    assert [name for name, layer in layers if isinstance(layer, Hfm)] == [slot]


def test_the_domain_branch_scores_every_cell_and_is_dropped_for_export():
    network, images = FdcYolo(2).eval(), torch.rand(1, 3, 32, 64)
    before = network(images)
    assert before.domain.shape == (1, before.logits.shape[1], 1)
    with torch.no_grad():
        fold(network)
    after = network(images)
    assert after.domain is None
    torch.testing.assert_close(after.logits, before.logits)
