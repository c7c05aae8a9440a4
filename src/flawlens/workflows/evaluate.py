"""Scoring a model.onnx on labelled pictures, through the code that inspects with it."""

from flawlens.core.card import Card
from flawlens.core.files import PathLike, make_folder
from flawlens.core.parallel import cores
from flawlens.datasets.dataset import UNSPLIT, Dataset, Sample, split_named
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.split import fingerprint, train_and_val
from flawlens.evaluation.patches import score_patches
from flawlens.evaluation.scoring import Evaluation, detect_all, match_classes, score
from flawlens.reporting.progress import Progress
from flawlens.workflows.load import load
from flawlens.workflows.write_patches import data_for


def evaluate(
    data: PathLike,
    model: PathLike,
    *,
    split: str | None = None,
    out: PathLike | None = None,
    tile: str | int = "auto",
    verify: PathLike | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score `split`; by default `val`, or the only split there is. With `out`, write the scores and plots there."""
    dataset = read_dataset(data)
    detector = load(model, verify=verify, streams=cores())
    card, reporter = detector.card, Progress(progress)
    with data_for(card.classifies_patches, dataset) as dataset:
        name, samples = _choose_split(dataset, split, card)
        for note in dataset.notes:
            reporter.say(note)
        samples, classes = match_classes(samples, dataset.classes, card.classes)
        folder = None if out is None else make_folder(out)
        found = list(reporter.track("Evaluating", detect_all(detector, samples, tile), len(samples)))
    evaluation = (score_patches if card.classifies_patches else score)(samples, found, classes, card.thresholds, name)
    if folder:
        from flawlens.reporting.evaluation import write_evaluation

        write_evaluation(evaluation, folder)
    return evaluation


def _choose_split(dataset: Dataset, name: str | None, card: Card) -> tuple[str, list[Sample]]:
    """Unless they are asked for, the model's own training pictures are never scored."""
    if {"train", UNSPLIT} & set(dataset.splits):
        training, val = train_and_val(dataset)
        trained_on = card.data_fingerprint == fingerprint([*training, *val], dataset.classes)
        if split_named(name) == "val" if name else trained_on:
            return "val", val
    name = name or next((each for each in ("val", "test") if each in dataset.splits), next(iter(dataset.splits)))
    return split_named(name) or name, dataset.split(name)
