"""The results of `inspect` after a review, as labels: the fully reviewed photos, with their confirmed findings."""

from collections import defaultdict
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import FINDINGS, read_inspection
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.dataset_builder import Record, build_dataset
from flawlens.datasets.naming_conventions import UNSPLIT
from flawlens.datasets.problem_log import Problems
from flawlens.media.file_digest import unchanged_file


def read(folder: Path) -> Dataset:
    """The data set in the results `folder`. It is refused if no picture is fully reviewed."""
    inspection = read_inspection(folder)
    labels = defaultdict(list)
    for finding in inspection.findings:
        if finding.review == "confirmed":
            labels[finding.sightings[0].path].append((finding.class_name, finding.sightings[0].box))
    records, problems = [], Problems()
    for entry in (each for each in inspection.inputs if each.fully_reviewed and each.page == 1):
        with problems.catching(inspection.file_of(entry)):
            records.append(Record(unchanged_file(inspection, entry), UNSPLIT, labels[entry.path], folder / FINDINGS))
    if not records and not problems:
        raise FlawlensError(
            f"No picture in {folder} is fully reviewed. Run `flawlens review {folder}`, decide on each finding of a "
            "picture, draw what is missing, and press F."
        )
    if left_out := len(inspection.inputs) - len(records) - len(problems):
        problems.add("left_out", folder, f"Inputs that are not fully reviewed are left out: {left_out}.")
    # The model's other classes stay, or a model that is fine-tuned on this would never report them again.
    return build_dataset(folder, "reviewed results", records, problems, list(inspection.model.thresholds))
