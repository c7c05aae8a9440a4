"""Refusing, with the remedy, what needs an extra that is not installed."""

from importlib.util import find_spec

from flawlens.core.errors import FlawlensError


def require_training_extra() -> None:
    if not all(map(find_spec, ["torch", "torchvision", "timm", "onnx", "psutil", "safetensors", "scipy"])):
        raise FlawlensError(
            "This needs PyTorch, which the base install leaves out. Install the extra flawlens[train]: "
            'in a checkout of Flawlens, run `pip install ".[train]"`.'
        )
