"""The report's viewer in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.reviews import cell, inspect_listed, write_photos
from tests.support import save

CANDIDATES = [[(cell(5), "Dirt", 0.9), (cell(10), "Dirt", 0.7), (cell(6), "Oil", 0.6)], [(cell(0), "Dirt", 0.8)]]


@pytest.fixture
def filtered(page, tmp_path):
    """The viewer on the whole picture of the first of three findings that are dirt. F-004, beside it, is oil."""
    inspect_listed(write_photos(tmp_path / "photos", 2), CANDIDATES, tmp_path / "out")
    page.goto((tmp_path / "out" / "report.html").as_uri())
    page.select_option("[name=class]", "Dirt")
    page.click("#F-001")
    page.keyboard.press("0")
    return page


def outline(page, finding):
    """A point on the left edge of its outline."""
    to_screen = (
        "rect => new DOMPoint(rect.x.baseVal.value, rect.y.baseVal.value + 8).matrixTransform(rect.getScreenCTM())"
    )
    point = page.locator(f"rect[data-id={finding}]").evaluate(f"{to_screen}.toJSON()")
    return point["x"], point["y"]


def assert_shows(page, place, finding):
    expect(page.locator("#caption .place")).to_have_text(place)
    expect(page.locator("#caption h4")).to_contain_text(finding)


def test_only_a_click_chooses_a_finding_and_only_one_that_the_filter_shows(filtered):
    page, touches = filtered, filtered.context.new_cdp_session(filtered)
    for finding in "F-004", "F-003":
        x, y = outline(page, finding)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 30, y)
        page.mouse.up()
        x, y = outline(page, finding)
        view = page.get_attribute("#viewer svg", "viewBox")
        for kind, apart in ("touchStart", 100), ("touchMove", 130), ("touchEnd", None):
            points = [{"x": x, "y": y, "id": 0}, {"x": x + apart, "y": y, "id": 1}] if apart else []
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        expect(page.locator("#viewer svg")).not_to_have_attribute("viewBox", view)
        assert_shows(page, "1 of 3", "F-001")
        page.keyboard.press("0")
    page.mouse.click(*outline(page, "F-004"))
    page.keyboard.press("j")
    assert_shows(page, "2 of 3", "F-002")
    page.keyboard.type("k0")
    page.mouse.click(*outline(page, "F-003"))
    assert_shows(page, "3 of 3", "F-003")


def test_a_close_up_is_painted_only_where_it_is_sharper(page, tmp_path):
    pixels = np.random.default_rng(0).integers(90, 160, (640, 640, 3), np.uint8)
    pixels[:10, :10] = 0  # so it is photo 0
    save(tmp_path / "photos" / "large.png", pixels)
    small_and_large = [[(cell(0), "Dirt", 0.9), ((30, 30, 120, 120), "Oil", 0.8)]]
    inspect_listed(tmp_path / "photos", small_and_large, tmp_path / "out", tile="off")
    page.goto((tmp_path / "out" / "report.html").as_uri())
    scales = """all => Promise.all(all.map(async (image) => {
        const picture = Object.assign(new Image(), { src: image.getAttribute("href") });
        await picture.decode();
        return picture.naturalWidth / image.width.baseVal.value;
    }))"""
    page.click("#F-001")
    assert page.locator("#viewer image").evaluate_all(scales) == [0.8, 1]
    page.keyboard.press("j")
    assert page.locator("#viewer image").evaluate_all(scales) == [0.8]
