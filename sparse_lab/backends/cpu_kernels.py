"""The loops that reduce on the CPU.

Tables arrive flat, with `width` values to a row, and each loop handles the entries from `start`
to `stop`. Indices are made unsigned, so that Numba need not look out for negative ones. A loop
is compiled apart for `narrow` rows of one value, and for `rows` or `weights` of None.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import uint64
from numba.extending import register_jitable

from .combine import COMBINE, SPREAD
from .cpu_jit import compiled, prefetch, registers

AHEAD = 48
"""How many entries early a row is asked for, so that it has arrived when its turn comes."""
CACHE_LINE = 64


@register_jitable
def _row_start(rows: Any, i: Any, width: Any) -> Any:
    return uint64(i if rows is None else rows[uint64(i)]) * width


@register_jitable
def _value(table: Any, at: Any, weights: Any, i: Any, like: Any) -> Any:
    number = like.dtype.type
    return number(table[at]) if weights is None else number(table[at]) * number(weights[uint64(i)])


@functools.cache
def scatter(kind: str, narrow: bool) -> Callable[..., None]:
    """For ids in any order: each entry joins the row of `out` that its id names."""
    combine = COMBINE[kind]

    def loop(
        table: Any, rows: Any, weights: Any, ids: Any, out: Any, width: Any, start: int, stop: int
    ) -> None:
        width = uint64(1 if narrow else width)
        for i in range(uint64(start), uint64(stop)):
            source, target = _row_start(rows, i, width), uint64(ids[i]) * width
            for column in range(width):
                value = _value(table, source + column, weights, i, out)
                out[target + column] = combine(out[target + column], value)

    return compiled(loop, kind, narrow)


@functools.cache
def scatter_runs(kind: str) -> Callable[..., None]:
    """`scatter` for single values whose ids come in runs. A run builds up in a register."""
    combine = COMBINE[kind]

    def loop(
        table: Any, rows: Any, weights: Any, ids: Any, out: Any, width: Any, start: int, stop: int
    ) -> None:
        def value(i: int) -> Any:
            return _value(table, _row_start(rows, i, uint64(1)), weights, i, out)

        i = start
        while i < stop:
            segment = ids[uint64(i)]
            partial = out[uint64(segment)]
            while i + 3 < stop and _same(ids, i, segment):  # pairs need not wait for each other
                pairs = combine(value(i), value(i + 1)), combine(value(i + 2), value(i + 3))
                partial, i = combine(partial, combine(pairs[0], pairs[1])), i + 4
            while i < stop and ids[uint64(i)] == segment:
                partial, i = combine(partial, value(i)), i + 1
            out[uint64(segment)] = partial

    return compiled(loop, kind)


@register_jitable
def _same(ids: Any, i: int, segment: Any) -> bool:
    first = (ids[uint64(i)] == segment) & (ids[uint64(i + 1)] == segment)
    return first & (ids[uint64(i + 2)] == segment) & (ids[uint64(i + 3)] == segment)


@functools.cache
def sorted_rows(kind: str, tile: int) -> Callable[..., None]:
    """For sorted ids: `tile` columns of a segment build up in vector registers.

    The last tile of a row may overlap the one before, which does no harm: it writes the same.
    """
    combine = COMBINE[kind]

    def loop(
        table: Any,
        rows: Any,
        weights: Any,
        ids: Any,
        out: Any,
        identity: Any,
        width: int,
        start: int,
        stop: int,
    ) -> None:
        partial, end = registers(identity), start
        while end < stop:
            first, segment = end, ids[uint64(end)]
            for left in range(0, width, tile):
                offset, end = uint64(min(left, width - tile)), first
                for column in range(tile):
                    partial[column] = identity[0]
                while end < stop and ids[uint64(end)] == segment:
                    soon = _row_start(rows, min(end + AHEAD, stop - 1), uint64(width)) + offset
                    for column in range(0, tile + 1, min(tile, CACHE_LINE // table.itemsize)):
                        prefetch(table, soon + uint64(column))
                    at = _row_start(rows, end, uint64(width)) + offset
                    for column in range(tile):
                        value = _value(table, at + uint64(column), weights, end, identity)
                        partial[column] = combine(partial[column], value)
                    end += 1
                for column in range(tile):
                    out[uint64(segment * width + column) + offset] = partial[column]
            following = ids[uint64(end)] * width if end < len(ids) else len(out)
            out[(segment + 1) * width : following] = identity[0]  # the empty segments between

    return compiled(loop, kind, tile)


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
