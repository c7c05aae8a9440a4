import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Spread
from flawlens.runtime.merge import merge_tiles
from flawlens.runtime.model import Model
from flawlens.runtime.nms import apply_thresholds, nms
from flawlens.runtime.scales import auto_scales
from flawlens.runtime.tiling import TileResult
from tests.support import BlobEngine, make_card, make_found


def picture(width, height, boxes):
    pixels = np.zeros((height, width, 3), np.uint8)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 255
    return pixels


def assert_finds(found, boxes, within):
    assert len(found) == len(boxes)
    for box in boxes:
        assert np.abs(found.xyxy - box).max(axis=1).min() <= within


@pytest.mark.parametrize(("width", "height"), [(128, 128), (180, 70), (50, 90)])
def test_boxes_come_back_in_source_pixels_from_one_pass(width, height):
    engine, box = BlobEngine(make_card()), [10, 20, 40, 60]
    assert_finds(Model(engine)(picture(width, height, [box])), [box], within=1.5)
    [shape] = engine.shapes
    assert max(shape) == 128
    assert min(shape) % 32 == 0


def test_a_fixed_input_is_padded_square():
    engine = BlobEngine(make_card(fixed_input=True))
    Model(engine)(picture(128, 40, []))
    assert engine.shapes == [(128, 128)]


def test_a_small_defect_in_a_large_photo_needs_the_tiles():
    detector, box = Model(BlobEngine(make_card())), [1000, 700, 1006, 706]
    pixels = picture(2000, 1000, [box])
    assert_finds(detector(pixels), [box], within=0.01)
    assert_finds(detector(pixels, tile=64), [box], within=0.6)
    assert len(detector(pixels, tile="off")) == 0


@given(st.integers(0, 2**32 - 1), st.integers(300, 900), st.integers(100, 700))
def test_each_defect_is_found_once_wherever_the_seams_fall(seed, width, height):
    rng, boxes = np.random.default_rng(seed), []
    for left in range(0, width - 99, 100):
        for top in range(0, height - 99, 100):
            corner = np.array([left, top]) + rng.integers(0, 30, 2)
            boxes.append([*corner, *(corner + rng.integers(5, 50, 2))])
    found = Model(BlobEngine(make_card()))(picture(width, height, boxes))
    assert_finds(found, boxes, within=8)


def test_a_long_crack_is_one_finding_and_near_pits_stay_two():
    boxes = [[20, 100, 1150, 104], [500, 300, 508, 308], [512, 300, 520, 308]]
    detector = Model(BlobEngine(make_card(whole_pictures=False, crop_scale=1, picture_size=Spread(1200, 1200, 1200))))
    assert_finds(detector(picture(1200, 400, boxes)), boxes, within=0.01)


def test_there_is_no_cap_on_detections():
    boxes = [[x, y, x + 4, y + 4] for x in range(0, 320, 8) for y in range(0, 320, 8)]
    detector = Model(BlobEngine(make_card(input_size=320, picture_size=Spread(320, 320, 320))))
    assert len(detector(picture(320, 320, boxes))) == 1600


def test_scales_run_from_the_whole_picture_to_that_of_training():
    scales = auto_scales(make_card(picture_size=Spread(256, 256, 256)), 5000, None)
    assert (scales[0], scales[-1]) == pytest.approx((128 / 5000, 0.5))
    assert max(np.divide(scales[1:], scales[:-1])) <= 2.5
    cropped = {"crop_scale": 0.6, "picture_size": Spread(1000, 1000, 1000)}
    assert auto_scales(make_card(whole_pictures=False, **cropped), 1000, None) == [0.6]
    assert auto_scales(make_card(**cropped), 1000, None) == [0.128, 0.6]


@pytest.mark.parametrize("options", [{"threshold": 30}, {"threshold": float("nan")}, {"tile": "8"}, {"tile": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(FlawlensError, match="must be"):
        Model(BlobEngine(make_card()))(picture(64, 64, []), **options)


def test_suppression_is_by_class_and_only_strong_boxes_vote():
    boxes = [[0, 0, 100, 100], [0, 0, 100, 112], [0, 0, 130, 100], [0, 0, 100, 100]]
    kept = nms(make_found(boxes, [0.8, 0.4, 0.07, 0.3], [0, 0, 0, 1]))
    assert kept.class_id.tolist() == [0, 1]
    assert kept.xyxy == pytest.approx(np.array([[0, 0, 100, 104], [0, 0, 100, 100]]))


@pytest.mark.parametrize(
    ("end", "confidence", "expected"),
    [
        (100, 0.6, [[50, 40, 170, 50]]),
        (92, 0.6, [[50, 40, 170, 50]]),  # the best piece stops short of the seam
        (100, 0.05, [[50, 40, 100, 50], [80, 40, 170, 50]]),
    ],
)
def test_a_strong_piece_extends_a_finding_and_a_weak_one_stands_alone(end, confidence, expected):
    tiles = [
        TileResult(np.array([0, 0, 100, 100.0]), 1, make_found([[50, 40, end, 50]], [0.9])),
        TileResult(np.array([80, 0, 180, 100.0]), 1, make_found([[80, 40, 170, 50]], [confidence])),
    ]
    assert merge_tiles(tiles).xyxy.tolist() == expected


@pytest.mark.parametrize(("piece", "expected"), [([80, 20, 95, 80], [0]), ([80, 40, 90, 50], [0, 1])])
def test_a_weak_cut_piece_is_no_finding_of_another_class_but_a_small_defect_on_it_is(piece, expected):
    tiles = [
        TileResult(np.array([0, 0, 100, 100.0]), 1, make_found([[30, 20, 93, 80]], [0.9])),
        TileResult(np.array([80, 0, 180, 100.0]), 1, make_found([piece], [0.2], [1])),
    ]
    assert merge_tiles(tiles).class_id.tolist() == expected


def test_detections_can_be_taken_one_by_one():
    assert [len(each) for each in make_found([[0, 0, 1, 1]] * 2, [0.5, 0.4])] == [1, 1]


def test_a_box_is_reported_under_one_class_and_never_lost_to_an_unreported_one():
    found = make_found([[0, 0, 100, 100], [0, 0, 100, 98], [0, 0, 100, 60]], [0.3, 0.4, 0.2], [0, 1, 0])
    assert apply_thresholds(found, np.array([0.1, 0.1])).confidence == pytest.approx([0.4, 0.2])
    assert apply_thresholds(found, np.array([0.1, 0.5])).confidence == pytest.approx([0.3, 0.2])


def test_a_weak_box_that_the_vote_moves_onto_a_strong_one_is_no_second_finding():
    found = make_found([[0, 0, 100, 100], [0, 0, 100, 80], [0, 0, 100, 45]], [0.9, 0.8, 0.1])
    assert nms(found).confidence == pytest.approx([0.9])


def test_results_can_be_joined_like_any_detections():
    result = Model(BlobEngine(make_card()))(picture(128, 128, [[10, 20, 40, 60]]))
    assert (len(result.concatenate([result, result])), len(result.none(result.names))) == (2, 0)
