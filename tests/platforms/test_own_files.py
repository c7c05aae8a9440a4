"""Flawlens replaces and deletes only files that it wrote."""

import io
import json

import pytest
from PIL import Image

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import read_inspection
from flawlens.core.overwrite_guard import is_own
from flawlens.inspection.inspector import Inspector
from flawlens.reporting.inspection_report import Report
from flawlens.serving.review_server import ReviewServer
from tests.support import drawn_plates, read_csv, write, write_yolo

USERS_OWN = {
    "findings.json": '{"verdict": "pass", \n"by": "our own checker"}',
    "findings.csv": "\ufeffid,class,confidence\r\n1,dent,high\r\n",
    "inputs.csv": "\ufeffpath,status\r\na.jpg,done\r\n",
    "findings.geojson": json.dumps({"type": "FeatureCollection", "features": [{"properties": {"id": "1"}}]}, indent=1),
    "report.html": '<!doctype html>\n<html lang="en">\n<head>\n<title>Inspection report</title>',
}
RELEASED = {  # how the files of version 0.1.0 begin, where they begin otherwise now
    "findings.json": '{"format":1,"id":"5f0c","created":"2026-05-01T10:00:00+00:00","asset":null,"root":"/photos"',
    "findings.csv": "\ufeffid,class,confidence,doubtful,severity,action,path,time,left,top,right,bottom,width_px,"
    "height_px,width_mm,height_mm,size_approximate,taken,latitude,longitude,altitude,review,merged_into,comment\r\n",
    "inputs.csv": "\ufeffpath,status,reason,findings,width_px,height_px,mm_per_px,frames,dropped_frames,seconds,"
    "taken,latitude,longitude,altitude,fully_reviewed\r\n",
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def give_position(photo):
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (54.0, 30.0, 0.0), 3: "E", 4: (8.0, 15.0, 0.0)}
    Image.open(io.BytesIO(photo.read_bytes())).save(photo, exif=exif)


@pytest.fixture
def data(tmp_path):
    return write_yolo(tmp_path / "data", drawn_plates(train=4, val=4))


@pytest.mark.parametrize("name", ["findings.json", "findings.csv", "inputs.csv", "report.html", "report_files"])
def test_inspect_refuses_before_it_looks_at_a_photo(parts, monkeypatch, name):
    write(parts / name, USERS_OWN.get(name, "notes"))
    before = contents(parts)
    monkeypatch.setattr(Inspector, "inspect_photos", lambda *_: pytest.fail("the work started"))
    with pytest.raises(FlawlensError, match=f"{name} is in the way"):
        flawlens.inspect(parts, "steel", parts)
    assert contents(parts) == before


def test_a_file_whose_name_is_not_needed_is_left_alone(parts, caplog):
    for name in "report.html", "findings.geojson", "report_files/notes.txt":
        write(parts / name, USERS_OWN.get(name, "notes"))
    before = contents(parts)
    assert flawlens.inspect(parts, "steel", parts, report=False).verdict == "fail"
    assert before.items() <= contents(parts).items() and not caplog.text
    with pytest.raises(FlawlensError, match=r"report\.html is in the way"):
        ReviewServer(parts)

    give_position(parts / "bad" / "part.png")  # only now is there something to put on a map
    assert flawlens.inspect(parts, "steel", parts, report=False).verdict == "fail"
    assert "findings.geojson is in the way" in caplog.text
    assert (parts / "findings.geojson").read_bytes() == before[parts / "findings.geojson"]


def test_a_table_with_a_column_of_notes_has_become_the_users(parts, tmp_path):
    flawlens.inspect(parts / "good", "steel", out := tmp_path / "out")
    noted = (out / "inputs.csv").read_bytes().replace(b"\r\n", b",notes\r\n")
    (out / "inputs.csv").write_bytes(noted)
    with pytest.raises(FlawlensError, match=r"inputs\.csv is in the way"):
        flawlens.inspect(parts / "bad", "steel", out)
    assert ((out / "inputs.csv").read_bytes(), read_inspection(out).verdict) == (noted, "check")


