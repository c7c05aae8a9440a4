"""`flawlens data split`: a copy of a data set with new splits."""

from dataclasses import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.datasets.audit import audit
from flawlens.datasets.formats import WRITERS, read_dataset, require_boxes
from flawlens.datasets.problem_log import refuse_fatal
from flawlens.datasets.split import VAL_SHARE, links_by_name, stratified_split
from flawlens.datasets.stats import DatasetStats
from flawlens.workflows.convert_data import write_copy


def split_data(
    data: PathLike,
    out: PathLike,
    *,
    val: float = VAL_SHARE,
    test: float = 0,
    group_by: str | None = None,
    seed: int = 0,
    to: str | None = None,
) -> DatasetStats:
    """Pool the splits of the data set `data`, split it again, and write a copy. Returns its counts and problems.

    Args:
        out: A new or empty folder for the copy.
        val, test: The share of the pictures for each, from 0 to 1. The rest is for training.
        group_by: A regular expression. Pictures whose paths give the same match stay in one split.
        seed: Another seed gives another split.
        to: "coco", "yolo" or "voc". By default the format of `data` if that loses nothing, or else COCO.
    """
    if not (val > 0 and test >= 0 and val + test < 1):
        raise FlawlensError("--val and --test are shares, such as 0.2, that leave some pictures for training.")
    dataset = require_boxes(read_dataset(data))
    by_name = links_by_name(dataset, group_by) if group_by else []
    dataset = audit(dataset)
    refuse_fatal(dataset.problems)
    shares = {"val": val, "test": test} if test else {"val": val}
    splits = stratified_split(dataset.samples, [*dataset.copies, *by_name], shares, seed)
    if empty := [name for name, samples in splits.items() if not samples]:
        advice = " --group-by should match what tells one part's pictures from another's." if by_name else ""
        raise FlawlensError(f"There are too few pictures, or groups of them, to have any in {empty[0]}.{advice}")
    problems = [problem for problem in dataset.problems if problem.kind not in ("leak", "duplicate")]
    own = dataset.format if dataset.format in WRITERS and not any(each.ignored for each in dataset.samples) else "coco"
    return write_copy(replace(dataset, splits=splits, problems=problems), to or own, out)
