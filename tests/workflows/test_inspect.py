import html
import json
import os
import sys

import cv2
import numpy as np
import pytest

import flawlens
from flawlens.core.boxes import iou
from flawlens.datasets.synthetic import draw_plate
from tests.support import needs_links, read_csv, save, write


def test_the_four_files_agree(photos, tmp_path):
    before = {path: path.read_bytes() for path in photos.rglob("*.*")}
    flawlens.inspect(photos, model="steel", out=tmp_path / "out")
    results = json.loads((tmp_path / "out" / "findings.json").read_text())
    statuses = {"scratched.png": "findings", "more/sound.PNG": "clear"}
    assert results["format"] == 1
    assert {each["path"]: each["status"] for each in results["inputs"]} == statuses
    assert {row["path"]: row["status"] for row in read_csv(tmp_path / "out" / "inputs.csv")} == statuses

    [finding], [row] = results["findings"], read_csv(tmp_path / "out" / "findings.csv")
    [sighting] = finding["sightings"]
    assert (finding["id"], finding["class"], finding["doubtful"]) == ("F-001", "scratches", False)
    assert (sighting["path"], sighting["time"]) == ("scratched.png", None)
    assert [int(row[edge]) for edge in ("left", "top", "right", "bottom")] == sighting["box"]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 2  # the picture, and the finding's crop
    assert "F-001 scratches" in page
    assert {path: path.read_bytes() for path in photos.rglob("*.*")} == before


@needs_links
def test_what_cannot_be_seen_is_never_clear_and_the_rest_goes_on(photos, tmp_path):
    sound = draw_plate([], 2).pixels
    write(photos / "empty.jpg", "")
    write(photos / "text.png", "hello")
    write(photos / "clip.MP4", "")
    (photos / "cut.jpg").write_bytes(cv2.imencode(".jpg", sound)[1][:-900])
    (photos / "broken-link.jpg").symlink_to("nowhere")
    save(photos / "black.png", sound // 20)
    save(photos / "white.png", np.full_like(sound, 255))
    save(photos / "twelve-bit.png", sound.astype(np.uint16) * 16)
    save(photos / "speck.png", sound[:4, :4])
    cv2.imwritemulti(str(photos / "pages.tif"), [sound, sound])
    inputs = {each.path: each for each in flawlens.inspect(photos, "steel", tmp_path / "out").inputs}
    others = {"scratched.png": "findings", "more/sound.PNG": "clear", "pages.tif": "clear", "pages.tif#2": "clear"}
    assert {name: inputs.pop(name).status for name in others} == others
    assert len(inputs) == 9
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for entry in inputs.values():
        assert entry.status == "not_assessable"
        assert f"<td>{entry.path}</td><td>{entry.reason}</td>" in html.unescape(page)


def test_a_large_photo_is_tiled_and_shrinking_it_is_said(tmp_path):
    plate = draw_plate(["scratches", "inclusion"], 3, columns=10, rows=6)
    path = save(tmp_path / "large.png", plate.pixels)
    findings = flawlens.inspect(path, "steel", tmp_path).findings
    for name, box in plate.labels:
        overlaps = [iou(np.array(each.sightings[0].box), np.array(box)) for each in findings if each.class_name == name]
        assert sum(overlap > 0.3 for overlap in overlaps) == 1
    assert "times smaller" in flawlens.inspect(path, "steel", tmp_path, tile="off").inputs[0].reason


def test_a_finding_is_the_same_at_any_threshold():
    detector, pixels = flawlens.load("steel"), draw_plate(["scratches", "patches"], 5, columns=3, rows=2).pixels
    strict, loose = detector(pixels, threshold=0.3), detector(pixels, threshold=0.001)
    assert 0 < len(strict) < len(loose)
    np.testing.assert_allclose(loose[loose.confidence >= 0.3].xyxy, strict.xyxy, atol=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
def test_names_stay_text(photos, tmp_path):
    name = '=1+1,"<img src=x onerror=alert(1)>ü.png'
    (photos / "scratched.png").rename(photos / name)
    (photos / "more" / "sound.PNG").unlink()
    save(photos / "a.tif", draw_plate([], 2).pixels).rename(photos / os.fsdecode(b"caf\xe9.tif"))
    inspection = flawlens.inspect(photos, "steel", tmp_path, asset="<script>x</script>")
    assert [each.path for each in inspection.inputs] == [name, "caf\\xe9.tif"]
    assert read_csv(tmp_path / "findings.csv")[0]["path"] == f"'{name}"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<img src=x" not in page
    assert "<script>x" not in page
    assert name in html.unescape(page)


def test_no_report_leaves_no_stale_one(photos, tmp_path):
    flawlens.inspect(photos, "steel", tmp_path / "out")
    flawlens.inspect(photos / "more", "steel", tmp_path / "out", report=False)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["findings.csv", "findings.json", "inputs.csv"]


def test_a_class_that_validation_missed_is_named(photos, tmp_path):
    inspection = flawlens.inspect(photos, "blade-tiny", tmp_path)
    assert inspection.model.not_reliably_checked == ["Pin Hole"]
    assert "Pin Hole is not reliably checked" in (tmp_path / "report.html").read_text(encoding="utf-8")