def test_files_of_the_first_release_and_empty_ones_are_replaced(parts, tmp_path):
    for name, opening in (RELEASED | {"report.html": ""}).items():
        write(tmp_path / "out" / name, opening)
    inspection = flawlens.inspect(parts, "steel", tmp_path / "out")
    assert read_inspection(tmp_path / "out") == inspection
    assert len(read_csv(tmp_path / "out" / "inputs.csv")) == 2 and is_own(tmp_path / "out" / "report.html")


@pytest.mark.parametrize("part", ["bad", "good"])
def test_its_own_map_and_report_go_when_they_would_contradict_the_findings(parts, tmp_path, part):
    give_position(parts / part / "part.png")
    flawlens.inspect(parts, "steel", out := tmp_path / "out")
    assert bool(json.loads((out / "findings.geojson").read_bytes())["features"]) == (part == "bad")
    (parts / part / "part.png").unlink()
    flawlens.inspect(parts, "steel", out, report=False)
    assert sorted(path.name for path in out.iterdir()) == ["findings.csv", "findings.json", "inputs.csv"]


def test_the_old_report_and_its_pictures_stay_until_the_new_one_is_complete(parts, tmp_path, monkeypatch):
    flawlens.inspect(parts / "bad", "steel", out := tmp_path / "out")
    before = contents(out / "report_files") | {out / "report.html": (out / "report.html").read_bytes()}
    monkeypatch.setattr(Report, "values", lambda *_, **__: {})  # the page fails half way
    with pytest.raises(Exception, match="undefined"):
        flawlens.inspect(parts / "good", "steel", out)
    assert len(before) > 2 and before.items() <= contents(out).items()
    assert read_inspection(out).verdict == "check"


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("check", ["check.html"]),
        ("compare", ["comparison.csv", "comparison.html", "comparison.json"]),
        ("evaluate", ["confusion.png", "evaluation.json", "gate.png", "precision-recall.png"]),
        ("demo", ["plates/drawn-1.jpg", "plates/rules.yaml", "report.html"]),
    ],
)
def test_each_command_replaces_its_own_files_and_refuses_the_users(parts, data, tmp_path, caplog, command, names):
    out, results = tmp_path / "out", tmp_path / "results"
    flawlens.inspect(parts, "steel", results)
    work = {
        "check": lambda: flawlens.check_data(data, out),
        "compare": lambda: flawlens.compare(results, results, out=out),
        "evaluate": lambda: flawlens.evaluate(data, "steel", out=out),
        "demo": lambda: flawlens.demo(out),
    }[command]
    work()
    work()
    assert "in the way" not in caplog.text
    for path in (out / name for name in names):
        own = path.read_bytes()
        if path.suffix in (".png", ".jpg"):
            Image.new("RGB", (200, 200), "grey").save(path)
        else:
            write(path, '{"format": 1, "notes": "mine"}')
        before = contents(out)
        with pytest.raises(FlawlensError, match=f"{path.name} is in the way"):
            work()
        assert contents(out) == before
        path.write_bytes(own)


def test_evaluate_leaves_a_plot_that_it_does_not_need(data, tmp_path):
    Image.new("RGB", (9, 9)).save(plot := tmp_path / "robustness.png")
    before = plot.read_bytes()
    flawlens.evaluate(data, "steel", out=tmp_path)
    assert plot.read_bytes() == before


def test_a_data_check_that_stops_leaves_no_ready_to_train(data, tmp_path):
    flawlens.check_data(data, out := tmp_path / "out")
    assert "Ready to train" in (out / "check.html").read_text("utf-8")
    with pytest.raises(FlawlensError):
        flawlens.check_data(tmp_path / "missing", out)
    assert contents(out) == {}
