"""Recognising the pictures that a model was trained on, whatever they are called and however they are labelled."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from flawlens.datasets.dataset import Sample
from flawlens.datasets.embedded_images import picture_file
from flawlens.media.file_digest import digest_of

MARK = 6  # bytes of each file's digest


def picture_fingerprints(samples: Iterable[Sample]) -> bytes:
    return b"".join(map(_mark_of, samples))


def merge_fingerprints(*marks: bytes) -> bytes:
    return b"".join(sorted(_apart(b"".join(marks))))


def matching_samples(samples: Iterable[Sample], marks: bytes) -> list[Sample]:
    known = _apart(marks)
    return [sample for sample in samples if picture_fingerprints([sample]) in known]


def fingerprint(splits: Iterable[Sequence[Sample]], classes: Sequence[str]) -> str:
    """Changes if pictures or labels are added, removed, edited or put in another split, but not if all of them move."""
    described = [(picture_fingerprints(split), list(map(_labels_of, split))) for split in splits]
    return hashlib.sha256(msgspec.json.encode([classes, described])).hexdigest()


def _mark_of(sample: Sample) -> bytes:
    with picture_file(sample.path) as file:
        return bytes.fromhex(digest_of(file))[:MARK]


def _labels_of(sample: Sample) -> list[object]:
    ignored = [(each.box.tolist(), each.class_name) for each in sample.ignored]
    return [sample.labels.xyxy.tolist(), sample.labels.class_id.tolist(), *ignored]


def _apart(marks: bytes) -> set[bytes]:
    return {marks[start : start + MARK] for start in range(0, len(marks), MARK)}
