"""OpenVINO, kept from sending its usage event."""

import io
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import LifoQueue
from typing import Any

from flawlens.core.array_types import Pixels
from flawlens.core.cpu_threads import cores, describe_machine
from flawlens.core.errors import FlawlensError
from flawlens.runtime.engines.compile_cache import load, store
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.model_file import read_model

Shape = tuple[int, ...]

CONVERTER = "openvino.tools.ovc"

# A program for one input shape runs a quarter faster than one for any shape, but has to be compiled.
# The first shape gets its own, since a folder usually has one. Another does once it has come often enough to pay.
USES_THAT_PAY, MOST_PROGRAMS = 200, 5

# OpenVINO sets up its NumPy bindings on first use, and two threads that do so together deadlock on the GIL.
_SETTING_UP = threading.Lock()


class _Program:
    """A compiled model, with a copy for each thread that is using it.

    A copy with one stream runs in its caller's thread, so the picture stays in that core's cache.
    """

    def __init__(self, first: Any, another: Callable[[], Any], most: int) -> None:
        self._another = another
        self._idle: LifoQueue[Any] = LifoQueue()
        for request in [*[None] * (most - 1), first.create_infer_request()]:
            self._idle.put(request)

    def __call__(self, pixels: Pixels) -> Outputs:
        request = self._idle.get()
        try:
            request = request or self._another().create_infer_request()
            # A read-only array cannot be shared, and OpenVINO would copy it into the caller's previous one.
            results = request.infer(pixels if pixels.flags.writeable else pixels.copy(), share_inputs=True)
        finally:
            self._idle.put(request)
        return Outputs(*results.to_tuple())


class OpenVinoEngine:
    """An `Engine` for the model at `path`, which `streams` threads will call."""

    def __init__(self, path: Path, streams: int) -> None:
        self._path, self._streams, self._threads_each = path, streams, cores() // streams
        self._content, self.card = read_model(path)
        self._openvino = _import_silently()
        self._core = self._openvino.Core()
        self._programs: dict[Shape | None, _Program] = {}  # None is for any shape
        self._uses: Counter[Shape] = Counter()

    def __call__(self, pixels: Pixels) -> Outputs:
        if program := self._programs.get(pixels.shape):
            return program(pixels)
        with _SETTING_UP:
            self._uses[pixels.shape] += 1
            pays = self._uses[pixels.shape] >= USES_THAT_PAY and len(self._programs) < MOST_PROGRAMS
            shape = pixels.shape if pays or not self._programs or pixels.shape in self._programs else None
            if shape not in self._programs:
                program = self._compile(shape)
                outputs = program(pixels)
                self._programs[shape] = program
                return outputs
        return self._programs[shape](pixels)

    def _compile(self, shape: Shape | None) -> _Program:
        settings = {
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": self._threads_each,
            "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 on some processors, which moves the boxes
            "ENABLE_CPU_PINNING": False,
        }
        key = self.card.network_digest, shape, settings, self._openvino.get_version(), describe_machine()

        def copy() -> Any:
            return self._core.import_model(io.BytesIO(stored or b""), "CPU", settings)

        with suppress(RuntimeError):
            if stored := load(key):
                return _Program(copy(), copy, self._streams)
        try:
            model = self._core.read_model(self._content)
            if shape:
                model.reshape(list(shape))
            compiled = self._core.compile_model(model, "CPU", settings)
            stored = compiled.export_model().getvalue()
            if self.card.scores:  # one without is a trial, which training throws away
                store(key, stored)
            return _Program(compiled, copy, self._streams)
        except RuntimeError as error:
            advice = "Set FLAWLENS_ENGINE=onnxruntime."
            raise FlawlensError(f"OpenVINO cannot run {self._path}. {advice} {error}") from error


def _import_silently() -> Any:
    """Importing OpenVINO's model converter sends a usage event. That is put off until the calling program uses it."""
    with _SETTING_UP:
        if "openvino" not in sys.modules:
            sys.modules[CONVERTER] = None  # type: ignore[assignment]  # the package does without it
            try:
                vars(import_module("openvino"))["__getattr__"] = _converter_on_demand
            finally:
                del sys.modules[CONVERTER]
        return import_module("openvino")


def _converter_on_demand(name: str) -> Any:
    """The two attributes that `openvino` lacks when it is imported without its converter."""
    if name not in ("convert_model", "tools"):
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    converter = import_module(CONVERTER)
    return converter.convert_model if name == "convert_model" else sys.modules["openvino.tools"]
