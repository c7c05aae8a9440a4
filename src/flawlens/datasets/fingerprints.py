"""Content hashes that recognise a model's training pictures and data set, whatever the files are called."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from flawlens.datasets.dataset import Sample
from flawlens.datasets.embedded_images import picture_file
from flawlens.media.file_digest import digest_of

FINGERPRINT_BYTES = 6  # the start of a file's digest. Cards and checkpoints store these values


def picture_fingerprints(samples: Iterable[Sample]) -> bytes:
    """The fingerprint of each picture file in `samples`, joined in order."""
    return b"".join(map(_of_picture, samples))


def merge_fingerprints(*fingerprints: bytes) -> bytes:
    """The union of several strings of `fingerprints`, sorted."""
    return b"".join(sorted(_as_set(b"".join(fingerprints))))


def matching_samples(samples: Iterable[Sample], fingerprints: bytes) -> list[Sample]:
    """The `samples` whose picture is among `fingerprints`."""
    known = _as_set(fingerprints)
    return [sample for sample in samples if picture_fingerprints([sample]) in known]


def fingerprint(splits: Iterable[Sequence[Sample]], classes: Sequence[str]) -> str:
    """A hex digest of the pictures and labels of `splits`, and of `classes`. File names do not count."""
    described = [(picture_fingerprints(split), list(map(_labels_of, split))) for split in splits]
    return hashlib.sha256(msgspec.json.encode([classes, described])).hexdigest()


def _of_picture(sample: Sample) -> bytes:
    with picture_file(sample.path) as file:
        return bytes.fromhex(digest_of(file))[:FINGERPRINT_BYTES]


def _labels_of(sample: Sample) -> list[object]:
    ignored = [(each.box.tolist(), each.class_name) for each in sample.ignored]
    return [sample.labels.xyxy.tolist(), sample.labels.class_id.tolist(), *ignored]


def _as_set(fingerprints: bytes) -> set[bytes]:
    return {fingerprints[start : start + FINGERPRINT_BYTES] for start in range(0, len(fingerprints), FINGERPRINT_BYTES)}
