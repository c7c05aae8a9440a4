"""`data check` lists every problem at once, and says "ready" exactly when `train` starts."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import flawlens
from flawlens.cli.print_summaries import print_dataset_stats
from flawlens.reporting.data_check_report import readiness_text
from tests.support import (
    REAL_DATA,
    WRITERS,
    assert_fits_phones,
    drawn_plates,
    needs_real_data,
    run_flawlens,
    save,
    write,
)

PLATES = list(drawn_plates(16, 0)["train"].values())
DEFECTIVE, CLEAN = [each for each in PLATES if each.labels], [each for each in PLATES if not each.labels]
BOX = "0 0.5 0.5 0.2 0.2\n"


class StartedError(Exception):
    """In place of the first step of training."""


@pytest.fixture
def starts(monkeypatch, tmp_path):
    """Whether `train` gets as far as its loop. The network is planned and built as usual."""

    def stop(*_):
        raise StartedError

    def attempt(data, **options):
        with pytest.raises((StartedError, flawlens.FlawlensError)) as raised:
            flawlens.train(data, pretrained=False, out=tmp_path / "run", **options)
        return raised.type is StartedError

    monkeypatch.setattr("flawlens.training.run_training.run_training", stop)
    return attempt


def plate_set(root, label_format="yolo", **splits):
    named = {split: {f"{split}_{row}": each for row, each in enumerate(plates)} for split, plates in splits.items()}
    return WRITERS[label_format](root, named)


def messages(stats, kind):
    return [each.message for each in stats.problems if each.kind == kind]


def is_ready(data):
    return readiness_text(flawlens.check_data(data)).startswith("Ready to train")


SPLITS = {
    "ordinary": (True, {"train": DEFECTIVE[:6], "val": DEFECTIVE[6:9]}),
    "val is all good": (True, {"train": DEFECTIVE[:6], "val": CLEAN}),
    "val is all leaked": (True, {"train": DEFECTIVE[:6], "val": DEFECTIVE[:3]}),
    "no split": (True, {"photos": DEFECTIVE[:6]}),
    "train is all good": (False, {"train": CLEAN, "val": DEFECTIVE[:3]}),
    "only val": (False, {"val": DEFECTIVE[:6]}),
    "only test": (False, {"test": DEFECTIVE[:6]}),
    "one picture": (False, {"train": DEFECTIVE[:1]}),
    "one picture of each class": (False, {"train": DEFECTIVE[:3] + CLEAN}),
    "copies of one picture": (False, {"train": DEFECTIVE[:1] * 3, "val": DEFECTIVE[:1]}),
    "defects only in test": (False, {"train": CLEAN[:2], "val": CLEAN[2:], "test": DEFECTIVE[:3]}),
    "train is all ignored": (
        False,
        {"train": [replace(CLEAN[0], labels=[("__ignore__", [0, 0, 200, 200])])], "val": DEFECTIVE[:3]},
    ),
}


@pytest.mark.parametrize("case", SPLITS)
def test_ready_exactly_when_training_starts_whatever_the_splits(case, starts, tmp_path):
    expected, splits = SPLITS[case]
    data = plate_set(tmp_path / "data", "labelme", **splits)
    assert (is_ready(data), starts(data)) == (expected, expected)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("train/labels/train_0.txt", BOX * 2, True),
        ("train/labels/gone.txt", BOX, True),
        ("train/labels/train_0.txt", "9 0.5 0.5 0.2 0.2", False),
        ("train/labels/train_0.txt", "0 1.4 0.5 0.2 0.2", False),
        ("val/labels/gone.txt", BOX, False),  # it may be that of a picture which now counts as clean
        ("val/images/val_0.png", "", False),
    ],
)
def test_ready_exactly_when_training_starts_whatever_the_files(name, content, expected, starts, tmp_path):
    data = plate_set(tmp_path / "data", train=DEFECTIVE[:6], val=CLEAN)
    write(data / name, content)
    assert (is_ready(data), starts(data)) == (expected, expected)


def test_class_folders_are_ready_for_a_patch_classifier_only(starts, tmp_path):
    for row, plate in enumerate(DEFECTIVE[:4] + CLEAN):
        save(tmp_path / "data" / ("flawed" if plate.labels else "normal") / f"{row}.png", plate.pixels)
    assert readiness_text(flawlens.check_data(tmp_path / "data")) == "Ready to train with --arch ed-net only"
    assert (starts(tmp_path / "data", arch="ed-net"), starts(tmp_path / "data")) == (True, False)


@needs_real_data
def test_nordtank_shows_all_its_problems_at_once_and_is_ready_only_once_all_are_mended(starts, tmp_path):
    data = shutil.copytree(REAL_DATA / "as-found" / "nordtank", tmp_path / "data")
    stats = flawlens.check_data(data)
    assert {each.kind for each in stats.problems if each.fatal} == {
        "unknown_class",
        "missing_picture",
        "unusable_split",
    }
    assert len(messages(stats, "no_label_file")) == 10
    write(data / "dataset.yaml", "train: train/images\nval: val/images\nnames: [spare, damage]")
    assert (is_ready(data), starts(data)) == (False, False)
    for labels in data.glob("*/labels/*.txt"):
        if not (labels.parent.with_name("images") / f"{labels.stem}.png").exists():
            labels.unlink()
    assert (is_ready(data), starts(data)) == (False, False)
    flawlens.split_data(data, tmp_path / "split")
    assert (is_ready(tmp_path / "split"), starts(tmp_path / "split")) == (True, True)


@needs_real_data
def test_blades_leaky_says_that_its_val_is_replaced(starts):
    stats = flawlens.check_data(REAL_DATA / "as-found" / "blades-leaky")
    assert readiness_text(stats) == "Ready to train, but val leaks and will be replaced"
    assert re.match(r"6\d of the 65 pictures", *messages(stats, "val_replaced"))
    assert starts(REAL_DATA / "as-found" / "blades-leaky")


def test_the_command_needs_no_pytorch_and_exits_with_3_for_an_unusable_split(tmp_path):
    data = plate_set(tmp_path / "data", train=CLEAN, val=DEFECTIVE[:3])
    done = run_flawlens("data", "check", data, cwd=tmp_path, prelude="import sys; sys.modules['torch'] = None")
    assert (done.returncode, "1 problem to mend before training." in done.stdout) == (3, True), done.stderr
    assert [f"train_{row}.png has no label file" in done.stdout for row in range(4)] == [True] * 4


def test_every_bad_line_of_a_file_is_listed_with_its_other_problems(tmp_path):
    data = plate_set(tmp_path, train=DEFECTIVE[:6], val=DEFECTIVE[6:9])
    lines = [BOX, "7 0.5 0.5 0.1 0.1\n", "\n", "0 0.5\n", "0 1.4 0.5 0.1 0.1\n", BOX, "0 0.5 1.4 0.1 0.1\n", "x\n", BOX]
    write(data / "train" / "labels" / "train_0.txt", "".join(lines))
    picture = data / "train" / "images" / "train_0.png"
    picture.write_bytes(picture.read_bytes()[:-3000])
    stats = flawlens.check_data(data)
    listed = [(each.kind, re.search(r"train_0\.txt, line (\d)", each.message)) for each in stats.problems]
    assert {int(found[1]): kind for kind, found in listed if found} == {
        2: "unknown_class",
        4: "unreadable_labels",
        5: "box_outside",
        6: "doubled_box",
        7: "box_outside",
        8: "unreadable_labels",
        9: "doubled_box",
    }
    assert "as line 1." in messages(stats, "doubled_box")[1]
    assert len(messages(stats, "unreadable_picture")) == 1


def test_every_missing_picture_of_a_list_is_named(tmp_path):
    data = plate_set(tmp_path, train=DEFECTIVE[:6], val=DEFECTIVE[6:9])
    write(data / "train.txt", "a.png\ntrain/images/train_0.png\nb.png")
    write(data / "data.yaml", "train: train.txt\nval: val/images\nnames: [a, b, c]")
    assert len(messages(flawlens.check_data(data), "missing_picture")) == 2


@pytest.mark.parametrize(
    ("label_format", "place", "good", "bad"),
    [
        ("voc", "object", "<xmax>77</xmax>", ""),
        ("coco", "annotation", "[10, 10, 67, 40]", "[10]"),
        ("labelme", "shape", "[[77, 10], [10, 50], [77, 50]]", "[]"),
        ("cvat", "shape", 'xbr="77"', ""),
        ("label studio", "region", '"width": 33.5', '"width": null'),
    ],
)
def test_every_bad_shape_is_listed_in_each_format(tmp_path, label_format, place, good, bad):
    boxes = [[10, 10, 77, 50], [90, 90, 150, 150]] * 2
    odd = replace(CLEAN[0], labels=[("patches", box) for box in boxes])
    plate_set(tmp_path, label_format, train=[odd, *DEFECTIVE[:6]], val=DEFECTIVE[6:9])
    for path in [*tmp_path.rglob("*.xml"), *tmp_path.rglob("*.json")]:
        write(path, path.read_text("utf-8").replace(good, bad))
    problems = [each for each in flawlens.check_data(tmp_path).problems if each.kind != "rare_class"]
    assert [(each.kind, re.findall(rf"{place} (\d)", each.message)) for each in problems] == [
        ("unreadable_labels", ["1"]),
        ("unreadable_labels", ["3"]),
        ("doubled_box", ["4", "2"]),
    ]


def test_50000_problems_leave_the_page_and_the_terminal_usable(page, tmp_path, capsys):
    data = plate_set(tmp_path / f"data_{'x' * 60}", train=DEFECTIVE[:6], val=DEFECTIVE[6:9])
    write(data / "train" / "labels" / "train_0.txt", "0 0.5\n" * 50_000)
    print_dataset_stats(flawlens.check_data(data, tmp_path / "out"))
    printed = capsys.readouterr().out
    assert "and 49,990 more" in printed and len(printed.splitlines()) < 40
    page.goto((tmp_path / "out" / "check.html").as_uri())
    assert page.inner_text("h1") == "50,000 problems to mend before training"
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    assert_fits_phones(page)
    page.click(".more > :last-child summary")
    expect(page.locator(".more > :last-child li:last-child")).to_contain_text("line 50000,", use_inner_text=True)
    assert page.evaluate("document.querySelectorAll('details:has(.more) li').length") == 50_000
