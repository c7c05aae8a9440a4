import os
import shutil
import tempfile

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import flawlens
from flawlens.datasets.synthetic import draw_plate
from tests.support import drawn_plates, save, write_yolo

os.environ["HF_HUB_OFFLINE"] = "1"  # tests download nothing
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import ONNX Runtime themselves
os.environ["FLAWLENS_CACHE"] = (_cache := tempfile.TemporaryDirectory()).name
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def drawn_data(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("plates"), drawn_plates(train=48, val=24))


@pytest.fixture(scope="session")
def trained(drawn_data, tmp_path_factory):
    """A flawnet trained from random weights. Drawn defects all follow the rolling direction."""
    out = tmp_path_factory.mktemp("run")
    return flawlens.train(
        drawn_data, input_size=96, epochs=100, pretrained=False, upright=True, out=out, credit="Drawn plates."
    )


@pytest.fixture
def photos(tmp_path):
    """A folder with one scratched plate and, a folder down, a sound one."""
    save(tmp_path / "photos" / "scratched.png", draw_plate(["scratches"], 1).pixels)
    save(tmp_path / "photos" / "more" / "sound.PNG", draw_plate([], 2).pixels)
    return tmp_path / "photos"


@pytest.fixture
def flight(tmp_path):
    """Four defects on three plates in two folders, and a sound plate."""
    plates = {
        "A/1.png": draw_plate(["scratches", "patches"], 8, columns=2),
        "A/2.png": draw_plate([], 2),
        "B/1.png": draw_plate(["scratches"], 1),
        "B/2.png": draw_plate(["inclusion"], 2),
    }
    for name, plate in plates.items():
        save(tmp_path / "flight" / name, plate.pixels)
    return tmp_path / "flight"


@pytest.fixture(scope="module")
def browser():
    """Chromium or Chrome from the PATH. CI installs it, and must not pass without."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program and not os.environ.get("FLAWLENS_REQUIRE_BROWSER"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A tab in which no script may fail."""
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        tab, errors = context.new_page(), []
        tab.set_default_timeout(20_000)
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        assert errors == []
