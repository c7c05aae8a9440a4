import inspect
import itertools
from typing import get_args

import pytest
import torch

from flawlens.core.errors import FlawlensError
from flawlens.models.architectures import ARCHITECTURES, build, default_options, parse_options

MAIN_SWITCHES = {
    "dfeld-yolo": ("dfeldown", "ghostsec3", "c2cs"),
    "fdc-yolo": ("hfm", "dsas", "cdh"),
    "gsdd-net": ("adown", "csp_edlan", "c2tssa", "lqe"),
}


def ablations():
    """Every combination of a paper's parts, and then every other value of each of its remaining options."""
    yield "yolo11n", {}
    for name, switches in MAIN_SWITCHES.items():
        for values in itertools.product([True, False], repeat=len(switches)):
            yield name, dict(zip(switches, values, strict=True))
        keywords = inspect.signature(ARCHITECTURES[name].constructor).parameters
        for key, default in default_options(name).items():
            values = get_args(keywords[key].annotation) or [not default if isinstance(default, bool) else default + 1]
            yield from ((name, {key: value}) for value in values if value != default and key not in switches)


def settle(norm, x):
    with torch.no_grad():
        norm.running_mean.copy_(x.mean((0, 2, 3)))
        norm.running_var.copy_(x.var((0, 2, 3)))
    norm.eval()


@pytest.mark.parametrize(("name", "options"), list(ablations()), ids=str)
def test_every_ablation_runs_and_gives_every_parameter_a_gradient(name, options):
    torch.manual_seed(0)
    network = build(name, 3, options)
    # With fixed statistics. Those of the batch would cancel a bias, and leave its gradient to rounding errors.
    images = torch.rand(2, 3, 64, 96)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda norm, inputs: settle(norm, *inputs))
    prediction = network(images)
    assert prediction.logits.shape == (2, 126, 3)
    outputs = [each for each in (prediction.boxes, prediction.logits, prediction.domain) if each is not None]
    sum((each * torch.randn_like(each)).sum() for each in outputs).backward()
    idle = [key for key, each in network.named_parameters() if each.grad is None or not each.grad.abs().sum() > 0]
    assert [key for key in idle if not key.endswith("key.norm.bias")] == []  # a softmax cancels the keys' bias


@pytest.mark.parametrize("name", MAIN_SWITCHES)
def test_a_paper_without_its_parts_is_yolo11n(name):
    baseline, bare = build("yolo11n", 2), build(name, 2, dict.fromkeys(MAIN_SWITCHES[name], False))
    bare.load_state_dict(baseline.state_dict())
    images = torch.rand(2, 3, 64, 64)
    assert torch.equal(bare(images).boxes, baseline(images).boxes)


@pytest.mark.parametrize("name", ["yolo11n", *MAIN_SWITCHES])
def test_only_the_class_layers_depend_on_the_classes(name):
    few, many = build(name, 2), build(name, 7)
    changed = {id(b) for a, b in zip(few.parameters(), many.parameters(), strict=True) if a.shape != b.shape}
    assert changed == {id(each) for layer in many.class_layers() for each in layer.parameters()}


@pytest.mark.parametrize("name", ["yolo11n", *MAIN_SWITCHES])
def test_boxes_and_scores_stay_in_fp32_under_autocast(name):
    network, images = build(name, 2).eval(), torch.rand(1, 3, 32, 32)
    with torch.autocast("cpu", torch.bfloat16):
        prediction = network(images)
    assert {prediction.boxes.dtype, prediction.logits.dtype, prediction.bins.dtype} == {torch.float32}
    torch.testing.assert_close(prediction.boxes, network(images).boxes, atol=0.02, rtol=0)


def test_command_line_text_becomes_keywords():
    given = {"se": "OFF", "position-encoding": "true", "stripe_width": "3", "sampling": "cw_spd", "c2cs": True}
    expected = {"se": False, "position_encoding": True, "stripe_width": 3, "sampling": "cw-spd", "c2cs": True}
    assert parse_options("dfeld-yolo", given) == expected
    assert parse_options("dfeld-yolo", expected) == expected


@pytest.mark.parametrize("name", MAIN_SWITCHES)
def test_every_option_changes_the_network(name):
    def described(options):
        network = build(name, 2, options)
        settings = [(getattr(each, "stripe", 0), getattr(each, "by_channel", None)) for each in network.modules()]
        return str(([(key, each.shape) for key, each in network.named_parameters()], settings))

    rows = [options for each, options in ablations() if each == name]
    assert len({described(options) for options in rows}) == len(rows)


def test_options_are_listed_with_their_defaults():
    assert default_options("fdc-yolo") == {"hfm": True, "dsas": True, "cdh": True, "hfm_position": "c2"}
    assert default_options("yolo11n") == {}


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("yolo", {}, "Choose from: flawnet.*yolo11n"),
        ("yolo11n", {"hfm": "off"}, "has no options"),
        ("fdc-yolo", {"hmf": "off"}, "hfm, dsas, cdh, hfm-position"),
        ("fdc-yolo", {"hfm": "maybe"}, "on or off, not 'maybe'"),
        ("fdc-yolo", {"hfm-position": "c4"}, "one of input, c2, c3"),
        ("dfeld-yolo", {"stripe-width": "0"}, "whole number above 0"),
        ("dfeld-yolo", {"stripe-width": 2.5}, "whole number above 0"),
        ("dfeld-yolo", {"stripe-width": True}, "whole number above 0"),
    ],
)
def test_a_mistake_is_refused_with_what_would_be_valid(name, options, advice):
    with pytest.raises(FlawlensError, match=advice):
        build(name, 2, options)
