import json
import shutil
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.synthetic import draw_plate
from tests.support import (
    REAL_DATA,
    WRITERS,
    drawn_plates,
    make_found,
    needs_real_data,
    run_flawlens,
    save,
    write,
    write_labelme,
    write_yolo,
)


def kinds(stats):
    return Counter(problem.kind for problem in stats.problems)


def content(dataset):
    return dataset.classes, {
        split: sorted(
            (each.path.read_bytes(), each.labels.xyxy.round(2).tolist(), each.labels.class_id.tolist())
            for each in samples
        )
        for split, samples in dataset.splits.items()
    }


@pytest.mark.parametrize("splits", [("train", "val", "test"), ("photos",)])
def test_round_trips_keep_classes_splits_boxes_and_clean_pictures(tmp_path, splits):
    plates = list(drawn_plates(12, 0, columns=2)["train"].values())
    plates[0] = replace(plates[0], labels=[('no: "ü" <&>', [0.25, 10.5, 399.75, 11.5]), ("007", [0, 0, 400, 200])])
    layout = {f"{splits[index % len(splits)]}/{index % 2}": {} for index in range(12)}
    for index, plate in enumerate(plates):  # with names that come twice
        layout[f"{splits[index % len(splits)]}/{index % 2}"][f"plate.{index // 2}"] = plate
    source = first = write_labelme(tmp_path / "first", layout)
    for step, to in enumerate(["yolo", "voc", "coco", "voc", "yolo", "coco"]):
        flawlens.convert_data(source, to, source := tmp_path / f"step{step}")
        assert content(read_dataset(source)) == content(read_dataset(first)), to
    assert sum(len(COCO(index).imgs) for index in source.rglob("*.json")) == 12


def test_detections_go_to_supervision_and_back():
    found = make_found([[1, 2, 3, 4], [5, 6, 7, 8]], [0.9, 0.3], [2, 0], names=("a", "b", "c", "d"))
    theirs = found.to_supervision()
    assert theirs["class_name"].tolist() == ["c", "a"] and theirs.area.tolist() == [4, 4]
    back = flawlens.Detections.from_supervision(theirs[theirs.confidence > 0.5])
    assert (back.xyxy.tolist(), back.class_id.tolist(), back.names) == ([[1, 2, 3, 4]], [2], found.names)
    assert len(flawlens.Detections.from_supervision(found[:0].to_supervision())) == 0


def test_check_lists_every_problem_and_training_stops(tmp_path):
    data = write_yolo(tmp_path / "data", drawn_plates(8, 4))
    labels, images = data / "train" / "labels", data / "train" / "images"
    write(labels / "plate_000.txt", "7 0.5 0.5 0.1 0.1")
    write(labels / "plate_001.txt", "0 0.5")
    write(labels / "plate_002.txt", "0 0.99 0.5 0.1 0.1\n" * 2)
    (images / "plate_004.png").write_bytes((images / "plate_004.png").read_bytes()[:-3000])
    write(images / "plate_005.png", "")
    save(data / "spare" / "<b>.png", draw_plate([], 0).pixels)
    done = run_flawlens("data", "check", data, "--json", "--out", tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, result["images"], result["classes"]) == (3, 9, ["inclusion", "patches", "scratches"])
    assert {(each["kind"], each["path"].rpartition("/")[2]) for each in result["problems"]} >= {
        ("unknown_class", "plate_000.txt"),
        ("unreadable_labels", "plate_001.txt"),
        ("clipped_box", "plate_002.txt"),
        ("doubled_box", "plate_002.png"),
        ("unreadable_picture", "plate_004.png"),
        ("unreadable_picture", "plate_005.png"),
        ("left_out", "<b>.png"),
    }
    page = (tmp_path / "check.html").read_text(encoding="utf-8")
    assert "4 problems to mend" in page and "<b>.png" not in page and "data:image/jpeg" in page
    with pytest.raises(FlawlensError, match=r"plate_000\.txt.*data check"):
        flawlens.train(data, out=tmp_path / "run")


