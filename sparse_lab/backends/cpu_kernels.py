"""The loops that reduce on the CPU.

Tables arrive flat, with `width` values to a row, and each loop handles the entries from `start`
to `stop`. `entries` is a table, its rows, their weights and their ids.

Indices are made unsigned. Numba then need not look out for negative ones, and one comparison
finds an id that is out of range on either side. A loop that meets one returns False.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int64, uint64
from numba.extending import register_jitable

from .combine import COMBINE, SPREAD
from .cpu_entries import id_at, lacks_row, row_at, value_at
from .cpu_jit import compiled, prefetch, prefetch_row, read_ahead, registers

AHEAD = 80
"""How many entries early a row is asked for, so that it has arrived when its turn comes."""


@register_jitable
def _join(combine: Any, entries: Any, strides: Any, out: Any, i: int) -> bool:
    table, rows, weights, ids = entries
    cell = uint64(id_at(ids, strides, i))
    if cell >= uint64(len(out)) or lacks_row(rows, i, len(table)):
        return False
    out[cell] = combine(out[cell], value_at(table, row_at(rows, i), weights, i, out))
    return True


@compiled
def repeats(ids: Any, strides: Any, distance: int) -> float:
    """How often, in a sample, an id comes again `distance` entries later."""
    m = len(ids) if strides is None else len(ids) // len(strides)
    found = 0
    for i in range(0, m - distance, m // 64 + 1):
        found += id_at(ids, strides, i) == id_at(ids, strides, i + distance)
    return found / 64


@functools.cache
def scatter(kind: str, streams: int, rank: int) -> Callable[..., bool]:
    """For single values: each joins the cell of `out` that its id names.

    An update waits for the one before it to the same cell. So the loop takes turns among several
    `streams` of entries, which lie far apart. With `strides`, an id is `rank` coordinates.
    """
    combine = COMBINE[kind]

    def loop(entries: Any, strides: Any, out: Any, start: int, stop: int) -> bool:
        table, _, _, ids = entries
        length = (stop - start) // (8 * streams) * 8
        for block in range(start, start + length, 8):
            for stream in range(streams):
                soon = block + stream * length + 1024 // (streams * rank)
                prefetch(table, soon)
                for part in range(rank):
                    prefetch(ids, soon * rank + 8 * part)
            for j in range(8):
                for stream in range(streams):
                    i = block + stream * length + j
                    if not _join(combine, entries, strides, out, i):
                        return False
        valid = True
        for i in range(start + streams * length, stop):
            valid &= _join(combine, entries, strides, out, i)
        return valid

    return compiled(loop, kind, streams, rank)


@functools.cache
def scatter_runs(kind: str) -> Callable[..., bool]:
    """`scatter` for ids that come in long runs. Eight values at a time meet in registers."""
    combine = COMBINE[kind]

    def loop(entries: Any, strides: Any, out: Any, start: int, stop: int) -> bool:
        table, rows, weights, ids = entries
        valid, end = True, stop - (stop - start) % 8

        def pair(i: int) -> Any:
            left = value_at(table, row_at(rows, i), weights, i, out)
            return combine(left, value_at(table, row_at(rows, i + 1), weights, i + 1, out))

        for i in range(start, end, 8):
            segment = id_at(ids, strides, i)
            cell = uint64(segment)
            mixed = cell >= uint64(len(out))
            for j in range(8):
                mixed |= id_at(ids, strides, i + j) != segment
                mixed |= lacks_row(rows, i + j, len(table))
            if mixed:
                for j in range(8):
                    valid &= _join(combine, entries, strides, out, i + j)
            else:
                halves = combine(pair(i), pair(i + 2)), combine(pair(i + 4), pair(i + 6))
                out[cell] = combine(out[cell], combine(halves[0], halves[1]))
        for i in range(end, stop):
            valid &= _join(combine, entries, strides, out, i)
        return valid

    return compiled(loop, kind)


@functools.cache
def scatter_rows(kind: str, short: int) -> Callable[..., bool]:
    """For ids in any order: each row joins the row of `out` that its id names.

    Unless `short` is 0 it is the width, which the compiler then knows.
    """
    combine = COMBINE[kind]

    def loop(entries: Any, width: Any, out: Any, start: int, stop: int) -> bool:
        table, rows, weights, ids = entries
        width = uint64(short or width)
        height, n = uint64(len(table)) // width, uint64(len(out)) // width
        for i in range(start, stop):
            soon = min(i + AHEAD // 4, stop - 1)
            ahead = short or min(int64(width), 64)  # the processor will follow a longer row
            prefetch_row(table, row_at(rows, soon) * width, ahead)
            prefetch_row(out, uint64(ids[uint64(soon)]) * width, ahead)
            if uint64(ids[uint64(i)]) >= n or lacks_row(rows, i, height):
                return False
            source, target = row_at(rows, i) * width, uint64(ids[uint64(i)]) * width
            for column in range(width):
                value = value_at(table, source + column, weights, i, out)
                out[target + column] = combine(out[target + column], value)
        return True

    return compiled(loop, kind, short)


@functools.cache
def sorted_rows(kind: str, tile: int, whole: bool) -> Callable[..., bool]:
    """For sorted ids: `tile` columns of a segment build up in vector registers.

    The tile may be the `whole` row. If not, the last may overlap the one before, which does no
    harm: it writes the same. The loop also returns False if the ids turn out not to be sorted.
    """
    combine = COMBINE[kind]

    def loop(entries: Any, width: int, identity: Any, out: Any, start: int, stop: int) -> bool:
        table, rows, weights, ids = entries
        width = tile if whole else width
        partial, height, end = registers(identity), len(table) // width, start
        n, fill = len(out) // width, identity[0]
        while end < stop:
            first, segment = end, ids[uint64(end)]
            for left in range(0, width, tile):
                offset, end = uint64(min(left, width - tile)), first
                for column in range(tile):
                    partial[column] = fill
                while end < stop and ids[uint64(end)] == segment:
                    soon = row_at(rows, min(end + AHEAD, stop - 1)) * uint64(width) + offset
                    prefetch_row(table, soon, tile + 1)  # a row seldom starts a cache line
                    if lacks_row(rows, end, height):
                        return False
                    at = row_at(rows, end) * uint64(width) + offset
                    for column in range(tile):
                        value = value_at(table, at + uint64(column), weights, end, identity)
                        partial[column] = combine(partial[column], value)
                    end += 1
                following = ids[uint64(end)] if end < len(ids) else n
                if not 0 <= segment < following <= n:
                    return False
                for column in range(tile):
                    out[uint64(segment * width + column) + offset] = partial[column]
            for cell in range((segment + 1) * width, following * width):  # empty segments
                out[uint64(cell)] = fill
        return True

    return compiled(loop, kind, tile, whole)


@functools.cache
def merge(kind: str) -> Callable[..., None]:
    """Combine the threads' results, which are the rows of `own`, and round them into `out`."""
    combine = COMBINE[kind]

    def loop(own: Any, out: Any, start: int, stop: int) -> None:
        first = own[0]
        for left in range(start, stop, 1024):  # so little stays in the nearest cache
            begin, end = uint64(left), uint64(min(left + 1024, stop))
            for thread in range(1, len(own)):
                other = own[thread]
                for i in range(begin, end):
                    first[i] = combine(first[i], other[i])
            for i in range(begin, end):
                out[i] = first[i]

    return compiled(loop, kind)


@compiled
def is_moderate(values: Any, start: int, stop: int) -> bool:
    """Whether exp of each value is far from overflow and underflow, even in a float32 sum."""
    moderate = True
    for i in range(uint64(start), uint64(stop)):
        moderate &= abs(values[i]) < 60
    return moderate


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
            read_ahead(values, own)
            read_ahead(ids, i)
            for column in range(width):
                out[own + column] = apply(values[own + column], results[shared + column])

    return compiled(loop, formula, narrow)
