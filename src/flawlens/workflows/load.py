"""Opening a model by its bundled name, its run folder or its file."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, printable
from flawlens.core.run_folder import CHECKPOINT, MODEL, WEIGHTS
from flawlens.runtime.engines.select import open_engine
from flawlens.runtime.model import Detector

BUNDLED = Path(__file__).parent.parent / "bundled"


def load(model: PathLike, *, verify: PathLike | None = None, streams: int = 1) -> Detector:
    """A detector. `verify` names a patch classifier to re-score its boxes; `streams`, the threads that will call it."""
    engine = open_engine(find_model(model), streams)
    workers = 2 if streams == 1 else 1  # one tile is cut and judged while the next is in the network
    if verify is None:
        return Detector(engine, None, workers)
    verifier = open_engine(find_model(verify), streams)
    if (engine.card.task == "patch_class") or not (verifier.card.task == "patch_class"):
        raise FlawlensError("--verify takes a patch classifier, such as an ed-net, and --model takes the detector.")
    if not verifier.card.clean_training_pictures:
        raise FlawlensError(f"{verify} has seen no normal patch, so it cannot tell a false alarm from a defect.")
    if blindness := verifier.card.blindness:
        raise FlawlensError(f"{verify} would take most defects for false alarms. {blindness}")
    unlabelled = [each.name for each in (engine.card.scores.classes if engine.card.scores else []) if not each.labelled]
    if unknown := [name for name in engine.card.classes if name not in [*verifier.card.classes, *unlabelled]]:
        raise FlawlensError(
            f"{verify} has not learnt {', '.join(unknown)}, and would take such defects for normal. "
            "Train it on the detector's data."
        )
    return Detector(engine, verifier, workers)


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


def find_weights(model: PathLike) -> Path:
    if Path(model, WEIGHTS).is_file() and not Path(model, MODEL).exists():  # trained, but not exported
        return Path(model, WEIGHTS)
    weights = find_model(model).with_name(WEIGHTS)
    if not weights.is_file():
        raise FlawlensError(f"This needs a bundled model or a run folder with its {WEIGHTS}; {model} has none.")
    return weights


def model_name(model: PathLike) -> str:
    """A name for reports, which are sent on and so carry no more of the path than is needed."""
    path = find_model(model).absolute()
    return printable(path.parent.name if path.name == MODEL else path.name)
