"""Running a model.onnx: OpenVINO on x86, where it is the faster, and ONNX Runtime elsewhere."""

import os
import sys
import threading
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.card import CARD_KEY, Card
from flawlens.core.errors import FlawlensError
from flawlens.core.parallel import cores

_FIRST_RUN = threading.Lock()


class Outputs(NamedTuple):
    """What every model.onnx gives, under these names."""

    boxes: Floats  # [batch, candidates, 4], in input pixels
    scores: Floats  # [batch, candidates, classes], 0 to 1
    embedding: Floats  # [batch, features]


class Engine(Protocol):
    card: Card

    def __call__(self, pixels: Pixels) -> Outputs:
        """Run a batch [batch, height, width, 3]. Several threads may call at once."""


class OnnxRuntimeEngine:
    def __init__(self, path: Path, streams: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Streams share the session's pool, and each calling thread works too.
        options.intra_op_num_threads = cores() - streams + 1
        options.log_severity_level = 3
        content = path.read_bytes()
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base class
            raise _damaged(path) from error
        self.card = Card.from_json(self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY), path)

    def __call__(self, pixels: Pixels) -> Outputs:
        return Outputs(*self._session.run(Outputs._fields, {"pixels": pixels}))


class OpenVinoEngine:
    def __init__(self, path: Path, streams: int) -> None:
        # Importing OpenVINO's model converter sends a usage event. The package does without it when it is absent.
        converter = "openvino.tools.ovc"
        hidden = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
        try:
            import openvino
        finally:
            if hidden:
                del sys.modules[converter]

        core = openvino.Core()
        try:
            model = core.read_model(path.read_bytes())
        except RuntimeError as error:
            raise _damaged(path) from error
        key = ["framework", CARD_KEY]
        self.card = Card.from_json(model.get_rt_info(key).astype(str) if model.has_rt_info(key) else None, path)
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": cores(),
            "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 on some processors, which moves the boxes
            "ENABLE_CPU_PINNING": False,
        }
        try:
            self._model = core.compile_model(model, "CPU", settings)
        except RuntimeError as error:
            raise FlawlensError(f"OpenVINO cannot run {path}. Set FLAWLENS_ENGINE=onnxruntime. {error}") from error
        self._thread, self._has_run = threading.local(), False

    def __call__(self, pixels: Pixels) -> Outputs:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._model.create_infer_request()
        # OpenVINO sets up its NumPy bindings on first use, and two threads that do so together deadlock on the GIL.
        with nullcontext() if self._has_run else _FIRST_RUN:
            results = self._thread.request.infer(pixels, share_inputs=pixels.flags.writeable)
        self._has_run = True
        return Outputs(*(results[name] for name in Outputs._fields))


def open_engine(path: Path, streams: int = 1) -> Engine:
    """An engine that divides the cores among `streams` pictures at a time."""
    engines: dict[str, type[OpenVinoEngine | OnnxRuntimeEngine]]
    engines = {"openvino": OpenVinoEngine, "onnxruntime": OnnxRuntimeEngine}
    installed = [name for name in engines if find_spec(name)]
    name = os.environ.get("FLAWLENS_ENGINE") or installed[0]
    if name not in installed:
        raise FlawlensError(f"FLAWLENS_ENGINE is {name!r}. The installed engines are: {', '.join(installed)}.")
    return engines[name](path, min(streams, cores()))


def _damaged(path: Path) -> FlawlensError:
    return FlawlensError(f"{path} is damaged, or is not an ONNX model.")
