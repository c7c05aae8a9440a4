"""Scoring a model.onnx on labelled pictures, through the code that inspects with it."""

from functools import partial
from itertools import starmap
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.card import Card
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, write_bytes
from flawlens.core.parallel import cores
from flawlens.datasets.audit import audit
from flawlens.datasets.dataset import UNSPLIT, Dataset, Sample, split_named
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.marks import marked
from flawlens.datasets.problems import summarise
from flawlens.datasets.split import train_and_val, unleaked
from flawlens.evaluation.operating import operating_point
from flawlens.evaluation.patches import score_patches
from flawlens.evaluation.robustness import TRIALS, score_degraded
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
    robustness: bool = False,
    progress: bool = False,
) -> Evaluation:
    """Score `split`; by default `val`, or the only split there is. With `out`, write the scores and plots there.

    `max_miss` adds the thresholds that miss at most that share; `write_model` is a new file for the model with them.
    `robustness` adds the scores on blurred, badly lit, noisy and compressed copies of the pictures.
    """
    _check_target(max_miss, write_model)
    given = read_dataset(data)
    detector = load(model, verify=verify, streams=cores())
    card, reporter = detector.card, Progress(progress)
    if _trainable(given):  # to find the pictures that leak
        given = audit(given)
    name, samples = _choose_split(given, split, card)
    with data_for(card.classifies_patches, given, {"val": samples}) as dataset:
        samples = samples if dataset is given else dataset.samples
        for note in summarise(
            [each for each in dataset.problems if each.kind in ("leak", "left_out", "missing_picture")]
        ):
            reporter.say(note)
        samples, classes = match_classes(samples, dataset.classes, card.classes)
        folder = None if out is None else make_folder(out)
        found = list(reporter.track("Evaluating", detect_all(detector, samples, tile), len(samples)))
        scoring = partial(score_patches if card.classifies_patches else score, samples, classes=classes, split=name)
        evaluation = scoring(found, thresholds=card.thresholds)
        if robustness:
            trial = partial(score_degraded, detector, samples, tile, partial(scoring, thresholds=card.thresholds))
            degraded = reporter.track("Spoiling the pictures", starmap(trial, TRIALS), len(TRIALS))
            evaluation = replace(evaluation, robustness=list(degraded))
    if max_miss is not None:
        point = operating_point(samples, found, classes, detector.thresholds(), max_miss)
        evaluation = replace(evaluation, operating_point=point)
        if write_model is not None:
            thresholds = {each.name: each.threshold for each in point.classes if each.name in card.classes}
            aim = f"Its thresholds were set on {len(samples)} pictures to miss at most {100 * max_miss:g} % of a class."
            scores = scoring(found, thresholds=thresholds).for_card()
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


def _choose_split(dataset: Dataset, name: str | None, card: Card) -> tuple[str, list[Sample]]:
    """Unless their split is named, neither the model's own training pictures nor their copies are scored."""
    splits, name = dataset.splits, name and (split_named(name) or name)
    seen = marked(dataset.samples, card.trained_on)
    if name is None:
        usual = "val" if seen and _trainable(dataset) else next(iter(splits))
        name = next((each for each in ("val", "test") if each in splits), usual)
    if name not in ("val", "test"):
        return name, dataset.split(name)
    if name == "val" and "val" not in splits and not seen and _trainable(dataset):
        return name, train_and_val(dataset)[1]
    own = splits.get(name, []) if name == "val" and seen else dataset.split(name)
    samples = unleaked(own, seen or _trainable(dataset), dataset.copies)
    if name == "val" and seen and 2 * len(samples) <= len(own):  # training made a split of its own
        samples = unleaked(list(dict.fromkeys([*_trainable(dataset), *own])), seen, dataset.copies)
    if not samples:
        raise FlawlensError(
            f"Every picture that could be scored as {name} is a training picture, or a copy of one. Add others, or "
            "run `flawlens data split` and train again. To score training pictures, name their split."
        )
    return name, samples


def _trainable(dataset: Dataset) -> list[Sample]:
    return dataset.splits.get("train") or dataset.splits.get(UNSPLIT, [])
