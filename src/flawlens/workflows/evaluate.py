"""Scoring a model.onnx on labelled pictures, through the code that inspects with it."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.card import Card
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, write_bytes
from flawlens.core.parallel import cores
from flawlens.datasets.audit import audit
from flawlens.datasets.dataset import UNSPLIT, Dataset, Sample, split_named
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.problems import summarise
from flawlens.datasets.split import fingerprint, train_and_val, unleaked
from flawlens.evaluation.operating import operating_point
from flawlens.evaluation.patches import score_patches
from flawlens.evaluation.scoring import Evaluation, detect_all, match_classes, score
from flawlens.reporting.progress import Progress
from flawlens.runtime.recarding import with_card
from flawlens.workflows.load import find_model, load
from flawlens.workflows.write_patches import data_for


def evaluate(
    data: PathLike,
    model: PathLike,
    *,
    split: str | None = None,
    out: PathLike | None = None,
    tile: str | int = "auto",
    verify: PathLike | None = None,
    max_miss: float | None = None,
    write_model: PathLike | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score `split`; by default `val`, or the only split there is. With `out`, write the scores and plots there.

    `max_miss` adds the thresholds that miss at most that share; `write_model` is a new file for the model with them.
    """
    _check_target(max_miss, write_model)
    given = read_dataset(data)
    detector = load(model, verify=verify, streams=cores())
    card, reporter = detector.card, Progress(progress)
    if {"train", UNSPLIT} & set(given.splits):  # to find the pictures that are held out, and those that leak
        given = audit(given)
    with data_for(card.classifies_patches, given) as dataset:
        name, samples = _choose_split(given, dataset, split, card)
        for note in summarise(
            [each for each in dataset.problems if each.kind in ("leak", "left_out", "missing_picture")]
        ):
            reporter.say(note)
        samples, classes = match_classes(samples, dataset.classes, card.classes)
        folder = None if out is None else make_folder(out)
        found = list(reporter.track("Evaluating", detect_all(detector, samples, tile), len(samples)))
    scoring = score_patches if card.classifies_patches else score
    evaluation = scoring(samples, found, classes, card.thresholds, name)
    if max_miss is not None:
        point = operating_point(samples, found, classes, detector.thresholds(), max_miss)
        evaluation = replace(evaluation, operating_point=point)
        if write_model is not None:
            thresholds = {each.name: each.threshold for each in point.classes if each.name in card.classes}
            aim = f"Its thresholds were set on {len(samples)} pictures to miss at most {100 * max_miss:g} % of a class."
            scores = scoring(samples, found, classes, thresholds, name).for_card()
            card = replace(
                card, thresholds=thresholds, scores=scores, limits=[*card.limits, " ".join([aim, *point.notes])]
            )
            write_bytes(Path(write_model), with_card(find_model(model).read_bytes(), card))
    if folder:
        from flawlens.reporting.evaluation import write_evaluation

        write_evaluation(evaluation, folder)
    return evaluation


def _check_target(max_miss: float | None, write_model: PathLike | None) -> None:
    if max_miss is not None and not 0 <= max_miss < 1:
        raise FlawlensError(f"--max-miss is a share from 0 to below 1, such as 0.05 for 5 %. It is not {max_miss:g}.")
    if write_model is not None:
        if max_miss is None:
            raise FlawlensError("--write-model writes the thresholds that --max-miss finds. Give both.")
        if Path(write_model).exists():
            raise FlawlensError(f"{write_model} is already there. Name a new file, such as strict.onnx.")
        make_folder(Path(write_model).parent)


def _choose_split(given: Dataset, dataset: Dataset, name: str | None, card: Card) -> tuple[str, list[Sample]]:
    """Unless they are asked for, the model's own training pictures are never scored. `dataset` may be patches."""
    if {"train", UNSPLIT} & set(dataset.splits):
        training, val = train_and_val(dataset)
        trained_on = card.data_fingerprint == fingerprint(dataset)
        own_val = "val" in dataset.splits and not trained_on  # another model has not seen the training pictures' fifth
        if (split_named(name) == "val" and not own_val) if name else trained_on:
            return "val", val
        if dataset is not given and "val" not in given.splits:  # cutting held some out, which is undone
            whole = "train" if "train" in given.splits else UNSPLIT
            others = {key: samples for key, samples in dataset.splits.items() if key not in ("train", "val")}
            dataset = dataclasses.replace(dataset, splits={whole: [*training, *val]} | others)
    name = name or next((each for each in ("val", "test") if each in dataset.splits), next(iter(dataset.splits)))
    name, samples = split_named(name) or name, dataset.split(name)
    if name in ("val", "test") and not (samples := unleaked(samples, dataset.splits.get("train", []), dataset.copies)):
        raise FlawlensError(f"Every picture of {name} is a copy of a training picture. Run `flawlens data split`.")
    return name, samples
