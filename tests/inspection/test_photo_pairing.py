from functools import cache
from itertools import combinations

import cv2
import numpy as np
import pytest

from flawlens.core.schemas.findings import Input, Position
from flawlens.inspection.association import photo_pairing
from flawlens.inspection.association.photo_pairing import SpotPhoto, pair_photos
from flawlens.inspection.association.photo_position import position_votes
from flawlens.inspection.association.registration import register, transform_points
from flawlens.media.decoding import read_image
from tests.scenes import filmed, surface
from tests.support import REAL_DATA, needs_real_data

WIDTH, HEIGHT = SIZE = 400, 280


def entry(path, north=None):
    """`north` is in metres."""
    return Input(path, "clear", position=None if north is None else Position(55 + north / 111_320, 12))


@cache
def tooth(number, visit, greased=False):
    """All teeth have the same edges and lamps. The faint marks are each tooth's own, and the noise is each photo's."""
    grey = np.full((HEIGHT, WIDTH), 90, np.float32)
    for x, y, side in np.random.default_rng(0).integers((0, 0, 8), (WIDTH, HEIGHT, 40), (40, 3)).tolist():
        grey[y : y + side, x : x + 2 * side] += side
    grey = cv2.GaussianBlur(grey, (0, 0), 2)
    marks = np.random.default_rng([1, number]).normal(0, 3, grey.shape)
    if greased:
        marks[80:], marks[:, 120:] = 0, 0
    grey += marks + np.random.default_rng([2, number, visit]).normal(0, 1, grey.shape)
    pixels = np.dstack([np.roll(grey, 3 * visit, axis=1).clip(0, 255).astype(np.uint8)] * 3)
    return SpotPhoto.of(entry(""), pixels)


def named(photos, pattern, first=1):
    return [each._replace(entry=entry(pattern.format(number))) for number, each in enumerate(photos, first)]


def paired(old, new):
    return sorted((pair.old, pair.new) for pair in pair_photos(old, new)[0])


@pytest.mark.parametrize("pattern", ["IMG_{:04}.jpg", "tooth {}.jpg"])
def test_look_alikes_are_told_apart_by_their_marks_and_those_left_over_stay_alone(pattern):
    old, new = [tooth(each, 0) for each in (0, 1, 2, 3)], [tooth(each, 1) for each in (2, 0, 1, 4)]
    assert register(old[3].keypoints, new[3].keypoints) is not None
    assert paired(named(old, pattern), named(new, pattern)) == [(0, 1), (1, 2), (2, 0)]
    assert paired(old[3:], new[3:]) == []


@pytest.mark.parametrize(("pattern", "pairs"), [("tooth {}.jpg", [(0, 0), (1, 1)]), ("DJI_{:04}.JPG", [])])
def test_a_position_decides_between_twins_and_a_running_number_does_not(pattern, pairs):
    old, new = ([tooth(0, visit) for visit in visits] for visits in ((0, 1), (2, 3)))
    assert paired(named(old, pattern), named(new, pattern)) == pairs


@pytest.mark.parametrize(("apart", "pairs"), [(400, [(0, 1), (1, 0)]), (12, [])])
def test_gps_decides_between_twins_only_if_they_are_far_apart(apart, pairs):
    old, new = (
        [tooth(0, visit)._replace(entry=entry("", north)) for visit, north in side]
        for side in (((0, 0), (1, apart)), ((2, apart + 3), (3, -3)))
    )
    assert paired(old, new) == pairs


def test_names_that_the_pixels_contradict_decide_nothing():
    old, new = [tooth(0, 0), tooth(0, 1), tooth(1, 0)], [tooth(1, 1), tooth(0, 2), tooth(0, 3)]
    assert paired(named(old, "gear {}.jpg"), named(new, "gear {}.jpg")) == [(2, 0)]


@pytest.mark.parametrize(("pattern", "count"), [("tooth {}.jpg", 4), ("IMG_{:04}.jpg", 3)])
def test_a_greased_tooth_is_paired_by_a_position_that_the_others_confirm(pattern, count):
    old, new = [tooth(each, 0) for each in range(4)], [tooth(each, 1, greased=each == 3) for each in range(4)]
    assert paired(named(old, pattern), named(new, pattern)) == [(each, each) for each in range(count)]


def test_overlapping_photos_pair_with_the_nearest_and_are_aligned():
    ground = surface(900, 400, np.random.default_rng(0))
    old, new = (
        [SpotPhoto.of(entry(""), each) for each in filmed(ground, [(x + off, 200, turn, 1) for x in places], SIZE)]
        for places, off, turn in (((250, 370, 490, 610), 0, 0), ((610, 490, 370, 250), 10, 4))
    )
    pairs, _ = pair_photos(old, new)
    assert sorted((pair.old, pair.new) for pair in pairs) == [(0, 3), (1, 2), (2, 1), (3, 0)]
    for pair in pairs:
        assert transform_points(np.array([210, 140]), pair.matrix) == pytest.approx((200, 140), abs=1)


