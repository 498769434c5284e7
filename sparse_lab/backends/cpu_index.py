"""Sorting, counting and moving large arrays of ids and coordinates on the CPU."""

import functools
import itertools
from typing import Any

import numpy as np

from . import cpu_index_kernels as kernels
from .cpu_jit import as_input
from .cpu_pool import CACHE_BYTES, in_parts, on_all_cores, threads_for, threads_with_own_result

_NAN_BITS = 0x7F800001  # just past infinity's


def count(ids: np.ndarray, n: int) -> np.ndarray:
    return functools.reduce(np.add, _counts(as_input(ids), n))


def _counts(ids: np.ndarray, n: int) -> list[np.ndarray]:
    def job(start: int, stop: int) -> np.ndarray:
        out = np.zeros(n, np.int64)
        kernels.count(ids, out, start, stop)
        return out

    return in_parts(job, len(ids), threads_with_own_result(len(ids), n))


def bounds(ids: np.ndarray) -> tuple[int, int]:
    lows, highs = zip(*on_all_cores(kernels.bounds, as_input(ids), length=ids.size), strict=True)
    return min(lows), max(highs)


def is_sorted(ids: np.ndarray) -> bool:
    return all(on_all_cores(kernels.is_sorted, as_input(ids), length=len(ids)))


def ravel(indices: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    out = np.empty(len(indices), np.int64)
    on_all_cores(kernels.ravel, as_input(indices), strides, out, length=len(out))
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
        return _counting_sort(as_input(keys - low if low else keys), span)
    if span.bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    return _packed_sort(np.subtract(keys, low, dtype=np.int64), bits)


def argsort_floats(keys: np.ndarray) -> np.ndarray:
    """The stable order of float32 along the last axis, with NaN last."""
    sizes = np.abs(keys).view(np.int32)  # positive floats sort as their bits do
    integers = np.where(keys < 0, -sizes, np.minimum(sizes, _NAN_BITS)).astype(np.int64)
    return _packed_sort(integers, keys.shape[-1].bit_length())


def _packed_sort(keys: np.ndarray, bits: int) -> np.ndarray:
    """With its position in the low bits, no two keys tie, and NumPy's fastest sort will do."""
    keys <<= bits
    keys |= np.arange(keys.shape[-1])
    parts = min(threads_for(keys.size), len(keys))
    if keys.ndim == 1 and parts > 1:
        keys.partition([len(keys) * part // parts for part in range(1, parts)])
    in_parts(lambda start, stop: keys[start:stop].sort(), len(keys), parts)
    keys &= (1 << bits) - 1
    return keys


def _counting_sort(ids: np.ndarray, n: int) -> np.ndarray:
    counts = np.stack(_counts(ids, n), axis=1)
    firsts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)  # by id, then by thread
    order, parts = np.empty(len(ids), np.int64), counts.shape[1]
    places = {len(ids) * part // parts: firsts[:, part].copy() for part in range(parts)}
    in_parts(lambda a, b: kernels.deal(ids, places[a], order, a, b), len(ids), parts)
    return order


def label(keys: np.ndarray) -> tuple[np.ndarray, int]:
    """`Backend.label` for integers."""
    low, high = bounds(keys)
    if high - low < len(keys):
        return (keys - low if low else keys), high - low + 1
    labels = np.empty(len(keys), np.int64)
    for bits in itertools.count(12, 2):  # a table that is too small is found out early
        table, taken = np.empty(1 << bits, keys.dtype), np.zeros(1 << bits, bool)
        if kernels.label(as_input(keys), bits, table, taken, labels) == len(keys):
            break
    return labels, 1 << bits


def nonzero(mask: np.ndarray) -> np.ndarray:
    mask = as_input(mask)
    counts = dict(on_all_cores(lambda a, b: (a, np.count_nonzero(mask[a:b])), length=len(mask)))
    out = np.empty(sum(counts.values()), np.int64)
    pieces = dict(zip(counts, np.split(out, np.cumsum(list(counts.values()))), strict=False))
    on_all_cores(lambda start, _: kernels.nonzero(mask, pieces[start], start), length=len(mask))
    return out


def add(a: Any, b: Any, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The indices and values of the sum of two coalesced tensors, by merging and with no sort."""
    keys = [as_input(ravel(x.indices, strides)) for x in (a, b)]
    places = [np.empty(len(k), np.int64) for k in keys]

    def stretches(start: int, stop: int) -> tuple[slice, slice]:
        """Some entries of `a`, and those of `b` that lie among them."""
        cuts = [
            i and (np.searchsorted(keys[1], keys[0][i]) if i < a.nnz else b.nnz)
            for i in (start, stop)
        ]
        return slice(start, stop), slice(*cuts)

    def count(start: int, stop: int) -> tuple[int, int]:
        i, j = stretches(start, stop)
        return start, kernels.merge(keys[0][i], keys[1][j], places[0][i], places[1][j])

    sizes = dict(on_all_cores(count, length=a.nnz))
    firsts = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    indices = np.empty((sum(sizes.values()), a.ndim), np.int64)
    values = np.zeros(len(indices), a.dtype)

    def write(start: int, stop: int) -> None:
        out = indices[firsts[start] :].reshape(-1), values[firsts[start] :]
        for x, own, part in zip((a, b), places, stretches(start, stop), strict=True):
            entries = as_input(x.indices[part]), as_input(x.values[part]), own[part]
            kernels.add_at(a.ndim)(*entries, *out)

    on_all_cores(write, length=a.nnz)
    return indices, values
