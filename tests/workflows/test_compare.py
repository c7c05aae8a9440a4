import json
import re

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import read_inspection
from flawlens.core.schemas.review import Draw, Finish, Reject, Undo
from flawlens.datasets.formats import read_dataset
from flawlens.runtime.model import Model
from tests.reviews import decide
from tests.scenes import RED, TrueBoxes, filmed, surface
from tests.support import REAL_DATA, needs_real_data, run_flawlens, save


@pytest.fixture
def inspected(tmp_path, monkeypatch):
    """Inspects pictures, given by their names, with the perfect detector."""
    monkeypatch.setattr("flawlens.workflows.inspect.load", lambda *_, **__: Model(TrueBoxes(640)))

    def inspect(week, pictures):
        for name, pixels in pictures.items():
            save(tmp_path / "photos" / week / name, pixels)
        flawlens.inspect(tmp_path / "photos" / week, "steel", tmp_path / week, report=False)
        return tmp_path / week

    return inspect


def spot(seed, boxes=(), view=(400, 300, 0, 1)):
    pixels = surface(800, 600, np.random.default_rng(seed))
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = RED
    return next(filmed(pixels, [view], (560, 420)))


def test_each_change_is_told_apart_though_the_camera_moved_and_the_names_changed(inspected, tmp_path):
    same, vanishes, leaves_view = (300, 200, 330, 230), (500, 250, 520, 270), (125, 300, 145, 320)
    old = {
        "a.png": spot(1, [same, vanishes, leaves_view, (400, 400, 440, 420)]),
        "b.png": spot(2, [same]),
        "c.png": spot(3),
    }
    moved = spot(1, [same, (380, 400, 460, 420), (550, 350, 570, 370)], (430, 310, 2, 1.15))
    new = {"b.png": moved, "a.png": spot(3), "d.png": spot(4, [same]), "e.png": 0 * moved}
    done = run_flawlens("compare", inspected("old", old), inspected("new", new), "--out", tmp_path)
    result = json.loads((tmp_path / "comparison.json").read_text())
    changes = [each["change"] for each in result["defects"]]
    assert changes == ["grown", "new", "not seen again", "unchanged", *["not compared"] * 3]
    assert result["defects"][0]["length_ratio"] == pytest.approx(2, abs=0.1)
    assert sorted((each["inspection"], each["path"]) for each in result["unpaired"]) == [
        (0, "b.png"),
        (1, "d.png"),
        (1, "e.png"),
    ]
    assert (done.returncode, result["pairs"]) == (3, 2)
    assert not any("repaired" in path.read_text() for path in tmp_path.glob("comparison.*"))


def test_a_defect_that_an_edge_had_cut_has_not_grown(inspected, tmp_path):
    box = [(100, 280, 160, 320)]
    old, new = (inspected(name, {"a.png": spot(1, box, (x, 300, 0, 1))}) for name, x in (("old", 410), ("new", 350)))
    assert [each.change for each in flawlens.compare(old, new, out=tmp_path).defects] == ["unchanged"]


def test_a_pit_that_vanishes_and_comes_back_is_the_same_pit(inspected, tmp_path):
    sizes = [[(300, 200, 320, 220)], [], [(295, 195, 325, 225)]]
    weeks = [
        inspected(str(week), {"a.png": spot(1, boxes, (400 + 9 * week, 300, 0, 1))}) for week, boxes in enumerate(sizes)
    ]
    [pit] = flawlens.compare(*weeks, out=tmp_path).defects
    assert (pit.change, [each.size and each.size.px for each in pit.history]) == ("grown", [(20, 20), None, (30, 30)])


@pytest.mark.parametrize(("names", "pairs"), [(("x", "y"), 0), (("tooth 2", "tooth 1"), 2)])
def test_look_alikes_are_paired_only_by_their_names(inspected, tmp_path, names, pairs):
    def tooth(seed):
        return cv2.add(spot(1), np.random.default_rng(seed).integers(0, 4, (420, 560, 3), np.uint8))

    old = inspected("old", {"may tooth 1.png": tooth(1), "may tooth 2.png": tooth(2)})
    new = inspected("new", {f"june {name}.png": tooth(3 + place) for place, name in enumerate(names)})
    result = flawlens.compare(old, new, out=tmp_path)
    assert (result.pairs, len(result.unpaired)) == (pairs, 4 - 2 * pairs)


@pytest.mark.parametrize(
    ("before", "after", "change", "words"),
    [
        ((50, 50), (56, 56), "grown", "length +12 %, area +25 %"),  # neither side has grown by 15 %
        ((100, 20), (116, 18), "grown", "length +16 %, area +4 %"),
        ((82, 40), (94, 40), "unchanged", "length +14 %"),  # 14.6
        ((10, 10), (12, 12), "unchanged", "No side is 4 px longer"),
        ((50, 50), (30, 30), "unchanged", "Check that the oldest inspection was named first"),
    ],
)
def test_the_rule_for_grown_is_the_manuals(inspected, tmp_path, before, after, change, words):
    old, new = (
        inspected(name, {"a.png": spot(1, [(300, 200, 300 + width, 200 + height)])})
        for name, (width, height) in (("old", before), ("new", after))
    )
    assert [each.change for each in flawlens.compare(old, new, out=tmp_path).defects] == [change]
    assert words in page_text(tmp_path)


def page_text(folder):
    return re.sub("<[^>]*>", "", (folder / "comparison.html").read_text("utf-8")).replace("&nbsp;", " ")


