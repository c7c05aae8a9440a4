import csv
import json
import shutil
import statistics

import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.folder_lock import writing_in
from flawlens.core.overwrite_guard import is_own
from flawlens.models.ablations import ABLATIONS, Variant, baselines
from flawlens.models.architectures import build
from flawlens.workflows.executors import parallel_training
from flawlens.workflows.study_results import finished_runs, original_photos
from tests.support import ROOT, make_sample, run_flawlens, write

QUICK = {"arch": "flawnet-tiny:width=16", "epochs": 2, "input_size": 64, "pretrained": False}


@pytest.fixture(scope="module")
def studied(drawn_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, flawlens.study(drawn_data, seeds=2, out=folder, **QUICK)


def test_a_row_has_the_mean_and_spread_of_its_runs(studied):
    folder, study = studied
    [row], runs = study.rows, sorted(folder.glob("*/seed-*"))
    scores = [json.loads((run / "evaluation.json").read_text())["map50"] for run in runs]
    assert (row.name, row.seeds, row.epochs, row.scores["map50"].runs) == (QUICK["arch"], [0, 1], 2, scores)
    assert all(flawlens.load(run).card.blindness for run in runs)  # so each ended with exit code 3, and counts
    assert len({(run / "weights.safetensors").read_bytes() for run in runs}) == 2
    assert row.parameters == sum(each.numel() for each in build("flawnet-tiny", 3, {"width": 16}).parameters())
    [cells] = csv.DictReader((folder / "study.csv").read_text("utf-8-sig").splitlines())
    assert float(cells["map50_spread"]) == pytest.approx(statistics.stdev(scores), abs=1e-4)
    assert float(cells["latency_ms"]) > 0 and (folder / "study.png").exists()


def test_it_resumes_only_what_is_unfinished_and_a_failure_costs_one_run(studied, drawn_data, tmp_path):
    folder = shutil.copytree(studied[0], tmp_path / "study")
    first, second = sorted(folder.glob("*/seed-*"))
    for name in "evaluation.json", "model.onnx":
        (second / name).unlink()
    flawlens.evaluate(drawn_data, first, split="train", out=first)  # which must not be taken for its score
    write(second.with_name("seed-2") / "checkpoint.safetensors", "damaged")
    log = (first / "train.log").read_text()
    options = ["--arch", "flawnet-tiny: width=16", "--epochs", "2", "--input-size", "64", "--no-pretrained"]
    done = run_flawlens("study", drawn_data, *options, "--out", folder)
    assert done.returncode == 2 and "1 of 2 runs failed" in done.stderr and "is damaged" in done.stderr
    assert (first / "train.log").read_text() == log
    for path in second / "weights.safetensors", second / "model.onnx":
        assert path.read_bytes() == (studied[0] / path.relative_to(folder)).read_bytes()
    scores = json.loads((folder / "study.json").read_text())["rows"][0]["scores"]["map50"]["runs"]
    assert scores == studied[1].rows[0].scores["map50"].runs


def test_a_row_is_compared_with_its_baseline_in_the_table_and_in_each_file(studied, trained, drawn_data, tmp_path):
    folder = shutil.copytree(studied[0], tmp_path / "study")
    shutil.copytree(trained.folder, folder / "flawnet" / "seed-0")
    write(folder / "study.csv", "\ufeffname,seeds,epochs,map50,precision,parameters,gflops,pretrained\n")  # as released
    options = ["--arch", QUICK["arch"], "--seeds", "2", "--epochs", "2", "--input-size", "64", "--no-pretrained"]
    done = run_flawlens("study", drawn_data, *options, "--out", folder)
    assert done.returncode == 0 and "better" in done.stdout and "Seeds are not covered" in done.stdout
    good, poor = json.loads((folder / "study.json").read_text())["rows"]
    assert (good["baseline"], poor["baseline"], poor["differences"]) == (QUICK["arch"], None, {})
    assert list(good["differences"]) == ["map50", "map50_95", *(f"ap50:{name}" for name in trained.card.classes)]
    gain = good["differences"]["map50"]
    assert gain["mean"] == pytest.approx(trained.evaluation.map50 - poor["scores"]["map50"]["mean"])
    table = (folder / "study.csv").read_text("utf-8")
    cells, _ = csv.DictReader(table.splitlines())
    assert float(cells["map50_low"]) == round(gain["low"], 4) and cells["map50_verdict"] == "better"
    assert cells["covers_seeds"] == "false" and cells["class_ap50_points"].count("; ") == 2
    assert is_own(folder / "study.csv")
    assert not is_own(write(folder / "study.csv", table.replace("\n", ",notes\n")))


def test_two_networks_in_one_folder_are_two_rows(tmp_path):
    """A release may change the default options, and a study that it did not start may get more seeds."""
    released = ROOT / "tests" / "released"
    for seed, run in (10, "run"), (1, "classifier"), (2, "run"):
        shutil.copytree(released / run, tmp_path / "row" / f"seed-{seed}")
    assert [list(runs) for runs in finished_runs(tmp_path).values()] == [[1], [2, 10]]


def test_copies_of_a_picture_are_not_independent():
    names = ["a.png", "b.png", "a-flipped.png", "a-dark.png", "00001-c@0,0,9x9.png", "00001-c@5,0,9x9.png"]
    samples = [make_sample([], name=name) for name in names]
    keys = original_photos(samples, [(samples[0].path, samples[2].path), (samples[2].path, samples[3].path)])
    assert [keys.index(key) for key in keys] == [0, 1, 0, 0, 4, 4]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("flawnet", ""),
        ("flawnet fdc-yolo", "fdc-yolo>flawnet"),
        ("flawnet fdc-yolo yolo11n", "fdc-yolo>yolo11n yolo11n>flawnet"),
        ("fdc-yolo yolo11n fdc-yolo:hfm=off", "fdc-yolo>yolo11n fdc-yolo:hfm=off>yolo11n"),
        ("fdc-yolo fdc-yolo:hfm=off", "fdc-yolo:hfm=off>fdc-yolo"),
    ],
)
def test_the_baseline_is_the_papers_or_else_the_first_row(rows, expected):
    chosen = baselines([Variant.named(name) for name in rows.split()])
    assert [f"{row.name}>{baseline.name}" for row, baseline in chosen.items()] == expected.split()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 3}, "epochs 2, not 3"),
        ({"arch": "ed-net"}, "another kind"),
        ({"arch": ["ed-net", "flawnet"]}, "study of its own"),
        ({"arch": "fdc-yolo:hfm"}, "KEY=VALUE"),
        ({"seeds": 0}, "--seeds"),
    ],
)
def test_what_would_not_compare_is_refused(studied, drawn_data, change, message):
    with pytest.raises(FlawlensError, match=message):
        flawlens.study(drawn_data, out=studied[0], **QUICK | change)


