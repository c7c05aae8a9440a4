"""check.html: a data set's counts, its problems, and samples with their boxes."""

import random
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import printable
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.formats import class_folders
from flawlens.datasets.stats import DatasetStats
from flawlens.inspection.thumbnails import cut_jpeg
from flawlens.reporting.html_rendering import counted, data_uri, write_page

SAMPLES_PER_CLASS = 6
SAMPLE_SIDE = 360  # pixels
MAX_CLASSES = 60


def write_check(stats: DatasetStats, dataset: Dataset, path: Path) -> None:
    """Write the page at `path`, with the counts and problems of `stats` and sample pictures from `dataset`."""
    by_class = defaultdict(list)
    for sample in dataset.samples:
        for index in set(sample.labels.class_id.tolist()) or ([-1] if sample.is_clean else []):
            by_class[index].append(sample)
    rows = defaultdict(list)
    for index in sorted(by_class)[:MAX_CLASSES]:
        count = min(SAMPLES_PER_CLASS, len(by_class[index]))
        for sample in random.Random(0).sample(by_class[index], count):
            with suppress(FlawlensError):  # it is among the problems
                window = 0, 0, sample.width, sample.height
                boxes = zip(sample.labels.xyxy.tolist(), (sample.labels.class_id == index).tolist(), strict=True)
                picture = data_uri(cut_jpeg(sample.read(), window, SAMPLE_SIDE))
                rows[index].append((printable(dataset.name_of(sample.path)), picture, window, list(boxes)))
    write_page(path, "check.html", stats=stats, rows=rows, readiness=readiness_text(stats))


def readiness_text(stats: DatasetStats) -> str:
    """Whether training would start, and how, from the `stats` that `check_data` gives."""
    if fatal := sum(problem.fatal for problem in stats.problems):
        return f"{counted(fatal, 'problem')} to mend before training"
    text = "Ready to train"
    if stats.label_format == class_folders.NAME:
        text += " with --arch ed-net only"
    if any(problem.kind == "val_replaced" for problem in stats.problems):
        text += ", but val leaks and will be replaced"
    return text
