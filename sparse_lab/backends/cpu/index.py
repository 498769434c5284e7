"""Counting, checking and moving by large arrays of ids, on the CPU."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from .entries import row_at
from .jit import as_input, as_words, compiled, nonzero_bits, prefetch, prefetch_row, read_ahead
from .pool import (
    CACHE_BYTES,
    SCAN,
    each,
    in_parts,
    on_all_cores,
    rows_apart,
    stretches,
    threads_for,
    threads_with_own_result,
)


def ids_below(n: int, length: int) -> np.ndarray:
    """Room for ids. Where int32 holds them, there is half as much to read and write."""
    return np.empty(length, np.int32 if n < 2**31 else np.int64)


def trimmed(room: np.ndarray, size: int) -> np.ndarray:
    """The part that was used. A small one is copied, or it would keep the rest alive."""
    return room[:size].copy() if 2 * size < len(room) else room[:size]


def counts_by_thread(ids: np.ndarray, n: int) -> list[np.ndarray]:
    """Each has one more cell, which counts the ids that are out of range."""

    def job(start: int, stop: int) -> np.ndarray:
        out = np.zeros(n + 1, np.uint32 if len(ids) < 2**32 else np.int64)
        _count(ids, out, start, stop)
        return out

    return in_parts(job, len(ids), threads_with_own_result(len(ids), n // 2))


@compiled
def _count(ids: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        read_ahead(ids, i)
        out[min(uint64(ids[i]), uint64(len(out) - 1))] += 1


def bounds(ids: np.ndarray) -> tuple[int, int]:
    parts = on_all_cores(_bounds, as_input(ids), length=ids.size, cost=SCAN)
    return min(low for low, _ in parts), max(high for _, high in parts)


@compiled
def _bounds(ids: Any, start: int, stop: int) -> tuple[int, int]:
    low = high = ids[start]
    for i in range(uint64(start), uint64(stop)):
        low, high = min(low, ids[i]), max(high, ids[i])
    return low, high


def inside(indices: np.ndarray, shape: tuple[int, ...]) -> bool:
    flat, sizes = as_input(np.ascontiguousarray(indices)), tuple(map(np.uint64, shape))
    return all(on_all_cores(_inside, flat, sizes, length=len(indices), cost=len(shape) * SCAN))


@compiled
def _inside(flat: Any, sizes: Any, start: int, stop: int) -> bool:
    fits = True
    for i in range(uint64(start), uint64(stop)):
        for axis, size in enumerate(sizes):  # a tuple, so the compiler knows how many
            fits &= uint64(flat[i * uint64(len(sizes)) + uint64(axis)]) < size
    return fits


def expand(offsets: np.ndarray, size: int, values: np.ndarray | None = None) -> np.ndarray:
    """Each segment's number, or else its value, as often as it has entries."""
    ids = offsets.dtype if len(offsets) < 2**31 else np.int64
    out = np.empty(size, ids if values is None else values.dtype)
    words = None if values is None else as_input(as_words(values))
    cuts = offsets.searchsorted(np.array(stretches(size, threads_for(size)), offsets.dtype)[:, 0])
    parts = pairwise([*cuts.tolist(), len(offsets) - 1])
    each(functools.partial(_expand, as_input(offsets), words, as_words(out)), parts)
    return out


@compiled
def _expand(offsets: Any, values: Any, out: Any, start: int, stop: int) -> None:
    limit = offsets[stop] - 16
    for segment in range(start, stop):
        at, end = int64(offsets[uint64(segment)]), offsets[uint64(segment + 1)]
        word = row_at(values, segment)
        while at < limit:  # 16 at a time, since the next segment overwrites what is too many
            for j in range(16):
                out[uint64(at + j)] = word
            if (at := at + 16) >= end:
                break
        for rest in range(at, end):
            out[uint64(rest)] = word


def ravel(columns: Sequence[np.ndarray], sizes: tuple[int, ...]) -> np.ndarray:
    out, flat = ids_below(math.prod(sizes), len(columns[0])), as_input(columns[0])
    if len(columns) == 1 and flat.flags.c_contiguous:
        return flat
    for column, size in list(zip(columns, sizes, strict=True))[1:] or [(flat, 0)]:
        on_all_cores(_ravel, flat, size, as_input(column), out, length=len(out), cost=SCAN)
        flat = as_input(out)
    return out