def test_other_labels_and_other_folders_are_refused(studied, drawn_data, tmp_path):
    edited = shutil.copytree(drawn_data, tmp_path / "edited")
    write(edited / "train" / "labels" / "plate_000.txt", "0 0.5 0.5 0.2 0.2")
    with pytest.raises(FlawlensError, match="other pictures or labels"):
        flawlens.study(edited, out=studied[0], **QUICK)
    with writing_in(studied[0]), pytest.raises(FlawlensError, match="Another Flawlens command is writing"):
        flawlens.study(drawn_data, out=studied[0], **QUICK)
    with pytest.raises(FlawlensError, match="not a study"):
        flawlens.study(drawn_data, out=edited, **QUICK)
    settings = write(tmp_path / "editor" / "settings.json", '{"format": 1}')
    with pytest.raises(FlawlensError, match="not a study"):
        flawlens.study(drawn_data, out=settings.parent, **QUICK)
    assert settings.read_text() == '{"format": 1}'


def test_ablation_rows_are_distinct_networks_however_they_are_spelt():
    assert Variant.named("gsdd-net:lqe=OFF, csp_edlan=false,adown=on").name == "gsdd-net:csp-edlan=off,lqe=off"
    counts = {name: len({Variant.named(name), *Variant.named(name).ablations()}) for name in ABLATIONS}
    assert counts == {"dfeld-yolo": 8, "fdc-yolo": 8, "gsdd-net": 10, "pps-msdeim": 8, "ed-net": 13}


def test_runs_get_equal_cores_of_their_own_and_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(parallel_training.os, "sched_getaffinity", lambda _: set(range(2, 9)), raising=False)
    monkeypatch.setattr("flawlens.core.cpu_threads.cpu_quota", lambda: 2)
    assert [len(slot.cores) for slot in parallel_training.make_slots([], 2)] == [1, 1]
    monkeypatch.setattr("flawlens.core.cpu_threads.cpu_quota", lambda: None)
    assert parallel_training.make_slots(["cuda:0", "cuda:1"], 3) == [
        ("cuda:0", [2, 3]),
        ("cuda:1", [4, 5]),
        ("cuda:0", [6, 7]),
    ]
    assert parallel_training.max_jobs({"cuda:0": 80 << 30}, timed=True) == 1
