"""Small pictures, black bars and small regions."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.core.model_card import Spread
from flawlens.core.ood_statistics import Gaussian, OodStatistics
from flawlens.runtime.black_bars import within_bars
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.model import Model
from tests.scenes import RED, TrueBoxes, surface
from tests.support import BlobEngine, make_card

ON_CROPS = {"whole_pictures": False, "crop_scale": 0.5, "picture_size": Spread(600, 600, 600)}


def textured(width, height):
    return surface(width, height, np.random.default_rng(0)) // 2 + 40


def framed(pixels, rows, columns, grey=0):
    return np.pad(pixels, [rows, columns, (0, 0)], constant_values=grey)


@pytest.mark.parametrize("share", [1, 0.7, 0.5, 0.4])
def test_a_shrunk_picture_is_seen_at_the_scale_of_training(share):
    pixels = textured(600, 300)
    pixels[100:110, 200:210] = 255  # five input pixels, of which the engine needs three
    found = Model(BlobEngine(make_card(**ON_CROPS)))(cv2.resize(pixels, None, fx=share, fy=share))
    assert (found.status, len(found)) == ("findings", 1)
    assert found.xyxy[0] == pytest.approx(share * np.array([200, 100, 210, 110]), abs=2)


@pytest.mark.parametrize(
    ("size", "options", "cause"),
    [((150, 100), {}, "too small"), ((600, 300), {"tile": "off"}, "2.3 times smaller")],
)
def test_what_cannot_be_seen_at_that_scale_is_found_or_refused(size, options, cause):
    detector, pixels = Model(BlobEngine(make_card(**ON_CROPS))), textured(*size)
    nothing = detector(pixels, **options)
    assert (nothing.status, cause in nothing.reason) == ("not_assessable", True)
    pixels[20:60, 20:60] = 255
    assert detector(pixels, **options).status == "findings"


def test_with_its_scale_a_small_picture_may_be_clear():
    detector = Model(BlobEngine(make_card(**ON_CROPS, mm_per_px=0.1)))
    assert detector(textured(150, 100), mm_per_px=0.1).status == "clear"


@given(st.sampled_from([0, 3, 40, 121]), st.sampled_from([0, 5, 64, 203]), st.sampled_from([0, 16]), st.booleans())
def test_bars_are_left_out_and_boxes_stay_in_place(rows, columns, grey, compressed):
    pixels = textured(128, 96)
    pixels[30:50, 60:90] = RED
    pixels = framed(pixels, (rows, rows), (columns, columns), grey)
    if compressed:
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels)[1], cv2.IMREAD_COLOR)
    assert within_bars(pixels) == (columns, rows, columns + 128, rows + 96)
    found = Model(TrueBoxes(128))(pixels)
    assert found.status == "findings"
    assert found.xyxy.ravel() == pytest.approx([columns + 60, rows + 30, columns + 90, rows + 50], abs=1.5)


def test_darkness_that_may_hide_a_defect_is_no_bar():
    pixels = textured(600, 300)
    shadowed, round_part = pixels.copy(), cv2.circle(np.zeros_like(pixels), (300, 150), 140, (200, 200, 200), -1)
    shadowed[:, :200] //= 8
    shadowed[:, -200:] //= 8
    for each in shadowed, round_part, framed(pixels, (0, 300), (0, 0)), framed(pixels, (4, 300), (0, 0)), 0 * pixels:
        assert within_bars(each) == (0, 0, each.shape[1], each.shape[0])


def test_a_small_region_is_seen_with_its_surroundings_and_judged_alone():
    engine, pixels = BlobEngine(make_card(**ON_CROPS)), textured(600, 300)
    pixels[100:120, 200:220] = pixels[100:120, 260:280] = 255
    pixels[200:260, 400:460] = 0
    found = Model(engine)(pixels, roi=(190, 90, 230, 130))
    assert (engine.shapes, found.xyxy.tolist()) == ([(128, 128)], [[200, 100, 220, 120]])
    beside = Model(engine)(pixels, roi=(200, 150, 240, 190))
    assert (beside.status, beside.score) == ("clear", 0)
    assert Model(engine)(pixels, roi=(405, 205, 455, 255)).status == "not_assessable"


def test_a_long_defect_across_a_narrow_region_is_found():
    pixels = textured(600, 300)
    pixels[20:280, 300:310] = 255
    found = Model(BlobEngine(make_card(**ON_CROPS)))(pixels, roi=(0, 140, 600, 156))
    assert found.xyxy.tolist() == [[300, 140, 310, 156]]


def test_bars_over_most_of_a_part_are_not_clear():
    detector = Model(BlobEngine(make_card(**ON_CROPS)))
    added, painted = (detector(framed(textured(width, 300), (0, 0), (170, 170))) for width in (600, 260))
    assert (added.status, "bars" in added.reason) == ("clear", True)
    assert (painted.status, "may hide" in painted.reason) == ("not_assessable", True)


def test_a_bright_defect_in_a_thin_dark_margin_is_not_cut_off_as_a_bar():
    pixels = framed(textured(128, 96), (14, 14), (0, 0))
    pixels[4:10, 60:66] = 255
    assert Model(BlobEngine(make_card()))(pixels).xyxy.tolist() == [[60, 4, 66, 10]]


@pytest.mark.parametrize(("threshold", "status", "count"), [(None, "clear", 0), (0.1, "not_assessable", 1)])
def test_a_later_view_does_not_clear_what_a_failed_one_found_at_the_given_threshold(threshold, status, count):
    class OnlyWithSurroundings(BlobEngine):
        """The region's surroundings are unfamiliar, and only with them does it see a faint defect."""

        def __call__(self, pixels):
            wide = float(pixels.shape[2] > 64)
            boxes, scores = np.float32([[[50, 50, 70, 70]]]), np.float32([[[0.2 * wide]]])
            return Outputs(boxes, scores, np.float32([[9 * wide]]))

    usual = Gaussian(np.float32([0]).tobytes(), np.float32([1]).tobytes())
    model = Model(OnlyWithSurroundings(make_card(**ON_CROPS, ood=OodStatistics(usual, None, 0))))
    found = model(textured(600, 300), threshold, roi=(260, 110, 340, 190))
    assert (found.status, len(found)) == (status, count)
