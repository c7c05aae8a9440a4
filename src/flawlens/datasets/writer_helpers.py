"""What the writers of all label formats share: copying the pictures, and leaving out what a format cannot hold."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import printable
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.embedded_images import picture_file
from flawlens.datasets.problem_log import Problems


def copy_pictures(dataset: Dataset, place: str, folder: Path) -> Iterator[tuple[str, Sample, Path]]:
    """Copy the pictures of `dataset` to `folder`/`place`, which may hold `{split}`. Yields split, sample and copy.

    A picture keeps its name unless another has the same stem. Then its folder goes in front, or else a number behind.
    """
    taken: set[tuple[Path, str]] = set()
    for split, samples in dataset.splits.items():
        (home := folder / place.format(split=split)).mkdir(parents=True, exist_ok=True)
        for sample in samples:
            stem = printable(sample.path.stem).replace("\\", "_").strip()
            parent = printable(sample.path.parent.name).replace("\\", "_")
            tried = (stem, f"{parent}-{stem}", f"{stem}-{len(taken)}")
            name = next(each for each in tried if (home, each.casefold()) not in taken and each.lower() != "classes")
            taken.add((home, name.casefold()))
            with picture_file(sample.path) as file:
                copy = Path(shutil.copyfile(file, home / f"{name}{file.suffix}"))
            yield split, sample, copy


def without_ignored(dataset: Dataset, target: str) -> Dataset:
    """`dataset` for the format `target`, which has no ignored regions. A picture with nothing else is left out."""
    problems = Problems(each for each in dataset.problems if each.kind not in ("ignored_region", "only_tagged"))
    for sample in (each for each in dataset.samples if each.ignored):
        cause = f"{target} cannot hold the ignored regions or tags of {sample.path}"
        if sample.defective:
            problems.add("ignored_region", sample.path, f"{cause}, so they are lost. Convert to COCO to keep them.")
        else:
            problems.add("left_out", sample.path, f"{cause}, so it is left out. Convert to COCO to keep it.")
    splits = {
        name: [replace(each, ignored=()) for each in samples if each.defective is not None]
        for name, samples in dataset.splits.items()
    }
    return replace(dataset, splits={name: kept for name, kept in splits.items() if kept}, problems=problems)


def encode_lines(names: Sequence[str], target: str) -> bytes:
    """`names` as UTF-8 lines for a file of the format `target`. A name with a line break is refused."""
    if broken := [name for name in names if len(name.splitlines()) > 1]:
        raise FlawlensError(f"{target} cannot hold the name {broken[0]!r}, which has a line break. Convert to COCO.")
    return "".join(f"{name}\n" for name in names).encode()
