"""The report in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

import flawlens
from flawlens.reporting import inspection_report
from tests.support import write

RULES = "rules: [{class: scratches, severity: 2}, {class: patches, severity: 4, action: Scrap it}]"


@pytest.fixture
def results(flight, tmp_path):
    rules = write(tmp_path / "rules.yaml", RULES)
    write(flight / "B" / "empty.jpg", "")
    flawlens.inspect(flight, "steel", tmp_path / "out", threshold=0.4, rules=rules, asset="Coil 7")
    return tmp_path / "out"


def shown(page):
    return page.locator(".finding:visible").evaluate_all("all => all.map(each => each.dataset.class)")


def view(page):
    return list(map(float, page.get_attribute("#viewer svg", "viewBox").split()))


def test_it_can_be_sent_alone_and_asks_for_nothing(page, results, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    alone = shutil.copy(results / "report.html", tmp_path / "alone.html")
    page.goto(alone.as_uri())
    assert page.inner_text("h1") == "4 findings to act on, in 3 of 5 inputs"
    header = page.inner_text("header")
    assert all(text in header for text in ("Coil 7", "model steel", "Scrap it", "no rule", "The file is empty."))
    assert page.locator("section h3").all_inner_texts() == ["B", "A"]  # the finding that no rule covers is in B
    page.locator(".finding").last.scroll_into_view_if_needed()
    expect(page.locator(".finding img").last).not_to_have_js_property("naturalWidth", 0)
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]


def test_filter_and_sort(page, results):
    page.goto((results / "report.html").as_uri())
    assert shown(page) == ["inclusion", "scratches", "patches", "scratches"]
    page.select_option("[name=order]", "length")
    assert shown(page)[0] == "scratches"
    page.select_option("[name=class]", "scratches")
    assert shown(page) == ["scratches"] * 2
    page.fill("[name=text]", "a/1.PNG")
    assert page.inner_text("#count") == "1 of 4 shown"
    page.fill("[name=text]", "")
    page.select_option("[name=class]", "")
    page.select_option("[name=severity]", "4")
    assert shown(page) == ["inclusion", "patches"]


def test_zoom_by_keyboard_and_mouse(page, results):
    page.goto((results / "report.html").as_uri())
    for key in "j", "j", "Enter":
        page.keyboard.press(key)
    assert "scratches" in page.inner_text("#caption")
    page.keyboard.press("0")
    assert view(page) == [0, 0, 200, 200]
    page.keyboard.press("+")
    assert view(page)[2] == pytest.approx(200 / 1.5)
    page.mouse.move(600, 400)
    page.mouse.wheel(0, -100)
    page.mouse.down()
    before = view(page)
    page.mouse.move(500, 400)
    assert view(page)[2] < 200 / 1.5 and view(page)[0] > before[0]
    page.mouse.up()
    page.keyboard.press("j")
    assert "patches" in page.inner_text("#caption")
    page.keyboard.press("Escape")
    expect(page.locator(".finding[data-class=patches]")).to_be_focused()


def test_it_fits_a_phone_and_prints(page, results):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((results / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.pdf().count(b"/Subtype /Image") >= 7  # four crops and three pictures


def test_past_the_size_it_is_a_folder_that_can_be_moved(page, flight, tmp_path, monkeypatch):
    monkeypatch.setattr(inspection_report, "MAX_EMBEDDED_BYTES", 1000)
    flawlens.inspect(flight, "steel", flight / "out", threshold=0.4)
    again = flawlens.inspect(flight, "steel", flight / "out", threshold=0.4)
    assert len(again.inputs) == 4  # its own crops are no inputs
    moved = shutil.move(flight / "out", tmp_path / "sent")
    assert len(list((moved / "report_files").iterdir())) == 7
    page.goto((moved / "report.html").as_uri())
    assert "data:image" not in page.content()
    page.locator(".finding").first.scroll_into_view_if_needed()
    expect(page.locator(".finding img").first).not_to_have_js_property("naturalWidth", 0)
