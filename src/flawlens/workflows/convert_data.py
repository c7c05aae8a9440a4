"""Writing a data set in another format."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, filling
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.formats import WRITERS, read_dataset, require_boxes
from flawlens.datasets.stats import DatasetStats, compute_stats
from flawlens.datasets.writer_helpers import without_ignored


def convert_data(data: PathLike, to: str, out: PathLike) -> DatasetStats:
    """Copy the pictures and write their labels as `coco`, `yolo` or `voc` in `out`, which must be new or empty."""
    return write_copy(require_boxes(read_dataset(data)), to, out)


def write_copy(dataset: Dataset, to: str, out: PathLike) -> DatasetStats:
    if to.lower() not in WRITERS:
        raise FlawlensError(f"Flawlens writes {', '.join(WRITERS)}, not {to!r}.")
    if to.lower() != "coco" or not dataset.classes:  # COCO ignores a region for a class
        dataset = without_ignored(dataset, to.upper())
    with filling(Path(out), beside=dataset.root) as draft:
        WRITERS[to.lower()](dataset, draft)
    return compute_stats(dataset)
