"""Scoring a model.onnx on labelled pictures, through the code that inspects with it."""

import dataclasses
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import starmap
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, write_bytes
from flawlens.core.folder_lock import writing_in
from flawlens.core.model_card import Card, check_scale
from flawlens.datasets.audit import audit
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.fingerprints import matching_samples
from flawlens.datasets.formats import read_dataset_leniently
from flawlens.datasets.naming_conventions import UNSPLIT, split_named
from flawlens.datasets.problem_log import refuse_fatal, summarise
from flawlens.datasets.split import train_and_val, without_leaks
from flawlens.evaluation.by_task import score_model
from flawlens.evaluation.escape_reject_rates import gate_point
from flawlens.evaluation.metrics import Evaluation, match_classes
from flawlens.evaluation.operating_point import operating_point
from flawlens.evaluation.predictions import Change, predict_samples
from flawlens.evaluation.robustness import TRIALS, as_row, score_corrupted
from flawlens.reporting.progress import Progress
from flawlens.runtime.model_file import with_card
from flawlens.runtime.prediction import Prediction
from flawlens.runtime.scales import parse_tiling
from flawlens.workflows.load import find_model, load
from flawlens.workflows.write_patches import data_for

NOTED = ("leak", "left_out", "missing_picture", "unreadable_picture", "several_pages")  # they bear on the scores
AIM = "Its thresholds were set on"


def evaluate(
    data: PathLike,
    model: PathLike,
    *,
    split: str | None = None,
    out: PathLike | None = None,
    tile: str | int = "auto",
    input_size: int | None = None,
    verify: PathLike | None = None,
    mm_per_px: float | None = None,
    max_miss: float | None = None,
    max_escape: float | None = None,
    max_reject: float | None = None,
    write_model: PathLike | None = None,
    robustness: bool = False,
    progress: bool = False,
) -> Evaluation:
    """Score a model on labelled pictures, as `flawlens evaluate` does.

    Args:
        data: a labelled folder, in any format that `train` reads.
        model: a bundled model's name, a run folder or an .onnx file.
        split: by default `val`, or the only split there is.
        out: a folder for evaluation.json and the plots. By default nothing is written.
        tile, input_size, verify, mm_per_px: as in `inspect`.
        max_miss: adds the thresholds that miss at most this share of each class, from 0 to 1.
        max_escape: or the threshold that passes at most this share of the defective pictures.
        max_reject: or the threshold that stops at most this share of the good pictures.
        write_model: a new file for the model, with those thresholds and with its scores on these pictures.
        robustness: adds the scores on blurred, badly lit, noisy and compressed copies of the pictures.
        progress: whether to show progress on standard error.

    Returns:
        The content of evaluation.json. Its scores are shares from 0 to 1.
    """
    _check_targets({"--max-miss": max_miss, "--max-escape": max_escape, "--max-reject": max_reject}, write_model)
    check_scale(mm_per_px)
    tiling, given = parse_tiling(tile), read_dataset_leniently(data)
    refuse_fatal([each for each in given.problems if each.kind != "unreadable_picture" or not given.splits])
    loaded = load(model, verify=verify, input_size=input_size, streams=cores())
    card, reporter = loaded.card, Progress(progress)
    if write_model is not None and card.input_size != loaded.task.trained_size:
        raise FlawlensError("A model's thresholds and scores are for its own input size. Leave out --input-size.")
    if _trainable(given):  # to find the pictures that leak
        given = audit(given)
    name, samples = _choose_split(_with_unreadable(given), split, card)
    with data_for(card.task, given, {"val": samples}) as dataset, ExitStack() as stack:
        samples = samples if dataset is given else dataset.samples
        for note in summarise([each for each in dataset.problems if each.kind in NOTED]):
            reporter.say(note)
        _check_labels(samples, max_reject)
        samples, classes = match_classes(samples, dataset.classes, card.classes)
        if out is not None:
            from flawlens.reporting.evaluation_plots import evaluation_files, write_evaluation

            both_kinds = len({bool(len(sample.labels)) for sample in samples}) == 2
            files = evaluation_files(card.task, gate=both_kinds, robustness=robustness)
            stack.enter_context(writing_in(out, files))
        predict = partial(predict_samples, loaded, samples, tiling, mm_per_px)
        predictions = list(reporter.track("Evaluating", predict(), len(samples)))
        evaluation = score_model(samples, predictions, classes, card, name)
        if robustness:

            def changed(change: Change) -> Evaluation:
                return score_model(samples, list(predict(change)), classes, card, name)

            trial = partial(score_corrupted, changed, statistics.median(sample.long_side for sample in samples))
            rows = reporter.track("Corrupting the pictures", starmap(trial, TRIALS), len(TRIALS))
            evaluation = replace(evaluation, robustness=[as_row(evaluation), *rows])
        if max_miss is not None:
            point = operating_point(samples, predictions, classes, loaded.thresholds(), max_miss)
            evaluation = replace(evaluation, operating_point=point)
        elif max_escape is not None or max_reject is not None:
            evaluation = replace(evaluation, gate=gate_point(samples, predictions, max_escape, max_reject))
        if write_model is not None:
            new_card = _rescored(card, _with_thresholds(card, evaluation), samples, predictions, classes)
            write_bytes(_new_file(write_model), with_card(find_model(model).read_bytes(), new_card))
        if out is not None:
            write_evaluation(evaluation, Path(out))
    return evaluation


