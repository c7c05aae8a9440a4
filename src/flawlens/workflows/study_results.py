"""The finished runs in a study's folder, as the rows of its table."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.array_types import Pixels
from flawlens.core.boxes import PATCH_SIDE
from flawlens.core.cpu_threads import cores
from flawlens.core.output_folders import MODEL
from flawlens.datasets.audit import audit
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.patches import photo_of
from flawlens.datasets.split import Link, linked_groups, train_and_val
from flawlens.evaluation.bootstrap import Resampled, resample_scores
from flawlens.evaluation.by_task import score_model
from flawlens.evaluation.differences import paired_differences
from flawlens.evaluation.metrics import Evaluation, match_classes
from flawlens.evaluation.predictions import predict_samples
from flawlens.evaluation.study_schema import DETECTOR_SCORES, PATCH_SCORES, OverSeeds, Row, Settings
from flawlens.media.image_ops import resize
from flawlens.models.ablations import Variant, baselines
from flawlens.models.architectures import ARCHITECTURES, pretrained_warning
from flawlens.models.counting import count
from flawlens.runtime.model import Model
from flawlens.runtime.model_file import read_model
from flawlens.workflows.load import load
from flawlens.workflows.write_patches import by_photo, data_for

TIMED_PICTURES, TIMED_SECONDS = 8, 0.5


def measure_rows(folder: Path, dataset: Dataset, settings: Settings, named: Sequence[Variant]) -> list[Row]:
    """Score, count, time and compare the finished runs in the `folder` of a study of `dataset` with these `settings`.

    The first of the `named` variants that has a run is the baseline of each row that lacks its paper's.
    """
    samples = dataset.splits.get("val") or dataset.samples
    pictures = [each.read() for each in samples[:: math.ceil(len(samples) / TIMED_PICTURES)]]
    if settings.patches:
        pictures = [resize(each, PATCH_SIDE, PATCH_SIDE) for each in pictures]
    if not (by_variant := finished_runs(folder)):
        return []
    rows, resampled, dataset = {}, {}, audit(dataset)
    with data_for("patch_class" if settings.patches else "boxes", dataset, by_photo(dataset)) as prepared:
        val = train_and_val(prepared)[1]  # as in training
        groups = original_photos(val, prepared.copies)
        for variant, runs in by_variant.items():
            scored = [_score(run, val, groups, prepared.classes) for run in runs.values()]
            evaluations, resampled[variant] = zip(*scored, strict=True)
            rows[variant] = _row(variant, runs, evaluations, pictures, settings)
    order = sorted(rows, key=lambda each: (list(ARCHITECTURES).index(each.architecture), each.name))
    for variant, baseline in baselines([each for each in (*named, *order) if each in rows]).items():
        differences = paired_differences(resampled[variant], resampled[baseline])
        rows[variant] = replace(rows[variant], baseline=baseline.name, differences=differences)
    return [rows[each] for each in order]


def finished_runs(folder: Path) -> dict[Variant, dict[int, Path]]:
    """The run folders in a study's `folder`, by their variant and then by their seed, in order.

    The card names the variant. A folder's name leaves out the default options, which differ between releases.
    """
    found: dict[Variant, dict[int, Path]] = defaultdict(dict)
    for model in sorted(folder.glob(f"*/seed-*/{MODEL}")):
        if (seed := model.parent.name.removeprefix("seed-")).isdecimal():
            card = read_model(model)[1]
            found[Variant.of(card.architecture, card.options)][int(seed)] = model.parent
    return {variant: dict(sorted(runs.items())) for variant, runs in found.items()}


def original_photos(samples: Sequence[Sample], copies: Iterable[Link]) -> list[str]:
    """A key for each of the `samples`. The patches of one photo share it, and so do pictures that `copies` links."""
    keys = {sample: photo_of(group[0]) for group in linked_groups(samples, copies) for sample in group}
    return [keys[sample] for sample in samples]


def _score(
    run: Path, val: Sequence[Sample], groups: Sequence[str], labelled: Sequence[str]
) -> tuple[Evaluation, dict[str, Resampled]]:
    """A run stores no predictions, so its model is run again. The table and the differences come from that one pass."""
    model = load(run, streams=cores())
    samples, classes = match_classes(val, labelled, model.card.classes)
    scored = samples, list(predict_samples(model, samples)), classes, model.card
    return score_model(*scored, "val"), resample_scores(*scored, groups)


def _row(
    variant: Variant,
    runs: Mapping[int, Path],
    evaluations: Sequence[Evaluation],
    pictures: Sequence[Pixels],
    settings: Settings,
) -> Row:
    models = [load(run) for run in runs.values()]
    card = models[0].card
    size = count(card.architecture, len(card.classes), card.input_size, card.options)
    usual = ARCHITECTURES[card.architecture].constructor.starts_pretrained
    asked = usual if settings.pretrained is None else settings.pretrained
    return Row(
        name=variant.name,
        seeds=list(runs),
        epochs=round(statistics.fmean(each.card.epochs for each in models), 1),
        pretrained=asked and not pretrained_warning(card.architecture),
        precision=" and ".join(sorted({each.card.precision for each in models})),
        scores={
            key: OverSeeds.of([getattr(each, key) for each in evaluations])
            for key in (PATCH_SCORES if settings.patches else DETECTOR_SCORES)
        },
        parameters=size.parameters,
        gflops=round(size.gflops, 3),
        latency_ms=OverSeeds.of([_latency(each, pictures) for each in models]),
    )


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
