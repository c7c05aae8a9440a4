"""Label files as the labelling tools and trackers really write them."""

import base64
import json
from unicodedata import normalize

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.datasets.fingerprints import picture_fingerprints
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.synthetic import draw_plate
from flawlens.evaluation.metrics import match_classes
from tests.support import WRITERS, drawn_plates, make_sample, save, write

GREY = np.full((100, 200, 3), 128, np.uint8)
BOX, POLYGON = "0 .5 .5 .1 .2", "0 .45 .4 .55 .4 .55 .6 .45 .6"
CENTRE = [90, 40, 110, 60]  # of both


def boxes_of(root, files, picture="a.png"):
    """Those of the picture, which is grey unless it is there already."""
    if not (root / picture).exists():
        save(root / picture, GREY)
    for name, content in files.items():
        write(root / name, content if isinstance(content, str) else json.dumps(content))
    [sample] = (each for each in read_dataset(root).samples if each.path == root / picture)
    return sample.labels.xyxy.round(2).tolist()


def coco(annotation, image=None, **more):
    images = [{"id": 1, "file_name": "a.png", "width": 200, "height": 100} | (image or {})]
    annotations = [{"image_id": 1, "category_id": 7} | annotation]
    return {"images": images, "categories": [{"id": 7, "name": "pit"}], "annotations": annotations} | more


def rectangle(label, left, **more):
    return {"label": label, "shape_type": "rectangle", "points": [[left, 10], [left + 10, 20]]} | more


@pytest.mark.parametrize(
    ("line", "others", "box"),
    [
        (f"{BOX} 0.87 1", "", CENTRE),
        (f"{BOX} 0.87 0", "", CENTRE),
        (f"{BOX} 0.87 12", "", CENTRE),
        (f"{BOX} 0.87 -1", "", CENTRE),
        ("0 .95 .5 .2 .2 0.87 1", f"{BOX} 0.9 2", [170, 40, 200, 60]),
        (f"{BOX} 0.87 1.0", f"{BOX} 0.9 2.0", CENTRE),
        (f"{BOX} 0.87 1", f"{POLYGON} 0.9", CENTRE),
        (f"{POLYGON} 0.87", "", CENTRE),
        (f"{POLYGON} 3", "", CENTRE),
        (f"{POLYGON} 0.87 3", "", CENTRE),
        (f"{POLYGON} 0.87 1", f"{POLYGON} 0.9 2", CENTRE),
        (f"{BOX} {POLYGON[2:]}", "", CENTRE),
        # Polygons whose last corner is on the lower edge
        (f"{BOX} 0.87 1 0.87 1", "", [20, 20, 174, 100]),
        ("0 .4 .6 .6 .6 .5 1", POLYGON, [80, 60, 120, 100]),
        ("0 .4 .2 .6 .2 .5 1.000000", POLYGON, [80, 20, 120, 100]),
        ("0 .4 .1 .6 .1 .5 0", POLYGON, [80, 0, 120, 10]),
        ("0 .4 .8 .6 .8 .6 1 .4 1", "", [80, 80, 120, 100]),
        (f"{POLYGON} 0.87 1", POLYGON, [90, 40, 174, 100]),
        ("0 .1 .9 .5 .9 .3 1", "", [20, 90, 100, 100]),
        # Polygons whose later corners lie in the box of the first four values
        (POLYGON, "", CENTRE),
        (f"{BOX} .48 .45 .52 .55", "0 .1 .1 .2 .1 .2 .3 .1 .3", [20, 20, 104, 55]),
    ],
)
def test_yolo_confidences_and_track_numbers(tmp_path, line, others, box):
    save(tmp_path / "b.png", GREY)
    assert boxes_of(tmp_path, {"classes.txt": "pit", "a.txt": line, "b.txt": others}) == [box]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{POLYGON} 0.87 1", "a corner, or a confidence"),
        (f"{BOX} 0.87 1.0", "a.txt, line 1.*Write the pair twice"),
        (f"{BOX} 0.87 1.000000", "a corner, or a confidence"),
        (f"{POLYGON}\n{BOX} 0.87 1", "line 2.*a corner, or a confidence"),
        (f"{POLYGON}\n{BOX} 0.87 0.0", "a corner, or a confidence"),
        ("0 .05 .5 .2 .2 .87 1", "a corner, or a confidence"),
        ("0 .4 .6 .6 .6 .5 1", "a corner, or a confidence"),
        ("0 .5 .5 .2 .2 .45 .45 .9 .55 .55 .8", "a.txt, line 1.*key points"),
        ("0 .5 .5 .2 .2 .45 .45 .55 .55", "key points"),
        ("0 .5 .5 .2 .2 .45 .45 0 0 .55 .55 .9\n0 .5 .5 .6 .6 .4 .4 .7 .7", "key points"),
        (f"{BOX} .5 .5 2", "key points"),
        (f"{BOX} .5 .5 2 .4 .4 2", "key points"),
        ("0 10 20 30 40 1 60", "not pixels"),
    ],
)
def test_yolo_lines_that_cannot_be_told_are_refused(tmp_path, line, cause):
    with pytest.raises(FlawlensError, match=cause):
        boxes_of(tmp_path, {"classes.txt": "pit", "a.txt": line})


