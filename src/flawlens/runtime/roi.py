"""The region of interest: the rectangle of each picture that is inspected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from flawlens.core.errors import FlawlensError
from flawlens.core.schemas.findings import Box


@dataclass(frozen=True)
class Region:
    edges: tuple[float, ...]  # left, top, right, bottom
    in_percent: bool

    @classmethod
    def parse(cls, given: str | Sequence[float]) -> Self:
        words = [word.strip() for word in (given.split(",") if isinstance(given, str) else map(str, given))]
        in_percent = any(word.endswith("%") for word in words)
        try:
            left, top, right, bottom = edges = tuple(float(word.removesuffix("%")) for word in words)
            valid = 0 <= left < right and 0 <= top < bottom
        except ValueError:
            valid = False
        if valid and in_percent:
            valid = all(
                edge <= 100 and (word.endswith("%") or not edge) for word, edge in zip(words, edges, strict=True)
            )
        elif valid:
            valid = all(edge.is_integer() and math.isfinite(edge) for edge in edges) and max(edges) > 1
        if not valid:
            raise FlawlensError(
                "The region is LEFT,TOP,RIGHT,BOTTOM, all in whole pixels or all in percent, such as 0,120,800,480 "
                f"or 0%,25%,100%,75%. It is not {given!r}."
            )
        return cls(edges, in_percent)

    def within(self, width: int, height: int) -> Box:
        """In pixels, cut to the picture."""
        left, top, right, bottom = (
            min(side, round(edge * side / 100 if self.in_percent else edge))
            for edge, side in zip(self.edges, (width, height) * 2, strict=True)
        )
        return left, top, right, bottom

    def __str__(self) -> str:
        return ",".join(f"{edge:.10g}{'%' * self.in_percent}" for edge in self.edges)