def test_labels_in_no_split_stop_training_and_a_misspelt_class_is_noticed(tmp_path):
    plates = drawn_plates(8, 4)
    plates["new"] = {"late": replace(draw_plate(["scratches"], 1), labels=[("Scratchs", [1, 1, 9, 9])])}
    stats = flawlens.check_data(write_labelme(tmp_path, plates))
    assert [each.kind for each in stats.problems if each.fatal] == ["left_out"]
    assert kinds(stats)["similar_classes"] == 1


@pytest.fixture
def leaky(tmp_path):
    """Four of the twelve val pictures are training pictures in disguise."""
    plates = drawn_plates(32, 12)
    turn = cv2.getRotationMatrix2D((99.5, 99.5), 11, 1)
    disguises = [
        lambda x: x[:, ::-1],
        lambda x: np.rot90(x),
        lambda x: cv2.warpAffine(x[::-1].copy(), turn, (200, 200), flags=cv2.INTER_CUBIC),
        lambda x: cv2.convertScaleAbs(x + np.random.default_rng(0).normal(0, 1, x.shape), alpha=1.2),
    ]
    for index, disguise in enumerate(disguises):
        original = plates["train"][f"plate_{index:03}"]
        plates["val"][f"plate_{32 + index:03}"] = replace(original, pixels=disguise(original.pixels).copy())
    return WRITERS["yolo"](tmp_path / "leaky", plates)


def test_leaks_are_found_and_never_scored(leaky):
    leaks = [each.path[-7:] for each in flawlens.check_data(leaky).problems if each.kind == "leak"]
    assert sorted(leaks) == ["032.png", "033.png", "034.png", "035.png"]
    counted = flawlens.evaluate(leaky, "steel").pictures
    assert counted.clean + counted.defective == 8


def test_split_is_stratified_and_keeps_copies_and_groups_together(leaky, tmp_path):
    done = run_flawlens("data", "split", leaky, "--out", tmp_path / "a", "--val", "0.25", "--test", "0.25")
    assert done.returncode == 0, done.stderr
    stats = flawlens.check_data(tmp_path / "a")
    assert (stats.images, stats.label_format, kinds(stats)["leak"]) == (44, "yolo", 0)
    assert all(2 <= each.boxes[split] <= 4 for each in stats.by_class for split in ("val", "test"))
    shutil.rmtree(leaky / "val")
    write(leaky / "data.yaml", "train: train\nnames: [a, b, c]")
    flawlens.split_data(leaky, tmp_path / "b", group_by=r"_(\d\d)\d")
    train, val = ({each.path.stem[:-1] for each in samples} for samples in read_dataset(tmp_path / "b").splits.values())
    assert val and not train & val
    with pytest.raises(FlawlensError, match="does not match"):
        flawlens.split_data(leaky, tmp_path / "c", group_by="turbine")


@needs_real_data
@pytest.mark.parametrize(
    ("name", "fewest", "most"), [("as-found/blades-leaky", 60, 65), ("steel", 0, 5), ("blades", 0, 2), ("screws", 0, 2)]
)
def test_leaks_in_the_public_sets(name, fewest, most):
    stats = flawlens.check_data(REAL_DATA / name)
    assert fewest <= kinds(stats)["leak"] <= most
    assert not any(each.fatal for each in stats.problems)
    if name == "steel":
        assert any("patches_101" in each.message and "patches_105" in each.message for each in stats.problems)
        assert kinds(stats)["doubled_box"] >= 3


@needs_real_data
@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("nordtank", "class 1 has no name.*Add the missing names"),
        ("cvat", "Copy the pictures"),
        ("dtu-coco", "Copy the pictures"),
    ],
)
def test_published_sets_that_cannot_be_used_say_why(name, remedy):
    with pytest.raises(FlawlensError, match=remedy):
        read_dataset(REAL_DATA / "as-found" / name)
    assert flawlens.check_data(REAL_DATA / "as-found" / name).problems[0].fatal


@needs_real_data
def test_published_sets_that_can_be_used():
    coins, damage = (read_dataset(REAL_DATA / name) for name in ("as-found/coins-labelimg", "turbine-damage"))
    assert (len(coins.samples), len(coins.classes)) == (17, 6)
    assert [len(samples) for samples in damage.splits.values()] == [414, 39, 20]
