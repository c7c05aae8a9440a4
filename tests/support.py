"""What several tests share: drawn data sets in every format, a stand-in engine and the command line."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from flawlens.core.detections import Detections
from flawlens.core.model_card import Card, Spread
from flawlens.datasets.dataset import Sample
from flawlens.datasets.synthetic import DEFECTS, draw_plate
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.prediction import Prediction
from flawlens.runtime.status import Quality

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the public data sets are not here")
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="on Windows, only an administrator may make links")
CLASSES = list(DEFECTS)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def drawn_plates(train, val, columns=1):
    """{split: {stem: Plate}}. Every fourth plate is clean."""
    plates = {"train": {}, "val": {}}
    for index in range(train + val):
        defects = [CLASSES[index % 4]] if index % 4 < 3 else []
        plates["train" if index < train else "val"][f"plate_{index:03}"] = draw_plate(defects, 100 + index, columns)
    return plates


def each_plate(plates):
    for split, named in plates.items():
        for stem, plate in named.items():
            yield split, stem, plate, plate.pixels.shape[1], plate.pixels.shape[0]


def write_yolo(root, plates):
    write(root / "data.yaml", f"train: ../train/images\nval: ../val/images\nnames: {CLASSES}\n")
    for split, stem, plate, width, height in each_plate(plates):
        save(root / split / "images" / f"{stem}.png", plate.pixels)
        lines = [
            f"{CLASSES.index(name)} {(a + c) / 2 / width} {(b + d) / 2 / height} {(c - a) / width} {(d - b) / height}\n"
            for name, (a, b, c, d) in plate.labels
        ]
        if lines:
            write(root / split / "labels" / f"{stem}.txt", "".join(lines))
    return root


def write_voc(root, plates):
    for split, named in plates.items():
        write(root / "ImageSets" / "Main" / f"{split}.txt", "\n".join(named))
    for _, stem, plate, width, height in each_plate(plates):
        save(root / "JPEGImages" / f"{stem}.png", plate.pixels)
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{a + 1}</xmin><ymin>{b + 1}</ymin>"
            f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
            for name, (a, b, c, d) in plate.labels
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        write(
            root / "Annotations" / f"{stem}.xml", f"<annotation><filename>{stem}</filename>{size}{objects}</annotation>"
        )
    return root


def write_coco(root, plates):
    for split in plates:
        order = CLASSES if split == "train" else CLASSES[::-1]  # ids differ between files, as they do in the wild
        index = {"images": [], "annotations": [], "categories": [{"id": i, "name": n} for i, n in enumerate(order)]}
        for number, (_, stem, plate, width, height) in enumerate(each_plate({split: plates[split]})):
            save(root / f"{split}2017" / f"{stem}.png", plate.pixels)
            index["images"].append({"id": number, "file_name": f"{stem}.png", "width": width, "height": height})
            for name, (a, b, c, d) in plate.labels:
                index["annotations"].append(
                    {"image_id": number, "category_id": order.index(name), "bbox": [a, b, c - a, d - b]}
                )
        write(root / "annotations" / f"instances_{split}2017.json", json.dumps(index))
    return root


def write_labelme(root, plates):
    for split, stem, plate, width, height in each_plate(plates):
        save(root / split / f"{stem}.png", plate.pixels)
        shapes = [{"label": name, "points": [[c, b], [a, d], [c, d]]} for name, (a, b, c, d) in plate.labels]
        if shapes:
            content = {
                "shapes": shapes,
                "imagePath": f"..\\old\\{stem}.png",
                "imageWidth": width,
                "imageHeight": height,
            }
            write(root / split / f"{stem}.json", json.dumps(content))
    return root


def write_cvat(root, plates):
    images = []
    for split, stem, plate, width, height in each_plate(plates):
        save(root / "images" / split / f"{stem}.png", plate.pixels)
        boxes = "".join(
            f'\n  <box label="{name}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>' for name, (a, b, c, d) in plate.labels
        )
        images.append(f'<image name="{stem}.png" subset="{split}" width="{width}" height="{height}">{boxes}</image>\n')
    labels = "".join(f"<label><name>{name}</name></label>" for name in CLASSES)
    meta = f"<meta><task><labels>{labels}</labels></task></meta>"
    write(
        root / "annotations.xml",
        f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{meta}\n{"".join(images)}</annotations>',
    )
    return root


def write_label_studio(root, plates):
    tasks = []
    for split, stem, plate, width, height in each_plate(plates):
        save(root / split / f"{stem}.png", plate.pixels)
        results = [
            {
                "type": "rectanglelabels",
                "original_width": width,
                "original_height": height,
                "value": {"x": 100 * a / width, "y": 100 * b / height, "rectanglelabels": [name], "rotation": 0}
                | {"width": 100 * (c - a) / width, "height": 100 * (d - b) / height},
            }
            for name, (a, b, c, d) in plate.labels
        ]
        tasks.append({"data": {"image": f"/data/upload/1/0a1b2c3d-{stem}.png"}, "annotations": [{"result": results}]})
    write(root / "project-1.json", json.dumps(tasks, indent=1))
    return root


WRITERS = {
    "yolo": write_yolo,
    "voc": write_voc,
    "coco": write_coco,
    "labelme": write_labelme,
    "cvat": write_cvat,
    "label studio": write_label_studio,
}


def make_card(**changes):
    fields = {
        "architecture": "test",
        "classes": ["spot"],
        "input_size": 128,
        "picture_size": Spread(128, 128, 128),
        "defect_size": Spread(8, 16, 32),
    } | changes
    return Card(**{"thresholds": dict.fromkeys(fields["classes"], 0.5)} | fields)


def make_sample(boxes, class_id=None, size=(200, 200), name="a.png"):
    class_id = [0] * len(boxes) if class_id is None else class_id
    return Sample(Path(name), *size, make_found(boxes, [1] * len(boxes), class_id))


def make_found(boxes, confidence, class_id=None, names=("a", "b")):
    class_id = [0] * len(boxes) if class_id is None else class_id
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(boxes, np.array(confidence, np.float32), np.array(class_id, np.int64), list(names))


def predicted(found):
    """Each picture's detections, as the prediction of one that was wholly assessed."""
    return [Prediction(each, float(each.confidence.max(initial=0)), Quality()) for each in found]


