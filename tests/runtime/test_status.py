import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Spread
from flawlens.datasets.synthetic import draw_plate
from flawlens.runtime.model import Model
from flawlens.runtime.quality import TileQuality
from flawlens.runtime.roi import Region
from flawlens.runtime.scales import auto_scales
from flawlens.runtime.status import coverage_of
from flawlens.runtime.tiling import TileResult
from tests.scenes import RED, TrueBoxes, scatter, surface
from tests.support import make_card, make_found


def assess(pixels, mm_per_px=None, card=None, **settings):
    return Model(TrueBoxes(128, **card or {}))(pixels, mm_per_px=mm_per_px, **settings)


@given(st.integers(0, 2**32 - 1), st.sampled_from([(1300, 900), (3000, 111), (115, 2000), (500, 500)]))
def test_each_defect_on_a_canvas_is_one_finding(seed, size):
    rng = np.random.default_rng(seed)
    pixels = surface(*size, rng)
    boxes = scatter(pixels, rng)
    seen = assess(pixels)
    assert len(seen) == len(boxes)
    assert all(np.abs(seen.xyxy - box).max(axis=1).min() <= 1 for box in boxes)
    assert seen.status == ("findings" if boxes else "clear")


@pytest.mark.parametrize("end", [(1900, 700), (1900, 130), (900, 900), (300, 950)])
def test_across_the_levels_a_long_crack_is_one_and_near_pits_stay_two(end):
    pixels = surface(2000, 1200, np.random.default_rng(0))
    cv2.line(pixels, (100, 100), end, RED, 5)
    pixels[1000:1030, 500:530] = pixels[1000:1030, 533:563] = RED
    widths = np.ptp(assess(pixels).xyxy[:, ::2], axis=1)
    assert sorted(widths) == pytest.approx([30, 30, end[0] - 94], abs=3)


@pytest.mark.parametrize(("grey", "fault"), [(3, "black"), (255, "blown out")])
def test_an_unlit_part_makes_a_photo_partial_and_its_findings_doubtful(grey, fault):
    pixels = surface(900, 300, np.random.default_rng(0))
    pixels[:, 600:] = grey
    pixels[100:106, 100:106] = pixels[100:104, 850:854] = RED
    seen = assess(pixels, card={"whole_pictures": False, "crop_scale": 1.0}, tile=128)
    assert (seen.status, len(seen)) == ("partial", 2)
    assert fault in seen.reason and all(left >= 600 for left, *_ in seen.quality.gaps)
    assert dict(zip(seen.xyxy[:, 0].round(), seen.doubtful, strict=True)) == {100: False, 850: True}


def level(scale, *verdicts):
    width = 1000 / len(verdicts)
    windows = [np.array([index * width, 0, (index + 1) * width, 100]) for index in range(len(verdicts))]
    return [TileResult(window, scale, make_found([], []), each) for window, each in zip(windows, verdicts, strict=True)]


GOOD, NEAR, STRANGE, SKY = (
    TileQuality(None, 0.5),
    TileQuality("unfamiliar", 1.1),
    TileQuality("unfamiliar", 3),
    TileQuality("plain", 3),
)


@pytest.mark.parametrize(
    ("coarse", "fine", "assessable", "gaps"),
    [
        (GOOD, [GOOD, SKY, SKY, SKY, SKY], True, 0),
        (STRANGE, [GOOD, GOOD, SKY, SKY], True, 2),  # nothing vouches for the plain tiles
        (GOOD, [GOOD, GOOD, GOOD, STRANGE], True, 1),
        (STRANGE, [GOOD, GOOD, GOOD, NEAR], True, 0),
        (GOOD, [STRANGE] * 4, True, 0),  # the model's scale is the coarse one
        (STRANGE, [GOOD, STRANGE, STRANGE, STRANGE], False, 1),
        (STRANGE, [TileQuality(None, 0.95)] * 4, False, 1),
    ],
)
def test_which_tiles_are_gaps(coarse, fine, assessable, gaps):
    coverage = coverage_of([*level(0.25, coarse), *level(1, *fine)], make_card())
    assert (bool(coverage.valid), len(coverage.gaps)) == (assessable, gaps)


def test_a_trained_model_knows_its_own_pictures_from_others_and_from_blurred_ones(trained):
    judge, plate = flawlens.load(trained), draw_plate(["patches"], 1).pixels
    assert judge(plate).status == "findings" and not judge(plate).doubtful.any()
    checks = np.dstack([(np.indices((200, 200)) // 20).sum(0) % 2 * 150 + 50] * 3).astype(np.uint8)
    assert (judge(checks).status, "unfamiliar" in judge(checks).reason) == ("not_assessable", True)
    blurred = flawlens.load("steel")(cv2.GaussianBlur(plate, (0, 0), 5), threshold=0.02)
    assert (blurred.status, "blurred" in blurred.reason) == ("not_assessable", True)
    assert len(blurred) and blurred.doubtful.all()


def test_a_smeared_picture_is_not_clear_but_its_findings_count(trained):
    detector = flawlens.load(trained)
    good, patched = (draw_plate(defects, 1).pixels for defects in ([], ["patches"]))
    assert detector(good).status == "clear"
    assert detector(cv2.blur(good, (15, 1))).status == "not_assessable"
    assert len(detector(cv2.blur(patched, (15, 1)))) > 0


def test_with_both_scales_known_there_is_one_level():
    card = make_card(mm_per_px=0.5, picture_size=Spread(256, 256, 256))
    assert auto_scales(card, 5000, 0.25) == [0.25]
    assert len(auto_scales(card, 5000, None)) == len(auto_scales(make_card(), 2500, 0.25)) > 1
    coarse = assess(surface(100, 100, np.random.default_rng(0)), 5.0, {"mm_per_px": 0.5})
    assert (coarse.status, "too coarse" in coarse.reason) == ("not_assessable", True)


@pytest.mark.parametrize("roi", ["300,0,600,300", "50%, 0, 100%, 100%", (300, 0, 9000, 9000)])
def test_a_region_leaves_out_the_background(roi):
    pixels = surface(600, 300, np.random.default_rng(0))
    pixels[:, :300] = 0
    pixels[100:120, 100:120] = pixels[100:120, 400:420] = RED
    seen = assess(pixels, roi=roi)
    assert (seen.status, seen.xyxy.round().tolist()) == ("findings", [[400, 100, 420, 120]])
    assert assess(pixels, roi="700,0,800,100").status == "not_assessable"


@pytest.mark.parametrize(
    "roi", ["1,2,3", "0,0,1,1", "0.1,0.1,0.9,0.9", "10%,10,90%,90", "50,0,10,10", "0,0,inf,9", "0%,0%,120%,9%"]
)
def test_an_unclear_region_is_refused(roi):
    with pytest.raises(FlawlensError, match="LEFT,TOP,RIGHT,BOTTOM"):
        Region.parse(roi)
