"""A pass can be trusted: the verdict, blind models, and one status through every interface."""

import json
import shutil
import sys

import cv2
import msgspec
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import read_inspection
from flawlens.core.schemas.review import Draw, Reject, Reset, Undo
from flawlens.datasets.synthetic import draw_plate
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.media.image_ops import encode_jpeg
from flawlens.runtime.model_file import with_card
from flawlens.serving.inspect_service import Limits, Service
from flawlens.workflows.load import find_model
from flawlens.workflows.review import ReviewSession
from tests.reviews import decide
from tests.support import CLASSES, read_csv, run_flawlens, write

DAMAGE = {
    "none": encode_jpeg,
    "dark": lambda pixels: encode_jpeg(pixels // 4),
    "black": lambda pixels: encode_jpeg(pixels // 20),
    "blurred": lambda pixels: encode_jpeg(cv2.GaussianBlur(pixels, (0, 0), 4)),
    "half black": lambda pixels: encode_jpeg(np.hstack([pixels, pixels, 0 * pixels, 0 * pixels])),
    "cut short": lambda pixels: encode_jpeg(pixels)[:-900],
    "empty": lambda _: b"",
}


def steel_with(path, **scores):
    """The bundled model, with other validation scores."""
    card = flawlens.load("steel").card
    card = msgspec.structs.replace(card, scores=msgspec.structs.replace(card.scores, **scores))
    path.write_bytes(with_card(find_model("steel").read_bytes(), card))
    return path


def stored(folder):
    return json.loads((folder / "findings.json").read_bytes())


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from(list(DAMAGE)), st.integers(0, 999)), min_size=3, max_size=10),
    st.booleans(),
)
def test_evaluate_inspect_the_service_and_python_agree_on_every_status(tmp_path_factory, mix, blind):
    root = tmp_path_factory.mktemp("mix")
    model = steel_with(root / "blind.onnx", defective_missed=200) if blind else "steel"
    write(root / "data" / "data.yaml", f"val: val/images\nnames: {CLASSES}\n")
    (photos := root / "data" / "val" / "images").mkdir(parents=True)
    for number, (defective, damage, seed) in enumerate([(True, "none", 0), *mix]):
        (photos / f"{number}.jpg").write_bytes(DAMAGE[damage](draw_plate(["scratches"] * defective, seed).pixels))
        write(photos.with_name("labels") / f"{number}.txt", "2 0.5 0.5 0.2 0.2" * defective)

    inspection, evaluation = flawlens.inspect(photos, model, root / "out"), flawlens.evaluate(root / "data", model)
    expected = {each.path: (each.status, each.score or 0) for each in inspection.inputs}
    assert {each.path: (each.status, each.score) for each in evaluation.inputs} == expected
    passed = [each.defective for each in evaluation.inputs if expected[each.path][0] == "clear"]
    counts = evaluation.pictures
    assert (counts.defective_shown_clear, counts.clean - counts.clean_flagged) == (sum(passed), passed.count(False))

    service = Service(Inspector(flawlens.load(model), Settings()), None, Limits(10**7, 10**7, 1))
    with TestClient(service.app(), "http://localhost") as client:
        for entry in inspection.inputs:
            [answered] = client.post("/inspect", content=(photos / entry.path).read_bytes()).json()["inputs"]
            try:
                called = flawlens.load(model)(photos / entry.path)
            except FlawlensError as error:
                called = error
            assert (called.status, called.reason) == (answered["status"], answered["reason"])
            assert (called.status, called.reason) == (entry.status, entry.reason)
            assert getattr(called, "score", None) == answered["score"] == entry.score


def test_evaluate_uses_the_scale_as_inspect_does(drawn_data, tmp_path):
    card = msgspec.structs.replace(flawlens.load("steel").card, mm_per_px=0.1)
    (model := tmp_path / "m.onnx").write_bytes(with_card(find_model("steel").read_bytes(), card))
    for scale in 0.2, 0.5:
        inputs = flawlens.inspect(drawn_data / "val" / "images", model, tmp_path, mm_per_px=scale).inputs
        scored = flawlens.evaluate(drawn_data, model, mm_per_px=scale).inputs
        assert [(each.status, each.score) for each in scored] == [(each.status, each.score) for each in inputs]
    assert {each.status for each in scored} == {"not_assessable"}


