"""What the released commit 515da0b stored opens whole. make.py says how it wrote the files beside this one."""

import http.client
import json
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import flawlens
from flawlens.core.output_folders import read_inspection
from flawlens.core.schemas.review import Redo, Undo
from flawlens.runtime.engines.select import engine_name
from flawlens.workflows.review import ReviewSession
from tests.support import read_csv

HERE = Path(__file__).parent
DECIDED = "class", "review", "comment", "merged_into"


@pytest.fixture
def stored(tmp_path):
    """A copy of the files, in which the results name the copy of their photos."""
    copy = Path(shutil.copytree(HERE, tmp_path / "stored"))
    for path in copy.glob("re*/*.json"):
        path.write_text(path.read_text().replace("/tmp/released", json.dumps(str(copy))[1:-1]))
    return copy


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def only_released_keys(new, old):
    """`new`, without the keys that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: only_released_keys(new[key], value) for key, value in old.items()}
    if isinstance(new, list) and isinstance(old, list):
        return [only_released_keys(*pair) for pair in zip(new, old, strict=True)]
    return new


def assert_gives_the_stored_findings(model, pixels, confidence):
    detector = flawlens.load(model)
    results = "results" if engine_name() == "openvino" else "results-onnxruntime"
    for finding in read_json(HERE / results / "findings.json")["findings"]:
        if (sighting := finding["sightings"][0])["time"] is None:
            found = detector(HERE / "photos" / sighting["path"])
            assert [found.names[index] for index in found.class_id] == [finding["class"]]
            assert found.xyxy[0].tolist() == pytest.approx(sighting["box"], abs=pixels)
            assert found.confidence[0] == pytest.approx(finding["confidence"], abs=confidence)
    assert detector(HERE / "photos" / "good.jpg").status == "clear"


@contextmanager
def reviewing(results):
    """Runs `flawlens review`, and gives a function that sends it a request."""

    def send(method, route, body=None):
        with closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
            connection.request(method, url.path + route, body)
            response = connection.getresponse()
            assert response.status == 200
            return response.read().decode()

    command = [sys.executable, "-m", "flawlens", "review", results]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().split()[-1])
            yield send
        finally:
            process.kill()


def test_a_detector_gives_the_stored_findings():
    card = flawlens.load(HERE / "run").card
    assert (card.task, card.options, card.credit) == ("boxes", {"width": 16}, "Drawn plates.")
    assert card.thresholds == read_json(HERE / "results" / "findings.json")["model"]["thresholds"]
    assert_gives_the_stored_findings(HERE / "run", pixels=3, confidence=0.05)  # processors may round differently


def test_a_patch_classifier_gives_the_stored_scores(tmp_path):
    assert flawlens.load(HERE / "classifier").card.task == "patch_class"
    scores = flawlens.evaluate(HERE / "data", HERE / "classifier", write_model=tmp_path / "copy.onnx")
    assert scores.confusion == read_json(HERE / "classifier" / "evaluation.json")["confusion"]
    assert flawlens.load(tmp_path / "copy.onnx").card.task == "patch_class"


def test_training_starts_from_the_weights_of_a_run(tmp_path):
    run = flawlens.train(HERE / "data", start_from=HERE / "run", input_size=128, epochs=1, out=tmp_path)
    assert (run.card.architecture, run.card.options) == ("flawnet-tiny", {"width": 16})
    assert any("Drawn plates." in limit for limit in run.card.limits)
    assert run.evaluation.map50 > 0.5  # three steps from random weights find nothing


def test_a_checkpoint_goes_on_from_its_step(stored):
    run = flawlens.train(stored / "data", out=stored / "cut-off", resume=True)
    whole, resumed = read_csv(stored / "run" / "history.csv"), read_csv(stored / "cut-off" / "history.csv")
    # With their times, so these 98 epochs were not trained again.
    assert only_released_keys(resumed[:-1], whole[:-1]) == whole[:-1]
    for added in ("precision", "recall", "val_loss"):
        assert [bool(row[added]) for row in resumed] == [False] * (len(resumed) - 1) + [True]
    assert (resumed[-1]["epoch"], run.card.epochs) == ("100.0", 100)
    assert_gives_the_stored_findings(run, pixels=8, confidence=0.1)


def test_a_review_shows_the_stored_results_and_decisions(stored):
    before = read_json(stored / "reviewed" / "findings.json")
    tables = {name: read_csv(stored / "reviewed" / name) for name in ("findings.csv", "inputs.csv")}
    with reviewing(stored / "reviewed") as send:
        assert "Look again" in send("GET", "")
    after = read_json(stored / "reviewed" / "findings.json")
    assert after["verdict"] == "fail"
    assert only_released_keys(after, before) == before
    for name, rows in tables.items():
        assert only_released_keys(read_csv(stored / "reviewed" / name), rows) == rows


def test_a_stored_merge_can_be_undone_and_the_other_decisions_stay(stored):
    results = read_json(stored / "reviewed" / "findings.json")
    before = {row["id"]: row for row in read_csv(stored / "reviewed" / "findings.csv")}
    [merged] = [name for name, row in before.items() if row["merged_into"] == "R-007"]
    with reviewing(stored / "reviewed") as send:
        reset = {"action": "reset", "path": "merged.jpg", "finding": merged}
        send("POST", "sync", json.dumps({"inspection": results["id"], "length": 0, "actions": [reset]}))
        send("GET", "")  # which writes the files
    after = {row["id"]: row for row in read_csv(stored / "reviewed" / "findings.csv")}
    assert after[merged]["review"] == ""
    assert [after["R-007"][edge] for edge in ("left", "top", "right", "bottom")] == ["5", "5", "25", "25"]
    others = {name: row for name, row in before.items() if row["path"] != "merged.jpg"}
    assert only_released_keys(after, others) == others


def test_a_stored_review_is_kept_and_all_of_it_can_be_undone_and_redone(stored):
    old, session = (stored / "reviewed" / "review.json").read_bytes(), ReviewSession(stored / "reviewed")
    before, ids = session.results.whole(), list(session.results.review.entries)
    assert not session.save(before.id, list(map(Undo, reversed(ids))))
    undone = ReviewSession(stored / "reviewed").results.whole()
    assert undone.findings == read_inspection(stored / "results").findings
    assert not session.save(before.id, list(map(Redo, ids)))
    assert ReviewSession(stored / "reviewed").results.whole() == before
    assert (stored / "reviewed" / "review.json").read_bytes() == old


def test_every_kind_of_decision_passes_to_a_new_inspection(stored):
    flawlens.inspect(stored / "photos", stored / "run", out := stored / "reviewed")
    rows = read_csv(out / "findings.csv")
    assert sorted((row["path"], *(row[key] for key in DECIDED)) for row in rows) == [
        ("commented.jpg", "patches", "", "Look again", ""),
        ("confirmed.jpg", "patches", "confirmed", "", ""),
        ("drawn.jpg", "dent", "confirmed", "", ""),
        ("merged.jpg", "dent", "confirmed", "", ""),
        ("merged.jpg", "scratches", "merged", "", "R-007"),
        ("rejected.jpg", "scratches", "rejected", "", ""),
        ("relabelled.jpg", "stain", "confirmed", "", ""),
        ("resized.jpg", "scratches", "confirmed", "", ""),
        ("untouched.jpg", "patches", "", "", ""),
        ("video.avi", "patches", "confirmed", "", ""),
    ]
    boxes = {row["path"]: [int(row[edge]) for edge in ("left", "top", "right", "bottom")] for row in rows}
    assert (boxes["resized.jpg"], boxes["drawn.jpg"]) == ([20, 30, 120, 190], [10, 10, 40, 30])
    finished = {row["path"]: row["status"] for row in read_csv(out / "inputs.csv") if row["fully_reviewed"] == "true"}
    assert finished == {
        "confirmed.jpg": "findings",
        "drawn.jpg": "findings",
        "good.jpg": "clear",
        "rejected.jpg": "clear",
    }


def test_reviewed_results_are_a_data_set(stored):
    counts = flawlens.check_data(stored / "reviewed")
    assert (counts.images, counts.boxes) == (4, 2)


def test_results_are_compared_with_their_decisions(stored, tmp_path):
    flawlens.compare(stored / "results", stored / "reviewed", out=tmp_path / "change")
    changes = {row["last_path"]: row["change"] for row in read_csv(tmp_path / "change" / "comparison.csv")}
    expected = {"untouched.jpg": "unchanged", "rejected.jpg": "not seen again", "drawn.jpg": "new"}
    assert {path: changes[path] for path in expected} == expected
