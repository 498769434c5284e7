"""Sparse matrices row by row on the CPU: batches of rows, and Gustavson's product."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from .. import dtypes
from . import index
from .jit import as_input, compiled, copy, nonzero_bits, prefetch, prefetch_row, registers
from .pool import each, on_all_cores, threads_for

SHORT = 24
"""A row with no more pairs than this is sorted as it is made, and needs no table of totals."""
ROOMY = 1 << 23
"""Room for this many cells is cheaper than a first pass that counts them."""
AHEAD = 8
_lowest_bit: Any = trailing_zeros


def _in_rows(x: Any) -> tuple[Any, ...] | None:
    """The offsets, columns and values' bits of a matrix that has them at hand, as CSR does."""
    suits = x.ndim == 2 and x.dtype.char in "?bBhHiIlLqQefdF"
    if not (suits and x.pattern.knows((0,)) and (rows := x.segments(0)).knows("offsets")):
        return None
    parts = rows.offsets, x.segments(1).ids, x.values.view(f"u{x.dtype.itemsize}")
    return tuple(as_input(np.ascontiguousarray(x)) for x in parts) if rows.is_sorted else None


def to_dense(body: Any, x: Any, fill: Any) -> np.ndarray:
    """A row is blanked just before its entries go in, while it is in the cache."""
    if (given := _in_rows(x)) is None:
        return body(x, fill)
    out, blank = np.empty(x.shape, x.dtype), np.array(fill, x.dtype).view(given[2].dtype)[()]
    on_all_cores(_write_rows, given, blank, out.view(blank.dtype), length=len(out), cost=x.shape[1])
    return out.reshape(-1)


@compiled
def _write_rows(given: Any, blank: Any, out: Any, start: int, stop: int) -> None:
    offsets, columns, values = given
    for row in range(start, stop):
        cells = out[row]
        cells[:] = blank
        for i in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            cells[uint64(columns[i])] = values[i]


