import json
import shutil
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest

import flawlens
from benchmarks.large_pictures import canvases, enlarged, tally
from flawlens.core.errors import FlawlensError
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.image_ops import as_rgb
from flawlens.training.checkpoints import load_weights
from flawlens.workflows.load import BUNDLED, bundled_names
from tests.support import REAL_DATA, ROOT, needs_real_data, run_flawlens


@pytest.mark.parametrize("name", bundled_names())
def test_cards_give_credit_licence_and_limits_and_the_weights_open(name):
    card = flawlens.load(name).card
    assert card.credit
    assert card.licence
    assert any("no clean pictures" in limit for limit in card.limits) == (name != "screw")
    assert load_weights(BUNDLED / name / "weights.safetensors")[0].classes == card.classes


@needs_real_data
@pytest.mark.parametrize(
    ("name", "data", "least"),
    [
        ("steel", "steel", 0.751),
        ("screw", "screws", 0.63),
        ("blade", "blades", 0.66),
        ("steel-tiny", "steel", 0.72),
        ("blade-tiny", "blades", 0.51),
    ],
)
def test_accuracy_on_the_public_sets(name, data, least):
    map50 = flawlens.evaluate(REAL_DATA / data, name).map50
    assert map50 >= least
    assert map50 == pytest.approx(flawlens.load(name).card.scores.map50, abs=0.01)


def test_the_demo_finds_what_it_drew(tmp_path):
    inspection = flawlens.demo(tmp_path)
    found = {each.path: set() for each in inspection.inputs}
    for finding in inspection.findings:
        found[finding.sightings[0].path].add(finding.class_name)
    assert list(found.values()) == [
        {"scratches"},
        {"patches"},
        {"inclusion"},
        set(),
        {"scratches", "patches", "inclusion"},
    ]
    assert "drawn" in inspection.asset


@pytest.mark.parametrize(("name", "most"), [("steel", 0.05), ("steel-tiny", 0.1)])
def test_few_drawn_good_plates_are_stopped(name, most):
    detector = flawlens.load(name)
    assert np.mean([detector(draw_plate([], seed).pixels).status != "clear" for seed in range(100)]) <= most


def test_a_run_folder_named_like_a_bundled_model_is_ambiguous(tmp_path, monkeypatch):
    shutil.copytree(BUNDLED / "blade", tmp_path / "steel")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FlawlensError, match=r"\./steel"):
        flawlens.load("steel")
    assert "Dirt" in flawlens.load("./steel").card.classes


def test_the_wheel_holds_all_that_a_report_needs(photos, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    prelude = f"import sys; sys.path.insert(0, {str(site)!r}); import flawlens; print(flawlens.__file__)"
    done = run_flawlens("inspect", photos, "--model", "steel", "--out", ".", cwd=tmp_path, prelude=prelude)
    assert done.stdout.startswith(str(site)), done.stderr
    assert json.loads((tmp_path / "findings.json").read_text())["findings"]
    assert (tmp_path / "report.html").stat().st_size > 5000


@pytest.mark.parametrize("ends", [((300, 60), (300, 1300)), ((60, 300), (1300, 300)), ((60, 100), (1300, 600))])
def test_a_scratch_across_many_tiles_is_one_finding(ends):
    plate = draw_plate([], 1, columns=7, rows=7).pixels
    groove = cv2.GaussianBlur(cv2.line(np.zeros_like(plate), *ends, (75, 75, 75), 4), (0, 0), 1)
    found = flawlens.load("steel")(cv2.add(plate, groove))
    [box] = found.xyxy[found.class_id == found.names.index("scratches")]
    assert np.abs(box - np.ravel(ends)).max() < 30


@needs_real_data
@pytest.mark.parametrize(("name", "own"), [("steel", "steel"), ("blade", "blades")])
def test_other_parts_are_unfamiliar_and_its_own_are_not(name, own):
    assess = flawlens.load(name)
    for data in "steel", "blades", "screws":
        pictures = [each.read() for each in read_dataset(REAL_DATA / data).splits["val"]]
        small = [as_rgb(cv2.resize(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), (200, 200))) for each in pictures]
        for group in [pictures] if data == own else [pictures, small]:
            share = np.mean([assess(each).status == "not_assessable" for each in group])
            assert share <= 0.03 if data == own else share >= 0.85


@needs_real_data
def test_recall_holds_on_large_canvases_and_extra_findings_are_bounded():
    val = read_dataset(REAL_DATA / "steel").splits["val"]
    tiled, tiled_extra, _ = tally("steel", canvases(val, 10, 6, seed=3))
    single, single_extra, _ = tally("steel", enlarged(val, 1))
    assert tiled >= single - 0.05
    assert tiled_extra <= 1.5 * single_extra
