import json

import numpy as np
import onnx
import pytest
from scipy.stats import binomtest

import flawlens
from flawlens.evaluation.operating_point import operating_point, rate
from flawlens.workflows.load import find_model
from tests.support import make_found, make_sample, predicted, run_flawlens

BOX = [[10, 10, 50, 50]]


def point(defects, clean, max_miss):
    """One class. Each picture has one box of the given confidence, on its defect if it has one."""
    samples = [make_sample(BOX)] * len(defects) + [make_sample([])] * len(clean)
    found = [make_found(BOX, [each]) for each in (*defects, *clean)]
    return operating_point(samples, predicted(found), ["a", "b"], np.array([0.3, 0.3]), max_miss)


@pytest.mark.parametrize(("count", "total"), [(0, 10), (3, 59), (71, 71)])
def test_intervals_are_wilsons(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert (rate(count, total).low, rate(count, total).high) == pytest.approx(tuple(expected), abs=1e-4)


def test_the_threshold_meets_the_target_and_its_price_is_counted():
    rng = np.random.default_rng(0)
    result = point(rng.uniform(0.2, 1, 2000), rng.uniform(0, 0.48, 1000), 0.05)
    assert result.classes[0].threshold == pytest.approx(0.24, abs=0.01)
    assert result.missed.share == pytest.approx(0.05, abs=0.005) and result.missed.total == 2000
    assert result.clean_rejected.low < 0.5 < result.clean_rejected.high
    assert (result.classes[1].threshold, result.classes[1].reachable) == (0.3, None)


def test_the_rates_are_of_pictures_that_the_threshold_was_not_fitted_to():
    result = point([0.25, *[0.75] * 19], [], 0.0)
    assert (result.classes[0].threshold, result.missed.count) == (0.25, 1)
    assert result.clean_rejected is None and "no clean images" in result.notes[-1]


def test_what_no_threshold_finds_is_unreachable():
    result = point([0.001] * 2 + [0.5] * 18, [0.1], 0.05)
    assert (result.classes[0].reachable, result.classes[0].threshold) == (False, 0.5)
    assert "unreachable" in result.notes[0] and "2 of 20" in result.notes[0]


def test_a_copy_of_the_model_has_the_thresholds_and_nothing_else_changed(drawn_data, tmp_path):
    copy, base = tmp_path / "new" / "strict.onnx", "import sys; sys.modules['torch'] = sys.modules['onnx'] = None"
    arguments = "evaluate", drawn_data, "--model", "steel", "--max-miss", "0.2"
    done = run_flawlens(*arguments, "--write-model", copy, "--json", prelude=base)
    thresholds = {each["name"]: each["threshold"] for each in json.loads(done.stdout)["operating_point"]["classes"]}
    assert flawlens.load(copy).card.thresholds == thresholds != flawlens.load("steel").card.thresholds
    onnx.checker.check_model(str(copy))
    assert onnx.load(copy).graph == onnx.load(find_model("steel")).graph
    assert "Clean parts rejected: " in run_flawlens(*arguments).stdout
    for options, cause in ({"max_miss": 5}, "0.05 for 5"), ({"max_miss": 0.1, "write_model": copy}, "already there"):
        with pytest.raises(flawlens.FlawlensError, match=cause):
            flawlens.evaluate(drawn_data, "steel", **options)
