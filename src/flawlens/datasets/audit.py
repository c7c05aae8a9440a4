"""Checks of a whole data set: damaged pictures, duplicates, leaks between splits, and suspicious labels."""

import difflib
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from flawlens.core.boxes import iou
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.embedded_images import is_embedded
from flawlens.datasets.near_duplicates import Signature, find_copies, signature
from flawlens.datasets.patches import is_patch
from flawlens.datasets.problem_log import Problems

FEW_BOXES = 10  # a class with fewer is rare
DOUBLED_BOX_IOU = 0.95


def audit(dataset: Dataset) -> Dataset:
    """Decode every picture of `dataset`. Returns it with the problems found, and with its `copies` filled in."""
    problems = Problems(dataset.problems)
    samples, signatures = [], []
    results = map_in_order(_signature_of, dataset.samples, cores())
    for sample, (signed, own) in zip(dataset.samples, results, strict=True):
        problems += own
        # Patches were split by their photos, and plain ones are alike without being copies.
        if signed is not None and not is_patch(sample):
            samples.append(sample)
            signatures.append(signed)
    mislabelled = [sample for members in dataset.mislabelled.values() for sample in members]
    for _, own in map_in_order(_signature_of, mislabelled, cores()):
        problems += own
    for sample in [*dataset.samples, *mislabelled]:
        _check_doubled_boxes(sample, problems)
    split_of = {sample.path: name for name, members in dataset.splits.items() for sample in members}
    found = find_copies(signatures, lambda row: samples[row].read(), [split_of[each.path] for each in samples])
    copies = [(samples[first].path, samples[second].path) for first, second in found]
    _check_leaks(dataset, copies, problems)
    _check_renamed([(samples[first], samples[second]) for first, second in found], problems)
    _check_classes(dataset, problems)
    return replace(dataset, problems=problems, copies=copies)


def _signature_of(sample: Sample) -> tuple[Signature | None, Problems]:
    problems = Problems()
    with problems.catching(sample.path, "unreadable_picture"):
        return signature(sample.read()), problems
    return None, problems


def _check_leaks(dataset: Dataset, copies: list[tuple[Path, Path]], problems: Problems) -> None:
    """One problem for each picture that has a copy in an earlier split, or earlier in its own."""
    order = sorted(dataset.splits, key=lambda name: (name != "train", name != "val"))
    splits_of = defaultdict(list)
    for name in order:
        for sample in dataset.splits[name]:
            splits_of[sample.path].append(name)
    for path, names in splits_of.items():
        if len(set(names)) > 1:
            problems.add("leak", path, f"{path} is listed in both {names[0]} and {names[-1]}. Keep it in one.")
    rank = {path: order.index(names[0]) for path, names in splits_of.items()}
    originals: dict[Path, Path] = {}
    for pair in copies:
        first, second = sorted(pair, key=rank.__getitem__)
        originals[second] = min(originals.get(second, first), first, key=rank.__getitem__)
    for path, original in originals.items():
        own, other = splits_of[path][0], splits_of[original][0]
        if own == other:
            message = f"{path} is very like {original}. That is harmless while both are in {own}."
            problems.add("duplicate", path, message)
        else:
            effect = "It is not scored" if other == "train" else "Scores on the two are not independent"
            message = f"{path} in {own} is a copy of {original} in {other}. {effect}; `flawlens data split` mends this."
            problems.add("leak", path, message)


def _check_renamed(copies: list[tuple[Sample, Sample]], problems: Problems) -> None:
    """A LabelMe file still holds its picture when that is renamed, and the renamed file would count as clean."""
    for embedded, other in (order for pair in copies for order in (pair, pair[::-1])):
        if is_embedded(embedded.path) and embedded.defective and other.is_clean and not is_embedded(other.path):
            message = f"{other.path} has no defects, but is a copy of the picture in {embedded.path}, which has. "
            problems.add("labelled_twice", other.path, message + "Give both one name, or remove one.", fatal=True)


def _check_doubled_boxes(sample: Sample, problems: Problems) -> None:
    """One problem for each label that repeats the box of an earlier one, whatever its class."""
    boxes, rows = sample.labels.xyxy, np.arange(len(sample.labels))
    while len(rows) > 1:
        first, later = rows[0], rows[1:]
        repeats = iou(boxes[later], boxes[first]) >= DOUBLED_BOX_IOU
        for row in later[repeats]:
            message = f"{sample.source}, {sample.places[row]}, has the same box of {sample.path.name} as "
            problems.add("doubled_box", sample.path, f"{message}{sample.places[first]}. Remove one.")
        rows = later[~repeats]


def _check_classes(dataset: Dataset, problems: Problems) -> None:
    counts = Counter(dataset.classes[index] for sample in dataset.samples for index in sample.labels.class_id.tolist())
    if not counts and not any(problem.fatal for problem in problems):
        message = f"The pictures of {dataset.root} have no labelled defects. Check where the format expects the labels."
        problems.add("no_labels", dataset.root, message, fatal=True)
    common = {name.casefold(): name for name, _ in reversed(counts.most_common(200))}
    for name in dataset.classes if counts else []:
        commoner = [key for key, other in common.items() if counts[other] >= counts[name] and other != name]
        alike = difflib.get_close_matches(name.casefold(), commoner, 1, 0.8 if counts[name] < FEW_BOXES else 1)
        if counts[name] and alike:
            message = f"The class {name!r} may be a misspelling of {common[alike[0]]!r}. If so, correct its labels."
            problems.add("similar_classes", dataset.root, message)
        elif counts[name] < FEW_BOXES:
            message = f"The class {name!r} has {counts[name]} boxes, too few to learn it from. Label more."
            problems.add("rare_class", dataset.root, message)
