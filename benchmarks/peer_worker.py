"""Ultralytics, as a user runs it. Started by files_to_boxes.py with the peer's interpreter."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from worker import serve

FORMS: dict[str, dict[str, Any]] = {
    "pytorch": {},
    "onnx": {"format": "onnx"},
    "openvino": {"format": "openvino"},
    "openvino-int8": {"format": "openvino", "int8": True},
}


def prepare(setup: dict[str, Any]) -> Callable[[str], int]:
    from ultralytics import YOLO

    size, batch = setup["size"], setup["batch"]
    weights = _export(setup)
    model = YOLO(weights, task="detect")

    def run(folder: str) -> int:
        results = model.predict(folder, imgsz=size, batch=batch, stream=True, verbose=False, device="cpu")
        return len([result.boxes.xyxy for result in results])

    return run


def _export(setup: dict[str, Any]) -> str:
    """Untrained weights find no boxes, which only spares the peer work."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    folder = Path("{model}-{form}-{size}-batch{batch}-classes{classes}".format(**setup))
    done = folder / "exported.json"
    if not done.exists():
        folder.mkdir(exist_ok=True)
        model = YOLO(f"{setup['model']}.yaml")
        # As many classes as Flawlens's model has: the default 80 would make the peer's head larger.
        arguments = model.model.args
        model.model = DetectionModel(f"{setup['model']}.yaml", nc=setup["classes"], verbose=False)
        model.model.args, model.model.task = arguments, "detect"
        path = folder / f"{setup['model']}.pt"
        model.save(path)
        if options := FORMS[setup["form"]]:
            calibration = {"data": setup["calibration"]} if options.get("int8") else {}
            path = YOLO(path).export(imgsz=setup["size"], batch=setup["batch"], **options, **calibration)
        done.write_text(json.dumps(str(path)))
    return json.loads(done.read_text())


if __name__ == "__main__":
    serve(prepare, json.loads(sys.argv[1]))