def test_twins_of_two_sizes_are_rivals_and_no_neighbours():
    pixels = surface(800, 560, np.random.default_rng(0))
    photos = [SpotPhoto.of(entry(""), each) for each in (pixels, cv2.resize(pixels, (600, 420)))]
    assert paired(photos, photos) == []


def test_a_neighbour_that_overlaps_does_not_contradict_the_names():
    ground = surface(600, 400, np.random.default_rng(0))
    views = filmed(ground, [(x, 200, 0, 1) for x in (250, 250, 330)], SIZE)
    first, twin, neighbour = named([SpotPhoto.of(entry(""), each) for each in views], "bay {}.jpg")
    assert paired([first, twin, neighbour], [first, twin]) == [(0, 0), (1, 1)]


def test_blank_and_tiny_photos_have_no_partner_and_small_ones_do():
    shapes = (1, 1), (3, 900), (900, 30), (100, 100)
    photos = [SpotPhoto.of(entry(""), surface(*shape, np.random.default_rng(0))) for shape in shapes]
    photos.append(SpotPhoto.of(entry(""), np.full((HEIGHT, WIDTH, 3), 200, np.uint8)))
    assert paired(photos, photos) == [(3, 3)]


def test_the_work_grows_with_the_photos_and_not_with_their_pairs(monkeypatch):
    matched, match = [], photo_pairing.match_texture
    monkeypatch.setattr(photo_pairing, "match_texture", lambda *each: matched.append(1) or match(*each))
    photos = [SpotPhoto.of(entry(""), surface(120, 120, np.random.default_rng(seed))) for seed in range(50)]
    assert paired(photos, photos) == [(each, each) for each in range(50)]
    assert len(matched) <= 50 * (photo_pairing.SHORTLIST + photo_pairing.KEYPOINT_SHORTLIST)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("01_2008281100{n}7_{n}500_crop_2.jpg", "01_2009061928{n}3_{n}500_crop_1.jpg"),
        ("may tooth {n}.png", "2027 June Tooth {n}.jpg"),
        ("2026-05-03 11-0{n}-14 t{n}.jpg", "2027-06-04 09-1{n}-02 t{n}.jpg"),
        ("WTG{half}/blade{parity}/DJI_001{n}.JPG", "WTG{half}/blade{parity}/DJI_087{n}.JPG"),
        ("{n}7500.jpg", "{n}7500.jpg"),
    ],
)
def test_a_position_is_found_in_any_kind_of_path(old, new):
    sides = ([entry(each.format(n=n, half=n // 2, parity=n % 2)) for n in range(2, 6)] for each in (old, new))
    assert position_votes(*sides).tolist() == (2 * np.eye(4) - 1).tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        "DJI_00{}0.JPG",
        "DJI_20270105103000_000{}_W.JPG",
        "100CANON/IMG_00{}2.jpg",
        "DSC0001{}.jpg",
        "P101001{}.JPG",
        "line3_00001{}.png",
        "gear ({}).jpg",
        "photo-{}.jpg",
        "{}.jpg",
        "scan.tif#{}",
    ],
)
def test_a_running_number_is_no_position(pattern):
    photos = [entry(pattern.format(number)) for number in range(2, 6)]
    assert not position_votes(photos, photos).any()


@pytest.mark.parametrize("pattern", ["week{week}_tooth{n}.jpg", "week{week}_tooth{n}_side{side}.jpg"])
def test_a_spot_that_one_inspection_missed_does_not_make_the_week_a_position(pattern):
    old, new = (
        [entry(pattern.format(week=week, n=n, side=1 + n % 2)) for n, week in enumerate(weeks, 1)]
        for weeks in ((1, 2, 2), (3, 3, 3))
    )
    assert position_votes(old, new).tolist() == (2 * np.eye(3) - 1).tolist()


def test_two_positions_that_share_one_word_are_different():
    old, new = ([entry(f"{each}.jpg") for each in ("10_090", "20_180", last)] for last in ("30_315", "40_315"))
    assert position_votes(old, new).diagonal().tolist() == [1, 1, -1]


@needs_real_data
def test_real_screws_pair_rightly_though_each_date_lacks_a_spot():
    """benchmarks/pairing.py has all dates."""
    rng, dates = np.random.default_rng(0), []
    for date in "20083109", "20090703", "20090905":
        paths = rng.permutation(sorted(REAL_DATA.glob(f"screws/*/01_{date}*.jpg")))[1:]
        dates.append([SpotPhoto.of(entry(path.name), read_image(path)) for path in paths])
    for pattern, least in (None, 0.95), ("IMG_{:04}.jpg", 0.6):
        right = possible = 0
        for old, new in combinations(dates, 2):
            before, after = ([each.entry.path.split("_")[2] for each in side] for side in (old, new))
            pairs = paired(named(old, pattern), named(new, pattern)) if pattern else paired(old, new)
            assert all(before[row] == after[column] for row, column in pairs)
            right, possible = right + len(pairs), possible + len(set(before) & set(after))
        assert right >= least * possible
