import json
import shutil

import numpy as np
import pytest

from flawlens.core.errors import FlawlensError
from flawlens.datasets import formats
from flawlens.datasets.dataset_builder import Record, build_dataset
from flawlens.datasets.formats import read_dataset
from tests.support import (
    CLASSES,
    REAL_DATA,
    WRITERS,
    drawn_plates,
    needs_real_data,
    save,
    write,
    write_coco,
    write_labelme,
    write_voc,
    write_yolo,
)

PLATES = drawn_plates(train=4, val=4, columns=2)
GREY = np.full((100, 200, 3), 128, np.uint8)


def labels_of(dataset):
    return {
        split: {
            sample.path.stem: [
                (dataset.classes[class_id], box.round(2).tolist())
                for class_id, box in zip(sample.labels.class_id, sample.labels.xyxy, strict=True)
            ]
            for sample in samples
        }
        for split, samples in dataset.splits.items()
    }


TRUTH = {split: {stem: plate.labels for stem, plate in named.items()} for split, named in PLATES.items()}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_boxes_and_keeps_clean_pictures(tmp_path, name):
    dataset = read_dataset(WRITERS[name](tmp_path, PLATES))
    assert (dataset.format, dataset.classes) == (name, CLASSES)
    assert {problem.kind for problem in dataset.problems} <= {"no_label_file"}
    assert labels_of(dataset) == TRUTH


@pytest.mark.parametrize("name", WRITERS)
def test_files_saved_on_windows_read_the_same(tmp_path, name):
    for path in WRITERS[name](tmp_path, PLATES).rglob("*.*"):
        if path.suffix != ".png":
            write(path, "\ufeff" + path.read_text().replace("\n", "\r\n") + "\r\n")
    assert labels_of(read_dataset(tmp_path)) == TRUTH


@pytest.mark.parametrize("name", ["voc", "coco", "labelme", "cvat", "label studio"])
def test_a_missing_or_resized_picture_is_refused(tmp_path, name):
    picture = next(WRITERS[name](tmp_path, PLATES).rglob("plate_000.png"))
    save(picture, GREY)
    with pytest.raises(FlawlensError, match="resized or turned"):
        read_dataset(tmp_path)
    picture.unlink()
    with pytest.raises(FlawlensError, match=r"plate_000.*is not in"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "pattern"), [("voc", "*0.xml"), ("coco", "*val*.json"), ("labelme", "*0.json"), ("cvat", "*.xml")]
)
@pytest.mark.parametrize("kept", [0, 5, -5])
def test_a_label_file_cut_short_never_makes_a_picture_clean(tmp_path, name, pattern, kept):
    path = next(WRITERS[name](tmp_path, PLATES).rglob(pattern))
    write(path, path.read_text()[:kept])
    with pytest.raises(FlawlensError, match=path.name):
        read_dataset(tmp_path)


def test_an_index_file_can_be_named(tmp_path):
    assert labels_of(read_dataset(write_yolo(tmp_path / "y", PLATES) / "data.yaml")) == TRUTH
    index = write_coco(tmp_path / "c", PLATES) / "annotations" / "instances_val2017.json"
    assert labels_of(read_dataset(index)) == {"val": TRUTH["val"]}


@pytest.mark.parametrize(
    "paths",
    [
        "train: train/images\nval: val/images\ntest: test/images",
        "path: /home/someone/plates\ntrain: train/images\nval: val/images",
        "train: D:\\data\\train\\images\nval: D:/data/val/images",
        "train: [train]\nvalid: val.txt",
        "nc: 3",
    ],
)
def test_yolo_paths_are_found_on_this_computer(tmp_path, paths):
    write_yolo(tmp_path, PLATES)
    write(tmp_path / "val.txt", "\n".join(f"./val/images/{stem}.png" for stem in PLATES["val"]))
    write(tmp_path / "data.yaml", f"{paths}\nnames: {dict(enumerate(CLASSES))}")
    assert labels_of(read_dataset(tmp_path)) == TRUTH


