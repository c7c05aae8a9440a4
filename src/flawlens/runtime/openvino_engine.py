"""OpenVINO, kept from sending its usage event."""

import io
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from flawlens.core.arrays import Pixels
from flawlens.core.errors import FlawlensError
from flawlens.core.machine import describe_machine
from flawlens.core.parallel import cores
from flawlens.runtime.program_cache import recall, remember
from flawlens.runtime.recarding import read_model
from flawlens.runtime.signature import Outputs

Shape = tuple[int, ...]

# A program for one input shape runs a quarter faster than one for any shape, but has to be compiled.
# The first shape gets its own, since a folder usually has one. Another does once it has come often enough to pay.
USES_THAT_PAY, MOST_PROGRAMS = 200, 5

# OpenVINO sets up its NumPy bindings on first use, and two threads that do so together deadlock on the GIL.
_SETTING_UP = threading.Lock()


class _Program:
    """A compiled model, with a request for each thread that is using it."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._idle: SimpleQueue[Any] = SimpleQueue()

    def __call__(self, pixels: Pixels) -> Outputs:
        try:
            request = self._idle.get_nowait()
        except Empty:
            request = self._compiled.create_infer_request()
        # A read-only array cannot be shared, and OpenVINO would copy it into the caller's previous one.
        results = request.infer(pixels if pixels.flags.writeable else pixels.copy(), share_inputs=True)
        self._idle.put(request)
        return Outputs(*results.to_tuple())


class OpenVinoEngine:
    def __init__(self, path: Path, streams: int) -> None:
        self._path, self._streams = path, streams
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
            "NUM_STREAMS": self._streams,
            "INFERENCE_NUM_THREADS": cores(),
            "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 on some processors, which moves the boxes
            "ENABLE_CPU_PINNING": False,
        }
        key = self.card.network_digest, shape, settings, self._openvino.get_version(), describe_machine()
        with suppress(RuntimeError):
            if stored := recall(key):
                return _Program(self._core.import_model(io.BytesIO(stored), "CPU", settings))
        try:
            model = self._core.read_model(self._content)
            if shape:
                model.reshape(list(shape))
            compiled = self._core.compile_model(model, "CPU", settings)
            if self.card.scores:  # one without is a trial, which training throws away
                remember(key, compiled.export_model().getvalue())
            return _Program(compiled)
        except RuntimeError as error:
            advice = "Set FLAWLENS_ENGINE=onnxruntime."
            raise FlawlensError(f"OpenVINO cannot run {self._path}. {advice} {error}") from error


def _import_silently() -> Any:
    """Importing OpenVINO's model converter sends a usage event. The package does without it when it is absent."""
    converter = "openvino.tools.ovc"
    with _SETTING_UP:
        hidden = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
        try:
            import openvino
        finally:
            if hidden:
                del sys.modules[converter]
    return openvino
