import pytest
import timm
import torch
from torch import nn

from flawlens.models.architectures import build
from flawlens.models.parts import mobilenet_v4, pretrained
from flawlens.models.parts.channel_pruning import prune_into
from flawlens.models.parts.conv import Conv
from flawlens.models.parts.mobilenet_v4 import PUBLISHED, MobileNet
from flawlens.models.parts.pretrained import IMAGENET_STD


@pytest.fixture
def published(monkeypatch):
    torch.manual_seed(0)
    network = timm.create_model(mobilenet_v4.NAME)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.3)
    monkeypatch.setattr(mobilenet_v4, "pretrained_weights", lambda _: network.state_dict())
    return network


@pytest.mark.parametrize("halved", [False, True])
def test_unpruned_it_is_timms_network(published, halved):
    images, ours = torch.rand(4, 3, 128, 128), MobileNet(PUBLISHED._replace(halved=halved))
    ours.load_pretrained(images)
    seen = nn.functional.avg_pool2d(images, 2) if halved else images
    stem = published.bn1(published.conv_stem(seen / torch.tensor(IMAGENET_STD).view(3, 1, 1)))
    torch.testing.assert_close(ours(images)[-1], published.blocks[:4](stem), atol=0.02, rtol=0)


def test_pruning_drops_channels_that_repeat_others_or_do_nothing_and_keeps_the_function():
    def network(inner):
        layers = Conv(3, inner, 3, activation=nn.ReLU), Conv(inner, inner, 3, groups=inner), Conv(inner, 5, 3)
        return nn.Sequential(*layers).eval().requires_grad_(False)

    torch.manual_seed(0)
    wide, narrow, images = network(8), network(4), torch.randn(4, 3, 32, 32)
    for layer in wide[:2]:
        layer.conv.weight[:2] = layer.conv.weight[2:4]
    wide[2].conv.weight[:, [4, 7]] = 0
    prune_into(list(narrow), list(wide), lambda: wide(images))
    torch.testing.assert_close(narrow(images), wide(images), atol=1e-4, rtol=0)


@pytest.mark.usefixtures("published")
@pytest.mark.parametrize("name", ["flawnet", "flawnet-tiny"])
def test_each_size_starts_from_the_published_weights_even_on_blank_pictures(name):
    network = build(name, 3)
    before = network.backbone.stem.conv.weight.clone()
    network.load_pretrained(torch.zeros(2, 3, 64, 64))
    assert not torch.equal(before, network.backbone.stem.conv.weight)
    prediction = network(torch.rand(2, 3, 64, 96))
    assert prediction.logits.shape == (2, 8 * 12 + 4 * 6 + 2 * 3, 3) and prediction.boxes.isfinite().all()


@pytest.mark.parametrize(
    ("name", "options", "timm_name"),
    [("flawnet", {"backbone": "resnet18"}, "resnet18"), ("mobilenet-v2", {}, "mobilenetv2_100")],
)
def test_backbones_from_timm_take_all_of_its_weights(monkeypatch, name, options, timm_name):
    weights = {key: torch.full_like(x, 7) for key, x in timm.create_model(timm_name).state_dict().items()}
    monkeypatch.setattr(pretrained, "pretrained_weights", lambda _: weights)
    network = build(name, 3, options)
    assert network(torch.rand(2, 3, 64, 64)).scores().shape[::2] == (2, 3)
    network.load_pretrained(torch.zeros(2, 3, 64, 64))
    assert all((each >= 7).all() for each in network.backbone.parameters())