@pytest.mark.parametrize("null", ["null", "~", "", "None"])
def test_yolo_null_is_no_folder(tmp_path, null):
    index = "".join(f"{key}: {null}\n" for key in ("path", "val", "test", "kpt_shape")) + "train: x\nnames: [pit]"
    assert boxes_of(tmp_path, {"data.yaml": index, "x/a.txt": BOX}, "x/a.png") == [CENTRE]
    assert not read_dataset(tmp_path).problems


def test_labelme_groups_masks_and_holes(tmp_path):
    shapes = [rectangle("pit", 10, group_id=0), rectangle("rust", 30, group_id=0), rectangle("pit", 50, group_id=0)]
    shapes += [
        rectangle("pit", 70, group_id=None),
        rectangle("pit", 90, shape_type="mask"),
        rectangle("_background_", 0),
    ]
    expected = [[10, 10, 60, 20], [30, 10, 40, 20], [70, 10, 80, 20], [90, 10, 101, 21]]
    assert boxes_of(tmp_path, {"a.json": {"shapes": shapes}}) == expected


def test_a_group_holds_however_the_accents_of_its_class_are_saved(tmp_path):
    shapes = [rectangle(normalize(form, "rayé"), left, group_id=1) for form, left in (("NFC", 10), ("NFD", 50))]
    assert boxes_of(tmp_path, {"a.json": {"shapes": shapes}}) == [[10, 10, 60, 20]]


def test_cvat_groups_and_shapes_that_have_left_the_picture(tmp_path):
    extras = {10: 'group_id="1"', 30: 'group_id="0"', 50: 'group_id="1"', 70: 'group_id="0"', 90: 'outside="1"'}
    shapes = "".join(f'<box label="a" xtl="{x}" ytl="1" xbr="{x + 5}" ybr="9" {more}/>' for x, more in extras.items())
    export = f'<annotations><image name="a.png">{shapes}</image></annotations>'
    assert boxes_of(tmp_path, {"x.xml": export}) == [[10, 1, 55, 9], [30, 1, 35, 9], [70, 1, 75, 9]]


def embed(picture, label_file):
    content = {"shapes": [rectangle("scratches", 10)], "imagePath": "gone.png"}
    write(label_file, json.dumps(content | {"imageData": base64.b64encode(picture.read_bytes()).decode()}))


def test_a_picture_inside_its_labelme_file_is_read_scored_and_converted(tmp_path):
    pixels = draw_plate(["scratches"], 1).pixels
    embed(original := save(tmp_path / "original.png", pixels), tmp_path / "in" / "val" / "a.json")
    [sample] = read_dataset(tmp_path / "in").split("val")
    assert np.array_equal(sample.read(), pixels) and sample.labels.xyxy.tolist() == [[10, 10, 20, 20]]
    assert [(each.path, each.status) for each in flawlens.evaluate(tmp_path / "in", "steel").inputs] == [
        ("a.json", "findings")
    ]
    flawlens.convert_data(tmp_path / "in", "coco", tmp_path / "out")
    assert (tmp_path / "out" / "val" / "a.png").read_bytes() == original.read_bytes()
    assert picture_fingerprints([sample]) == picture_fingerprints(read_dataset(tmp_path / "out").samples)
    assert [path.name for path in (tmp_path / "in" / "val").iterdir()] == ["a.json"]


