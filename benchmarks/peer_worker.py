"""Ultralytics and SAHI, as a user runs them. Started with the peer's own interpreter."""

import json
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from worker import serve

FORMS: dict[str, dict[str, Any]] = {
    "pytorch": {},
    "onnx": {"format": "onnx"},
    "openvino": {"format": "openvino"},
    "openvino-int8": {"format": "openvino", "int8": True},
}


class Setup(NamedTuple):
    model: str
    form: str
    batch: int
    height: int
    width: int
    classes: int

    def __str__(self) -> str:
        return f"{self.model} {self.form} batch {self.batch}"


def export(fields: list[Any], calibration: str = "") -> str:
    """Untrained weights find no boxes, which only spares the peer work."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    setup, home = Setup(*fields), Path("-".join(map(str, fields)))
    if not (done := home / "exported.json").exists():
        home.mkdir(exist_ok=True)
        model = YOLO(f"{setup.model}.yaml")
        # As many classes as Flawlens's model has: the default 80 would make the peer's head larger.
        arguments = model.model.args
        model.model = DetectionModel(f"{setup.model}.yaml", nc=setup.classes, verbose=False)
        model.model.args, model.model.task = arguments, "detect"
        model.save(path := home / f"{setup.model}.pt")
        if options := FORMS[setup.form]:
            data = {"data": calibration} if options.get("int8") else {}
            path = YOLO(path).export(imgsz=[setup.height, setup.width], batch=setup.batch, **options, **data)
        done.write_text(json.dumps(str(path)))
    return json.loads(done.read_text())


@cache
def _loaded(setup: Setup) -> tuple[Any, dict[str, Any]]:
    from ultralytics import YOLO

    settings = {"imgsz": [setup.height, setup.width], "batch": setup.batch, "verbose": False, "device": "cpu"}
    return YOLO(export(list(setup)), task="detect"), settings


@cache
def _for_sahi(setup: Setup) -> Any:
    from sahi import AutoDetectionModel

    return AutoDetectionModel.from_pretrained(
        "ultralytics", model=_loaded(setup)[0], device="cpu", image_size=setup.width, confidence_threshold=0.25
    )


def folder(fields: list[Any], source: str) -> int:
    model, settings = _loaded(Setup(*fields))
    return len([result.boxes.xyxy for result in model.predict(source, stream=True, **settings)])


def single(fields: list[Any], source: str) -> int:
    model, settings = _loaded(Setup(*fields))
    return len([model(path, **settings)[0].boxes.xyxy for path in sorted(Path(source).iterdir())])


def tiles(fields: list[Any], source: str) -> int:
    """The whole picture, and tiles that overlap by a fifth."""
    from sahi.predict import get_sliced_prediction

    model, slices = _for_sahi(Setup(*fields)), {"slice_height": 640, "slice_width": 640, "verbose": 0}
    return len([get_sliced_prediction(str(path), model, **slices) for path in Path(source).iterdir()])


def video(fields: list[Any], source: str, tracker: str = "bytetrack.yaml") -> int:
    """ByteTrack is the fastest of its trackers: it does not follow the camera."""
    model, settings = _loaded(Setup(*fields))
    return len([each.boxes.id for each in model.track(source, stream=True, tracker=tracker, **settings)])


def moving_camera(fields: list[Any], source: str) -> int:
    """BoT-SORT does, as Flawlens always does."""
    return video(fields, source, "botsort.yaml")


def train(data: str, epochs: int, size: int) -> dict[str, Any]:
    """YOLO11n from scratch, as fast as it goes: pictures in memory, and neither validation nor plots on the way."""
    import torch
    from ultralytics import YOLO

    model, starts, seconds, threads = YOLO("yolo11n.yaml"), [], [], torch.get_num_threads()

    def start(_: object) -> None:
        torch.set_num_threads(threads)  # by itself it leaves a core idle
        starts.append(time.perf_counter())

    model.add_callback("on_train_epoch_start", start)
    model.add_callback("on_train_epoch_end", lambda _: seconds.append(time.perf_counter() - starts[-1]))
    settings = {"imgsz": size, "batch": 16, "device": "cpu", "cache": "ram", "val": False, "plots": False}
    scores = model.train(data=data, epochs=epochs, project=str(Path("peer-runs").absolute()), exist_ok=True, **settings)
    return {"epoch_seconds": seconds, "map50": float(scores.box.map50)}


if __name__ == "__main__":
    serve(export, folder, single, tiles, video, moving_camera, train)
