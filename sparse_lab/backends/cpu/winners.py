"""Where the largest values are: in each segment, and in each row. Neither needs a sort."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64

from .jit import as_input, compiled, read_ahead
from .pool import in_parts, on_all_cores, threads_with_own_result


def _positions(kind: str, body: Any, values: np.ndarray, segments: Any) -> np.ndarray:
    """Each thread finds the first winners of its own stretch. Unsigned, "none" comes last."""
    best, m, n = segments.reduce(kind, values), len(values), segments.num_segments
    if not n:
        return body(values, segments)
    width, dtype = values.size // m, np.int32 if m < 2**31 else np.int64
    given = *map(as_input, (values, segments.unchecked, best)), width

    def job(start: int, stop: int) -> np.ndarray:
        first = np.full(best.size + 1, -1, dtype)  # the losers go to the last cell
        _first_winners(width == 1, width == 1 and m < 16 * n)(*given, first, start, stop)
        return first[:-1].view(f"u{first.itemsize}")

    first = functools.reduce(np.minimum, in_parts(job, m, threads_with_own_result(m, n, width)))
    return first.view(dtype).astype(np.int64).reshape(best.shape)


segment_argmax = functools.partial(_positions, "max")
segment_argmin = functools.partial(_positions, "min")


@functools.cache
def _first_winners(narrow: bool, common: bool) -> Callable[..., None]:
    """It goes backwards, so the first winner is the last to be noted. A NaN always wins."""

    def loop(
        values: Any, ids: Any, best: Any, width: Any, first: Any, start: int, stop: int
    ) -> None:
        width = uint64(1 if narrow else width)
        n, spare = uint64(len(best)) // width, uint64(len(best))
        for i in range(stop - 1, start - 1, -1):
            id_, own = uint64(ids[uint64(i)]), uint64(i) * width
            if not (common or id_ < n):
                continue
            row = min(id_, n - uint64(1)) * width
            for column in range(width):
                value = values[own + column]
                wins = (value == best[row + column]) | (value != value)
                if common:  # so many win that a branch would be mispredicted
                    first[row if wins & (id_ < n) else spare] = i
                elif wins:
                    first[row + column] = i

    return compiled(loop, narrow, common)


def top_k(body: Any, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's vectorised `partition` finds each row's k-th largest. Then one pass collects."""
    if hasattr(rows, "nnz"):
        return body(rows, k)
    (height, width), flat = rows.shape, as_input(rows)
    positions, step = np.empty(height * k, np.int64), max(1, (1 << 16) // width)

    def job(start: int, stop: int) -> None:
        for first in range(start, stop, step):  # so few rows at a time stay in the cache
            block = flat[first * width : min(first + step, stop) * width].reshape(-1, width)
            largest = np.partition(block, width - k)[:, width - k :]
            _collect(flat, width, largest, positions, first)

    if k:
        on_all_cores(job, length=height, cost=width)
    return positions, rows.reshape(-1)[positions]


@compiled
def _collect(flat: Any, width: int, largest: Any, positions: Any, first: int) -> None:
    """Each row of `largest` has the k-th largest value first. Of its equals the earliest go in."""
    k = largest.shape[1]
    for row in range(len(largest)):
        least, ties = largest[row, 0], 0
        for value in largest[row]:
            ties += (value == least) | (least != least)
        found, start = (first + row) * k, (first + row) * width
        for i in range(uint64(start), uint64(start + width)):
            read_ahead(flat, i)
            value = flat[i]
            if not value < least:
                tied = value == least or (value != value and least != least)
                if (ties > 0) if tied else least == least:
                    positions[uint64(found)], found, ties = i, found + 1, ties - tied
