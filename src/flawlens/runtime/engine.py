"""Choosing the engine: OpenVINO on x86, where it is the faster, and ONNX Runtime elsewhere."""

import hashlib
import os
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.parallel import cores
from flawlens.runtime.onnxruntime_engine import OnnxRuntimeEngine
from flawlens.runtime.openvino_engine import OpenVinoEngine
from flawlens.runtime.recarding import network_digest
from flawlens.runtime.signature import DamagedModelError, Engine

LARGEST_MODEL = 2**31  # ONNX's own limit
ENGINES: dict[str, Callable[[Path, int], Engine]] = {"openvino": OpenVinoEngine, "onnxruntime": OnnxRuntimeEngine}


def open_engine(path: Path, streams: int = 1) -> Engine:
    """An engine that divides the cores among `streams` pictures at a time."""
    installed = [name for name in ENGINES if find_spec(name)]
    name = os.environ.get("FLAWLENS_ENGINE") or installed[0]
    if name not in installed:
        raise FlawlensError(f"FLAWLENS_ENGINE is {name!r}. The installed engines are: {', '.join(installed)}.")
    if path.stat().st_size > LARGEST_MODEL or not (digest := network_digest(content := path.read_bytes())):
        raise DamagedModelError(path)
    engine = _open(name, path, min(streams, cores()), hashlib.sha256(content).digest())
    if engine.card.network_digest != digest:
        raise FlawlensError(f"{path} is damaged, or was changed by another program: its network is not its card's.")
    return engine


@lru_cache(maxsize=2)
def _open(name: str, path: Path, streams: int, content_digest: bytes) -> Engine:
    """Kept, so that a program that inspects folder after folder compiles its model once."""
    return ENGINES[name](path, streams)