def test_a_renamed_or_damaged_picture_of_a_labelme_file_stops_training(tmp_path):
    embed(save(tmp_path / "renamed.png", draw_plate(["scratches"], 1).pixels), tmp_path / "a.json")
    write(tmp_path / "b.json", json.dumps({"shapes": [], "imageData": "AAAA"}))
    fatal = [(each.kind, each.path) for each in flawlens.check_data(tmp_path).problems if each.fatal]
    assert fatal == [
        ("unreadable_picture", str(tmp_path / "b.json")),
        ("labelled_twice", str(tmp_path / "renamed.png")),
    ]


def compressed_mask():
    mask = np.zeros((100, 200), np.uint8, order="F")
    mask[40:60, 90:110] = 1
    return {"size": [100, 200], "counts": coco_mask.encode(mask)["counts"].decode()}


@pytest.mark.parametrize(
    "annotation",
    [
        {"segmentation": compressed_mask()},
        {"segmentation": {"size": [100, 200], "counts": [9040, *[20, 80] * 19, 20, 9040]}, "bbox": []},
        {"segmentation": [[90, 40, 95, 45, 90, 45], [110, 60, 105, 55, 110, 55]], "bbox": [0, 0, 0, 0]},
        {"segmentation": [90, 40, 110, 40, 110, 60], "bbox": None},
        {"bbox": [90, 40, 20, 20], "image_id": "1", "category_id": "7", "segmentation": None},
    ],
)
def test_coco_masks_and_ids(tmp_path, annotation):
    assert boxes_of(tmp_path, {"x.json": coco(annotation)}) == [CENTRE]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ({}, "no points"),
        ({"segmentation": {"size": [100, 200], "counts": [20000]}}, "is empty"),
        ({"segmentation": {"size": [100, 200], "counts": [5, 30000]}}, "cannot be read"),
        ({"segmentation": {"size": [50, 100], "counts": [5, 4995]}}, "another size"),
        ({"bbox": [1, 2, 3, 4, 5]}, "left, top, width, height"),
    ],
)
def test_coco_shapes_without_a_place_are_refused(tmp_path, annotation, cause):
    with pytest.raises(FlawlensError, match=cause):
        boxes_of(tmp_path, {"x.json": coco(annotation)})


def on_rotated_photo(root, name, annotation, orientation=6, **more):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(GREY).save(root / "a.jpg", exif=exif)
    return boxes_of(root, {name: coco(annotation, **more)}, "a.jpg")


@pytest.mark.parametrize(
    ("name", "annotation", "more", "box"),
    [
        ("result.json", {"bbox": [10, 20, 30, 40], "segmentation": []}, {}, [10, 20, 40, 60]),
        ("x.json", {"bbox": [10, 20, 30, 40]}, {"info": {"contributor": "Label Studio"}}, [10, 20, 40, 60]),
        ("x.json", {"bbox": [10, 150, 30, 40]}, {}, [10, 150, 40, 190]),  # it fits only the upright photo
        (
            "result.json",
            {"bbox": [20, 50, 160, 25], "segmentation": [[20, 50, 180, 75, 20, 75]]},
            {},
            [10, 100, 90, 150],
        ),
        (
            "result.json",
            {"bbox": [1, 2, 3, 4]},
            {"image": {"file_name": "images/0a1b2c3d__0f9e8d7c-a.jpg"}},
            [1, 2, 4, 6],
        ),
    ],
)
def test_upright_boxes_with_the_stored_size(tmp_path, name, annotation, more, box):
    assert on_rotated_photo(tmp_path, name, annotation, **more) == [box]


@pytest.mark.parametrize(("name", "bbox"), [("x.json", [10, 20, 30, 40]), ("result.json", [80, 20, 90, 40])])
def test_boxes_that_may_be_of_the_stored_photo_are_refused(tmp_path, name, bbox):
    with pytest.raises(FlawlensError, match="EXIF rotation"):
        on_rotated_photo(tmp_path, name, {"bbox": bbox})


def test_swapped_sides_without_a_rotation_are_refused(tmp_path):
    with pytest.raises(FlawlensError, match="resized or turned"):
        on_rotated_photo(tmp_path, "result.json", {"bbox": [1, 2, 3, 4]}, 1, image={"width": 100, "height": 200})


