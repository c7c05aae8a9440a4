"""Training a model on a labelled folder."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flawlens.core.cpu_threads import is_first_process
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder
from flawlens.core.folder_lock import writing_in
from flawlens.core.model_card import Card, OptionValue, TaskName, check_scale
from flawlens.core.output_folders import CHECKPOINT, CURVES, HISTORY, MODEL, WEIGHTS
from flawlens.core.overwrite_guard import foreign_file
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.fingerprints import fingerprint, picture_fingerprints
from flawlens.datasets.formats import class_folders, read_dataset_leniently
from flawlens.datasets.problem_log import refuse_fatal, summarise
from flawlens.datasets.readiness import audit_for_training, is_held_out, training_splits
from flawlens.datasets.split import train_and_val
from flawlens.evaluation.by_task import SCORING
from flawlens.evaluation.metrics import Evaluation
from flawlens.media.corruptions import conditions_named
from flawlens.reporting.progress import Progress
from flawlens.runtime.model_file import read_model
from flawlens.workflows.load import find_weights, load
from flawlens.workflows.optional_dependencies import require_extra
from flawlens.workflows.write_patches import by_photo, data_for


@dataclass(frozen=True)
class Run:
    """A finished training run: its folder, its model's card, and its scores on the validation split."""

    folder: Path
    card: Card
    evaluation: Evaluation

    @property
    def model(self) -> Path:
        """The path of its model.onnx."""
        return self.folder / MODEL

    def __fspath__(self) -> str:
        """A run can be given wherever a model is asked for."""
        return str(self.folder)


def train(
    data: PathLike,
    *,
    arch: str | None = None,
    options: Mapping[str, OptionValue] | None = None,
    recipe: str | None = None,
    harden: str | Sequence[str] = (),
    upright: bool = False,
    start_from: PathLike | None = None,
    input_size: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    pretrained: bool | None = None,
    mm_per_px: float | None = None,
    credit: str | None = None,
    licence: str | None = None,
    limits: Sequence[str] = (),
    progress: bool = False,
) -> Run:
    """Train a model, as `flawlens train` does, and return its run. It needs the `[train]` extra.

    Args:
        data: a folder of labelled pictures.
        arch: an architecture of `list_models`. By default `flawnet`, or that of `start_from` or a paper's `recipe`.
        options: the architecture's options, such as `{"width": 96}`.
        recipe: the name of a paper's hyperparameters.
        harden: conditions to train under, such as `blur` and `light`.
        upright: never turn a picture on its side.
        start_from: a bundled model or a run to fine-tune; `--from` on the command line.
        input_size: the network's input in pixels, a multiple of 32. By default the data decides.
        epochs, minutes: the budget. Give at most one. By default the size of the data decides.
        seed: by default 0.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        out: the run folder. By default a new one in `runs/`.
        resume: go on from the checkpoint in the run folder.
        pretrained: whether to fetch the backbone's published weights. By default the architecture decides.
        mm_per_px, credit, licence, limits: the pictures' scale, and text about the model, for its card.
        progress: print what is being done.
    """
    started = time.monotonic()
    require_extra("train")
    check_budget(epochs, minutes, seed)
    check_scale(mm_per_px)
    conditions = conditions_named(harden)
    reporter = Progress(progress and is_first_process())
    dataset = read_dataset_leniently(data)
    folder = _run_folder(dataset, out, resume)
    reporter.say("Checking the data")
    dataset = audit_for_training(dataset)
    refuse_fatal(dataset.problems)

    from flawlens.models.architectures import network_class, pretrained_warning
    from flawlens.training import distributed
    from flawlens.training.config import TrainConfig, architecture_for, resume_run, start_run
    from flawlens.training.run_state import State
    from flawlens.training.run_training import run_training
    from flawlens.training.select_device import choose_device, using

    config = TrainConfig(
        architecture=arch,
        options=dict(options or {}),
        recipe=recipe,
        harden=conditions,
        upright=upright,
        weights=None if start_from is None else find_weights(start_from),
        pretrained=pretrained,
        input_size=input_size,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        mm_per_px=mm_per_px,
        credit=credit,
        licence=licence,
        limits=list(limits),
    )
    checkpoint = folder / CHECKPOINT if resume else None
    trained_on = picture_fingerprints(train_and_val(dataset)[0])  # the photos, even if patches are cut from them
    task = network_class(architecture_for(config, checkpoint)).task
    place = choose_device(device)
    with (
        using(place),
        distributed.process_group(place),
        _writing_run(folder, resume, task),
        data_for(task, dataset, by_photo(dataset)) as dataset,
    ):
        training, val = _splits(dataset, reporter)
        data_fingerprint = fingerprint([training, val], dataset.classes)
        if checkpoint:
            plan, state, trainer = resume_run(config, checkpoint, data_fingerprint, place)
        else:
            plan, trainer = start_run(config, training, dataset.classes, data_fingerprint, trained_on, place)
            state = State()
            if pretrained and not start_from and (warning := pretrained_warning(plan.architecture)):
                reporter.say(warning)
        reporter.say(plan.layout.describe())
        evaluation = run_training(plan, state, trainer, training, val, make_folder(folder), started, reporter)
        card = distributed.broadcast(load(folder / MODEL).card if evaluation else None, Card)
        return Run(folder, card, distributed.broadcast(evaluation, SCORING[task].evaluation))


