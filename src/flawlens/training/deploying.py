"""From trained weights to the model.onnx that users get: its precision, thresholds and scores."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from msgspec.structs import replace

from flawlens.core.arrays import Pixels
from flawlens.core.card import Card
from flawlens.core.parallel import cores
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.scoring import Evaluation, detect_all, score
from flawlens.evaluation.thresholds import fit_thresholds
from flawlens.models.network import Network
from flawlens.runtime.detector import Detector
from flawlens.runtime.engine import open_engine
from flawlens.runtime.signature import Engine
from flawlens.training.export import to_onnx, write_model
from flawlens.training.quantising import quantise

LARGEST_LOSS = 0.01  # of mAP50
COLLAPSE_LOSS, COLLAPSE_SHARE = 0.05, 0.2  # a class has collapsed if it loses this much AP50 and this share of it


@dataclass(frozen=True)
class Trial:
    """An exported file on the validation split, at thresholds fitted to it."""

    evaluation: Evaluation
    seconds: float  # for one input


def deploy(network: Network, card: Card, examples: Sequence[Pixels], val: Sequence[Sample], path: Path) -> Evaluation:
    """Write the model. `examples` are training inputs, for calibration."""
    card = replace(card, needs_nms=network.needs_nms, fixed_input=network.fixed_input)
    graphs = {"fp32": to_onnx(network, card.input_size)}
    graphs["int8"] = quantise(graphs["fp32"], examples)
    trials = {name: _try(graph, card, examples[0], val) for name, graph in graphs.items()}
    precision, reason = choose_precision(trials["fp32"], trials["int8"])
    evaluation = trials[precision].evaluation
    thresholds = {each.name: each.threshold for each in evaluation.classes}
    card = replace(
        card, precision=precision, precision_reason=reason, thresholds=thresholds, scores=evaluation.for_card()
    )
    write_model(graphs[precision], card, path)
    return evaluation


def choose_precision(fp32: Trial, int8: Trial) -> tuple[str, str]:
    """Which to keep, and a sentence that says why."""
    before, after = fp32.evaluation, int8.evaluation
    scores = f"mAP50 {100 * after.map50:.1f} against {100 * before.map50:.1f} in fp32"
    if before.map50 - after.map50 > LARGEST_LOSS:
        return "fp32", f"INT8 would cost more than a point: {scores}."
    for old, new in zip(before.classes, after.classes, strict=True):
        was, now = old.ap50 or 0, new.ap50 or 0
        if was - now > max(COLLAPSE_LOSS, COLLAPSE_SHARE * was):
            return "fp32", f"In INT8, {old.name} would collapse from AP50 {100 * was:.1f} to {100 * now:.1f}."
    if int8.seconds >= fp32.seconds:
        return "fp32", "INT8 was no faster on the computer that trained it."
    return "int8", f"INT8 was {fp32.seconds / int8.seconds:.1f} times as fast, with {scores}."


def _try(graph: onnx.ModelProto, card: Card, example: Pixels, val: Sequence[Sample]) -> Trial:
    with tempfile.TemporaryDirectory() as scratch:
        write_model(graph, card, Path(scratch, "model.onnx"))
        engine = open_engine(Path(scratch, "model.onnx"), streams=cores())
    found = list(detect_all(Detector(engine), val))
    evaluation = score(val, found, card.classes, fit_thresholds(val, found, card.classes), "val")
    return Trial(evaluation, min(_time(engine, example) for _ in range(12)))


def _time(engine: Engine, example: Pixels) -> float:
    started = time.perf_counter()
    engine(example[None])
    return time.perf_counter() - started
