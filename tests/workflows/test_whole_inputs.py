import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import flawlens
from flawlens.datasets.synthetic import draw_plate
from flawlens.runtime.model import Model
from tests.scenes import write_video
from tests.support import needs_links, save, write

GOOD, BAD = draw_plate([], 3).pixels, draw_plate(["scratches"], 1).pixels


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "in" / "good.png", GOOD).parent


def inspected(folder):
    """The inputs by name, but for the good plate; and the count of other files."""
    inspection = flawlens.inspect(folder, "steel", folder.parent / "out", report=False)
    inputs = {entry.path: entry for entry in inspection.inputs}
    assert inputs.pop("good.png").status == "clear"
    return inputs, inspection.other_files


def test_pictures_and_videos_are_read_whatever_their_names(folder):
    good, bad = Image.fromarray(GOOD), Image.fromarray(BAD)
    for name in "no suffix", "photo.0017", "notes.txt", "photo.HIF":
        bad.save(folder / name, "PNG")
    for name in "pages.png", "pages.mp4":
        good.save(folder / name, "TIFF", save_all=True, append_images=[bad.copy()])
    for name in "clip.png", "clip.lrv":
        write_video(folder / "clip.mp4", [BAD] * 2).rename(folder / name)
    inputs, others = inspected(folder)
    assert (len(inputs), others) == (10, 0)
    assert {name: entry.status for name, entry in inputs.items() if entry.status != "findings"} == {
        "pages.mp4": "clear",
        "pages.png": "clear",
    }


def test_what_may_hold_pictures_is_listed_with_the_cause(folder):
    picture = Image.fromarray(GOOD)
    for name in "photo.png.part", "photo.crdownload", "photo.iiq":
        picture.save(folder / name, "TIFF")
    picture.save(folder / "animation.png", "GIF")
    picture.save(folder / "report.pdf")
    with zipfile.ZipFile(folder / "photos.zip", "w") as archive:
        archive.write(folder / "good.png")
    write_video(folder / "clip.mp4", [GOOD] * 2).rename(folder / "clip.jpg")
    (folder / "frames.seq").write_bytes(GOOD.tobytes()[:100] + bytes(range(256)))
    causes = {
        "photo.png.part": "not finished",
        "photo.crdownload": "not finished",
        "photo.iiq": ".iiq",
        "animation.png": "GIF",
        "report.pdf": "PDF",
        "photos.zip": "archive",
        "clip.jpg": "video",
        "frames.seq": "unknown kind",
    }
    inputs, others = inspected(folder)
    assert (inputs.keys(), others) == (causes.keys(), 0)
    for name, cause in causes.items():
        assert inputs[name].status == "not_assessable" and cause in inputs[name].reason, name


@needs_links
def test_dead_links_and_a_folder_that_cannot_be_read_are_listed(folder, monkeypatch):
    for name in "camera 2", "latest.jpg", "clip.mp4":
        (folder / name).symlink_to(folder / "gone")
    locked, scandir = save(folder / "locked" / "bad.png", BAD).parent, os.scandir

    def denying(path):  # a mode would not stop an administrator
        if str(path) == str(locked):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", denying)
    inputs, _ = inspected(folder)
    assert {name: (entry.status, entry.reason.split()[1]) for name, entry in inputs.items()} == {
        **dict.fromkeys(["camera 2", "latest.jpg", "clip.mp4"], ("not_assessable", "link")),
        "locked": ("not_assessable", "folder"),
    }


def test_what_holds_no_pictures_is_only_counted(folder):
    texts = ["desktop.ini", "good.txt", "good.xmp", "clip.SRT", "rules.yaml", "README", "DONE", "last/findings.json"]
    for name in texts:
        write(folder / name, "" if name == "DONE" else "Some words.\n")
    for name in "Thumbs.db", "model.onnx":
        (folder / name).write_bytes(bytes(range(256)))
    Image.fromarray(BAD).save(report := io.BytesIO(), "PDF")
    (folder / "last" / "report.pdf").write_bytes(report.getvalue())
    assert inspected(folder) == ({}, len(texts) + 3)


def test_heic_without_its_extra_says_what_to_install(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    shutil.copy(Path(__file__).parents[1] / "media" / "pair.heic", folder)
    (folder / "cut.png").write_bytes(b"\x89PNG\r\n")
    inputs, _ = inspected(folder)
    assert inputs["pair.heic"].status == "not_assessable" and "flawlens[heic]" in inputs["pair.heic"].reason
    assert "damaged" in inputs["cut.png"].reason


WITH_LITTLE_MEMORY = """
import re, resource, sys, flawlens
from pathlib import Path
folder, out = Path(sys.argv[1]), sys.argv[2]
flawlens.inspect(folder / "good.png", "steel", out, report=False)
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**29, resource.RLIM_INFINITY))
for entry in flawlens.inspect(folder, "steel", out, report=False).inputs:
    print(entry.path, entry.status, entry.reason)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits a process's memory")
def test_a_picture_too_large_for_the_memory_costs_only_itself(folder):
    huge = Image.new("1", (16_000, 16_000))  # 768 MB as RGB
    huge.save(folder / "a.png")
    huge.save(folder / "a.tif", compression="group4")
    huge.save(folder / "a.jpg")
    command = [sys.executable, "-c", WITH_LITTLE_MEMORY, folder, folder.parent / "out"]
    *large, good = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert len(large) == 3 and all("not_assessable There is not enough memory" in line for line in large)
    assert good.startswith("good.png clear")


def test_memory_that_runs_out_after_decoding_costs_only_that_picture(folder, monkeypatch):
    def predict(self, pictures, *options, usual=Model.predict):
        np.empty(0 if all(each.shape == GOOD.shape for each in pictures) else 2**60, np.uint8)
        return usual(self, pictures, *options)

    monkeypatch.setattr(Model, "predict", predict)
    save(folder / "wide.png", np.hstack([GOOD, GOOD]))
    [entry] = inspected(folder)[0].values()
    assert entry.status == "not_assessable" and "not enough memory" in entry.reason
