import os

import pytest
from hypothesis import settings

import flawlens
from flawlens.datasets.drawn import draw_plate
from tests.support import drawn_plates, save, write_yolo

os.environ["HF_HUB_OFFLINE"] = "1"  # tests download nothing
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def drawn_data(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("plates"), drawn_plates(train=48, val=24))


@pytest.fixture(scope="session")
def trained(drawn_data, tmp_path_factory):
    """A flawnet trained from random weights."""
    out = tmp_path_factory.mktemp("run")
    return flawlens.train(drawn_data, input_size=96, epochs=100, pretrained=False, out=out, credit="Drawn plates.")


@pytest.fixture
def photos(tmp_path):
    """A folder with one scratched plate and, a folder down, a sound one."""
    save(tmp_path / "photos" / "scratched.png", draw_plate(["scratches"], 1).pixels)
    save(tmp_path / "photos" / "more" / "sound.PNG", draw_plate([], 2).pixels)
    return tmp_path / "photos"