def test_the_page_names_every_photo_and_the_zoom(inspected, tmp_path):
    box = [(380, 280, 420, 320)]
    old = inspected("old", {"first & old.png": spot(1, box)})
    new = inspected("new", {"second.png": spot(1, box, (400, 300, 0, 1.25))})
    [defect] = flawlens.compare(old, new, out=tmp_path).defects
    assert (defect.change, defect.zoom) == ("unchanged", pytest.approx(1.25, abs=0.005))
    for words in "first &amp; old.png", "second.png", "1.25 times as large. That zoom is taken out of the percentages":
        assert words in page_text(tmp_path)


def faint_spot(red, view=(400, 300, 0, 1)):
    pixels = surface(800, 600, np.random.default_rng(1))
    pixels[200:230, 300:330] = red, 60, 60  # the detector needs more than 170
    return {"a.png": next(filmed(pixels, [view], (560, 420)))}


def test_a_defect_that_the_model_missed_once_is_neither_new_nor_gone(inspected, tmp_path):
    missed, found = inspected("missed", faint_spot(169)), inspected("found", faint_spot(172, (420, 310, 2, 1.1)))
    for order in (missed, found), (found, missed):
        [defect] = flawlens.compare(*order, out=tmp_path).defects
        assert defect.change == "unchanged" and "missed it" in defect.reason


@pytest.mark.parametrize(("action", "red"), [(Reject("a.png", "F-001"), 172), (Finish("a.png"), 169)])
def test_an_inspectors_word_outranks_the_pixels_until_it_is_undone(inspected, tmp_path, action, red):
    old, new = inspected("old", faint_spot(red)), inspected("new", faint_spot(172))
    for step, change in (action, "new"), (Undo(action.id), "unchanged"):
        decide(old, read_inspection(old).id, step)
        assert [each.change for each in flawlens.compare(old, new, out=tmp_path).defects] == [change]


@pytest.mark.parametrize(
    "names",
    [("01_200828110014_5", "01_200906192838_5"), ("2026-12-31 a", "2027-01-05 a"), ("20260301/a", "20270101/a")],
)
def test_dates_in_the_names_show_that_the_newest_came_first(inspected, tmp_path, names):
    old, new = (inspected(week, {f"{name}.png": spot(1)}) for week, name in zip(("old", "new"), names, strict=True))
    assert flawlens.compare(old, new, out=tmp_path / "right").pairs == 1
    with pytest.raises(FlawlensError, match="new is later than old"):
        flawlens.compare(new, old, out=tmp_path / "wrong")
    assert not (tmp_path / "wrong").exists()


@pytest.mark.parametrize("names", [("311226183000", "050127090000"), ("120526183000", "010527090000")])
def test_dates_with_the_year_last_are_not_taken_for_the_wrong_order(inspected, tmp_path, names):
    old, new = (inspected(week, {f"{name}.png": spot(1)}) for week, name in zip(("old", "new"), names, strict=True))
    assert flawlens.compare(old, new, out=tmp_path).pairs == 1


def test_the_cameras_times_outrank_the_names(inspected, tmp_path):
    def taken(week, name, year):
        exif = Image.Exif()
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{year}:05:01 10:00:00"
        (folder := tmp_path / "photos" / week).mkdir(parents=True)
        Image.fromarray(spot(1)).save(folder / name, exif=exif)
        return inspected(week, {})

    old, new = taken("old", "copied 2029-01-01.jpg", 2026), taken("new", "copied 2028-01-01.jpg", 2027)
    assert flawlens.compare(old, new, out=tmp_path).pairs == 1
    with pytest.raises(FlawlensError, match="Name the oldest first"):
        flawlens.compare(new, old, out=tmp_path)


@needs_real_data
def test_screws_whose_camera_was_changed_keep_their_spots_and_their_pits(tmp_path):
    weeks = [tmp_path / date for date in ("20090619", "20090822")]
    for week in weeks:
        flawlens.inspect(sorted(REAL_DATA.glob(f"screws/*/01_{week.name}*.jpg")), "screw", week, report=False)
    result = flawlens.compare(*weeks, out=tmp_path)
    assert (result.pairs, result.unpaired) == (12, [])
    changes = {}
    for defect in result.defects:
        [position] = {seen.path.split("_")[2] for seen in defect.history}
        changes.setdefault(position, []).append(defect.change)
    assert "grown" in changes["635000"] and "grown" in changes["560000"]
    with pytest.raises(FlawlensError, match="Name the oldest first"):
        flawlens.compare(*weeks[::-1], out=tmp_path)


@needs_real_data
def test_real_pits_are_followed_as_they_grow(tmp_path, monkeypatch):
    """The labels stand in for a model, so that this tests the comparison alone."""
    val = sorted(read_dataset(REAL_DATA / "screws").splits["val"], key=lambda each: each.path.name)
    series = [[each for each in val if f"_{position}_" in each.path.name] for position in (305000, 437500, 560000)]

    weeks = []
    for week in 25, 27, 29, 31:
        samples = [each[week] for each in series]
        weeks.append(tmp_path / str(week))
        monkeypatch.setattr("flawlens.workflows.inspect.load", lambda *_, **__: Model(TrueBoxes(1600)))
        inspection = flawlens.inspect([each.path for each in samples], "steel", weeks[-1], threshold=1, report=False)
        for sample in samples:
            for box in sample.labels.xyxy.astype(int).tolist():
                decide(weeks[-1], inspection.id, Draw(sample.path.name, "Pitting", tuple(box)))
    result = flawlens.compare(*weeks, out=tmp_path)
    followed = [each for each in result.defects if all(seen.finding for seen in each.history)]
    assert (result.pairs, len(followed)) == (9, 3)
    for pit in followed:
        assert len({seen.path.split("_")[2] for seen in pit.history}) == 1
        assert pit.change == "grown" and pit.length_ratio > 1.5
