"""Opening a model by its bundled name, its run folder or its file."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, printable
from flawlens.core.model_card import Card, check_input_size
from flawlens.core.output_folders import CHECKPOINT, MODEL, WEIGHTS
from flawlens.runtime.engines.select import open_engine
from flawlens.runtime.model import Model

BUNDLED = Path(__file__).parent.parent / "bundled"


def load(model: PathLike, *, verify: PathLike | None = None, input_size: int | None = None, streams: int = 1) -> Model:
    """Open a model, to call it on pictures.

    Args:
        model: a bundled model's name, a run folder or an .onnx file.
        verify: a patch classifier, named in the same way, that scores each of the model's boxes again.
        input_size: the long side of the network's input in pixels, a multiple of 32. By default as in training.
        streams: how many threads will call it at once. They share the cores.

    Returns:
        A `Model`. Calling it with a path or an RGB array gives the boxes and the picture's status.

    Raises:
        FlawlensError: if a model is missing or damaged, the two do not fit together, or the input size cannot be used.
    """
    engine = open_engine(find_model(model), streams)
    if input_size not in (None, trained_size := engine.card.input_size):
        if engine.card.fixed_input:
            raise FlawlensError(f"The input of {model} is fixed at {trained_size} px. Leave out --input-size.")
        check_input_size(input_size)
    workers = 2 if streams == 1 else 1  # one batch of tiles is cut and checked while the next is in the network
    verifier = None if verify is None else load(verify, streams=streams)
    if verifier:
        _check_verifier(engine.card, verifier.card, str(verify))
    return Model(engine, model_name(model), verifier, workers, input_size)


def _check_verifier(card: Card, verifier: Card, verify: str) -> None:
    if (card.task, verifier.task) != ("boxes", "patch_class"):
        raise FlawlensError("--verify takes a patch classifier, such as an ed-net, and --model takes the detector.")
    if not verifier.clean_training_pictures:
        raise FlawlensError(f"{verify} has seen no normal patch, so it cannot tell a false alarm from a defect.")
    if blindness := verifier.blindness:
        raise FlawlensError(f"{verify} would take most defects for false alarms. {blindness}")
    unlabelled = [each.name for each in (card.scores.classes if card.scores else []) if not each.labelled]
    if unknown := [name for name in card.classes if name not in [*verifier.classes, *unlabelled]]:
        raise FlawlensError(
            f"{verify} has not learnt {', '.join(unknown)}, and would take such defects for normal. "
            "Train it on the detector's data."
        )


def bundled_names() -> list[str]:
    """The names of the models that come with Flawlens."""
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{MODEL}"))


def find_model(model: PathLike) -> Path:
    """The .onnx file of a `model`: a bundled name, a run folder or the file itself. Raises FlawlensError."""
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
    """The weights file of a bundled `model` or a run folder, for PyTorch. Raises FlawlensError."""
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
