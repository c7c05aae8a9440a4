"""Flawlens: train a small defect detector on your photos, run it offline, and get a report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flawlens.core.detections import Detections
    from flawlens.core.errors import FlawlensError
    from flawlens.workflows.benchmark import benchmark
    from flawlens.workflows.check_data import check_data
    from flawlens.workflows.compare import compare
    from flawlens.workflows.convert_data import convert_data
    from flawlens.workflows.demo import demo
    from flawlens.workflows.evaluate import evaluate
    from flawlens.workflows.explain import explain
    from flawlens.workflows.inspect import inspect
    from flawlens.workflows.list_models import list_models
    from flawlens.workflows.load import load
    from flawlens.workflows.split_data import split_data
    from flawlens.workflows.study import study
    from flawlens.workflows.train import train
    from flawlens.workflows.write_frames import write_frames
    from flawlens.workflows.write_patches import write_patches

__version__ = "0.1.0"
__all__ = [
    "Detections",
    "FlawlensError",
    "benchmark",
    "check_data",
    "compare",
    "convert_data",
    "demo",
    "evaluate",
    "explain",
    "inspect",
    "list_models",
    "load",
    "split_data",
    "study",
    "train",
    "write_frames",
    "write_patches",
]

_TYPES = {"Detections": "core.detections", "FlawlensError": "core.errors"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `flawlens --help` loads no numerical library."""
    if name not in __all__:
        raise AttributeError(f"module 'flawlens' has no attribute {name!r}")
    return getattr(import_module(f"flawlens.{_TYPES.get(name, f'workflows.{name}')}"), name)
