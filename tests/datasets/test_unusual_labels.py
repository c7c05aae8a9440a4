import json

import numpy as np
import pytest

from flawlens.core.errors import FlawlensError
from flawlens.core.text_files import read_yaml
from flawlens.datasets.formats import read_dataset
from tests.support import save, write

GREY = np.full((100, 200, 3), 128, np.uint8)


def boxes_of(folder):
    save(folder / "a b.png", GREY)
    return read_dataset(folder).samples[0].labels.xyxy.round(2).tolist()


@pytest.mark.parametrize(
    "line", ["0 0,5 0,5 0,1 0,2", "0;0,5;0,5;0,1;0,2", "0,0.5,0.5,0.1,0.2", "0.0\t.5\t5e-1\t.1\t.2 0.9 # ok"]
)
def test_yolo_lines_as_spreadsheets_and_scripts_write_them(tmp_path, line):
    write(tmp_path / "classes.txt", "pit")
    write(tmp_path / "a b.txt", line)
    assert boxes_of(tmp_path) == [[90, 40, 110, 60]]


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ('<box label="a" xtl="80" ytl="45" xbr="120" ybr="55" rotation="90"/>', [95, 30, 105, 70]),
        ('<ellipse label="a" cx="100" cy="50" rx="40" ry="30" rotation="45"/>', [64.64, 14.64, 135.36, 85.36]),
        ('<polyline label="a" points="10.5,20;30,5;15,40"/><tag label="night"/>', [10.5, 5, 30, 40]),
        ('<mask label="a" rle="1, 2" left="5" top="6" width="7" height="8"/>', [5, 6, 12, 14]),
    ],
)
def test_cvat_shapes(tmp_path, shape, box):
    write(
        tmp_path / "export.xml",
        f'<annotations><image name="x/a b.png" width="200" height="100">{shape}</image></annotations>',
    )
    assert boxes_of(tmp_path)[0] == pytest.approx(box, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "value", "box"),
    [
        ("rectanglelabels", {"x": 50, "y": 20, "width": 20, "height": 10, "rotation": 90}, [90, 20, 100, 60]),
        ("ellipselabels", {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "rotation": 90}, [90, 30, 110, 70]),
        ("polygonlabels", {"points": [[10, 10], [20, 50], [5, 30]]}, [10, 10, 40, 50]),
    ],
)
@pytest.mark.parametrize("apart", [False, True])
def test_label_studio_shapes_and_undone_tasks(tmp_path, kind, value, box, apart):
    shared = {"id": "r1", "original_width": 200, "original_height": 100}
    results = [shared | {"type": kind, "value": value | {kind: ["pit"]}}]
    if apart:
        results = [
            shared | {"type": kind[:-6], "value": value},
            shared | {"type": "labels", "value": value | {"labels": ["pit"]}},
        ]
    tasks = [
        {"data": {"img": "/data/upload/3/0f9e8d7c-a_b.png"}, "annotations": [{"result": results}]},
        {"data": {"img": "/data/local-files/?d=x/undone.png"}, "annotations": [{"result": [], "was_cancelled": True}]},
    ]
    write(tmp_path / "export.json", json.dumps(tasks))
    save(tmp_path / "undone.png", GREY)
    assert boxes_of(tmp_path) == [box]
    dataset = read_dataset(tmp_path)
    assert (len(dataset.samples), [problem.kind for problem in dataset.problems]) == (1, ["left_out"])


def test_rotated_and_polygon_boxes_in_voc_and_coco(tmp_path):
    turned = "<robndbox><cx>100</cx><cy>50,0</cy><w>40</w><h>10</h><angle>1.5708</angle></robndbox>"
    write(tmp_path / "voc" / "a b.xml", f"<annotation><object><name>pit</name>{turned}</object></annotation>")
    assert boxes_of(tmp_path / "voc") == [[95, 30, 105, 70]]
    shapes = [{"bbox": [80, 45, 40, 10], "attributes": {"rotation": 90}}, {"segmentation": [[95, 30, 105, 70, 99, 50]]}]
    index = {"images": [{"id": 0, "file_name": "C:\\x\\a b.png"}], "categories": [{"id": 0, "name": "pit"}]}
    annotations = [each | {"image_id": 0, "category_id": 0} for each in shapes]
    write(tmp_path / "coco" / "index.json", json.dumps(index | {"annotations": annotations}))
    assert boxes_of(tmp_path / "coco") == [[95, 30, 105, 70]] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 60 + "]" * 60, "50 levels"),
        ("[" * 5000, "nested too deeply"),
        ("k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)), "100,000 values"),
        ("#" * (2**20 + 1), "larger than 1 MB"),
    ],
    ids=range(4),
)
def test_text_past_a_limit_is_refused(tmp_path, text, cause):
    with pytest.raises(FlawlensError, match=cause):
        read_yaml(write(tmp_path / "a.yaml", text))
