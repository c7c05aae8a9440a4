"""Labels must land on their own picture and in their own split, or stop the work."""

import json

import numpy as np
import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.datasets.audit import audit
from flawlens.datasets.fingerprints import picture_fingerprints
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.split import train_and_val
from flawlens.datasets.synthetic import draw_plate
from flawlens.workflows.evaluate import _choose_split
from tests.support import drawn_plates, make_card, save, write, write_voc

GREY = np.full((100, 200, 3), 128, np.uint8)
VOC = "<annotation><object><name>a</name><bndbox><xmin>81</xmin><ymin>46</ymin><xmax>120</xmax><ymax>55</ymax></bndbox>"


def coco(name, bbox=(1, 2, 30, 40)):
    annotation = {"image_id": 1, "category_id": 1, "bbox": bbox}
    images, categories = [{"id": 1, "file_name": name}], [{"id": 1, "name": "a"}]
    return json.dumps({"images": images, "categories": categories, "annotations": [annotation]})


def task(data, result=()):
    return json.dumps([{"data": data, "annotations": [{"result": result}]}])


def folder_of(root, pictures, labels):
    for name in pictures:
        save(root / name, GREY)
    for name, text in labels.items():
        write(root / name, text)
    return root


@pytest.mark.parametrize(
    ("pictures", "labels", "message"),
    [
        (["masks/a.png", "photos/b.png"], {"x.json": coco("a.jpg")}, "names the picture"),
        (["part1/top.png", "part2/side.png"], {"x.json": coco("part2/top.png")}, "names the picture"),
        (["a.png"], {"x.json": coco("a.png", [0.1, 0.1, 0.5, 0.5])}, "fractions"),
        (["a.png", "b.png"], {"x.json": task({"left": "a.png", "right": "b.png"})}, "several pictures"),
        (["a.png"], {"data.yaml": "names: [a]\nkpt_shape: [1, 2]", "a.txt": "0 .8 .8 .1 .1 .8 .8"}, "key points"),
        (["a.png", "b.png"], {"classes.txt": "a", "a.txt": "", "b.png.txt": "0 0,5 0,5 0,1 0,1"}, "count as clean"),
        (
            ["a.png", "b.png"],
            {"a.xml": f"{VOC}</object></annotation>", "b.json": '[{"annotations": [{"coordinates": {"x": 1}}]}]'},
            "one format",
        ),
    ],
)
def test_refused(tmp_path, pictures, labels, message):
    with pytest.raises(FlawlensError, match=message):
        read_dataset(folder_of(tmp_path, pictures, labels))


@pytest.mark.parametrize(
    ("pictures", "labels", "boxes"),
    [
        (["a.png"], {"classes.txt": "a", "a.txt": "0 .5 .5 .1 .2 17", "a.json": '{"gain": 2}'}, [[90, 40, 110, 60]]),
        (["a.png"], {"fatigue_test_labels.json": coco("a.png")}, [[1, 2, 31, 42]]),
        (["IMG (1).png"], {"x.json": task({"image": "/data/upload/0a1b2c3d-IMG_1.png"})}, []),
        (
            ["a.png"],
            {
                "a.xml": f"{VOC}<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
                "</object></annotation>"
            },
            [[95, 30, 105, 70]],
        ),
    ],
)
def test_read(tmp_path, pictures, labels, boxes):
    [sample] = read_dataset(folder_of(tmp_path, pictures, labels)).split("all")
    assert sample.labels.xyxy.round(2).tolist() == boxes


def test_a_cvat_project_has_one_name_in_two_subsets_and_tags_are_pointed_out(tmp_path):
    images = '<image name="f.png" subset="Train"><tag label="crack"/></image><image name="f.png" subset="Validation"/>'
    pictures = ["images/Train/f.png", "images/Validation/f.png"]
    dataset = read_dataset(folder_of(tmp_path, pictures, {"annotations.xml": f"<annotations>{images}</annotations>"}))
    assert [dataset.name_of(dataset.split(name)[0].path) for name in ("train", "val")] == pictures
    assert [problem.kind for problem in dataset.problems] == ["only_tagged"]


def test_voc_batches_keep_their_own_lists(tmp_path):
    for batch in "one", "two":
        write_voc(tmp_path / batch, drawn_plates(3, 1))
    assert [len(samples) for samples in read_dataset(tmp_path).splits.values()] == [6, 2]


def test_a_name_with_two_extensions_survives_voc(tmp_path):
    folder_of(tmp_path / "in", ["train/a.bmp.png"], {"x.json": coco("train/a.bmp.png")})
    flawlens.convert_data(tmp_path / "in", "voc", tmp_path / "out")
    assert read_dataset(tmp_path / "out").split("train")[0].path.name == "a.bmp.png"


def test_several_twins_hide_no_leak_under_a_fixed_camera(tmp_path):
    scene, rng = draw_plate(["patches"], 1, 2, 2).pixels, np.random.default_rng(0)
    views = [np.clip(scene + rng.normal(0, 4, (400, 400, 1)), 0, 255).astype(np.uint8) for _ in range(31)]
    named = {f"train/{index}.png": view for index, view in enumerate(views)}
    named |= {
        f"{place}{index}.{kind}": views[0]
        for place, kind in [("train/t", "png"), ("val/t", "jpg")]
        for index in range(3)
    }
    for name, pixels in named.items():
        write(save(tmp_path / name, pixels).with_suffix(".txt"), "0 .5 .5 .1 .1")
    write(tmp_path / "classes.txt", "a")
    assert [problem.kind for problem in audit(read_dataset(tmp_path)).problems].count("leak") == 3


def test_training_pictures_are_not_scored_after_the_data_has_changed(tmp_path):
    def add(name, seed):
        write(save(tmp_path / name, draw_plate(["patches"], seed).pixels).with_suffix(".txt"), "0 .5 .5 .1 .1")

    def scored(split):
        return {sample.path.name for sample in _choose_split(audit(read_dataset(tmp_path)), split, card)[1]}

    write(tmp_path / "classes.txt", "a")
    for seed in range(10):
        add(f"{seed}.png", seed)
    train, val = train_and_val(read_dataset(tmp_path))
    card = make_card(trained_on=picture_fingerprints(train))
    add("new.png", 10)
    add("test/copy.png", int(train[0].path.stem))
    add("test/other.png", 11)
    assert scored("val") == {sample.path.name for sample in val} | {"new.png"}
    assert scored("test") == scored(None) == {"other.png"}
    assert len(scored("all")) == 11
