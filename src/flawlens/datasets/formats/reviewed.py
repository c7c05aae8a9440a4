"""A folder of results. Its fully reviewed photos, with their confirmed findings, are the data set."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.results_folder import FINDINGS, read_inspection
from flawlens.datasets.dataset import UNSPLIT, Dataset, Record, assemble


def read(folder: Path) -> Dataset:
    inspection = read_inspection(folder)
    labels = defaultdict(list)
    for finding in inspection.findings:
        if finding.review == "confirmed":
            labels[finding.sightings[0].path].append((finding.class_name, finding.sightings[0].box))
    records = [
        Record(
            inspection.file_of(entry),
            UNSPLIT,
            labels[entry.path],
            folder / FINDINGS,
            (entry.width or 0, entry.height or 0),
        )
        for entry in inspection.inputs
        if entry.fully_reviewed
    ]
    if not records:
        raise FlawlensError(
            f"No picture in {folder} is fully reviewed. Run `flawlens review {folder}`, decide on each finding of a "
            "picture, draw what is missing, and press F."
        )
    # The model's other classes stay, or a model that is fine-tuned on this would never report them again.
    classes = [*inspection.model.thresholds, *(name for record in records for name, _ in record.labels)]
    dataset = assemble(folder, "reviewed results", records, classes)
    left_out = len(inspection.inputs) - len(records)
    return replace(dataset, notes=[f"Left out: {left_out} inputs that are not fully reviewed."] if left_out else [])
