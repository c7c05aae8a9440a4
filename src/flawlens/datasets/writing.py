"""What the writers of all formats share: copying the pictures, under names that do not collide."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import printable
from flawlens.datasets.dataset import Dataset, Sample


def copy_pictures(dataset: Dataset, place: str, folder: Path) -> Iterator[tuple[str, Sample, Path]]:
    """Each sample with its split and its copy, which is in `folder`/`place`. `place` may hold `{split}`.

    A picture keeps its name unless another has the same stem. Then its folder goes in front, and if need be a number.
    """
    taken: set[tuple[Path, str]] = set()
    for split, samples in dataset.splits.items():
        (home := folder / place.format(split=split)).mkdir(parents=True, exist_ok=True)
        for sample in samples:
            stem = printable(sample.path.stem).replace("\\", "_").strip()
            tried = (stem, f"{printable(sample.path.parent.name)}-{stem}".replace("\\", "_"), f"{stem}-{len(taken)}")
            name = next(each for each in tried if (home, each.casefold()) not in taken and each.lower() != "classes")
            taken.add((home, name.casefold()))
            yield split, sample, Path(shutil.copyfile(sample.path, home / f"{name}{sample.path.suffix}"))


def lines_of(names: Sequence[str], target: str) -> bytes:
    if broken := [name for name in names if len(name.splitlines()) > 1]:
        raise FlawlensError(f"{target} cannot hold the name {broken[0]!r}, which has a line break. Convert to COCO.")
    return "".join(f"{name}\n" for name in names).encode()