def test_yolo_without_an_index_and_with_polygons(tmp_path):
    save(tmp_path / "a (1).jpg", GREY)
    save(tmp_path / "b.jpg", GREY)
    write(tmp_path / "a (1).txt", "1 0.1 0.2 0.5 0.2 0.3 0.9\n\n0 0.95 0.5 0.2 0.2 0.77\n")
    with pytest.raises(FlawlensError, match=r"classes\.txt"):
        read_dataset(tmp_path)
    write(tmp_path / "classes.txt", "pit\nlong crack\n")
    expected = {"a (1)": [("long crack", [20, 20, 100, 90]), ("pit", [170, 40, 200, 60])], "b": []}
    assert labels_of(read_dataset(tmp_path)) == {"all": expected}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("7 0.5 0.5 0.1 0.1", "class 7 has no name"),
        ("0 50 50 10 10", "not pixels"),
        ("0 0.5 0.5", "expected a class"),
        ("0 nan 0.5 0.1 0.1", "not a number"),
        ("0 1.4 0.5 0.1 0.1", "outside"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, message):
    write(write_yolo(tmp_path, PLATES) / "train" / "labels" / "plate_000.txt", line)
    with pytest.raises(FlawlensError, match=rf"plate_000\.txt.*{message}"):
        read_dataset(tmp_path)


def test_yolo_labels_that_no_picture_claims_are_not_taken_for_clean_pictures(tmp_path):
    labels = write_yolo(tmp_path, PLATES) / "train" / "labels"
    (labels / "plate_000.txt").rename(labels / "renamed.txt")
    with pytest.raises(FlawlensError, match=r"renamed\.txt has no picture"):
        read_dataset(tmp_path)
    for stem in ("plate_000", "plate_003"):
        write(labels / f"{stem}.txt", "")
    assert "renamed.txt" in read_dataset(tmp_path).problems[-1].message


def test_class_names_stay_text(tmp_path):
    write(write_yolo(tmp_path, PLATES) / "data.yaml", "names: [no, 010, 1.50]")
    assert read_dataset(tmp_path).classes == ["no", "010", "1.50"]


def test_labelme_circles_and_points(tmp_path):
    save(tmp_path / "a.png", GREY)
    shapes = [
        {"label": "pit", "shape_type": "circle", "points": [[50, 50], [53, 54]]},
        {"label": "pit", "shape_type": "point", "points": [[7, 8]]},
    ]
    write(tmp_path / "a.json", json.dumps({"shapes": shapes}))
    assert read_dataset(tmp_path).split("all")[0].labels.xyxy.tolist() == [[45, 45, 55, 55], [7, 8, 8, 9]]


def test_the_same_name_in_two_splits_keeps_its_own_labels(tmp_path):
    plates = {"train": {"a": PLATES["train"]["plate_000"]}, "val": {"a": PLATES["val"]["plate_005"]}}
    for name in ("yolo", "coco", "labelme"):
        found = labels_of(read_dataset(WRITERS[name](tmp_path / name, plates)))
        assert found == {split: {"a": named["a"].labels} for split, named in plates.items()}


def test_masks_are_left_out_with_a_note_and_a_clean_folder_counts(tmp_path):
    write_voc(tmp_path, PLATES)
    shutil.copytree(tmp_path / "JPEGImages", tmp_path / "SegmentationClass")
    shutil.rmtree(tmp_path / "ImageSets")
    save(tmp_path / "good" / "good.png", GREY)
    dataset = read_dataset(tmp_path)
    assert {sample.path.parent.name for sample in dataset.split("all")} == {"JPEGImages", "good"}
    assert [problem.kind for problem in dataset.problems].count("left_out") == 8


def test_a_folder_without_labels_is_refused(tmp_path):
    save(tmp_path / "a.png", GREY)
    with pytest.raises(FlawlensError, match="No labels"):
        read_dataset(tmp_path)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "pictures", "boxes", "clean"),
    [("steel", [1350, 270], 3744, 0), ("blades", [736, 133], 1717, 0), ("screws", [354, 119], 254, 280)],
)
def test_the_public_sets(name, pictures, boxes, clean):
    dataset = read_dataset(REAL_DATA / name)
    samples = dataset.split("train") + dataset.split("val")
    assert [len(dataset.split(split)) for split in ("train", "valid")] == pictures
    assert sum(len(sample.labels) for sample in samples) == boxes
    assert sum(not len(sample.labels) for sample in samples) == clean


