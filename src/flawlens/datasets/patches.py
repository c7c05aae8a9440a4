"""Cutting a detection data set into patches: one around each defect, and `normal` ones from the background."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from flawlens.core.array_types import Ints
from flawlens.core.boxes import area, intersect, sides, windows_around
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.errors import FlawlensError
from flawlens.core.files import write_bytes
from flawlens.datasets.dataset import Sample
from flawlens.datasets.naming_conventions import CLEAN_FOLDERS
from flawlens.media.image_ops import cut_patch

NORMAL = "normal"
NORMAL_FOR_EACH = 3  # normal patches for each patch of the commonest defect
TRIES = 30  # at finding room for one
_PLACE = re.compile(r"@\d+,\d+,([1-9]\d*)x([1-9]\d*)$")  # ends a patch's name


def write_patches(splits: Mapping[str, Sequence[Sample]], classes: Sequence[str], folder: Path) -> None:
    """Cut the samples of `splits` into `folder`/SPLIT/CLASS/*.png. `classes` names their class ids."""
    labelled = [sample for samples in splits.values() for sample in samples if len(sample.labels)]
    names = {index: _folder_name(classes[index]) for sample in labelled for index in sample.labels.class_id.tolist()}
    names[-1] = NORMAL
    for split, samples in splits.items():
        write = partial(_write_windows, {index: folder / split / name for index, name in names.items()})
        list(map_in_order(write, _choose_windows(samples, labelled), cores()))


def _write_windows(class_folders: Mapping[int, Path], job: tuple[int, Sample, Ints, Ints]) -> None:
    number, sample, windows, class_id = job
    pixels = sample.read()
    for window, index in zip(windows.tolist(), class_id.tolist(), strict=True):
        left, top, right, bottom = window
        class_folders[index].mkdir(parents=True, exist_ok=True)
        grey = cv2.cvtColor(cut_patch(pixels, window), cv2.COLOR_RGB2GRAY)
        name = f"{number:05}-{sample.path.stem[:40]}@{left},{top},{right - left}x{bottom - top}.png"
        write_bytes(class_folders[index] / name, cv2.imencode(".png", grey)[1].tobytes())


def is_patch(sample: Sample) -> bool:
    """Whether `write_patches` cut this `sample`, by its file name."""
    return _PLACE.search(sample.path.stem) is not None


def photo_of(sample: Sample) -> str:
    """A key that the patches of one photo share, by their file names. Any other `sample` has a key of its own."""
    return _PLACE.sub("", sample.path.stem) if is_patch(sample) else str(sample.path)


def source_side(patch: Sample) -> int:
    """The long side in pixels that `patch` had in its photo, if its file name says so. Else its own long side."""
    written = _PLACE.search(patch.path.stem)
    return max(map(int, written.groups())) if written else patch.long_side


def _folder_name(name: str) -> str:
    if name.lower() in CLEAN_FOLDERS:
        raise FlawlensError(f"Patches in a folder called {name!r} would count as good parts. Rename that class.")
    # What a file system or the reader of folders would not keep is written as in a URL.
    unsafe = re.compile(r'[\x00-\x1f%/\\:*?"<>|]|^[.@_$]|[. ]$')
    return unsafe.sub(lambda found: f"%{ord(found[0]):02X}", name)


def _choose_windows(samples: Sequence[Sample], labelled: Sequence[Sample]) -> Iterator[tuple[int, Sample, Ints, Ints]]:
    """Each photo's number, windows and their class ids. Normal windows have id -1, and the sizes of the defects'."""
    on_defects = [windows_around(sample.labels.xyxy, sample.width, sample.height) for sample in samples]
    lengths = sides(np.concatenate(on_defects).astype(float)).max(axis=1)
    per_class = np.bincount(np.concatenate([sample.labels.class_id for sample in samples]))
    wanted = NORMAL_FOR_EACH * per_class.max(initial=0)
    if labelled and not wanted:  # a split of clean photos takes its sizes from the others
        others = np.concatenate([windows_around(each.labels.xyxy, each.width, each.height) for each in labelled])
        lengths, wanted = sides(others.astype(float)).max(axis=1), NORMAL_FOR_EACH * len(samples)
    rng = np.random.default_rng(0)
    counts = np.bincount(np.resize(rng.permutation(len(samples)), wanted), minlength=len(samples))
    for number, (sample, windows, count) in enumerate(zip(samples, on_defects, counts.tolist(), strict=True)):
        size = np.array([sample.width, sample.height])
        normal, taken = [], np.vstack([sample.labels.xyxy, *(region.box for region in sample.ignored)])
        for length in rng.choice(lengths, count).astype(int):
            extent = np.minimum(length, size)
            corners = rng.integers(0, size - extent + 1, (TRIES, 2))
            tried = np.hstack([corners, corners + extent])
            overlaps = area(intersect(tried[:, None], taken)).any(axis=1)
            normal += tried[~overlaps][:1].tolist()
        if len(windows) or normal:
            windows = np.vstack([windows, np.array(normal, int).reshape(-1, 4)])
            yield number, sample, windows, np.append(sample.labels.class_id, np.full(len(normal), -1))
