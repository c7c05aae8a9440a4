import numpy as np
import pytest

from flawlens.inspection.association.pixel_change import looks_the_same
from tests.scenes import surface

ONE_PIXEL_OFF = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1.0]])


def taken_again(pixels):
    """With another exposure, and with noise."""
    return (1.1 * pixels + np.random.default_rng(1).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("place", "darker", "same"),
    [
        pytest.param(np.s_[:], 0, True, id="nothing"),
        pytest.param(np.s_[100:180, 200], 30, False, id="a hairline crack"),
        pytest.param(np.s_[100:180, 200], 12, False, id="a faint one"),
        pytest.param(np.s_[140:142, 200:202], 15, False, id="a faint pit"),
        pytest.param(np.s_[90:190, 150:250], 6, False, id="a stain that fills the box"),
        pytest.param(np.s_[194:230, 200], 60, False, id="a crack that has grown out of the box"),
    ],
)
def test_a_faint_defect_is_a_change_and_noise_and_exposure_are_none(place, darker, same):
    before = surface(400, 280, np.random.default_rng(0))
    after = before.astype(float)
    after[place] -= darker
    assert looks_the_same(taken_again(after), (150, 90, 250, 190), before, ONE_PIXEL_OFF) == same


def test_what_lies_beyond_the_other_photos_edge_is_no_change():
    whole = surface(400, 280, np.random.default_rng(0))
    assert looks_the_same(taken_again(whole), (150, 90, 250, 190), whole[:, :255], ONE_PIXEL_OFF)
