"""The finished runs in a study's folder, as the rows of its table."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from flawlens.core.array_types import Pixels
from flawlens.core.boxes import PATCH_SIDE
from flawlens.core.files import PathLike
from flawlens.core.model_card import Card
from flawlens.core.output_folders import EVALUATION, MODEL
from flawlens.datasets.dataset import Dataset
from flawlens.evaluation.by_task import SCORING
from flawlens.evaluation.metrics import Evaluation
from flawlens.evaluation.study_schema import DETECTOR_SCORES, PATCH_SCORES, OverSeeds, Row, Settings
from flawlens.media.image_ops import resize
from flawlens.models.ablations import Variant
from flawlens.models.architectures import ARCHITECTURES, pretrained_warning
from flawlens.models.counting import count
from flawlens.runtime.model import Model
from flawlens.workflows.evaluate import evaluate
from flawlens.workflows.load import load

TIMED_PICTURES, TIMED_SECONDS = 8, 0.5


def measure_rows(folder: Path, data: PathLike, dataset: Dataset, settings: Settings) -> list[Row]:
    """Score, count and time the finished runs in the study's `folder`, on `data` (already read as `dataset`)."""
    samples = dataset.splits.get("val") or dataset.samples
    pictures = [each.read() for each in samples[:: math.ceil(len(samples) / TIMED_PICTURES)]]
    if settings.patches:
        pictures = [resize(each, PATCH_SIDE, PATCH_SIDE) for each in pictures]
    by_variant: dict[Path, dict[int, Path]] = defaultdict(dict)
    for run in (path.parent for path in folder.glob(f"*/seed-*/{MODEL}")):
        if (seed := run.name.removeprefix("seed-")).isdecimal():
            by_variant[run.parent][int(seed)] = run
    rows = [_row(dict(sorted(runs.items())), pictures, data, settings) for runs in by_variant.values()]
    return sorted(rows, key=lambda row: (list(ARCHITECTURES).index(row.name.partition(":")[0]), row.name))


def _row(runs: Mapping[int, Path], pictures: Sequence[Pixels], data: PathLike, settings: Settings) -> Row:
    models = [load(run) for run in runs.values()]
    evaluations = [_evaluation(run, each.card, data) for run, each in zip(runs.values(), models, strict=True)]
    card = models[0].card
    size = count(card.architecture, len(card.classes), card.input_size, card.options)
    usual = ARCHITECTURES[card.architecture].constructor.starts_pretrained
    asked = usual if settings.pretrained is None else settings.pretrained
    return Row(
        name=Variant.of(card.architecture, card.options).name,
        seeds=list(runs),
        epochs=round(statistics.fmean(each.card.epochs for each in models), 1),
        pretrained=asked and not pretrained_warning(card.architecture, card.options),
        precision=" and ".join(sorted({each.card.precision for each in models})),
        scores={
            key: OverSeeds.of([getattr(each, key) for each in evaluations])
            for key in (PATCH_SCORES if settings.patches else DETECTOR_SCORES)
        },
        parameters=size.parameters,
        gflops=round(size.gflops, 3),
        latency_ms=OverSeeds.of([_latency(each, pictures) for each in models]),
    )


def _evaluation(run: Path, card: Card, data: PathLike) -> Evaluation:
    """The one that training wrote. If that is lost, or another has taken its place, the model is scored again."""
    with suppress(OSError, msgspec.DecodeError):
        kind = SCORING[card.task].evaluation
        if (stored := msgspec.json.decode((run / EVALUATION).read_bytes(), type=kind)).for_card() == card.scores:
            return stored
    return evaluate(data, run, split="val")


def _latency(model: Model, pictures: Sequence[Pixels]) -> float:
    def seconds(pixels: Pixels) -> float:
        started = time.perf_counter()
        model(pixels)
        return time.perf_counter() - started

    for pixels in pictures:  # compiles it for each shape
        model(pixels)
    times: list[float] = []
    while sum(times) < TIMED_SECONDS:
        times += map(seconds, pictures)
    return round(1000 * statistics.median(times), 3)
