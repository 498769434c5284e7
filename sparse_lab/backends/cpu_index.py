"""Sorting, counting and moving large arrays of ids and coordinates on the CPU."""

import bisect
import functools
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import cpu_index_kernels as kernels
from .base import require_in_range
from .cpu_jit import as_input
from .cpu_pool import (
    CACHE_BYTES,
    each,
    in_parts,
    on_all_cores,
    rows_apart,
    stretches,
    threads_for,
    threads_with_own_result,
)

_NAN_BITS = 0x7F800001  # just past infinity's
_SCAN = 1 / 4  # what a vectorised pass costs, where a scatter costs 1


def count(ids: np.ndarray, n: int) -> np.ndarray:
    return functools.reduce(np.add, _counts(as_input(ids), n, 0)).astype(np.int64)


def _counts(ids: np.ndarray, n: int, bits: int) -> list[np.ndarray]:
    """For each thread's stretch of `ids`, how many are in each block of 2**bits."""
    blocks = -(-n >> bits)

    def job(start: int, stop: int) -> np.ndarray:
        out = np.zeros(blocks, np.uint32 if len(ids) < 2**32 else np.int64)
        require_in_range(kernels.count(bits)(ids, n, out, start, stop))
        return out

    return in_parts(job, len(ids), threads_with_own_result(len(ids), blocks))


def first_places(ids: np.ndarray, n: int, bits: int) -> tuple[Any, list[Any]]:
    """The first half of a counting sort by blocks of 2**bits ids.

    It returns the offsets of the blocks, and for each thread its first place in each block and
    the start and stop of its stretch.
    """
    counts = np.stack(_counts(ids, n, bits), axis=1, dtype=np.int64)
    firsts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)  # by block, then thread
    places = rows_apart(counts.shape[1], len(counts), np.dtype(np.int64))
    places[:, : len(counts)] = firsts.T
    parts = zip(places, stretches(len(ids), len(places)), strict=True)
    return np.append(firsts[:, 0], len(ids)), [(own, *stretch) for own, stretch in parts]


def bounds(ids: np.ndarray) -> tuple[int, int]:
    parts = on_all_cores(kernels.bounds, as_input(ids), length=ids.size, cost=_SCAN)
    return min(low for low, _ in parts), max(high for _, high in parts)


def begins_sorted(ids: np.ndarray) -> bool:
    return kernels.is_sorted(ids, 0, min(len(ids), 256))


def is_sorted(ids: np.ndarray) -> bool:
    return begins_sorted(ids) and all(
        on_all_cores(kernels.is_sorted, ids, length=len(ids), cost=_SCAN)
    )


def whole_runs(keys: np.ndarray, parts: int, bits: int = 0) -> list[tuple[int, int]]:
    """Stretches of sorted keys that keep together those which differ only in their low `bits`."""
    if parts == 1:
        return [(0, len(keys))]
    starts = (keys[start] >> bits << bits for start, _ in stretches(len(keys), parts)[1:])
    return list(pairwise([0, *(bisect.bisect_left(keys, key) for key in starts), len(keys)]))


def ravel(indices: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    out = np.empty(len(indices), np.int64)
    on_all_cores(kernels.ravel, as_input(indices), strides, out, length=len(out))
    return out


def unravel(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    out = np.empty((len(flat), len(shape)), np.int64)
    on_all_cores(kernels.unravel, as_input(flat), shape, out.reshape(-1), length=len(flat))
    return out


def take(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    out = np.empty(ids.shape + table.shape[1:], table.dtype)
    kernel = kernels.take(out.size // ids.size)
    on_all_cores(kernel, as_input(table), as_input(ids), out.reshape(-1), length=ids.size)
    return out


def argsort(keys: np.ndarray) -> np.ndarray:
    """The stable order of a vector of integers."""
    low, high = bounds(keys)
    span, bits = high - low + 1, len(keys).bit_length()
    if span <= min(len(keys), CACHE_BYTES // 8):
        ids, order = as_input(keys - low if low else keys), np.empty(len(keys), np.int64)
        each(functools.partial(kernels.deal, ids, order), first_places(ids, span, 0)[1])
        return order
    if span.bit_length() + bits <= 63:
        return _packed_order(np.subtract(keys, low, dtype=np.int64), bits)
    order = argsort(keys & 0xFFFFFFFF)  # too wide to pack, so by the low half and then the high
    return take(order, argsort(take(keys, order) >> 32))


def argsort_floats(keys: np.ndarray) -> np.ndarray:
    """The stable order of float32 along the last axis, with NaN last."""
    sizes = np.abs(keys).view(np.int32)  # positive floats sort as their bits do
    integers = np.where(keys < 0, -sizes, np.minimum(sizes, _NAN_BITS)).astype(np.int64)
    return _packed_order(integers, keys.shape[-1].bit_length())


def _packed_order(keys: np.ndarray, bits: int) -> np.ndarray:
    """With its position in the low bits, no two keys tie, and NumPy's fastest sort will do."""
    keys <<= bits
    keys |= np.arange(keys.shape[-1])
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


def nonzero(mask: np.ndarray) -> np.ndarray:
    mask, parts = (
        as_input(np.ascontiguousarray(mask)),
        stretches(len(mask), threads_for(len(mask) // 4)),
    )
    ends = list(accumulate(each(lambda start, stop: np.count_nonzero(mask[start:stop]), parts)))
    out = np.empty(ends[-1], np.int64)
    pieces = zip(parts, np.split(out, ends[:-1]), strict=True)
    each(kernels.nonzero, [(mask, piece, *part) for part, piece in pieces])
    return out
