"""Checking a labelled data set."""

from flawlens.core.files import PathLike, make_folder
from flawlens.datasets.audit import audit
from flawlens.datasets.census import Census, take_census
from flawlens.datasets.formats import survey_dataset
from flawlens.reporting.data_check import write_check

PAGE = "check.html"


def check_data(data: PathLike, out: PathLike | None = None) -> Census:
    """Count a data set and list its problems. With `out`, also write check.html there."""
    dataset = audit(survey_dataset(data))
    census = take_census(dataset)
    if out is not None:
        write_check(census, dataset, make_folder(out) / PAGE)
    return census
