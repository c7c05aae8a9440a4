"""Choosing the engine: OpenVINO on x86, where it is the faster, ONNX Runtime elsewhere, and CUDA on request."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path

from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError
from flawlens.runtime.engines.interface import Engine
from flawlens.runtime.engines.onnxruntime_engine import CUDA, OnnxRuntimeEngine
from flawlens.runtime.engines.openvino_engine import OpenVinoEngine
from flawlens.runtime.model_file import read_model

ENGINES: dict[str, Callable[[Path, int], Engine]] = {
    "openvino": OpenVinoEngine,
    "onnxruntime": OnnxRuntimeEngine,
    "cuda": partial(OnnxRuntimeEngine, provider=CUDA),
}


def engine_name() -> str:
    """The engine that FLAWLENS_ENGINE names, or else the fastest one installed. Raises FlawlensError."""
    installed = [name for name in ENGINES if name != "openvino" or find_spec(name)]
    if (name := os.environ.get("FLAWLENS_ENGINE") or installed[0]) not in installed:
        raise FlawlensError(f"FLAWLENS_ENGINE is {name!r}. The engines here are: {', '.join(installed)}.")
    if name != "openvino" and not find_spec("onnxruntime"):
        package = "onnxruntime-gpu" if name == "cuda" else "onnxruntime"
        raise FlawlensError(f"The engine {name} is not installed. Run `pip install {package}`.")
    return name


def open_engine(path: Path, streams: int = 1) -> Engine:
    """An engine for the model at `path`, which divides the cores among `streams` threads."""
    return _open(engine_name(), path, min(streams, cores()), cores(), read_model(path)[1].to_json())


@lru_cache(maxsize=4)
def _open(name: str, path: Path, streams: int, threads: int, card: str) -> Engine:
    """Kept, so that a program that inspects folder after folder loads its model once.

    `threads` and `card`, which holds the network's digest, only tell the kept engines apart.
    """
    return ENGINES[name](path, streams)
