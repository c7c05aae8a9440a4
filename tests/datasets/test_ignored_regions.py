"""Ignored regions and tagged pictures: from each format, through converting, to the pixels that training sees."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

import flawlens
from flawlens.core.model_card import PADDING_GREY
from flawlens.datasets.fingerprints import fingerprint
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.patches import write_patches
from flawlens.datasets.split import train_and_val
from flawlens.training.input_size_choice import choose_layout
from flawlens.training.picture_cache import load_pictures
from tests.support import drawn_plates, save, write, write_labelme

WHITE = np.full((100, 200, 3), 255, np.uint8)
PIT, REGION = [10, 10, 20, 20], [0, 0, 100, 50]


def shape(label, box):
    return {"label": label, "shape_type": "rectangle", "points": [box[:2], box[2:]]}


def labelme_set(root, **files):
    for stem, content in files.items():
        write(save(root / f"{stem}.png", WHITE).with_suffix(".json"), json.dumps(content))
    return root


def mixed_set(root):
    return labelme_set(
        root,
        both={"shapes": [shape("pit", PIT), shape("__ignore__", REGION)]},
        clean={"shapes": [], "flags": {"ok": True, "crack": False}},
        region={"shapes": [shape("__ignore__", REGION)]},
        tagged={"imagePath": "tagged.png", "flags": {"ok": False, "crack": True}},
    )


def summary(dataset):
    return {
        each.path.stem: (each.labels.xyxy.tolist(), [r.box.tolist() for r in each.ignored]) for each in dataset.samples
    }


MIXED = {"both": ([PIT], [REGION]), "clean": ([], []), "region": ([], [REGION]), "tagged": ([], [[0, 0, 200, 100]])}


def test_labelme_regions_and_flags_are_neither_a_class_nor_clean(tmp_path):
    dataset = read_dataset(mixed_set(tmp_path))
    assert (dataset.classes, summary(dataset)) == (["pit"], MIXED)
    assert [problem.kind for problem in dataset.problems] == ["ignored_region", "ignored_region", "only_tagged"]
    assert flawlens.check_data(tmp_path).splits["all"].clean == 1


@pytest.mark.parametrize(
    ("flags", "defective"),
    [({"ok": False}, None), ({"Pass": False, "crack": False}, None), ({"crack": False}, False), ({}, False)],
)
def test_labelme_flags_that_are_not_set(tmp_path, flags, defective):
    assert read_dataset(labelme_set(tmp_path, a={"shapes": [], "flags": flags})).samples[0].defective is defective


@pytest.mark.parametrize(
    ("tag", "defective"),
    [("crack", None), ("defects", None), ("No defect", False), ("No defects", False), ("pass", False), ("none", False)],
)
@pytest.mark.parametrize("tool", ["cvat", "choices", "taxonomy"])
def test_tags_of_cvat_and_label_studio(tmp_path, tool, tag, defective):
    save(tmp_path / "a.png", WHITE)
    if tool == "cvat":
        write(tmp_path / "x.xml", f'<annotations><image name="a.png"><tag label="{tag}"/></image></annotations>')
    else:
        result = {"type": tool, "value": {tool: [tag] if tool == "choices" else [[tag]]}}
        write(tmp_path / "x.json", json.dumps([{"data": {"image": "a.png"}, "annotations": [{"result": [result]}]}]))
    assert read_dataset(tmp_path).samples[0].defective is defective


@pytest.mark.parametrize(
    ("fields", "ignored"),
    [
        ({"iscrowd": 1}, True),
        ({"iscrowd": True, "segmentation": {"size": [100, 200], "counts": [0, 20000]}}, True),
        ({"iscrowd": 0, "ignore": "1"}, True),
        ({"iscrowd": "0", "ignore": None}, False),
        ({"iscrowd": 1, "segmentation": {"counts": [0, 20000]}, "attributes": {"occluded": False}}, False),  # CVAT's
    ],
)
def test_coco_crowds(tmp_path, fields, ignored):
    index = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "pit"}]}
    index["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": REGION} | fields]
    write(save(tmp_path / "a.png", WHITE).with_name("x.json"), json.dumps(index))
    [sample] = read_dataset(tmp_path).samples
    regions = [(each.class_name, each.box.tolist()) for each in sample.ignored]
    assert (sample.labels.xyxy.tolist(), regions) == (([], [("pit", REGION)]) if ignored else ([REGION], []))


def test_coco_keeps_the_regions(tmp_path):
    flawlens.convert_data(mixed_set(tmp_path / "in"), "coco", tmp_path / "out")
    assert summary(read_dataset(tmp_path / "out")) == MIXED


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_other_formats_report_the_loss_and_gain_no_clean_picture(tmp_path, to):
    stats = flawlens.convert_data(mixed_set(tmp_path / "in"), to, tmp_path / "out")
    assert summary(read_dataset(tmp_path / "out")) == {"both": ([PIT], []), "clean": ([], [])}
    assert (stats.images, [each.kind for each in stats.problems]) == (2, ["ignored_region", "left_out", "left_out"])


def test_a_split_copy_keeps_the_regions(tmp_path):
    write_labelme(tmp_path / "in", drawn_plates(8, 0))
    labelme_set(tmp_path / "in" / "train", region={"shapes": [shape("__ignore__", REGION)]})
    flawlens.split_data(tmp_path / "in", tmp_path / "out")
    assert summary(read_dataset(tmp_path / "out"))["region"] == ([], [REGION] * 3)  # once for each class


def test_training_sees_nothing_of_a_region_but_its_labelled_defects(tmp_path):
    dataset = read_dataset(mixed_set(tmp_path))
    assert {each.path.stem for split in train_and_val(dataset) for each in split} == {"both", "clean", "region"}
    samples = dataset.samples[:1]
    _, cropped = load_pictures(samples, replace(choose_layout(samples), crop_scale=1), tmp_path)
    expected = WHITE.copy()
    expected[:50, :100] = PADDING_GREY
    expected[10:20, 10:20] = 255
    assert np.array_equal(cropped[0].pixels, expected)


def test_no_normal_patch_is_cut_from_a_region(tmp_path):
    dataset = read_dataset(
        labelme_set(tmp_path / "in", a={"shapes": [shape("pit", PIT), shape("__ignore__", [0, 0, 120, 100])]})
    )
    write_patches({"train": dataset.samples * 10}, dataset.classes, tmp_path / "out")
    lefts = [int(path.stem.partition("@")[2].split(",")[0]) for path in tmp_path.glob("out/train/normal/*")]
    assert min(lefts) >= 120


def test_the_fingerprint_changes_with_a_region_and_is_otherwise_that_of_stored_checkpoints(tmp_path):
    def of(*shapes):
        write(tmp_path / "a.json", json.dumps({"shapes": shapes}))
        return fingerprint([read_dataset(tmp_path).samples], ["pit"])[:16]

    (tmp_path / "a.pgm").write_bytes(b"P5 200 100 255\n" + bytes(20000))
    assert of(shape("pit", PIT)) == "6bfce4f1a535c41c" != of(shape("pit", PIT), shape("__ignore__", REGION))