def check_budget(epochs: int | None, minutes: float | None, seed: int | None) -> None:
    """Refuse `epochs`, `minutes` or a `seed` that a run cannot have."""
    if epochs is not None and minutes is not None:
        raise FlawlensError("Give a budget in epochs or in minutes, not both.")
    for budget in (epochs, minutes):
        if budget is not None and not 0 < budget < math.inf:
            raise FlawlensError(f"The budget must be a number above 0, not {budget}.")
    if not 0 <= (seed or 0) < 2**32:
        raise FlawlensError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")


def _splits(dataset: Dataset, reporter: Progress) -> tuple[list[Sample], list[Sample]]:
    training, val = training_splits(dataset)
    for name, samples in (("training", training), ("validation", val)):
        boxes, clean = sum(len(each.labels) for each in samples), sum(each.is_clean for each in samples)
        held_out = ", held out from all the pictures" if samples is val and is_held_out(val, dataset) else ""
        reporter.say(f"{name.capitalize()}: {len(samples)} pictures ({clean} clean), {boxes} defects{held_out}")
    counts = Counter(index for sample in training for index in sample.labels.class_id.tolist())
    reporter.say("Classes: " + ", ".join(f"{name} ({counts[index]})" for index, name in enumerate(dataset.classes)))
    if dataset.format == class_folders.NAME and all(len(each.labels) for each in training):
        reporter.say("Every class is taken for a defect. If one is the good parts, rename its folder to `normal`.")
    if kept_apart := dataset.splits.get("test"):
        reporter.say(f"Test: {len(kept_apart)} pictures, left for `flawlens evaluate --split test`")
    for note in summarise(dataset.problems):
        reporter.say(note)
    return training, val


def _run_folder(dataset: Dataset, out: PathLike | None, resume: bool) -> Path:
    """`out`, or else runs/NAME, runs/NAME-2 and so on: the first that is free, or the last when resuming."""

    def numbered(number: int) -> Path:
        return Path("runs", dataset.root.name + (f"-{number}" if number > 1 else ""))

    if out is None:
        free = next(number for number in itertools.count(1) if not _used(numbered(number)))
        folder = numbered(free - 1 if resume else free)
    else:
        folder = Path(out)
    _check_run_folder(folder, resume)
    return folder


def _used(folder: Path) -> bool:
    return any((folder / name).exists() for name in (MODEL, WEIGHTS, CHECKPOINT))


def _check_run_folder(folder: Path, resume: bool) -> None:
    if resume and not (folder / CHECKPOINT).is_file():
        raise FlawlensError(f"There is no checkpoint in {folder} to resume from.")
    if not resume and _used(folder):
        raise FlawlensError(f"{folder} already holds a run. Add --resume to go on with it, or choose another --out.")
    if (folder / MODEL).exists():
        try:
            read_model(folder / MODEL)
        except FlawlensError:
            raise foreign_file(folder / MODEL) from None


@contextmanager
def _writing_run(folder: Path, resume: bool, task: TaskName) -> Iterator[None]:
    """Of the processes of one run, only the first writes."""
    from flawlens.reporting.evaluation_plots import evaluation_files

    if not is_first_process():
        yield
        return
    with writing_in(folder, [WEIGHTS, HISTORY, CURVES, *evaluation_files(task, gate=True, robustness=False)]):
        _check_run_folder(folder, resume)  # another run may have come and gone while the data was checked
        yield
