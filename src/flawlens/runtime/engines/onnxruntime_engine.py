"""ONNX Runtime, which runs on every processor and on CUDA."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from flawlens.core.array_types import Pixels
from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError
from flawlens.core.temporary_env import temporary_variable
from flawlens.runtime.engines.interface import DamagedModelError, Outputs
from flawlens.runtime.model_file import read_model

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxRuntimeEngine:
    """An `Engine` for the model at `path`, which `streams` threads will call. `provider` is CPU or CUDA."""

    def __init__(self, path: Path, streams: int, provider: str = CPU) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        # Streams share the session's pool, and each calling thread works too.
        options.intra_op_num_threads = cores() - streams + 1
        options.log_severity_level = 3
        content, self.card = read_model(path)
        unavailable = FlawlensError(
            f"ONNX Runtime cannot use its {provider} here. Install onnxruntime-gpu in place of onnxruntime, with the "
            "CUDA and cuDNN that it asks for, or unset FLAWLENS_ENGINE."
        )
        if provider not in onnxruntime.get_available_providers():
            raise unavailable
        self._on_gpu = provider == CUDA
        if self._on_gpu:
            with redirect_stdout(sys.stderr):  # what it prints would spoil --json
                onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are not on the system's search path
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=[provider], enable_fallback=0)
        except Exception as error:  # its errors share no other base class
            raise (_gpu_failure(error) if self._on_gpu else DamagedModelError(path)) from error
        if provider not in self._session.get_providers():  # it would fall back to the processor
            raise unavailable

    def __call__(self, pixels: Pixels) -> Outputs:
        try:
            return Outputs(*self._session.run(Outputs._fields, {"pixels": pixels}))
        except Exception as error:
            if not self._on_gpu:
                raise
            raise _gpu_failure(error) from error


def _gpu_failure(error: Exception) -> FlawlensError:
    return FlawlensError(
        "ONNX Runtime cannot run the model on the GPU, which may be out of memory or too old for this "
        f"onnxruntime-gpu. Unset FLAWLENS_ENGINE to use the processor. {error}"
    )


def import_onnxruntime() -> Any:
    """The package, with its telemetry off. A plain `import` must not come first: it would start the uploader."""
    with temporary_variable("ORT_DISABLE_TELEMETRY", "1"):  # read once, during the import
        import onnxruntime

    onnxruntime.disable_telemetry_events()  # the calling program may have imported it already
    return onnxruntime
