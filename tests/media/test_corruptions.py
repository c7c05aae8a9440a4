import numpy as np
import pytest

from flawlens.core.errors import FlawlensError
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.corruptions import CONDITIONS, conditions_named, corrupt, corrupt_randomly


@pytest.mark.parametrize("name", CONDITIONS)
def test_each_grade_corrupts_more_and_the_picture_stays_grey_and_unchanged(name):
    pixels = draw_plate(["scratches", "patches"], 1, columns=2).pixels
    before = pixels.copy()
    corrupted = [corrupt(pixels, name, grade, np.random.default_rng(0)) for grade in range(4)]
    errors = [np.square(each - before.astype(float)).mean() for each in corrupted]
    assert errors == sorted(set(errors)) and errors[0] < errors[1] / 2
    assert all(
        each.shape == pixels.shape and each.dtype == np.uint8 and not np.ptp(each, axis=2).any() for each in corrupted
    )
    assert np.array_equal(pixels, before)


@pytest.mark.parametrize(("side", "length"), [(201, 7), (1281, 14)])
def test_motion_spreads_a_point_evenly_about_its_place_and_further_in_a_large_photo(side, length):
    pixels = np.zeros((side, side, 3), np.uint8)
    pixels[side // 2, side // 2] = 255
    smear = corrupt(pixels, "motion-blur", 2, np.random.default_rng(3))[..., 0]
    places = np.argwhere(smear) - side // 2
    assert not places.sum(axis=0).any() and smear.sum() == pytest.approx(255, abs=10)
    assert np.sqrt(12 * np.average(np.square(places).sum(axis=1), weights=smear[smear > 0])) == pytest.approx(
        length, rel=0.1
    )


def test_a_crop_is_blurred_as_its_photo_would_be():
    photo = np.random.default_rng(0).integers(0, 256, (200, 1920, 3), np.uint8)
    whole, crop = (corrupt(each, "defocus", 1, None, 1920) for each in (photo, photo[:, :200]))
    assert np.array_equal(whole, corrupt(photo, "defocus", 1, None))
    assert np.array_equal(whole[:, :150], crop[:, :150])


def test_a_stop_doubles_the_light():
    grey = np.full((64, 64, 3), 100, np.uint8)
    for name, grade, light in ("over-exposure", 1, 2), ("low-light", 1, 1 / 4):
        assert (corrupt(grey, name, grade, np.random.default_rng(0)).mean() / 100) ** 2.2 == pytest.approx(
            light, rel=0.02
        )


def test_hardening_leaves_half_of_the_samples_alone():
    pixels, rng = np.full((8, 8, 3), 100, np.uint8), np.random.default_rng(0)
    assert 80 < sum(corrupt_randomly(pixels, ["low-light"], "severe", rng) is pixels for _ in range(200)) < 120


def test_conditions_by_name_and_by_group():
    assert conditions_named(["JPEG, Motion_blur", "blur"]) == ("motion-blur", "defocus", "jpeg")
    assert conditions_named("all") == tuple(CONDITIONS)
    with pytest.raises(FlawlensError, match=r"'fog'.*defocus"):
        conditions_named(["fog"])