@compiled
def _ravel(flat: Any, size: int, column: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[i] = flat[i] * size + column[i]


def unravel(flat: np.ndarray, sizes: tuple[int, ...]) -> list[np.ndarray]:
    columns: list[np.ndarray] = []
    for axis in range(len(sizes) - 1, 0, -1):
        rest, column = (
            ids_below(math.prod(sizes[:axis]), len(flat)),
            ids_below(sizes[axis], len(flat)),
        )
        on_all_cores(_unravel, as_input(flat), sizes[axis], rest, column, length=len(flat))
        flat, columns = rest, [column, *columns]
    return [flat, *columns]


@compiled
def _unravel(flat: Any, size: int, rest: Any, column: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        rest[i], column[i] = uint64(flat[i]) // uint64(size), uint64(flat[i]) % uint64(size)


def take(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return _taken(table, ids)[0]


def gather(body: Any, values: np.ndarray, segments: Any) -> np.ndarray:
    if not (segments.needs_check and segments.size and values.size and values.flags.c_contiguous):
        return body(values, segments)
    rows, valid = _taken(values, segments.unchecked)
    segments.found(valid)
    return rows


def _taken(table: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, bool]:
    """The rows, and whether all ids were in range. The others read the last row."""
    out = np.empty(ids.shape + table.shape[1:], table.dtype)
    words = as_words(out)
    width = len(words) // ids.size
    given = as_input(as_words(table)), as_input(ids), width, words
    loop = _take(width if width <= 8 else 0, table.nbytes > 4 * CACHE_BYTES)
    return out, all(on_all_cores(loop, *given, length=ids.size, cost=1 + width / 8))


@functools.cache
def _take(short: int, far: bool) -> Callable[..., bool]:
    def loop(table: Any, ids: Any, width: Any, out: Any, start: int, stop: int) -> bool:
        width, highest = uint64(short or width), uint64(0)
        last = uint64(len(table)) // width - uint64(1)
        for i in range(start, stop):
            if far:
                soon = uint64(ids[uint64(min(i + (64 if short else 16), stop - 1))]) * width
                prefetch_row(table, soon, short or min(int64(width), 64))
            row = uint64(ids[uint64(i)])
            source, target, highest = min(row, last) * width, uint64(i) * width, max(highest, row)
            for column in range(width):
                out[target + column] = table[source + column]
        return highest <= last

    return compiled(loop, short, far)


def scatter(body: Any, values: np.ndarray, segments: Any, fill: Any) -> np.ndarray:
    """Each thread reads all the ids and writes its own rows, so the last write wins."""
    if values.dtype.kind in "US":  # its width may have to grow
        return body(values, segments, fill)
    out = np.empty((segments.num_segments, *values.shape[1:]), values.dtype)
    ids = segments.unchecked if segments.padded else segments.ids

    def write(start: int, stop: int) -> None:
        out[start:stop] = fill
        _write(values, ids, start, out[start:stop])

    in_parts(write, len(out), min(threads_for(out.size), 4))
    return out


def place(values: np.ndarray, ids: np.ndarray, n: int, fill: Any) -> np.ndarray:
    out = np.empty((n, *values.shape[1:]), values.dtype)

    def blank(start: int, stop: int) -> None:
        out[start:stop] = fill[start:stop] if np.ndim(fill) else fill

    on_all_cores(blank, length=n, cost=values[:1].size * SCAN)
    in_parts(lambda i, j: _write(values[i:j], ids[i:j], 0, out), len(ids), threads_for(values.size))
    return out


def _write(values: np.ndarray, ids: np.ndarray, first: int, out: np.ndarray) -> None:
    """`out[ids - first] = values`, for the ids that fall within `out`."""
    if values.size:
        words = as_input(as_words(values))
        width = len(words) // len(ids)
        spare = rows_apart(1, width, words.dtype)[0, :width]
        _writing(width if width <= 8 else 0)(words, as_input(ids), first, as_words(out), spare)


@functools.cache
def _writing(short: int) -> Callable[..., None]:
    def loop(values: Any, ids: Any, first: int, out: Any, spare: Any) -> None:
        width = uint64(short or len(spare))
        n = uint64(len(out)) // width
        for i in range(len(ids)):
            prefetch(out, min(uint64(ids[uint64(min(i + 48, len(ids) - 1))] - first), n) * width)
            row = uint64(ids[uint64(i)] - first)
            # Other rows go to the spare one: a branch would be mispredicted.
            target, at = out if row < n else spare, row * width if row < n else uint64(0)
            for column in range(width):
                target[at + column] = values[uint64(i) * width + column]

    return compiled(loop, short)


def nonzero(mask: np.ndarray) -> np.ndarray:
    return _nonzero(as_input(np.ascontiguousarray(mask)), None)[0]


def from_dense(body: Any, cells: np.ndarray, ignored: Any) -> tuple[np.ndarray, np.ndarray]:
    if ignored != 0 or cells.dtype.char not in "bBhHiIlLqQfd":
        return body(cells, ignored)
    return _nonzero(as_input(np.ascontiguousarray(cells)), cells.dtype)


def _nonzero(x: np.ndarray, dtype: np.dtype | None) -> tuple[np.ndarray, Any]:
    """The positions that are not 0 and, given their dtype, their values."""
    parts = stretches(x.size, threads_for(x.size // 4))
    *firsts, total = accumulate(each(functools.partial(_count_nonzero, x), parts), initial=0)
    positions = np.empty(total, np.int64)
    values = None if dtype is None else np.empty(total, dtype)
    jobs = [(x, positions, values, first, *part) for first, part in zip(firsts, parts, strict=True)]
    each(_write_nonzero, jobs)
    return positions, values


@compiled
def _count_nonzero(x: Any, start: int, stop: int) -> int:
    found = 0
    for i in range(uint64(start), uint64(stop)):
        found += x[i] != 0
    return found


@compiled
def _write_nonzero(x: Any, positions: Any, values: Any, found: int, start: int, stop: int) -> None:
    for first in range(start, stop, 64):
        prefetch_row(x, uint64(first + 1024), 64)
        word = nonzero_bits(x, first) if first + 64 <= stop else uint64(0)
        for i in range(first, stop if first + 64 > stop else first):
            word |= uint64(x[i] != 0) << uint64(i - first)
        while word:
            i = first + int64(trailing_zeros(word))  # type: ignore[call-arg,operator]
            positions[uint64(found)] = i
            if values is not None:
                values[uint64(found)] = x[uint64(i)]
            found, word = found + 1, word & (word - uint64(1))
