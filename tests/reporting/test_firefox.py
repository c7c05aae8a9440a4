"""The main flows of the report and the review in Firefox, which Mozilla's Marionette drives."""

import os
import shutil
import socket

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from flawlens.inspection.review.apply import read_reviewed
from tests.reviews import cell, inspect_listed, review_process, saved, write_photos

CANDIDATES = [[(cell(0), "Dirt", 0.9), (cell(1), "Dirt", 0.8), (cell(6), "Oil", 0.7)], [(cell(5), "Oil", 0.6)], []]
# Marionette itself switches off updates, telemetry and the other background services.
PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "gfx.webrender.software": True}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Firefox from the PATH. CI installs it, and must not pass without."""
    program = shutil.which("firefox-esr")
    if not program and not os.environ.get("FLAWLENS_REQUIRE_BROWSER"):
        pytest.skip("firefox-esr is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder = str(tmp_path_factory.mktemp("firefox"))
    options = {"app": "fxdesktop", "headless": True, "prefs": PREFERENCES, "workspace": folder, "gecko_log": folder}
    browser = Marionette(bin=program, port=port, **options)
    try:
        browser.start_session()
        browser.set_window_rect(width=1200, height=900)
        yield browser
    finally:
        browser.cleanup()


@pytest.fixture
def out(tmp_path):
    inspect_listed(write_photos(tmp_path / "photos", 3), CANDIDATES, tmp_path / "out")
    return tmp_path / "out"


def find(firefox, selector):
    return firefox.find_element(By.CSS_SELECTOR, selector)


def wait_for(firefox, selector, text):
    Wait(firefox, timeout=30).until(lambda _: text in find(firefox, selector).text, message=f"{selector} lacks {text}")


def type_keys(firefox, keys):
    sequence = firefox.actions.sequence("key", "keyboard")
    for key in keys:
        sequence.key_down(key).key_up(key)
    sequence.perform()


def drag(firefox, across, down):
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(0, 0, origin=find(firefox, "#viewer svg")).pointer_down()
    mouse.pointer_move(across, down, origin="pointer").pointer_up().perform()


def view(firefox):
    return list(map(float, find(firefox, "#viewer svg").get_attribute("viewBox").split()))


def test_the_report_filters_and_its_viewer_zooms_and_moves(firefox, out):
    firefox.navigate((out / "report.html").as_uri())
    find(firefox, "[name=class] [value=Oil]").click()
    wait_for(firefox, "#count", "2 of 4 shown")
    find(firefox, "#F-003").click()
    wait_for(firefox, "#caption", "1 of 2")
    assert find(firefox, "#viewer image").get_attribute("href").startswith("data:image/jpeg")
    type_keys(firefox, "j0+")
    wait_for(firefox, "#caption", "F-004")
    before = view(firefox)
    assert before[2] == pytest.approx(128 / 1.5)
    drag(firefox, -100, 0)
    assert before[0] + 5 < view(firefox)[0] < before[0] + 30
    type_keys(firefox, Keys.ESCAPE)
    assert not find(firefox, "#viewer").is_displayed()


def test_a_review_decides_undoes_draws_and_says_what_is_not_saved(firefox, out):
    with review_process(out) as (_, url):
        firefox.navigate(url)
        find(firefox, "#input-0 button").click()
        type_keys(firefox, f"xummjxfn3td{Keys.ESCAPE}fnd")
        drag(firefox, 100, 50)
        wait_for(firefox, "#message", "Which class?")
        find(firefox, "#class-keys [data-key='1']").click()
        type_keys(firefox, f"texit hole{Keys.ENTER}f")
        wait_for(firefox, "#saving", "Saved.")
        wait_for(firefox, "#message", "All photos are fully reviewed.")
        wait_for(firefox, "#caption", "exit hole")
    assert [(each.class_name, each.review, each.comment) for each in saved(out).values()] == [
        ("Dirt", "merged", None),
        ("Dirt", "confirmed", None),
        ("Oil", "rejected", None),
        ("Pin Hole", "confirmed", None),
        ("Dirt", "confirmed", "exit hole"),
    ]
    assert all(entry.fully_reviewed for entry in read_reviewed(out).inputs)
    type_keys(firefox, f"u{Keys.ESCAPE}")
    wait_for(firefox, "#saving", "Not saved: 1.")
