from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flawlens.evaluation.bootstrap import draw_weights, resample_scores
from flawlens.evaluation.differences import difference, paired_differences
from flawlens.evaluation.metrics import score, score_patches
from tests.evaluation.test_metrics import LEFT, A, random_case
from tests.support import make_card, make_found, make_sample, predicted


def numbered(samples):
    return [replace(each, path=Path(f"{number}.png")) for number, each in enumerate(samples)]


@pytest.mark.parametrize("resample", [0, 1, 1000])  # 0 is the set as it is
def test_the_ap_of_a_resample_is_that_of_an_evaluation_of_its_pictures(resample):
    samples, found = random_case(resample)
    samples = numbered(replace(each, ignored=[LEFT] * (number % 2)) for number, each in enumerate(samples))
    found[3] = found[3][:0]
    classes, card = list("abcd"), make_card(classes=list("abcd"))
    scores = resample_scores(samples, predicted(found), classes, card)
    drawn = np.repeat(range(len(samples)), draw_weights(len(samples))[resample])
    whole = score([samples[i] for i in drawn], predicted([found[i] for i in drawn]), classes, card, "val")
    expected = {"map50": whole.map50, "map50_95": whole.map50_95}
    expected |= {f"ap50:{each.name}": each.ap50 for each in whole.classes[:3]}  # d has no labels
    assert {key: each.values[resample] for key, each in scores.items()} == pytest.approx(expected, abs=1e-9)


def test_patches_of_one_photo_are_drawn_together():
    """One model is right on all ten patches of five photos, and the other on those of three other photos."""
    card = make_card(classes=["a"], task="patch_class")
    places = [(photo, patch, int(patch < 3)) for photo in range(8) for patch in range(10)]
    samples = [
        replace(make_sample([A] * bad, [0] * bad), path=Path(f"{bad}/{photo:05}-x@{patch},0,9x9.png"))
        for photo, patch, bad in places
    ]
    says = [[int(bad == ((photo < 5) == first)) for photo, _, bad in places] for first in (True, False)]
    runs = [predicted([make_found([A] * n, [0.9] * n, [0] * n, "a") for n in each]) for each in says]

    def compared(groups):
        return paired_differences(*([resample_scores(samples, run, ["a"], card, groups)] for run in runs))

    ours, theirs = (score_patches(samples, run, ["a"], card, "val") for run in runs)
    for key, each in compared(None).items():
        assert each.mean == pytest.approx(getattr(ours, key) - getattr(theirs, key)) == 0.25
        assert (each.verdict, each.covers_seeds) == ("no clear difference", False)
    assert compared(range(80))["accuracy"].verdict == "better"
    assert compared([photo % 5 for photo, _, _ in places])["accuracy"].low is None


@pytest.mark.parametrize("task", ["boxes", "patch_class"])
def test_groups_that_hold_few_of_the_labels_hardly_count(task):
    sizes = [20] * 4 + [1] * 10
    samples = numbered([make_sample([A])] * sum(sizes))
    run, card = predicted([make_found([A], [0.9], names="a")] * len(samples)), make_card(classes=["a"], task=task)
    scores = resample_scores(samples, run, ["a"], card, np.repeat(range(len(sizes)), sizes))
    assert {each.groups for each in scores.values()} == {5}  # 90 x 90 / (4 x 400 + 10)


def simulated(rng, weights, seeds, by_seed, by_picture, by_luck, gain=0.02):
    """Two models' mean scores over pictures of very unequal difficulty. The first is better by `gain`."""
    pictures = weights.shape[1]
    difficulty = rng.normal(0.5, 0.3, pictures)
    sides = [
        difficulty
        + rng.normal(mean, spread, (seeds, 1))
        + rng.normal(0, by_picture, pictures)
        + rng.normal(0, by_luck, (seeds, pictures))
        for mean, spread in zip((gain, 0), by_seed, strict=True)
    ]
    return difference(*(side @ weights.T / pictures for side in sides), pictures)


@pytest.mark.parametrize(
    ("pictures", "seeds", "by_seed", "by_picture", "by_luck"),
    [
        (100, 3, (0.02, 0.02), 0.01, 0.01),
        (100, 3, (0.03, 0.01), 0.01, 0.01),
        (100, 3, (0.01, 0.01), 0.05, 0.1),
        (100, 3, (0, 0), 0.02, 0.2),
        (8, 3, (0.002, 0.002), 0.1, 0.02),
        (100, 1, (0, 0), 0.1, 0.1),
    ],
)
def test_the_interval_covers_the_true_difference_in_95_percent_of_studies(
    pictures, seeds, by_seed, by_picture, by_luck
):
    rng, weights = np.random.default_rng(0), draw_weights(pictures)[:301].astype(float)
    studies = [simulated(rng, weights, seeds, by_seed, by_picture, by_luck) for _ in range(600)]
    rate = np.mean([each.low <= 0.02 <= each.high for each in studies])
    assert 0.925 <= rate <= 0.995  # 600 studies measure it to 0.009
    assert all(each.covers_seeds == (seeds > 1) for each in studies)


@pytest.mark.parametrize(("gain", "verdict"), [(0.02, "better"), (-0.02, "worse")])
def test_pairing_shows_a_gain_that_is_smaller_than_the_error_of_either_score(gain, verdict):
    found = simulated(np.random.default_rng(0), draw_weights(100), 3, (0.002, 0.002), 0.01, 0.01, gain)
    assert found.verdict == verdict


def test_equal_runs_show_no_difference():
    found = difference(np.zeros((3, 11)), np.zeros((3, 11)), 50)
    assert (found.low, found.high, found.verdict) == (0, 0, "no clear difference")
