"""The loops that reduce on the CPU.

Tables arrive flat, with `width` values to a row, and each loop handles the entries from `start`
to `stop`. Indices are made unsigned, so that Numba need not look out for negative ones. A loop
is compiled apart for `narrow` rows of one value, and for `rows` or `weights` of None.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from .combine import COMBINE, SPREAD
from .cpu_jit import compiled, prefetch

AHEAD = 12
"""How many entries early a row is asked for, so that it has arrived when its turn comes."""
CACHE_LINE = 64


@register_jitable
def _row_start(rows: Any, i: Any, width: Any) -> Any:
    return uint64(i if rows is None else rows[uint64(i)]) * width


@register_jitable
def _value(table: Any, at: Any, weights: Any, i: Any, like: Any) -> Any:
    number = like.dtype.type
    return number(table[at]) if weights is None else number(table[at]) * number(weights[uint64(i)])


@register_jitable
def _prefetch_row(table: Any, start: Any, width: Any) -> None:
    for column in range(0, min(np.int64(width), 256), CACHE_LINE // table.itemsize):
        prefetch(table, start + uint64(column))


@functools.cache
def scatter(kind: str, narrow: bool) -> Callable[..., None]:
    """For ids in any order: each entry joins the row of `out` that its id names."""
    combine = COMBINE[kind]

    def loop(
        table: Any, rows: Any, weights: Any, ids: Any, out: Any, width: Any, start: int, stop: int
    ) -> None:
        width = uint64(1 if narrow else width)
        for i in range(start, stop):
            source, target = _row_start(rows, i, width), uint64(ids[uint64(i)]) * width
            for column in range(width):
                value = _value(table, source + column, weights, i, out)
                out[target + column] = combine(out[target + column], value)

    return compiled(loop, kind, narrow)


@functools.cache
def sorted_rows(kind: str) -> Callable[..., None]:
    """For sorted ids: a segment builds up in `partial`, which stays in the fastest cache."""
    combine = COMBINE[kind]

    def loop(
        table: Any,
        rows: Any,
        weights: Any,
        ids: Any,
        out: Any,
        identities: Any,
        start: int,
        stop: int,
    ) -> None:
        partial, width, i = identities.copy(), uint64(len(identities)), start
        while i < stop:
            segment = ids[i]
            while i + 3 < stop and ids[i + 3] == segment:  # four rows for each write to `partial`
                for ahead in range(i + AHEAD, min(i + AHEAD + 4, stop)):
                    _prefetch_row(table, _row_start(rows, ahead, width), width)
                a, b = _row_start(rows, i, width), _row_start(rows, i + 1, width)
                c, d = _row_start(rows, i + 2, width), _row_start(rows, i + 3, width)
                for column in range(width):
                    first = combine(
                        _value(table, a + column, weights, i, partial),
                        _value(table, b + column, weights, i + 1, partial),
                    )
                    second = combine(
                        _value(table, c + column, weights, i + 2, partial),
                        _value(table, d + column, weights, i + 3, partial),
                    )
                    partial[column] = combine(partial[column], combine(first, second))
                i += 4
            while i < stop and ids[i] == segment:
                _prefetch_row(table, _row_start(rows, min(i + AHEAD, stop - 1), width), width)
                a = _row_start(rows, i, width)
                for column in range(width):
                    value = _value(table, a + column, weights, i, partial)
                    partial[column] = combine(partial[column], value)
                i += 1
            for column in range(width):
                out[uint64(segment) * width + column] = partial[column]
                partial[column] = identities[column]

    return compiled(loop, kind)


@functools.cache
def spread(formula: str, narrow: bool) -> Callable[..., None]:
    """Each value meets the result of its segment, with no gathered copy in between."""
    apply = SPREAD[formula]

    def loop(
        values: Any, results: Any, ids: Any, out: Any, width: Any, start: int, stop: int
    ) -> None:
        width = uint64(1 if narrow else width)
        for i in range(start, stop):
            own, shared = uint64(i) * width, uint64(ids[uint64(i)]) * width
            for column in range(width):
                out[own + column] = apply(values[own + column], results[shared + column])

    return compiled(loop, formula, narrow)
