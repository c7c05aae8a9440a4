"""The results of `inspect` after a review, as labels: the fully reviewed photos, with their confirmed findings."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import FINDINGS, read_inspection
from flawlens.core.review.log import ReviewLog
from flawlens.core.schemas.findings import Inspection
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Record, build_dataset
from flawlens.datasets.naming_conventions import UNSPLIT
from flawlens.datasets.problem_log import Problems
from flawlens.media.file_digest import unchanged_file


def read(folder: Path) -> Dataset:
    """The data set in the results `folder`. It is refused if no picture is fully reviewed.

    The labels come from the review's log, so they do not depend on what the latest model found.
    """
    inspection, review = read_inspection(folder), ReviewLog(folder).review
    pictures = review.of_inputs(inspection, inspection.inputs)
    finished = [each for each in inspection.inputs if each.path in pictures and pictures[each.path].finished]
    records, problems = [], Problems()
    for entry in (each for each in finished if each.page == 1):
        decisions = pictures[entry.path].decisions.values()
        labels = [(each.mark.class_name, each.box) for each in decisions if each.verdict == "confirmed"]
        with problems.catching(inspection.file_of(entry)):
            records.append(Record(unchanged_file(inspection, entry), UNSPLIT, labels, folder / FINDINGS))
    if not records and not problems:
        raise FlawlensError(
            f"No picture of the inspection in {folder} is fully reviewed. Run `flawlens review {folder}`, decide on "
            "each finding of a picture, draw what is missing, and press F."
        )
    left_out = len(inspection.inputs) - len(records) - len(problems)
    if elsewhere := sum(each.finished for each in review.apart_from(pictures.values())):
        remedy = f"To train on them, inspect them together with the others, with --out {folder}."
        problems.add("left_out", folder, f"Fully reviewed photos that the last inspection lacks: {elsewhere}. {remedy}")
    if left_out:
        problems.add("left_out", folder, f"Inputs that are not fully reviewed are left out: {left_out}.")
    if not inspection.outdated_by:  # else findings.json may lack the decisions on them
        _warn_of_questions(inspection, {each.path for each in finished}, folder, problems)
    # The model's other classes stay, or a model that is fine-tuned on this would never report them again.
    return build_dataset(folder, "reviewed results", records, problems, list(inspection.model.thresholds))


def _warn_of_questions(inspection: Inspection, finished: set[str], folder: Path, problems: Problems) -> None:
    for finding in inspection.findings:
        if not finding.review and (path := finding.sightings[0].path) in finished:
            message = f"{finding.id} on the fully reviewed {path} has no decision, so it is learnt as background."
            problems.add("open_question", folder, f"{message} Confirm or reject it in `flawlens review {folder}`.")
