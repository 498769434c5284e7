"""The loops that reduce on the CPU.

Tables arrive flat, with `width` values to a row. `entries` is a table, the rows to read of it,
their weights, and their ids or offsets. A loop skips an id or a row that is out of range, and
returns whether there was none.

Indices are made unsigned. Numba then need not look out for negative ones, and one comparison
finds an id that is out of range on either side.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int64, uint64
from numba.extending import register_jitable

from ..combine import COMBINE
from .entries import finished, lacks_row, prefetch_entry, row_at, value_at
from .jit import compiled, prefetch, prefetch_row, registers

AHEAD = 40
"""How many entries early a row is asked for, so that it has arrived when its turn comes."""


@register_jitable
def _join(combine: Any, padded: bool, entries: Any, out: Any, i: int) -> bool:
    """The last cell of `out` is spare. Padding goes there, since a branch would be mispredicted."""
    table, rows, weights, ids = entries
    cell, spare = uint64(ids[uint64(i)]), uint64(len(out) - 1)
    if lacks_row(rows, i, len(table)) or (not padded and cell >= spare):
        return False
    cell = min(cell, spare) if padded else cell
    out[cell] = combine(out[cell], value_at(table, row_at(rows, i), weights, i, out))
    return True


@compiled
def repeats(ids: Any, distance: int) -> float:
    """How often, in a sample, an id comes again `distance` entries later."""
    found = 0
    for i in range(0, len(ids) - distance, len(ids) // 64 + 1):
        found += ids[i] == ids[i + distance]
    return found / 64


@functools.cache
def scatter(kind: str, streams: int, padded: bool) -> Callable[..., bool]:
    """For single values: each joins the cell of `out` that its id names.

    An update waits for the one before it to the same cell. So the loop takes turns among several
    `streams` of entries, which lie far apart. Unless there is padding, a bad id ends it.
    """
    combine = COMBINE[kind]

    def loop(entries: Any, out: Any, start: int, stop: int) -> bool:
        table, rows, weights, ids = entries
        length, valid = (stop - start) // (8 * streams) * 8, not padded
        for block in range(start, start + length, 8):
            for stream in range(streams):
                soon = block + stream * length + 1024 // streams
                prefetch_entry(table, rows, weights, soon)
                prefetch(ids, soon)
            for j in range(8):
                for stream in range(streams):
                    joined = _join(combine, padded, entries, out, block + stream * length + j)
                    if not (joined or padded):
                        return False
        for i in range(start + streams * length, stop):
            valid &= _join(combine, padded, entries, out, i)
        return valid

    return compiled(loop, kind, streams, padded)


@functools.cache
def scatter_runs(kind: str) -> Callable[..., bool]:
    """`scatter` for ids that come in long runs. Eight values at a time meet in registers."""
    combine = COMBINE[kind]

    def loop(entries: Any, out: Any, start: int, stop: int) -> bool:
        table, rows, _, ids = entries
        valid, end = True, stop - (stop - start) % 8
        for i in range(start, end, 8):
            cell = uint64(ids[uint64(i)])
            mixed = cell >= uint64(len(out) - 1)
            for j in range(8):
                mixed |= uint64(ids[uint64(i + j)]) != cell
                mixed |= lacks_row(rows, i + j, len(table))
            if mixed:
                for j in range(8):
                    valid &= _join(combine, False, entries, out, i + j)
            else:
                halves = _four(combine, entries, i, out), _four(combine, entries, i + 4, out)
                out[cell] = combine(out[cell], combine(halves[0], halves[1]))
        for i in range(end, stop):
            valid &= _join(combine, False, entries, out, i)
        return valid

    return compiled(loop, kind)


@register_jitable
def _four(combine: Any, entries: Any, i: int, like: Any) -> Any:
    """Four entries from `i` on, combined apart, so that they need not wait for the total."""
    table, rows, weights, _ = entries
    a = value_at(table, row_at(rows, i), weights, i, like)
    b = value_at(table, row_at(rows, i + 1), weights, i + 1, like)
    c = value_at(table, row_at(rows, i + 2), weights, i + 2, like)
    d = value_at(table, row_at(rows, i + 3), weights, i + 3, like)
    return combine(combine(combine(a, b), c), d)  # pairs would be half vectorised, with a branch


@functools.cache
def scatter_rows(kind: str, short: int) -> Callable[..., bool]:
    """For ids in any order: each row joins the row of `out` that its id names.

    Unless `short` is 0 it is the width, which the compiler then knows.
    """
    combine = COMBINE[kind]

    def loop(entries: Any, width: Any, out: Any, start: int, stop: int) -> bool:
        table, rows, weights, ids = entries
        width, valid, row = uint64(short or width), True, registers(out)
        height, n = uint64(len(table)) // width, uint64(len(out)) // width
        for i in range(start, stop):
            soon = min(i + AHEAD // 2, stop - 1)
            ahead = short or min(int64(width), 64)  # the processor will follow a longer row
            prefetch_row(table, row_at(rows, soon) * width, ahead)
            prefetch_row(out, uint64(ids[uint64(soon)]) * width, ahead)
            if uint64(ids[uint64(i)]) >= n or lacks_row(rows, i, height):
                valid = False
                continue
            source, target = row_at(rows, i) * width, uint64(ids[uint64(i)]) * width
            for column in range(uint64(short)):  # read before any write, it takes one instruction
                row[column] = value_at(table, source + column, weights, i, out)
            for column in range(width):
                value = row[column] if short else value_at(table, source + column, weights, i, out)
                out[target + column] = combine(out[target + column], value)
        return valid

    return compiled(loop, kind, short)


@functools.cache
def merge(kind: str, narrow: bool) -> Callable[..., None]:
    """Combine the threads' results, which are the rows of `own`, and round them into `out`."""
    combine = COMBINE[kind]

    def loop(own: Any, width: Any, divisors: Any, out: Any, start: int, stop: int) -> None:
        first, width = own[0], uint64(1 if narrow else width)
        step = 1024 // int64(width) + 1  # so little stays in the nearest cache
        for left in range(start, stop, step):
            begin, end = uint64(left), uint64(min(left + step, stop))
            for thread in range(1, len(own)):
                other = own[thread]
                for i in range(begin * width, end * width):
                    first[i] = combine(first[i], other[i])
            for segment in range(begin, end):
                for i in range(segment * width, segment * width + width):
                    out[i] = finished(first[i], divisors, segment)

    return compiled(loop, kind, narrow)