def take(body: Any, x: Any, picks: Any, axis: int) -> Any:
    """The entries of a row lie together, so they are copied in one go."""
    if axis or (given := _in_rows(x)) is None:
        return body(x, picks, axis)
    sources, offsets = np.empty(picks.size, np.int64), np.zeros(picks.size + 1, np.int64)
    picks.found(_find_rows(given[0], as_input(picks.unchecked), sources, offsets))
    x.check_room(size := offsets.item(-1))
    out = offsets, np.empty(size, given[1].dtype), np.empty(size, given[2].dtype)
    each(partial(_copy_rows, given, sources, out), _shares(offsets, threads_for(size // 2)))
    return x.holding_rows(*out[:2], out[2].view(x.dtype), x.shape[1], x.pattern.coalesced)


@compiled
def _find_rows(offsets: Any, ids: Any, sources: Any, places: Any) -> bool:
    """Where each row lies, and where it goes. One that is out of range is empty."""
    n, valid, size = uint64(len(offsets) - 1), True, 0
    for i in range(len(ids)):
        row = min(uint64(ids[i]), n)
        valid &= bool(row < n)
        sources[i] = offsets[row]
        places[i + 1] = size = size + offsets[min(row + uint64(1), n)] - offsets[row]
    return valid


@compiled
def _copy_rows(given: Any, sources: Any, out: Any, start: int, stop: int) -> None:
    (_, columns, values), (places, new_columns, new_values) = given, out
    for i in range(start, stop):
        soon = uint64(sources[min(i + 2 * AHEAD, stop - 1)])
        prefetch_row(columns, soon, 32)
        prefetch_row(values, soon, 32)
        source, target, length = sources[i], places[i], places[i + 1] - places[i]
        # A short row is copied with what follows it, so that no branch depends on its length.
        if length <= 32 and source + 32 <= len(values) and target + 32 <= places[stop]:
            copy(new_columns, target, columns, source, 32)
            copy(new_values, target, values, source, 32)
        else:
            copy(new_columns, target, columns, source, length)
            copy(new_values, target, values, source, length)


def _shares(ends: np.ndarray, parts: int) -> list[tuple[int, int]]:
    """Stretches of rows with equal shares of the work, whose running sum from 0 is `ends`."""
    cuts = ends.searchsorted([ends.item(-1) * i // parts for i in range(1, parts)]).tolist()
    return list(pairwise([0, *cuts, len(ends) - 1]))


def product(a: Any, b: Any) -> Any:
    """Each row of the result adds up the rows of `b` that a row of `a` names."""
    left, right, (height, width) = _by_rows(a), _by_rows(b), (a.shape[0], b.shape[1])
    pairs, zero = np.zeros(height + 1, np.int64), as_input(dtypes.start("sum", left[2].dtype))
    on_all_cores(_count_pairs, left, right[0], pairs[1:], length=height, cost=1 + a.nnz / height)
    room, work = np.minimum(pairs, width).cumsum(), pairs.cumsum()
    parts = _shares(work, threads_for(work.item(-1) * 2))
    offsets = np.zeros(height + 1, np.int64)

    def job(columns: Any, values: Any, start: int, stop: int) -> int:
        # Three levels of flags: for each column, for each 64 columns, and for each 64 of those.
        flags = tuple(np.zeros(((width >> 18) + 1) << bits, np.uint8) for bits in (18, 12, 6))
        tables = np.zeros(0 if values is None else width, zero.dtype), *flags
        given = left, right, pairs[1:], width, zero, tables, offsets[1:], columns, values
        return _multiply(*given, 0 if values is None else room[start], start, stop)

    if room[-1] > max(ROOMY, 4 * (a.nnz + b.nnz)):  # count first, and stop once there are too many
        for first, last in _shares(room, min(room.item(-1) // ROOMY, height)):
            shares = _shares(work[first : last + 1] - work[first], len(parts))
            each(partial(job, None, None), [(first + i, first + j) for i, j in shares])
            a.check_room(int(offsets[: last + 1].sum()), b)
        room = offsets.cumsum()
    columns = index.ids_below(width, room[-1])
    values = np.empty(room[-1], left[2].dtype)
    ends, size = each(partial(job, columns, values), parts), 0
    for (start, _), end in zip(parts, ends, strict=True):  # close the gaps between the threads
        length = end - room[start]
        for out in (columns, values) if size < room[start] else ():
            out[size : size + length] = out[room[start] : end]
        size += length
    columns, values = index.trimmed(columns, size), index.trimmed(values, size)
    return a.holding_rows(
        offsets.cumsum(), columns, values.astype(a.dtype, copy=False), width, True
    )


def _by_rows(x: Any) -> tuple[np.ndarray, ...]:
    """Offsets, columns and values, as in CSR. Few dtypes are used, since each is compiled for."""
    rows, narrow = x.segments(0), np.int32 if x.shape[1] < 2**31 else np.int64
    wide = np.int64 if x.dtype.kind in "biu" else dtypes.widest(x.dtype)
    entries = (x.segments(1).ids, narrow), (x.values, x.dtype if x.dtype == np.float32 else wide)
    columns, values = (
        np.ascontiguousarray(it if rows.is_sorted else index.take(it, rows.order), dtype)
        for it, dtype in entries
    )
    return tuple(map(as_input, (rows.offsets.astype(np.int64, copy=False), columns, values)))


@compiled
def _count_pairs(a: Any, b_offsets: Any, pairs: Any, start: int, stop: int) -> None:
    offsets, inner, _ = a
    for row in range(start, stop):
        count = 0
        for i in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            k = uint64(inner[i])
            count += b_offsets[k + uint64(1)] - b_offsets[k]
        pairs[row] = count


@compiled
def _multiply(
    a: Any,
    b: Any,
    pairs: Any,
    width: int,
    zero: Any,
    tables: Any,
    counts: Any,
    columns: Any,
    values: Any,
    place: int,
    start: int,
    stop: int,
) -> int:
    """Write rows from `place` on, and return where they end. With no `values`, only count cells."""
    (offsets, inner, weights), (b_offsets, b_columns, b_values) = a, b
    totals, flags, middle, top = tables
    number, last = zero.dtype.type, offsets[stop] - 1
    keys, terms = registers(pairs), registers(zero)
    for row in range(start, stop):
        found, short, crowded = 0, pairs[row] <= SHORT, pairs[row] * 16 >= width
        for i in range(offsets[row], offsets[row + 1]):
            prefetch(b_offsets, inner[uint64(min(i + 2 * AHEAD, last))])
            soon = b_offsets[uint64(inner[uint64(min(i + AHEAD, last))])]
            prefetch(b_columns, soon)
            prefetch(b_values, soon)
            k, weight = uint64(inner[uint64(i)]), number(weights[uint64(i)])
            begin, end = uint64(b_offsets[k]), uint64(b_offsets[k + uint64(1)])
            if short:
                for j in range(begin, end):
                    keys[found] = int64(b_columns[j]) * 32 + found  # no two tie
                    terms[found] = weight * number(b_values[j])
                    found += 1
                continue
            for j in range(begin, end):
                column = uint64(b_columns[j])
                flags[column] = 1
                if values is not None:
                    totals[column] += weight * number(b_values[j])
            if not crowded:
                for j in range(begin, end):
                    middle[uint64(b_columns[j] >> 6)] = top[uint64(b_columns[j] >> 12)] = 1
        if short:
            counts[row] = _write_sorted(keys, terms, found, pairs, zero, columns, values, place)
        else:
            for group in range((width + 63) >> 6 if crowded else 0):
                middle[group] = top[group >> 6] = 1
            counts[row] = _write_flagged(tables, columns, values, place)
        place += counts[row]
    return place


@register_jitable
def _write_sorted(
    keys: Any, terms: Any, n: int, like: Any, zero: Any, columns: Any, values: Any, place: int
) -> int:
    """Sort a few pairs by counting the smaller ones, which takes no branch, and add repeats."""
    ordered, cells, previous, total = registers(like), 0, -1, zero[0]
    for i in range(n):
        smaller = 0
        for j in range(n):
            smaller += keys[j] < keys[i]
        ordered[smaller] = keys[i]
    for i in range(n):
        column = ordered[i] >> 5
        total = (total if column == previous else zero[0]) + terms[ordered[i] & 31]
        cells, previous = cells + (column != previous), column
        if values is not None:
            columns[uint64(place + cells - 1)], values[uint64(place + cells - 1)] = column, total
    return cells


@register_jitable
def _write_flagged(tables: Any, columns: Any, values: Any, place: int) -> int:
    """Move the flagged totals out in order, and leave the tables blank."""
    (totals, flags, middle, top), cells = tables, 0
    for first in range(0, len(top), 64):
        blocks = nonzero_bits(top, first)
        while blocks:
            block, blocks = _next_flag(top, first, blocks)
            groups = nonzero_bits(middle, block * 64)
            while groups:
                group, groups = _next_flag(middle, block * 64, groups)
                bits = nonzero_bits(flags, group * 64)
                while bits:
                    column, bits = _next_flag(flags, group * 64, bits)
                    if values is not None:
                        at = uint64(place + cells)
                        columns[at], values[at] = column, totals[uint64(column)]
                        totals[uint64(column)] = 0
                    cells += 1
    return cells


@register_jitable
def _next_flag(flags: Any, first: int, bits: Any) -> tuple[int, Any]:
    """Clear the lowest of the flags that `bits` stand for. Returns its place, and the rest."""
    at = first + int64(_lowest_bit(bits))
    flags[uint64(at)] = 0
    return at, bits & (bits - uint64(1))
