"""Finding pictures that are copies of one another, through flips, turns, noise and changes of light.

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
TRIED = 16  # pictures that each is correlated with
COPY, CLOSE_COPY = 0.8, 0.45  # the least correlation, and the least when looked at closely

# A fixed camera makes different parts look alike. There, a copy must be the same down to its grain.
STRANGERS, FEWEST_FOR_THAT = 12, 30  # pictures taken at random, from a set of at least so many
FIXED_CAMERA = 0.45  # the correlation with the third likest of them
IDENTICAL, CLOSER, SAME_GRAIN = 0.99, 6, 0.9

Signature = NDArray[np.complexfloating[Any, Any]]  # [RINGS, HARMONICS], of length 1


def signature(pixels: Pixels, times: int = 1) -> Signature:
    """`times` makes it so much finer."""
    side, count = times * SIDE, times * RINGS
    grey = cv2.cvtColor(resize(pixels, 2 * side, 2 * side), cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2.5)
    # Evened out, so that two pictures with one strong scratch each are not alike.
    even = detail / (cv2.GaussianBlur(np.abs(detail), (0, 0), 4) + 0.2)
    rings = cv2.warpPolar(even, (count, times * ANGLES), ((side - 1) / 2,) * 2, side / 2 - 1, cv2.INTER_LINEAR).T
    series = np.fft.rfft(rings)[:, 1 : times * HARMONICS + 1] * np.sqrt(np.arange(count, dtype=np.float32))[:, None]
    return (series / max(float(np.linalg.norm(series)), 1e-3)).astype(np.complex64)


def find_copies(
    signatures: Sequence[Signature], read: Callable[[int], Pixels], sides: Sequence[str]
) -> list[tuple[int, int]]:
    """Each pair once. A picture with very many copies is paired with some of them, which links them all.

    A pair whose `sides` differ costs a picture its place in validation, so it is also looked at closely.
    """
    if len(signatures) < 2:
        return []
    series, rng, copies = np.stack(signatures), np.random.default_rng(0), set()
    grain = lru_cache(256)(lambda row: signature(read(row), CLOSER))

    def closely(one: int, other: int) -> float:
        return float(_correlations(grain(one), grain(other)[None])[0])

    for row, others in enumerate(_shortlists(series)):
        scores = _correlations(series[row], series[others])
        alike = scores >= COPY
        if alike.any() and len(series) >= FEWEST_FOR_THAT:
            strangers = series[rng.choice(len(series), STRANGERS, replace=False)]
            if np.sort(_correlations(series[row], strangers))[-3] > FIXED_CAMERA:
                alike, misses = np.zeros_like(alike), 0
                for place in np.argsort(-scores):
                    if scores[place] < IDENTICAL or misses == 2:
                        break
                    alike[place] = closely(row, int(others[place])) >= SAME_GRAIN
                    misses += not alike[place]
        copies |= {(min(row, other), max(row, other)) for other in others[alike].tolist()}
    return [pair for pair in sorted(copies) if sides[pair[0]] == sides[pair[1]] or closely(*pair) >= CLOSE_COPY]


def _shortlists(series: Signature) -> Iterator[Ints]:
    magnitudes = np.sqrt(np.abs(series[:, 2::2, :24])).reshape(len(series), -1)
    magnitudes -= magnitudes.mean(axis=0)
    magnitudes /= np.linalg.norm(magnitudes, axis=1, keepdims=True) + 1e-9
    count = min(TRIED, len(series) - 1)
    for start in range(0, len(series), 256):
        likeness = magnitudes[start : start + 256] @ magnitudes.T
        np.fill_diagonal(likeness[:, start:], -np.inf)
        yield from np.argpartition(likeness, -count, axis=1)[:, -count:]


def _correlations(one: Signature, others: Signature) -> Floats:
    """With each of the others, at its best angle, as it is or mirrored."""
    products = np.stack([(others * one.conj()).sum(axis=1), (others * one).sum(axis=1)], axis=1)
    steps = 16 * one.shape[1]
    return np.fft.irfft(np.pad(products, ((0, 0), (0, 0), (1, 0))), steps).max(axis=(1, 2)) * steps / 2