class BlobEngine:
    """A perfect detector of white blobs that are at least 3 input pixels across."""

    def __init__(self, card):
        self.card, self.shapes = card, []

    def __call__(self, pixels):
        self.shapes.append(pixels.shape[1:3])
        stats = cv2.connectedComponentsWithStats((pixels[0, ..., 0] > 200).astype(np.uint8))[2][1:, :4]
        stats = stats[stats[:, 2:].min(axis=1, initial=99) >= 3].astype(np.float32)
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])
        return Outputs(boxes[None], np.full((1, len(boxes), 1), 0.9, np.float32), np.zeros((1, 1), np.float32))


def assert_fits_phones(page):
    """The browser's `page` does not scroll sideways, and no card cuts off its content."""
    for width in 320, 360, 390:
        page.set_viewport_size({"width": width, "height": 700})
        overflows = "all => all.map(each => each.scrollWidth - each.clientWidth)"
        assert max(page.locator("html, article").evaluate_all(overflows)) == 0, width


def as_a_new_user(home):
    """An environment in which nothing has turned any library's telemetry off."""
    kept = {name: value for name, value in os.environ.items() if not re.search("^CI$|TELEMETRY|^XDG_", name)}
    return kept | {"HOME": str(home)}


def run_flawlens(*arguments, cwd=None, prelude="", env=None):
    """The command, in a process of its own, after some lines of Python."""
    code = f"{prelude}\nfrom flawlens.cli.app import main\nmain()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, env=env, check=False, timeout=300)
