import pytest
import torch

from flawlens.models.counting import count


def test_yolo11n_has_its_published_size():
    counted = count("yolo11n")
    assert counted.parameters == 2_591_010 - 16  # the published count includes the fixed places of the 16 bins
    assert counted.gflops == pytest.approx(6.5, rel=0.03)


@pytest.mark.parametrize(
    ("name", "millions", "gflops"), [("dfeld-yolo", 2.05, 5.9), ("fdc-yolo", 2.68, 7.0), ("gsdd-net", 1.9, 5.9)]
)
def test_each_model_is_the_size_that_its_paper_gives(name, millions, gflops):
    counted = count(name)
    assert counted.parameters / 1e6 == pytest.approx(millions, rel=0.05)
    assert counted.gflops == pytest.approx(gflops, rel=0.10)


@pytest.mark.parametrize(
    ("name", "off", "millions"),
    [
        ("dfeld-yolo", "ghostsec3 c2cs", 2.41),
        ("dfeld-yolo", "dfeldown c2cs", 2.22),
        ("dfeld-yolo", "dfeldown ghostsec3", 2.60),
        ("dfeld-yolo", "se", 1.94),
        ("dfeld-yolo", "ghostsec3 c2cs context_gate scale_gate fusion_gate sampling_gate confidence_gate", 2.33),
        ("fdc-yolo", "dsas cdh", 2.59),
        ("fdc-yolo", "hfm cdh", 2.63),
        ("fdc-yolo", "hfm dsas", 2.63),
        ("gsdd-net", "csp_edlan c2tssa lqe", 2.1),
    ],
)
def test_each_part_is_the_size_that_its_ablation_gives(name, off, millions):
    counted = count(name, size=32, options=dict.fromkeys(off.split(), False))
    assert counted.parameters / 1e6 == pytest.approx(millions, abs=0.015)


@pytest.mark.parametrize(
    ("name", "part", "added"),
    [
        ("dfeld-yolo", "c2cs", 0.007),
        ("fdc-yolo", "hfm", 0.004),
        ("gsdd-net", "c2tssa", -0.018),
        ("gsdd-net", "lqe", 0.004),
    ],
)
def test_the_small_parts_are_present_at_the_size_that_their_page_gives(name, part, added):
    whole, without = count(name, size=32), count(name, size=32, options={part: False})
    assert (whole.parameters - without.parameters) / 1e6 == pytest.approx(added, abs=0.001)


def test_counting_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    count("yolo11n", size=32)
    assert torch.equal(torch.get_rng_state(), before)
