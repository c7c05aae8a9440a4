"""What a model's card stores for out-of-distribution (OOD) checks: statistics of the training pictures' embeddings.

`export/fit_ood.py` fits them, and `runtime/ood.py` applies them.
"""

from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from flawlens.core.array_types import Floats

SHRINKAGE = 0.01  # of each feature's variance, added so that no direction counts without bound
MARGIN = 0.2  # a discriminant's limit lies this share of the way from the last usual embedding to the others' mean


class Gaussian(msgspec.Struct, frozen=True, dict=True):
    """A Gaussian of embeddings. The arrays are little-endian float32, which JSON holds in base64."""

    mean: bytes  # [features]
    whitening: bytes  # [features, features]; the length of (embedding - mean) @ whitening is the distance
    limit: float = 1.0  # the Mahalanobis distance beyond which an embedding is OOD

    def __post_init__(self) -> None:
        if len(self.mean) ** 2 != 4 * len(self.whitening) or not self.limit > 0:
            raise ValueError("the statistics of the training pictures do not fit together")

    @classmethod
    def fit(cls, embeddings: Floats) -> Self:
        """The Gaussian of `embeddings` [N, features], with a limit of 1."""
        mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0)
        spread = spread + 0.01 * spread.mean() + 1e-6  # a channel may be silent on every training picture
        variances, directions = np.linalg.eigh(np.cov((embeddings - mean) / spread, rowvar=False))
        whitening = directions / np.sqrt(variances + SHRINKAGE) / spread[:, None]
        return cls(mean.astype("<f4").tobytes(), whitening.astype("<f4").tobytes())

    def ood_score(self, embeddings: Floats) -> Floats:
        """The Mahalanobis distance of each of `embeddings` [..., features], divided by the limit. Above 1 is OOD."""
        mean, whitening = self.arrays
        whitened = (embeddings - mean) @ whitening
        return np.sqrt(np.vecdot(whitened, whitened)) / self.limit

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        """The mean and the whitening, as arrays."""
        mean = np.frombuffer(self.mean, "<f4")
        return mean, np.frombuffer(self.whitening, "<f4").reshape(len(mean), -1)


class Discriminant(msgspec.Struct, frozen=True):
    """A linear discriminant between usual embeddings and others."""

    weights: bytes  # [features], little-endian float32
    limit: float

    @classmethod
    def fit(cls, usual: Floats, others: Floats, spread: Gaussian) -> Self:
        """From two sets of embeddings [N, features] with a common `spread`. It puts all of `usual` below its limit."""
        whitening = spread.arrays[1]
        weights = (whitening @ whitening.T @ (others.mean(axis=0) - usual.mean(axis=0))).astype("<f4")
        highest = float((usual @ weights).max())
        distance = abs(float((others @ weights).mean()) - highest)
        return cls(weights.tobytes(), round(highest + MARGIN * distance, 3))

    def is_other(self, embedding: Floats) -> bool:
        """Whether `embedding` [features] is beyond the limit."""
        return float(embedding @ np.frombuffer(self.weights, "<f4")) > self.limit


class OodStatistics(msgspec.Struct, frozen=True):
    """The sharpness limits are in the measures of `runtime/quality.py`."""

    tiles: Gaussian
    stitched: Gaussian | None  # of tiles with seams and blank margins, as a large picture made of many has them
    least_sharpness: float  # below this a picture is blurred
    least_tile_sharpness: float = 0.0  # below this a tile is blurred
    least_fine_sharpness: tuple[float, ...] = ()  # below any of these, a picture is too soft to be called clear
    shrunk: Discriminant | None = None  # tells the larger training pictures, once shrunk, from the smaller