@pytest.mark.parametrize(
    ("spoilt", "source", "options", "code", "verdict"),
    [
        (False, "more", ["--fail-on", "any"], 0, "pass"),
        (False, ".", [], 0, "fail"),
        (False, ".", ["--fail-on", "2", "--rules", "rules.yaml"], 1, "fail"),
        (False, ".", ["--fail-on", "3", "--rules", "rules.yaml"], 0, "pass"),
        (True, ".", ["--fail-on", "3", "--rules", "rules.yaml"], 3, "check"),
        (True, ".", ["--fail-on", "any"], 1, "fail"),
    ],
)
def test_the_verdict_comes_first_and_is_the_exit_code(photos, tmp_path, spoilt, source, options, code, verdict):
    write(tmp_path / "rules.yaml", "rules: [{severity: 2}]")
    if spoilt:
        write(photos / "empty.jpg", "")
    done = run_flawlens("inspect", photos / source, "--model", "steel", "--out", "out", *options, cwd=tmp_path)
    assert (done.returncode, next(iter(stored(tmp_path / "out").items()))) == (code, ("verdict", verdict))


def test_a_score_is_the_highest_confidence_also_below_the_threshold(photos, tmp_path):
    [finding] = flawlens.inspect(photos, "steel", tmp_path).findings
    scratched, good = flawlens.inspect(photos, "steel", tmp_path, threshold=0.99).inputs
    assert (scratched.status, scratched.score) == ("clear", finding.confidence)
    assert 0 <= good.score < 0.05
    assert [float(row["score"]) for row in read_csv(tmp_path / "inputs.csv")] == [scratched.score, good.score]


def test_the_verdict_follows_the_review(photos, tmp_path):
    inspection = flawlens.inspect(photos, "steel", tmp_path)
    [finding] = inspection.findings
    reject = Reject("scratched.png", finding.id)
    for action, verdict in (reject, "pass"), (Undo(reject.id), "fail"):
        decide(tmp_path, inspection.id, action)
        assert stored(tmp_path)["verdict"] == verdict


NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))"


@pytest.mark.parametrize(
    ("options", "prelude"),
    [
        (["--rules", "missing.yaml"], ""),
        (["--model", "missing"], ""),
        (["missing.png"], ""),
        (["--fail-on", "7"], ""),
        (["--threshold", "high"], ""),
        (["--treshold", "0.1"], ""),
        pytest.param([], NO_ROOM, marks=pytest.mark.skipif(sys.platform == "win32", reason="it sets a limit")),
    ],
)
def test_a_run_that_fails_leaves_no_earlier_pass(photos, tmp_path, options, prelude):
    before = flawlens.inspect(photos / "more", "steel", out := tmp_path / "out")
    done = run_flawlens("inspect", photos, "--model", "steel", *options, "--out", out, prelude=prelude)
    assert (before.verdict, done.returncode, stored(out)["verdict"]) == ("pass", 2, "check")
    ReviewSession(out).write_files()
    assert read_inspection(out).inputs == before.inputs and stored(out)["verdict"] == "check"
    assert "did not finish" in (out / "report.html").read_text("utf-8")


def test_results_without_a_verdict_get_one_and_lose_it_to_a_failed_run(photos, tmp_path):
    flawlens.inspect(photos / "more", "steel", tmp_path)
    write(tmp_path / "findings.json", json.dumps({k: v for k, v in stored(tmp_path).items() if k != "verdict"}))
    assert read_inspection(tmp_path).verdict == "pass"
    with pytest.raises(FlawlensError):
        flawlens.inspect(photos, "missing", tmp_path)
    assert next(iter(stored(tmp_path).items())) == ("verdict", "check")


def test_results_that_a_user_has_added_to_are_left_as_they_are(photos, tmp_path):
    flawlens.inspect(photos / "more", "steel", tmp_path)
    edited = write(tmp_path / "findings.json", json.dumps({"work_order": 7} | stored(tmp_path))).read_bytes()
    with pytest.raises(FlawlensError, match="in the way"):
        flawlens.inspect(photos, "steel", tmp_path)
    assert (tmp_path / "findings.json").read_bytes() == edited


def test_a_model_that_learnt_nothing_says_so_and_passes_nothing(drawn_data, tmp_path):
    options = "--arch", "flawnet-tiny", "--no-pretrained", "--epochs", 2, "--input-size", 64
    done = run_flawlens("train", drawn_data, *options, "--out", tmp_path / "run")
    assert (done.returncode, "18 of 18 defective pictures, so it never says clear" in done.stdout) == (3, True)
    inspection = flawlens.inspect(drawn_data / "val" / "images", tmp_path / "run", tmp_path)
    assert (inspection.verdict, inspection.count("clear")) == ("check", 0)
    assert "cannot pass a part" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("missed", "status"), [(135, "clear"), (136, "not_assessable")])
