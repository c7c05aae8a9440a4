import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from flawlens.evaluation.escape_reject_rates import gate_point
from flawlens.evaluation.metrics import score
from flawlens.runtime.prediction import Prediction
from flawlens.runtime.status import refused
from tests.support import make_card, make_found, make_sample, predicted

BOX = [[10, 10, 50, 50]]
DARK = Prediction(make_found([], []), 0, refused("The picture is black."))


def pictures(defective, good):
    """Each has one box of the given confidence. None is a picture that is refused."""
    samples = [make_sample(BOX)] * len(defective) + [make_sample([])] * len(good)
    return samples, [DARK if each is None else predicted([make_found(BOX, [each])])[0] for each in (*defective, *good)]


def counted(defective, good):
    return score(*pictures(defective, good), ["spot"], make_card(), "val").pictures


def test_a_refused_picture_is_stopped_whether_it_is_good_or_not():
    counts = counted([0.9, 0.2, None], [0.1, 0.6, None, None])
    assert (counts.defective_shown_clear, counts.clean_flagged, counts.not_wholly_assessed) == (1, 3, 3)
    assert (counts.curve[-1].escapes, counts.curve[-1].rejects) == pytest.approx((2 / 3, 2 / 4))


def test_the_auroc_is_mann_and_whitneys_and_the_curve_is_what_each_threshold_gives():
    rng = np.random.default_rng(0)
    defective, good = rng.integers(8, 64, 50) / 64, rng.integers(1, 32, 80) / 64  # with ties
    counts = counted(defective, good)
    assert counts.auroc == pytest.approx(mannwhitneyu(defective, good).statistic / (50 * 80))
    for point in counts.curve:
        expected = np.mean(defective < point.threshold), np.mean(good >= point.threshold)
        assert (point.escapes, point.rejects) == pytest.approx(expected)
    assert counted(defective, []).auroc is None


def test_each_share_is_met_on_other_pictures_and_its_price_is_counted():
    rng = np.random.default_rng(0)
    given = pictures(rng.uniform(0.2, 1, 3000), rng.uniform(0, 0.5, 3000))
    strict, lenient = gate_point(*given, 0.05, None), gate_point(*given, None, 0.02)
    assert (strict.threshold, lenient.threshold) == pytest.approx((0.24, 0.49), abs=0.01)
    assert strict.defective_passed.share == pytest.approx(0.05, abs=0.005)
    assert strict.clean_rejected.low < 1 - strict.threshold / 0.5 < strict.clean_rejected.high
    assert lenient.clean_rejected.share == pytest.approx(0.02, abs=0.003)
    assert strict.notes == lenient.notes == []


def test_the_rates_are_of_pictures_that_the_threshold_was_not_fitted_to():
    point = gate_point(*pictures([0.25, *[0.75] * 19], [0.1]), 0.01, None)
    assert (point.threshold, point.defective_passed.count, point.enough_pictures) == (0.25, 1, False)
    assert "20 defective pictures are too few" in point.notes[0] and "at least 99" in point.notes[0]


@pytest.mark.parametrize(
    ("defective", "good", "shares", "threshold", "note"),
    [
        ([0.001] * 2 + [0.5] * 18, [0.005], (0.05, None), 0.01, "2 of 20 defective"),
        ([0.9], [None] * 4 + [0.25] * 46, (None, 0.02), 0.251, "4 of 50 good"),
        ([0.2, 0.2, 0.9], [0.25] * 49, (None, 0.02), 0.251, "never say clear"),
    ],
)
def test_what_no_threshold_gives_is_unreachable(defective, good, shares, threshold, note):
    point = gate_point(*pictures(defective, good), *shares)
    assert (point.reachable, point.threshold) == (False, threshold)
    assert note in point.notes[0]
