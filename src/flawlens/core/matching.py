"""Greedy one-to-one matching: of detections to labels, to tracks, to earlier findings and to decisions."""

from collections.abc import Callable, Iterable

import numpy as np

from flawlens.core.array_types import Flags, Floats


def greedy_match(
    pairs: Iterable[tuple[int, int]], accept: Callable[[int, int], bool] = lambda row, column: True
) -> dict[int, int]:
    """Take each (row, column) of `pairs`, in order, unless its row or its column is taken. Returns {row: column}.

    `accept(row, column)` may refuse a pair. It is asked only when both are still free, so it may be slow.
    """
    matches: dict[int, int] = {}
    taken = set()
    for row, column in pairs:
        if row not in matches and column not in taken and accept(row, column):
            matches[row] = column
            taken.add(column)
    return matches


def best_first(scores: Floats, allowed: Flags) -> list[tuple[int, int]]:
    """The (row, column) of each cell that is `allowed` [N, M], ordered by its `scores` [N, M], the highest first."""
    rows, columns = np.nonzero(allowed)
    order = np.argsort(-scores[rows, columns], kind="stable")
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))
