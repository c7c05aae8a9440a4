"""Finding near-duplicate pictures, also after flips, rotations, noise and changes of light.

A picture's signature is its fine detail on rings around the centre, as a Fourier series along each ring. One product
of two signatures then gives their correlation at every angle, and the magnitudes alone find the pairs worth trying.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from flawlens.core.array_types import Floats, Ints, Pixels
from flawlens.media.image_ops import resize

SIDE, RINGS, ANGLES, HARMONICS = 64, 24, 192, 48
FINE_SCALE = 6  # a fine signature has so many times the resolution
SHORTLIST = 16  # pictures that each is correlated with
MIN_COARSE, MIN_FINE = 0.8, 0.45  # the correlations that a copy needs

# A fixed camera makes different parts look alike. There, a copy must be the same down to its grain.
RANDOM_PICTURES, MIN_SET_SIZE = 12, 30  # pictures taken at random, from a set of at least so many
FIXED_CAMERA = 0.45  # the correlation with the third most similar of them
IDENTICAL, SAME_GRAIN = 0.99, 0.9  # the correlations that a copy then needs: coarse, and fine

Signature = NDArray[np.complexfloating[Any, Any]]  # [RINGS, HARMONICS], of length 1


def signature(pixels: Pixels, scale: int = 1) -> Signature:
    """The signature of RGB `pixels`, at a resolution of `scale` x SIDE pixels."""
    side, count = scale * SIDE, scale * RINGS
    grey = cv2.cvtColor(resize(pixels, 2 * side, 2 * side), cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2.5)
    # Evened out, so that two pictures with one strong scratch each are not alike.
    even = detail / (cv2.GaussianBlur(np.abs(detail), (0, 0), 4) + 0.2)
    rings = cv2.warpPolar(even, (count, scale * ANGLES), ((side - 1) / 2,) * 2, side / 2 - 1, cv2.INTER_LINEAR).T
    series = np.fft.rfft(rings)[:, 1 : scale * HARMONICS + 1] * np.sqrt(np.arange(count, dtype=np.float32))[:, None]
    return (series / max(float(np.linalg.norm(series)), 1e-3)).astype(np.complex64)


def find_copies(
    signatures: Sequence[Signature], read: Callable[[int], Pixels], splits: Sequence[str]
) -> list[tuple[int, int]]:
    """The pairs of rows of `signatures` that are copies. `read` decodes a row's picture, and `splits` has its split.

    A pair across two splits takes a picture out of validation, so its fine signatures must also agree. A picture with
    very many copies is paired with only some of them, which still links them all.
    """
    if len(signatures) < 2:
        return []
    series, rng, copies = np.stack(signatures), np.random.default_rng(0), set()
    fine = lru_cache(256)(lambda row: signature(read(row), FINE_SCALE))

    def fine_correlation(one: int, other: int) -> float:
        return float(_correlations(fine(one), fine(other)[None])[0])

    for row, others in enumerate(_shortlists(series)):
        scores = _correlations(series[row], series[others])
        is_copy = scores >= MIN_COARSE
        if is_copy.any() and len(series) >= MIN_SET_SIZE:
            at_random = series[rng.choice(len(series), RANDOM_PICTURES, replace=False)]
            if np.sort(_correlations(series[row], at_random))[-3] > FIXED_CAMERA:
                is_copy, misses = np.zeros_like(is_copy), 0
                for place in np.argsort(-scores):
                    if scores[place] < IDENTICAL or misses == 2:
                        break
                    is_copy[place] = fine_correlation(row, int(others[place])) >= SAME_GRAIN
                    misses += not is_copy[place]
        copies |= {(min(row, other), max(row, other)) for other in others[is_copy].tolist()}
    return [(a, b) for a, b in sorted(copies) if splits[a] == splits[b] or fine_correlation(a, b) >= MIN_FINE]


def _shortlists(series: Signature) -> Iterator[Ints]:
    magnitudes = np.sqrt(np.abs(series[:, 2::2, :24])).reshape(len(series), -1)
    magnitudes -= magnitudes.mean(axis=0)
    magnitudes /= np.linalg.norm(magnitudes, axis=1, keepdims=True) + 1e-9
    count = min(SHORTLIST, len(series) - 1)
    for start in range(0, len(series), 256):
        similarity = magnitudes[start : start + 256] @ magnitudes.T
        np.fill_diagonal(similarity[:, start:], -np.inf)
        yield from np.argpartition(similarity, -count, axis=1)[:, -count:]


def _correlations(one: Signature, others: Signature) -> Floats:
    """Of `one` with each of `others`, at the best angle, mirrored or not."""
    products = np.stack([(others * one.conj()).sum(axis=1), (others * one).sum(axis=1)], axis=1)
    steps = 16 * one.shape[1]
    return np.fft.irfft(np.pad(products, ((0, 0), (0, 0), (1, 0))), steps).max(axis=(1, 2)) * steps / 2