def test_a_model_is_blind_beyond_half_of_its_defective_pictures(photos, tmp_path, missed, status):
    inspection = flawlens.inspect(photos, steel_with(tmp_path / "m.onnx", defective_missed=missed), tmp_path)
    assert [each.status for each in inspection.inputs] == ["findings", status]
    rejected = decide(tmp_path, inspection.id, Reject("scratched.png", "F-001"))
    assert [each.status for each in rejected.inputs] == [status, status]
    assert decide(tmp_path, inspection.id, Reset("scratched.png", "F-001")).inputs[0].status == "findings"


def test_a_minor_finding_does_not_pass_a_part_that_would_not_pass_without_it(photos, tmp_path):
    blind = steel_with(tmp_path / "m.onnx", defective_missed=136)
    rules = write(tmp_path / "rules.yaml", "rules: [{severity: 1}]")
    options = "--model", blind, "--rules", rules, "--fail-on", 3, "--out", tmp_path
    done = run_flawlens("inspect", photos / "scratched.png", *options)
    assert (done.returncode, stored(tmp_path)["verdict"]) == (3, "check")

    inspection = flawlens.inspect(photos / "more" / "sound.PNG", blind, tmp_path, rules=rules, fail_on=3)
    assert decide(tmp_path, inspection.id, Draw("sound.PNG", "dirt", (1, 1, 9, 9))).verdict == "check"

    inspector = Inspector(flawlens.load(blind), Settings(rules=rules, fail_on=3))
    with TestClient(Service(inspector, None, Limits(10**7, 10**7, 1)).app(), "http://localhost") as client:
        answer = client.post("/inspect", content=(photos / "scratched.png").read_bytes(), headers={"Prefer": "preview"})
    assert "Not wholly assessed" in answer.json()["preview"]


def test_a_card_without_that_count_goes_by_its_defects_until_it_is_scored_again(photos, drawn_data, tmp_path):
    classes, good = flawlens.load("steel").card.scores.classes, photos / "more" / "sound.PNG"
    assert flawlens.load(steel_with(tmp_path / "a.onnx", defective_missed=None))(good).status == "clear"
    few = [msgspec.structs.replace(each, found=each.labelled // 3) for each in classes]
    blind = steel_with(tmp_path / "b.onnx", defective_missed=None, classes=few)
    assert flawlens.load(blind)(good).status == "not_assessable"
    flawlens.evaluate(drawn_data, blind, write_model=tmp_path / "c.onnx")
    assert flawlens.load(tmp_path / "c.onnx")(good).status == "clear"


def test_with_no_defective_validation_picture_clear_is_said_to_be_untested(drawn_data, tmp_path):
    data = shutil.copytree(drawn_data, tmp_path / "data")
    for labels in (data / "val" / "labels").iterdir():
        labels.unlink()
        (data / "val" / "images" / f"{labels.stem}.png").unlink()
    run = flawlens.train(data, start_from="steel", input_size=96, epochs=8, out=tmp_path / "run")
    assert flawlens.inspect(data / "val" / "images", run, tmp_path).count("clear") > 0
    assert "Clear is untested" in (tmp_path / "report.html").read_text("utf-8")


def test_good_pictures_alone_cannot_raise_the_thresholds_of_a_tested_model(drawn_data, tmp_path):
    data = shutil.copytree(drawn_data, tmp_path / "data")
    shutil.rmtree(data / "val" / "labels")
    assert flawlens.evaluate(data, "steel", max_reject=0.1).gate.threshold > 0.5
    with pytest.raises(FlawlensError, match="Add defective pictures"):
        flawlens.evaluate(data, "steel", max_reject=0.1, write_model=tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize("option", ["--max-escape", "--max-reject"])
def test_the_written_model_keeps_to_the_share_in_inspect(drawn_data, tmp_path, option):
    arguments = "evaluate", drawn_data, "--model", "steel", option, 0.2
    scores = json.loads(run_flawlens(*arguments, "--write-model", tmp_path / "m.onnx", "--json").stdout)
    inputs = flawlens.inspect(drawn_data / "val" / "images", tmp_path / "m.onnx", tmp_path).inputs
    bounded = option == "--max-escape"
    pairs = zip(inputs, scores["inputs"], strict=True)
    wrong = [(each.status == "clear") == bounded for each, known in pairs if known["defective"] == bounded]
    assert np.mean(wrong) <= 0.2 and scores["pictures"]["auroc"] > 0.9
    assert set(flawlens.load(tmp_path / "m.onnx").card.thresholds.values()) == {scores["gate"]["threshold"]}
    assert "Cross-validated" in run_flawlens(*arguments, "--out", tmp_path).stdout and (tmp_path / "gate.png").exists()
    with pytest.raises(FlawlensError, match="only one"):
        flawlens.evaluate(drawn_data, "steel", max_escape=0.1, max_reject=0.1)