def _check_targets(targets: dict[str, float | None], write_model: PathLike | None) -> None:
    given = {option: share for option, share in targets.items() if share is not None}
    if len(given) > 1:
        raise FlawlensError(f"{' and '.join(given)} each choose the thresholds. Give only one of them.")
    for option, share in given.items():
        if not 0 <= share < 1:
            raise FlawlensError(f"{option} is a share from 0 to below 1, such as 0.05 for 5 %. It is not {share:g}.")
    if write_model is not None:
        make_folder(_new_file(write_model).parent)


def _new_file(path: PathLike) -> Path:
    if Path(path).exists():
        raise FlawlensError(f"{path} is already there. Name a new file, such as strict.onnx.")
    return Path(path)


def _check_labels(samples: Sequence[Sample], max_reject: float | None) -> None:
    if max_reject is None and not any(len(sample.labels) for sample in samples):
        raise FlawlensError("These pictures have no labelled defects, so there is nothing to score against.")
    if max_reject is not None and not any(sample.is_clean for sample in samples):
        raise FlawlensError("--max-reject needs good pictures, and none of these is labelled as clean. Add some.")


def _with_thresholds(card: Card, evaluation: Evaluation) -> Card:
    """Those that were asked for, if any, and a sentence that says so."""
    if point := evaluation.operating_point:
        thresholds = {each.name: each.threshold for each in point.classes if each.name in card.classes}
        aim, notes = f"miss at most {100 * point.max_miss:g} % of a class", point.notes
    elif gate := evaluation.gate:
        thresholds, notes = dict.fromkeys(card.classes, gate.threshold), gate.notes
        if gate.max_escape is not None:
            aim = f"pass at most {100 * gate.max_escape:g} % of the defective ones"
        else:
            aim = f"stop at most {100 * (gate.max_reject or 0):g} % of the good ones"
    else:
        return card
    limit = " ".join([f"{AIM} {len(evaluation.inputs)} pictures to {aim}.", *notes])
    return replace(
        card, thresholds=thresholds, limits=[*(old for old in card.limits if not old.startswith(AIM)), limit]
    )


def _rescored(
    old: Card, new: Card, samples: Sequence[Sample], predictions: Sequence[Prediction], classes: list[str]
) -> Card:
    """The scores on a card decide whether the model may say clear, so they must be able to show that."""
    if unread := [sample.path for sample, prediction in zip(samples, predictions, strict=True) if not prediction.view]:
        raise FlawlensError(f"{unread[0]} cannot be read, and would spoil the model's scores. Replace or remove it.")
    scores = score_model(samples, predictions, classes, new, "").for_card()
    if scores.defective_pictures or old.untested:
        return replace(new, scores=scores)
    if any(new.thresholds[name] > old.thresholds[name] for name in old.classes):
        raise FlawlensError(
            f"The threshold would rise to {max(new.thresholds.values()):g}, and good pictures alone cannot show that "
            "the model then still finds defects. Add defective pictures."
        )
    return new  # it finds at least what its scores say


def _with_unreadable(dataset: Dataset) -> Dataset:
    """A damaged picture is counted as `inspect` reports it: not assessable."""
    names = dict.fromkeys([*dataset.splits, *dataset.unreadable])
    splits = {name: [*dataset.splits.get(name, []), *dataset.unreadable.get(name, [])] for name in names}
    return dataclasses.replace(dataset, splits=splits)


def _choose_split(dataset: Dataset, name: str | None, card: Card) -> tuple[str, list[Sample]]:
    """Unless their split is named, neither the model's own training pictures nor their copies are scored."""
    splits, name = dataset.splits, name and (split_named(name) or name)
    seen = matching_samples(dataset.samples, card.trained_on)
    if name is None:
        usual = "val" if seen and _trainable(dataset) else next(iter(splits))
        name = next((each for each in ("val", "test") if each in splits), usual)
    if name not in ("val", "test"):
        return name, dataset.split(name)
    if name == "val" and "val" not in splits and not seen and _trainable(dataset):
        return name, train_and_val(dataset)[1]
    own = splits.get(name, []) if name == "val" and seen else dataset.split(name)
    samples = without_leaks(own, seen or _trainable(dataset), dataset.copies)
    if name == "val" and seen and 2 * len(samples) <= len(own):  # training made a split of its own
        samples = without_leaks(list(dict.fromkeys([*_trainable(dataset), *own])), seen, dataset.copies)
    if not samples:
        raise FlawlensError(
            f"Every picture that could be scored as {name} is a training picture, or a copy of one. Add others, or "
            "run `flawlens data split` and train again. To score training pictures, name their split."
        )
    return name, samples


def _trainable(dataset: Dataset) -> list[Sample]:
    return dataset.splits.get("train") or dataset.splits.get(UNSPLIT, [])