@pytest.mark.parametrize(
    "data",
    [
        {"img": "/storage-data/uploaded/?filepath=upload/3/0f9e8d7c-a.png"},
        {"img": "/storage-data/uploaded?filepath=upload%2F3%2F0f9e8d7c-a.png&v=2"},
        {"img": "/data/upload/3/0f9e8d7c-a.png", "filename": "a.png"},
        {"img": "/data/upload/3/0f9e8d7c-a.png", "filename": "b.png"},
        {"img": "/data/upload/3/0f9e8d7c-blob.png", "filename": "a.png"},
        {"image": "s3://parts/a.png?Expires=1", "reference": "s3://parts/b.png"},
    ],
)
def test_label_studio_addresses(tmp_path, data):
    value = {"x": 45, "y": 40, "width": 10, "height": 20, "rectanglelabels": ["pit"]}
    result = {"type": "rectanglelabels", "to_name": "image", "value": value}
    save(tmp_path / "b.png", GREY)
    assert boxes_of(tmp_path, {"x.json": [{"data": data, "annotations": [{"result": [result]}]}]}) == [CENTRE]


PIT = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>14</xmax><ymax>24</ymax></bndbox>"
OBJECT = f"<object><name>pit</name>{PIT}</object>"


@pytest.mark.parametrize(
    ("content", "box"),
    [
        (f"<owner><name>Label Studio</name></owner>{OBJECT}", [10, 20, 14, 24]),
        (f"<source><annotation>Unknown</annotation><image>Unknown</image></source>{OBJECT}", [10, 20, 14, 24]),
        (f"<source><database>Unknown</database></source>{OBJECT}", [9, 19, 14, 24]),
        (f"<objects>{OBJECT}</objects>", [9, 19, 14, 24]),
        (f"<object><name>pit</name><part><name>rim</name>{PIT}</part>{PIT}</object>", [9, 19, 14, 24]),
        (f"{OBJECT}<object><name>pit</name><deleted>1</deleted>{PIT}</object>", [9, 19, 14, 24]),
    ],
)
def test_voc_as_each_tool_writes_it(tmp_path, content, box):
    assert boxes_of(tmp_path, {"a.xml": f"<annotation>{content}</annotation>"}) == [box]


@pytest.mark.parametrize(
    "text",
    [
        f"<annotation><object><name>pit</name>{PIT}{PIT}</object></annotation>",
        f"<annotation><item><name>pit</name>{PIT}</item></annotation>",
        f"<doc>{OBJECT}</doc>",
    ],
)
def test_voc_boxes_in_unusual_places_are_not_lost(tmp_path, text):
    save(tmp_path / "b.png", GREY)
    with pytest.raises(FlawlensError, match=r"a\.xml"):
        boxes_of(tmp_path, {"a.xml": text, "b.xml": f"<annotation>{OBJECT}</annotation>"})


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("in_labels", "on_disk"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_match_however_their_accents_are_saved(tmp_path, name, in_labels, on_disk):
    plate = drawn_plates(1, 0)["train"]["plate_000"]
    WRITERS[name](tmp_path, {split: {normalize(in_labels, f"pièce_{split}"): plate} for split in ("train", "val")})
    for picture in list(tmp_path.rglob("*.png")):
        picture.rename(picture.with_name(normalize(on_disk, picture.name)))
    dataset = read_dataset(tmp_path)
    boxes = [dataset.split(split)[0].labels.xyxy.round(2).tolist() for split in ("train", "val")]
    assert (boxes, dataset.problems) == ([[plate.labels[0][1]]] * 2, [])


def test_folders_and_classes_match_however_their_accents_are_saved(tmp_path):
    composed, decomposed = (normalize(form, "rayé") for form in ("NFC", "NFD"))
    files = {"data.yaml": f"train: {composed}\nnames: [{composed}, {decomposed}]", f"{decomposed}/a.txt": f"1{BOX[1:]}"}
    assert boxes_of(tmp_path, files, f"{decomposed}/a.png") == [CENTRE]
    dataset = read_dataset(tmp_path)
    assert (dataset.classes, dataset.samples[0].labels.class_id.tolist()) == ([composed], [0])
    [sample], classes = match_classes([make_sample([CENTRE])], [decomposed], ["pit", composed])
    assert (classes, sample.labels.class_id.tolist()) == (["pit", composed], [1])