@functools.cache
def by_offsets(kind: str) -> Callable[..., bool]:
    """For single values that lie segment by segment: each result builds up in a register."""
    combine = COMBINE[kind]

    def loop(
        entries: Any, width: int, identity: Any, divisors: Any, out: Any, start: int, stop: int
    ) -> bool:
        (table, rows, weights, offsets), valid = entries, True
        for segment in range(uint64(start), uint64(stop)):
            i, end = int64(offsets[segment]), int64(offsets[segment + uint64(1)])
            total = identity[0]
            for soon in (i + 512, i + 528):
                prefetch_entry(table, rows, weights, soon)
            while i + 4 <= end:
                bad = False
                for j in range(4):
                    bad |= lacks_row(rows, i + j, len(table))
                if bad:
                    break
                total, i = combine(total, _four(combine, entries, i, identity)), i + 4
            for rest in range(i, end):
                if lacks_row(rows, rest, len(table)):
                    valid = False
                    continue
                total = combine(total, value_at(table, row_at(rows, rest), weights, rest, identity))
            out[segment] = finished(total, divisors, segment)
        return valid

    return compiled(loop, kind)


@functools.cache
def rows_by_offsets(kind: str, tile: int, whole: bool) -> Callable[..., bool]:
    """`by_offsets` for rows: `tile` columns of a segment build up in vector registers.

    The tile may be the `whole` row. If not, the last may overlap the one before, which does no
    harm: it writes the same.
    """
    combine = COMBINE[kind]

    def loop(
        entries: Any, width: int, identity: Any, divisors: Any, out: Any, start: int, stop: int
    ) -> bool:
        (table, rows, weights, offsets), valid = entries, True
        width = tile if whole else width
        partial, height, last = registers(identity), len(table) // width, offsets[stop] - 1
        for segment in range(start, stop):
            for left in range(0, width, tile):
                offset = uint64(min(left, width - tile))
                for column in range(tile):
                    partial[column] = identity[0]
                for i in range(int64(offsets[uint64(segment)]), offsets[uint64(segment + 1)]):
                    soon = row_at(rows, min(i + AHEAD, last)) * uint64(width) + offset
                    prefetch_row(table, soon, tile)
                    prefetch(table, soon + uint64(tile - 1))  # unless it starts a cache line
                    if lacks_row(rows, i, height):
                        valid = False
                        continue
                    at = row_at(rows, i) * uint64(width) + offset
                    for column in range(tile):
                        value = value_at(table, at + uint64(column), weights, i, identity)
                        partial[column] = combine(partial[column], value)
                for column in range(tile):
                    result = finished(partial[column], divisors, segment)
                    out[uint64(segment * width + column) + offset] = result
        return valid

    return compiled(loop, kind, tile, whole)
