"""`flawlens data check`: the counts and the problems of a labelled data set."""

from flawlens.core.files import PathLike
from flawlens.core.folder_lock import writing_in
from flawlens.core.overwrite_guard import remove_own
from flawlens.datasets.formats import read_dataset_leniently
from flawlens.datasets.readiness import audit_for_training
from flawlens.datasets.stats import DatasetStats, compute_stats
from flawlens.reporting.data_check_report import write_check

PAGE = "check.html"


def check_data(data: PathLike, out: PathLike | None = None) -> DatasetStats:
    """Decode every picture of the data set `data`, a folder or an index file. Returns its counts and problems.

    `train` starts on it exactly if no problem is `fatal`. With a folder `out`, it also writes check.html there.
    """
    if out is None:
        return compute_stats(audit_for_training(read_dataset_leniently(data)))
    with writing_in(out, [PAGE]) as folder:
        remove_own(folder / PAGE)  # or a check that stops would leave an earlier "Ready to train"
        dataset = audit_for_training(read_dataset_leniently(data))
        write_check(stats := compute_stats(dataset), dataset, folder / PAGE)
    return stats
