"""What only the whole data set, or its pixels, can show: damaged pictures, copies, leaks and doubtful labels."""

import difflib
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from flawlens.core.boxes import iou
from flawlens.core.parallel import cores, map_in_order
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.embedded_images import is_embedded
from flawlens.datasets.near_duplicates import Signature, find_copies, signature
from flawlens.datasets.patches import is_cut
from flawlens.datasets.problem_log import Problems

FEW = 10  # boxes of a class
SAME_BOX = 0.95  # IoU


def audit(dataset: Dataset) -> Dataset:
    """The data set with these problems added, and with its `copies`. Every picture is decoded."""
    problems = Problems(dataset.problems)

    def sign(sample: Sample) -> tuple[Signature | None, Problems]:
        own = Problems()
        with own.noting(sample.path, "unreadable_picture"):
            return signature(sample.read()), own
        return None, own

    samples, signatures = [], []
    for sample, (signed, own) in zip(dataset.samples, map_in_order(sign, dataset.samples, cores()), strict=True):
        problems += own
        # Patches were split by their photos, and plain ones are alike without being copies.
        if signed is not None and not is_cut(sample):
            samples.append(sample)
            signatures.append(signed)
    side_of = {sample.path: name for name, members in dataset.splits.items() for sample in members}
    found = find_copies(signatures, lambda row: samples[row].read(), [side_of[each.path] for each in samples])
    copies = [(samples[first].path, samples[second].path) for first, second in found]
    _note_copies(dataset, copies, problems)
    _note_renamed([(samples[first], samples[second]) for first, second in found], problems)
    _note_labels(dataset, problems)
    return replace(dataset, problems=problems, copies=copies)


def _note_copies(dataset: Dataset, copies: list[tuple[Path, Path]], problems: Problems) -> None:
    """One problem for each picture that has a copy in an earlier split, or earlier in its own."""
    order = sorted(dataset.splits, key=lambda name: (name != "train", name != "val"))
    splits_of = defaultdict(list)
    for name in order:
        for sample in dataset.splits[name]:
            splits_of[sample.path].append(name)
    for path, names in splits_of.items():
        if len(set(names)) > 1:
            problems.note("leak", path, f"{path} is listed in both {names[0]} and {names[-1]}. Keep it in one.")
    originals: dict[Path, Path] = {}
    for pair in copies:
        first, second = sorted(pair, key=lambda path: order.index(splits_of[path][0]))
        originals[second] = min(originals.get(second, first), first, key=lambda path: order.index(splits_of[path][0]))
    for path, original in originals.items():
        own, other = splits_of[path][0], splits_of[original][0]
        if own == other:
            problems.note(
                "duplicate", path, f"{path} is very like {original}. That is harmless while both are in {own}."
            )
        else:
            effect = "It is not scored" if other == "train" else "Scores on the two are not independent"
            message = f"{path} in {own} is a copy of {original} in {other}. {effect}; `flawlens data split` mends this."
            problems.note("leak", path, message)


def _note_renamed(copies: list[tuple[Sample, Sample]], problems: Problems) -> None:
    """A LabelMe file still holds its picture when that is renamed, and the renamed file would count as clean."""
    for held, other in (order for pair in copies for order in (pair, pair[::-1])):
        if is_embedded(held.path) and held.defective and other.is_clean and not is_embedded(other.path):
            message = f"{other.path} has no defects, but is a copy of the picture in {held.path}, which has. "
            problems.note("labelled_twice", other.path, message + "Give both one name, or remove one.", fatal=True)


def _note_labels(dataset: Dataset, problems: Problems) -> None:
    for sample in dataset.samples:
        boxes = sample.labels.xyxy[:1000]
        if len(boxes) > 1 and np.triu(iou(boxes[:, None], boxes) >= SAME_BOX, 1).any():
            problems.note("doubled_box", sample.path, f"{sample.path} has two labels on one box. Remove one.")
    counts = Counter(dataset.classes[index] for sample in dataset.samples for index in sample.labels.class_id.tolist())
    if not counts and not any(problem.fatal for problem in problems):
        message = f"The pictures of {dataset.root} have no labelled defects. Check where the format expects the labels."
        problems.note("no_labels", dataset.root, message, fatal=True)
    common = {name.casefold(): name for name, _ in reversed(counts.most_common(200))}
    for name in dataset.classes if counts else []:
        commoner = [key for key, other in common.items() if counts[other] >= counts[name] and other != name]
        alike = difflib.get_close_matches(name.casefold(), commoner, 1, 0.8 if counts[name] < FEW else 1)
        if counts[name] and alike:
            message = f"The class {name!r} may be a misspelling of {common[alike[0]]!r}. If so, correct its labels."
            problems.note("similar_classes", dataset.root, message)
        elif counts[name] < FEW:
            message = f"The class {name!r} has {counts[name]} boxes, too few to learn it from. Label more."
            problems.note("rare_class", dataset.root, message)
