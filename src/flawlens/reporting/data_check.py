"""check.html: a data set's counts, its problems, and samples with their boxes."""

import random
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import printable
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.stats import DatasetStats
from flawlens.inspection.thumbnails import cut_jpeg
from flawlens.reporting.pages import data_uri, write_page

SAMPLES, SIDE = 6, 360  # of each class; pixels
MOST_CLASSES = 60


def write_check(census: DatasetStats, dataset: Dataset, path: Path) -> None:
    showing = defaultdict(list)
    for sample in dataset.samples:
        for index in set(sample.labels.class_id.tolist()) or ([-1] if sample.is_clean else []):
            showing[index].append(sample)
    rows = defaultdict(list)
    for index in sorted(showing)[:MOST_CLASSES]:
        for sample in random.Random(0).sample(showing[index], min(SAMPLES, len(showing[index]))):
            with suppress(FlawlensError):  # it is among the problems
                window = 0, 0, sample.width, sample.height
                boxes = zip(sample.labels.xyxy.tolist(), (sample.labels.class_id == index).tolist(), strict=True)
                picture = data_uri(cut_jpeg(sample.read(), window, SIDE))
                rows[index].append((printable(dataset.name_of(sample.path)), picture, window, list(boxes)))
    problems = defaultdict(list)
    for problem in census.problems:
        problems[problem.kind, problem.fatal].append(problem)
    write_page(path, "check.html", census=census, rows=rows, problems=problems)
