"""Refusing, with the remedy, what needs an extra that is not installed."""

from importlib.util import find_spec

from flawlens.core.errors import FlawlensError

EXTRAS = {
    "train": ("PyTorch", ["torch", "torchvision", "timm", "onnx", "onnxruntime", "psutil", "safetensors", "scipy"]),
    "serve": ("FastAPI", ["fastapi", "python_multipart", "uvicorn"]),
    "cluster": ("Ray Data", ["ray", "pandas", "pyarrow"]),
}


def require_extra(name: str) -> None:
    """Raise a FlawlensError that says how to install the extra `name`, unless it is installed."""
    library, modules = EXTRAS[name]
    if not all(map(find_spec, modules)):
        raise FlawlensError(
            f"This needs {library}, which the base install leaves out. Install the extra flawlens[{name}]: "
            f'in a checkout of Flawlens, run `pip install ".[{name}]"`.'
        )
