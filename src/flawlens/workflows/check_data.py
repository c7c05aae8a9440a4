"""Checking a labelled data set."""

from flawlens.core.files import PathLike
from flawlens.core.folder_lock import writing_in
from flawlens.core.overwrite_guard import remove_own
from flawlens.datasets.audit import audit
from flawlens.datasets.formats import survey_dataset
from flawlens.datasets.stats import Census, take_census
from flawlens.reporting.data_check import write_check

PAGE = "check.html"


def check_data(data: PathLike, out: PathLike | None = None) -> Census:
    """Count a data set and list its problems. With `out`, also write check.html there."""
    if out is None:
        return take_census(audit(survey_dataset(data)))
    with writing_in(out, [PAGE]) as folder:
        remove_own(folder / PAGE)  # or a check that stops would leave an earlier "Ready to train"
        dataset = audit(survey_dataset(data))
        write_check(census := take_census(dataset), dataset, folder / PAGE)
    return census
