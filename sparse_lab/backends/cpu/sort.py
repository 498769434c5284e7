"""Sorting large arrays on the CPU, and finding that they need none."""

import bisect
import functools
from itertools import pairwise
from typing import Any

import numpy as np
from numba import uint64

from .entries import row_at
from .index import bounds, counts_by_thread, expand, ids_below, take
from .jit import as_input, as_words, compiled, read_ahead
from .pool import CACHE_BYTES, SCAN, each, on_all_cores, rows_apart, stretches, threads_for


def argsort(keys: np.ndarray) -> np.ndarray:
    """The stable order of a vector of integers."""
    low, high = bounds(keys)
    span, bits = high - low + 1, len(keys).bit_length()
    if span <= min(len(keys), CACHE_BYTES // 8):
        return _counting_sort(keys - low if low else keys, span, None)[1]
    if span.bit_length() + bits <= 63:
        return _positions(packed(keys, bits, low), bits)
    return _by_halves(keys.astype(np.int64, copy=False))


def argsort_floats(keys: np.ndarray) -> np.ndarray:
    """The stable order along the last axis, with NaN last."""
    integer = np.dtype(f"i{keys.itemsize}")
    sizes = np.abs(keys).view(integer)  # positive floats sort as their bits do
    np.minimum(sizes, np.array(np.inf, keys.dtype).view(integer) + 1, out=sizes)  # NaNs are equal
    sizes *= 1 - 2 * (keys < 0).view(np.int8)
    return _by_halves(sizes) if keys.itemsize == 8 else _short_order(sizes.astype(np.int64))


def _by_halves(keys: np.ndarray) -> np.ndarray:
    """The stable order of keys too long to pack: by their low half, and then by their high."""
    if keys.shape[-1] >= 2**31:
        return np.argsort(keys, kind="stable")
    order = _short_order(keys & 0xFFFFFFFF)
    return np.take_along_axis(order, _short_order(np.take_along_axis(keys, order, -1) >> 32), -1)


def _short_order(keys: np.ndarray) -> np.ndarray:
    """The stable order of 32-bit keys in an int64 array, which it uses up."""
    bits = keys.shape[-1].bit_length()
    keys <<= bits
    keys |= np.arange(keys.shape[-1])
    return _positions(keys, bits)


def packed(keys: np.ndarray, bits: int, low: int = 0) -> np.ndarray:
    """`keys - low`, each with its position in the low `bits`.

    No two of these tie, so NumPy's fastest sort, which is not stable, will do.
    """
    out = np.empty(len(keys), np.int64)
    on_all_cores(_pack, as_input(keys), low, bits, out, length=len(out))
    return out


def _positions(keys: np.ndarray, bits: int) -> np.ndarray:
    sort(keys)
    keys &= (1 << bits) - 1
    return keys


def sort(keys: np.ndarray) -> None:
    """Sort along the last axis, in place."""

    def halve(part: np.ndarray) -> list[np.ndarray]:
        part.partition(len(part) // 2)
        return [part[: len(part) // 2], part[len(part) // 2 :]]

    threads = min(threads_for(keys.size), len(keys))
    parts = [keys] if keys.ndim == 1 else np.array_split(keys, threads)
    while 2 * len(parts) <= threads:  # NumPy's partition is vectorised only for a single cut
        parts = sum(each(halve, zip(parts)), [])
    each(np.ndarray.sort, zip(parts))


def by_segment(segments: Any, *vectors: np.ndarray) -> list[np.ndarray]:
    """Each `x[segments.order]`. Unless that order is kept, entries go straight to their places."""
    n, plain = segments.num_segments, all(x.ndim == 1 and x.dtype.kind in "biuf" for x in vectors)
    if not plain or segments.lasting or n > min(segments.size, CACHE_BYTES // 8):
        return [take(x, segments.order) for x in vectors]
    counts, *dealt = _counting_sort(segments.ids, n, *vectors)
    segments.keep("counts", lambda: counts)
    return dealt


def sort_by_segment(body: Any, values: np.ndarray, segments: Any) -> tuple[Any, Any]:
    if values.ndim > 1 or segments.num_segments > segments.size or segments.is_sorted:
        return body(values, segments)
    return by_segment(segments, values)[0], expand(segments.offsets, segments.size)


def _counting_sort(ids: np.ndarray, n: int, *vectors: Any) -> list[Any]:
    """How often each id occurs, and the vectors in their order. None stands for the positions."""
    counts = np.stack(counts_by_thread(ids := as_input(ids), n), axis=1, dtype=np.int64)[:n]
    firsts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)  # by id, then by thread
    places = rows_apart(counts.shape[1], n, firsts.dtype)
    results = [functools.reduce(np.add, counts.T)]
    for x in vectors:
        results.append(out := np.empty(len(ids), np.int64 if x is None else x.dtype))
        places[:, :n] = firsts.T
        given = ids, None if x is None else as_input(as_words(x)), as_words(out)
        parts = zip(places, stretches(len(ids), len(places)), strict=True)
        each(_deal, [(*given, own, *part) for own, part in parts])
    return results


def begins_sorted(ids: np.ndarray) -> bool:
    return _is_sorted(as_input(ids), False, 0, min(len(ids), 256))


def is_sorted(ids: np.ndarray, strictly: bool = False) -> bool:
    given = as_input(ids), strictly
    return begins_sorted(ids) and all(on_all_cores(_is_sorted, *given, length=len(ids), cost=SCAN))


def rises_within(ids: np.ndarray, offsets: np.ndarray) -> bool:
    n, given = len(offsets) - 1, (as_input(ids), as_input(offsets))
    return not any(on_all_cores(_falls_within, *given, length=n, cost=1 + len(ids) / n * SCAN))


@compiled
def _falls_within(ids: Any, offsets: Any, start: int, stop: int) -> int:
    """All falls, counted in one vectorised pass, less those where a line starts."""
    falls, end = 0, offsets[stop]
    for i in range(uint64(offsets[start] + 1), uint64(end)):
        falls += ids[i] <= ids[i - uint64(1)]
    for line in range(start + 1, stop):
        first = offsets[line]
        if offsets[line - 1] < first and first < end:
            falls -= ids[first] <= ids[first - 1]
    return falls


def learn_offsets(segments: Any) -> bool:
    """Whether the ids are sorted and in range. If so, the segments now have their offsets."""
    ids, n = segments.unchecked, segments.num_segments
    if ids.item(0) < 0 or ids.item(-1) >= n or not begins_sorted(ids):
        return False
    offsets = np.zeros(n + 1, np.int64)
    parts = whole_runs(ids, threads_for(len(ids) // 2))
    if not all(each(_mark_ends, [(as_input(ids), offsets, *part) for part in parts])):
        return False
    _carry_on(offsets)
    segments.found(True)
    segments.keep("is_sorted", lambda: True)
    segments.keep("offsets", lambda: offsets)
    return True


def count(segments: Any) -> np.ndarray:
    """`Primitives.count`. Counting a run of one id would wait for each update in turn."""
    if segments.size >= 4 * segments.num_segments and learn_offsets(segments):
        return np.diff(segments.offsets)
    own = counts_by_thread(as_input(segments.unchecked), segments.num_segments)
    counts = functools.reduce(np.add, own)
    segments.found(counts[-1] == 0)
    return counts[:-1].astype(np.int64)


def searchsorted(boundaries: np.ndarray, x: np.ndarray, firsts: Any = (0,)) -> np.ndarray:
    """The counts start from `firsts`, which repeat along the flattened `x`."""
    out, block = np.empty(x.shape, np.int64), np.tile(firsts, 256 // len(firsts) + 1)
    given = as_input(boundaries), as_input(x), block, out.reshape(-1)
    on_all_cores(_search, *given, length=-(-x.size // len(block)), cost=len(block))
    return out


@compiled
def _search(boundaries: Any, x: Any, firsts: Any, out: Any, start: int, stop: int) -> None:
    """A binary search with no branch to mispredict, for a block of values in step."""
    for block in range(start, stop):
        left, size = block * len(firsts), len(boundaries) + 1
        values, found = x[left : left + len(firsts)], out[left : left + len(firsts)]
        found[:] = 0
        if size <= 32:  # so few are sooner counted, eight values at a time
            for boundary in boundaries:
                for i in range(len(found)):
                    found[i] += not values[i] < boundary
            size = 1
        while size > 1:
            half = size // 2
            for i in range(len(found)):
                found[i] += half * (not values[i] < boundaries[uint64(found[i] + half - 1)])
            size -= half
        for i in range(len(found)):
            found[i] += firsts[i]


def bucketize(body: Any, x: np.ndarray, boundaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not x.size or np.isnan(x.min()):
        return body(x, boundaries)
    ids = searchsorted(boundaries, x, np.arange(x.shape[-1]) * (len(boundaries) + 1))
    return np.arange(x.size, dtype=ids_below(x.size, 0).dtype), ids.reshape(-1)


def whole_runs(keys: np.ndarray, parts: int, bits: int = 0) -> list[tuple[int, int]]:
    """Stretches of sorted keys that keep together those which differ only in their low `bits`."""
    if parts == 1:
        return [(0, len(keys))]
    starts = (keys.item(start) >> bits << bits for start, _ in stretches(len(keys), parts)[1:])
    return list(pairwise([0, *(bisect.bisect_left(keys, key) for key in starts), len(keys)]))


@compiled
def _pack(keys: Any, low: int, bits: int, out: Any, start: int, stop: int) -> None:
    for i in range(start, stop):
        read_ahead(keys, i)
        out[uint64(i)] = (keys[uint64(i)] - low) << bits | i


@compiled
def _deal(ids: Any, values: Any, out: Any, next_place: Any, start: int, stop: int) -> None:
    """The second half of a counting sort: each entry takes the next free place of its id."""
    for i in range(start, stop):
        id_ = uint64(ids[uint64(i)])
        out[uint64(next_place[id_])] = row_at(values, i)
        next_place[id_] += 1


@compiled
def _is_sorted(ids: Any, strictly: bool, start: int, stop: int) -> bool:
    for block in range(max(start, 1), stop, 4096):  # vectorised within a block, and leaves early
        falls = False
        for i in range(uint64(block), uint64(min(block + 4096, stop))):
            before = ids[i - uint64(1)]
            falls |= (ids[i] < before) | (strictly & (ids[i] == before))
        if falls:
            return False
    return True


@compiled
def _mark_ends(ids: Any, offsets: Any, start: int, stop: int) -> bool:
    """Note where each id last occurs, with no branch. It gives up at ids that are not sorted."""
    for block in range(start, stop, 2048):
        end = min(block + 2048, stop)
        in_range = ids[block] >= 0 and ids[end - 1] < len(offsets) - 1
        if not (in_range and _is_sorted(ids, False, block, end)):
            return False
        if ids[block] == ids[end - 1]:
            block = end - 1
        for i in range(uint64(block), uint64(end)):
            offsets[uint64(ids[i] + 1)] = i + uint64(1)
    return start <= stop


@compiled
def _carry_on(offsets: Any) -> None:
    """An empty segment ends where the one before it does."""
    end = 0
    for i in range(uint64(len(offsets))):
        offsets[i] = end = max(end, offsets[i])
