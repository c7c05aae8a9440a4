"""What a model's training pictures looked like to it: Gaussians on their embeddings, kept on the card."""

from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from flawlens.core.array_types import Floats

SHRINKAGE = 0.01  # of each feature's variance, added so that no direction counts without bound
MARGIN = 0.2  # a limit lies this share of the way from the last usual embedding to the mean of the others


class Gaussian(msgspec.Struct, frozen=True, dict=True):
    """The arrays are little-endian float32, which JSON holds in base64."""

    mean: bytes  # [features]
    whitening: bytes  # [features, features]; an embedding less the mean, times this, is as long as its distance
    limit: float = 1.0  # the Mahalanobis distance beyond which a picture is unfamiliar

    def __post_init__(self) -> None:
        if len(self.mean) ** 2 != 4 * len(self.whitening) or not self.limit > 0:
            raise ValueError("the statistics of the training pictures do not fit together")

    @classmethod
    def of(cls, embeddings: Floats) -> Self:
        mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0)
        spread = spread + 0.01 * spread.mean() + 1e-6  # a channel may be silent on every training picture
        variances, directions = np.linalg.eigh(np.cov((embeddings - mean) / spread, rowvar=False))
        whitening = directions / np.sqrt(variances + SHRINKAGE) / spread[:, None]
        return cls(mean.astype("<f4").tobytes(), whitening.astype("<f4").tobytes())

    def strangeness(self, embeddings: Floats) -> Floats:
        """The distance of each [..., features], in limits."""
        mean, whitening = self.arrays
        whitened = (embeddings - mean) @ whitening
        return np.sqrt(np.vecdot(whitened, whitened)) / self.limit

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        """The mean and the whitening."""
        mean = np.frombuffer(self.mean, "<f4")
        return mean, np.frombuffer(self.whitening, "<f4").reshape(len(mean), -1)


class Discriminant(msgspec.Struct, frozen=True):
    """A linear discriminant of embeddings."""

    weights: bytes  # [features], little-endian float32
    limit: float

    @classmethod
    def of(cls, usual: Floats, others: Floats, spread: Gaussian) -> Self:
        """It takes none of the `usual` for one of the `others`."""
        whitening = spread.arrays[1]
        weights = (whitening @ whitening.T @ (others.mean(axis=0) - usual.mean(axis=0))).astype("<f4")
        highest = float((usual @ weights).max())
        return cls(weights.tobytes(), round(highest + MARGIN * abs(float((others @ weights).mean()) - highest), 3))

    def is_other(self, embedding: Floats) -> bool:
        return float(embedding @ np.frombuffer(self.weights, "<f4")) > self.limit


class Familiar(msgspec.Struct, frozen=True):
    tiles: Gaussian
    stitched: Gaussian | None  # of tiles with seams and blank margins, as a large picture made of many has them
    least_sharpness: float  # below this a picture is blurred; see runtime/quality.py
    least_tile_sharpness: float = 0.0
    least_fine_sharpness: tuple[float, ...] = ()  # below any of these, a picture is too soft to be called clear
    shrunk: Discriminant | None = None  # tells the larger training pictures, once shrunk, from the smaller

    def strangeness(self, embedding: Floats, may_be_stitched: bool) -> float:
        """Above 1 is unfamiliar."""
        own = float(self.tiles.strangeness(embedding))
        return min(own, float(self.stitched.strangeness(embedding))) if may_be_stitched and self.stitched else own
