"""From trained weights to the model.onnx that users get: its precision, thresholds and scores."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from msgspec.structs import replace

from flawlens.core.array_types import Pixels
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card
from flawlens.core.parallel import cores
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.default_thresholds import fit_thresholds
from flawlens.evaluation.metrics import Evaluation, survey_all
from flawlens.evaluation.patch_metrics import score_model
from flawlens.export.fit_ood import fit_familiar
from flawlens.export.quantise import quantise
from flawlens.models.network import Network
from flawlens.runtime.engines.interface import Engine
from flawlens.runtime.engines.select import open_engine
from flawlens.runtime.model import Detector
from flawlens.runtime.prediction import Survey
from flawlens.training.batches import Batches
from flawlens.training.to_onnx import to_onnx, write_model

CALIBRATION_PIXELS = 128 * 224 * 224
CALIBRATIONS = 3  # at most. One unusual picture widens the ranges, so another set may do better
LARGEST_LOSS = 0.01  # of mAP50, or of balanced accuracy
COLLAPSE_LOSS, COLLAPSE_SHARE = 0.05, 0.2  # a class has collapsed if it loses this much AP50 and this share of it


@dataclass(frozen=True)
class Trial:
    """An exported file on the validation split, at thresholds fitted to it."""

    graph: onnx.ModelProto
    engine: Engine
    evaluation: Evaluation
    surveys: list[Survey]


def deploy(
    network: Network, card: Card, batches: Batches, train: Sequence[Sample], val: Sequence[Sample], path: Path
) -> Evaluation:
    graph = to_onnx(network, card.input_size)
    fp32 = _try(graph, card, val)
    for attempt in range(CALIBRATIONS):
        try:
            int8 = _try(quantise(graph, _calibration_examples(batches, attempt)), card, val)
        except FlawlensError:
            precision, reason = "fp32", "The engine could not run it in INT8."
            break
        precision, reason = choose_precision(fp32, int8)
        if precision == "int8":
            break
    kept = int8 if precision == "int8" else fp32
    card = replace(card, familiar=fit_familiar(Detector(kept.engine), batches, train, val))
    kept = _try(kept.graph, card, val)  # now with the statuses, and with the scales weighed against each other
    thresholds = {each.name: each.threshold for each in kept.evaluation.classes}
    card = replace(card, precision=precision, precision_reason=reason, thresholds=thresholds)
    card = replace(card, scores=kept.evaluation.for_card())
    write_model(kept.graph, card, path)
    return score_model(val, kept.surveys, card.classes, card, "val")  # its scores may show it to be blind


def choose_precision(fp32: Trial, int8: Trial) -> tuple[str, str]:
    """Which to keep, and a sentence that says why. No timing has a say, so the same weights give the same file."""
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


def _calibration_examples(batches: Batches, attempt: int) -> list[Pixels]:
    count = min(max(16, CALIBRATION_PIXELS // (batches.width * batches.height)), 512)
    length = -(-count // batches.recipe.batch_size)
    steps = range(attempt * length, (attempt + 1) * length)
    return [pixels for step in steps for pixels in batches.at(step, progress=1).pixels.numpy()][:count]


def _try(graph: onnx.ModelProto, card: Card, val: Sequence[Sample]) -> Trial:
    with tempfile.TemporaryDirectory() as scratch:
        write_model(graph, card, Path(scratch, "model.onnx"))
        engine = open_engine(Path(scratch, "model.onnx"), streams=cores())
    surveys = list(survey_all(Detector(engine), val, mm_per_px=card.mm_per_px))
    if card.task != "patch_class":
        card = replace(card, thresholds=fit_thresholds(val, [each.found for each in surveys], card.classes))
    return Trial(graph, engine, score_model(val, surveys, card.classes, card, "val"), surveys)
