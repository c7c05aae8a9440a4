"""From an fp32 ONNX graph to model.onnx: choosing its precision, and completing its card on the validation split."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import onnx
from msgspec.structs import replace

from flawlens.core.array_types import Pixels
from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError
from flawlens.core.files import write_bytes
from flawlens.core.model_card import Card
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.by_task import SCORING, score_model
from flawlens.evaluation.metrics import Evaluation
from flawlens.evaluation.predictions import predict_samples
from flawlens.export.fit_ood import OodData, fit_ood
from flawlens.export.quantise import quantise
from flawlens.runtime.engines.select import open_engine
from flawlens.runtime.model import Model
from flawlens.runtime.model_file import network_digest, with_card
from flawlens.runtime.prediction import Prediction

CALIBRATION_PIXELS, FEWEST_EXAMPLES, MOST_EXAMPLES = 128 * 224 * 224, 16, 512  # in one set of examples for INT8
CALIBRATIONS = 3  # sets, at most. One unusual picture widens the ranges, so another set may do better
LARGEST_LOSS = 0.01  # of mAP50, or of balanced accuracy
COLLAPSE_LOSS, COLLAPSE_SHARE = 0.05, 0.2  # a class has collapsed if it loses this much AP50 and this share of it


@dataclass(frozen=True)
class Trial:
    """An exported file on the validation split, at thresholds fitted to it."""

    graph: onnx.ModelProto
    model: Model
    evaluation: Evaluation
    predictions: list[Prediction]


def finalise(graph: onnx.ModelProto, card: Card, inputs: Iterable[Pixels], data: OodData, path: Path) -> Evaluation:
    """Write the model at `path`, in INT8 if that is as good as fp32, and return its scores on the validation split.

    Args:
        graph: the network in fp32.
        card: as far as it is known. Its precision, thresholds, OOD statistics and scores are set here.
        inputs: training inputs [H, W, 3] of one size, to calibrate INT8 on. They may be endless.
        data: the training and validation pictures.
        path: the new model.onnx.
    """
    val = data.val
    kept = fp32 = _try(graph, card, val)
    precision, reason = "fp32", ""
    for examples in islice(_calibration_sets(iter(inputs)), CALIBRATIONS):
        try:
            int8 = _try(quantise(graph, examples), card, val)
        except FlawlensError:
            reason = "The engine could not run it in INT8."
            break
        precision, reason = choose_precision(fp32, int8)
        if precision == "int8":
            kept = int8
            break
    card = replace(card, ood=fit_ood(kept.model, data))
    kept = _try(kept.graph, card, val)  # now with the statuses, and with the scales weighed against each other
    thresholds = {each.name: each.threshold for each in kept.evaluation.classes}
    card = replace(card, precision=precision, precision_reason=reason, thresholds=thresholds)
    card = replace(card, scores=kept.evaluation.for_card())
    write_model(kept.graph, card, path)
    return score_model(val, kept.predictions, card.classes, card, "val")  # its scores may show it to be blind


def choose_precision(fp32: Trial, int8: Trial) -> tuple[str, str]:
    """`fp32` or `int8`, and a sentence that says why. No timing has a say, so the same weights give the same file."""
    before, after = fp32.evaluation, int8.evaluation
    (name, was), (_, now) = before.headline, after.headline
    scores = f"{name} {100 * now:.1f} against {100 * was:.1f} in fp32"
    if was - now > LARGEST_LOSS:
        return "fp32", f"INT8 would cost more than a point: {scores}."
    for old, new in zip(before.classes, after.classes, strict=True):
        was, now = old.ap50 or 0, new.ap50 or 0
        if was - now > max(COLLAPSE_LOSS, COLLAPSE_SHARE * was):
            return "fp32", f"In INT8, {old.name} would collapse from AP50 {100 * was:.1f} to {100 * now:.1f}."
    return "int8", f"INT8 is the faster, and has {scores}."


def write_model(graph: onnx.ModelProto, card: Card, path: Path) -> None:
    """Write the `graph` at `path`, with the `card` inside it. The card gets the graph's digest."""
    content = graph.SerializeToString()
    write_bytes(path, with_card(content, replace(card, network_digest=network_digest(content))), durable=True)


def _calibration_sets(inputs: Iterator[Pixels]) -> Iterator[list[Pixels]]:
    for first in inputs:
        count = CALIBRATION_PIXELS // (first.shape[0] * first.shape[1])
        yield [first, *islice(inputs, min(max(count, FEWEST_EXAMPLES), MOST_EXAMPLES) - 1)]


def _try(graph: onnx.ModelProto, card: Card, val: Sequence[Sample]) -> Trial:
    with tempfile.TemporaryDirectory() as scratch:
        write_model(graph, card, Path(scratch, "model.onnx"))
        model = Model(open_engine(Path(scratch, "model.onnx"), streams=cores()))
    predictions = list(predict_samples(model, val, mm_per_px=card.mm_per_px))
    thresholds = SCORING[card.task].thresholds(val, [each.found for each in predictions], card.classes)
    evaluation = score_model(val, predictions, card.classes, replace(card, thresholds=thresholds), "val")
    return Trial(graph, model, evaluation, predictions)
