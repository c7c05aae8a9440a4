"""A folder of results. Its fully reviewed photos, with their confirmed findings, are the data set."""

from collections import defaultdict
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.results_folder import FINDINGS, read_inspection
from flawlens.datasets.dataset import UNSPLIT, Dataset, Record, assemble
from flawlens.datasets.problem_log import Problems
from flawlens.media.file_digest import unchanged_file


def read(folder: Path) -> Dataset:
    inspection = read_inspection(folder)
    labels = defaultdict(list)
    for finding in inspection.findings:
        if finding.review == "confirmed":
            labels[finding.sightings[0].path].append((finding.class_name, finding.sightings[0].box))
    records, problems = [], Problems()
    for entry in (each for each in inspection.inputs if each.fully_reviewed and each.page == 1):
        with problems.noting(inspection.file_of(entry)):
            records.append(Record(unchanged_file(inspection, entry), UNSPLIT, labels[entry.path], folder / FINDINGS))
    if not records and not problems:
        raise FlawlensError(
            f"No picture in {folder} is fully reviewed. Run `flawlens review {folder}`, decide on each finding of a "
            "picture, draw what is missing, and press F."
        )
    if left_out := len(inspection.inputs) - len(records) - len(problems):
        problems.note("left_out", folder, f"Inputs that are not fully reviewed are left out: {left_out}.")
    # The model's other classes stay, or a model that is fine-tuned on this would never report them again.
    return assemble(folder, "reviewed results", records, list(inspection.model.thresholds), problems)
