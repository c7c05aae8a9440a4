import pytest

from flawlens.core.errors import FlawlensError
from flawlens.training.input_size_choice import choose_layout
from tests.support import make_sample


@pytest.mark.parametrize(
    ("picture", "defects", "expected"),
    [
        (200, [50], (224, True, None)),
        (4000, [200], (320, True, None)),
        (640, [300, 300, 300, 300, 300, 12], (640, True, None)),  # the smallest class decides
        (4000, [32], (224, False, 0.5)),
        (4000, [3000, 32], (640, True, 0.5)),
    ],
)
def test_the_input_keeps_defects_visible(picture, defects, expected):
    boxes, class_id = [[0, 0, side, side] for side in defects], [side < 100 for side in defects]
    layout = choose_layout([make_sample(boxes, class_id, size=(picture, picture * 3 // 4))])
    assert (layout.input_size, layout.whole_pictures, layout.crop_scale) == expected


def test_a_given_input_size_is_kept_if_the_network_can_take_it():
    samples = [make_sample([[0, 0, 50, 50]])]
    assert choose_layout(samples, 320).input_size == 320
    with pytest.raises(FlawlensError, match="multiple of 32"):
        choose_layout(samples, 300)