def test_a_picture_labelled_in_a_second_format_is_not_clean(tmp_path):
    write(write_labelme(tmp_path, PLATES) / "train" / "plate_003.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(FlawlensError, match=r"plate_003\.txt has defects.*one format"):
        read_dataset(tmp_path)


def test_yolo_labels_in_a_misnamed_folder_are_not_lost(tmp_path):
    (write_yolo(tmp_path, PLATES) / "val" / "labels").rename(tmp_path / "val" / "label")
    with pytest.raises(FlawlensError, match="would count as clean"):
        read_dataset(tmp_path)


def test_a_path_that_exists_is_not_swapped_for_a_namesake(tmp_path):
    for site in ("a", "b"):
        write_yolo(tmp_path / site, PLATES)
    write(tmp_path / "a" / "data.yaml", f"train: [train, ../b/train]\nval: {tmp_path / 'b' / 'val'}\nnames: {CLASSES}")
    dataset = read_dataset(tmp_path / "a")
    sites = {split: {each.path.parents[2].name for each in samples} for split, samples in dataset.splits.items()}
    assert sites == {"train": {"a", "b"}, "val": {"b"}}
    shutil.rmtree(tmp_path / "b")
    with pytest.raises(FlawlensError, match="not there"):
        read_dataset(tmp_path / "a")


def test_darknet_lists_give_the_splits_and_class_lists_must_agree(tmp_path):
    for name in ("a", "b"):
        save(tmp_path / "obj" / f"{name}.png", GREY)
        write(tmp_path / "obj" / f"{name}.txt", "0 0.5 0.5 0.1 0.1")
    for name, text in {"train.txt": "data/obj/a.png", "valid.txt": "data/obj/b.png", "obj.names": "pit"}.items():
        write(tmp_path / name, text)
    assert {split: list(named) for split, named in labels_of(read_dataset(tmp_path)).items()} == {
        "train": ["a"],
        "val": ["b"],
    }
    write(tmp_path / "obj" / "classes.txt", "crack")
    with pytest.raises(FlawlensError, match="one class list"):
        read_dataset(tmp_path)


def test_namesakes_in_many_folders_keep_their_labels_and_an_orphan_takes_none(tmp_path):
    plates = {f"fatigue test {index}": {"top": PLATES["train"][f"plate_00{index % 3}"]} for index in range(20)}
    write(write_labelme(tmp_path, plates) / "camera.yml", "%YAML:1.0\nmatrix: !!opencv-matrix")
    samples = read_dataset(tmp_path).split("all")
    assert sorted((int(each.path.parent.name[13:]), each.labels.class_id[0]) for each in samples) == [
        (i, i % 3) for i in range(20)
    ]
    save(tmp_path / "fatigue test 0" / "side.png", GREY)
    shutil.copy(tmp_path / "fatigue test 1" / "top.json", tmp_path / "fatigue test 1" / "side.json")
    with pytest.raises(FlawlensError, match="no picture beside it"):
        read_dataset(tmp_path)


def test_a_new_format_needs_only_a_reader_and_a_row_in_the_table(tmp_path, monkeypatch):
    def is_index(path):
        return path.suffix == ".boxes"

    def read(folder):
        records = []
        for index in folder.indexes(is_index):
            picture, name, *box = index.read_text().split()
            records.append(Record(folder.require_picture(index, picture), "train", [(name, list(map(float, box)))]))
        return build_dataset(folder.root, "boxes", records, folder.problems) if records else None

    row = formats.LabelFormat("boxes", "a list of boxes", read, is_index)
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, row])
    save(tmp_path / "a.png", GREY)
    with pytest.raises(FlawlensError, match="a list of boxes"):
        read_dataset(tmp_path)
    index = write(tmp_path / "all.boxes", "a.png pit 1 2 30 40")
    for data in tmp_path, index:
        dataset = read_dataset(data)
        assert (dataset.classes, dataset.samples[0].labels.xyxy.tolist()) == (["pit"], [[1, 2, 30, 40]])
