"""Opening a model by its bundled name, its run folder or its file."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, printable
from flawlens.core.run_folder import CHECKPOINT, MODEL
from flawlens.runtime.detector import Detector
from flawlens.runtime.engine import open_engine

BUNDLED = Path(__file__).parent.parent / "bundled"


def load(model: PathLike, *, streams: int = 1) -> Detector:
    """A detector. Set `streams` to the number of threads that will call it at once."""
    return Detector(open_engine(find_model(model), streams))


def bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{MODEL}"))


def find_model(model: PathLike) -> Path:
    bundled, path = bundled_names(), Path(model)
    if model in bundled:
        if (path / MODEL).is_file():
            raise FlawlensError(
                f"{model} is both a bundled model and a run folder here. Write ./{model} for the folder, "
                f"or {BUNDLED / model} for the bundled model."
            )
        return BUNDLED / model / MODEL
    if path.is_file():
        return path
    if (path / MODEL).is_file():
        return path / MODEL
    if (path / CHECKPOINT).is_file():
        raise FlawlensError(
            f"The run {model} has not finished. Go on with `flawlens train DATA --out {model} --resume`."
        )
    raise FlawlensError(
        f"There is no model {model}. Name a bundled one ({', '.join(bundled)}), a run folder or an .onnx file."
    )


def model_name(model: PathLike) -> str:
    """A name for reports, which are sent on and so carry no more of the path than is needed."""
    path = find_model(model).absolute()
    return printable(path.parent.name if path.name == MODEL else path.name)
