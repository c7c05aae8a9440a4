"""`flawlens data convert`: a copy of a data set in another label format."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, filling
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.formats import KEEPING_IGNORED, WRITERS, read_dataset, require_boxes
from flawlens.datasets.stats import DatasetStats, compute_stats
from flawlens.datasets.writer_helpers import without_ignored


def convert_data(data: PathLike, to: str, out: PathLike) -> DatasetStats:
    """Copy the data set `data` to the new or empty folder `out`, in the format `to`: "coco", "yolo" or "voc".

    Returns the counts and problems of the copy.
    """
    return write_copy(require_boxes(read_dataset(data)), to, out)


def write_copy(dataset: Dataset, to: str, out: PathLike) -> DatasetStats:
    """As `convert_data`, for a `dataset` that is already read."""
    if to.lower() not in WRITERS:
        raise FlawlensError(f"Flawlens writes {', '.join(WRITERS)}, not {to!r}.")
    if to.lower() not in KEEPING_IGNORED or not dataset.classes:  # a region is written once for each class
        dataset = without_ignored(dataset, to.upper())
    with filling(Path(out), beside=dataset.root) as draft:
        WRITERS[to.lower()](dataset, draft)
    return compute_stats(dataset)
