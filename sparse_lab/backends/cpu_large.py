"""The CPU's primitives for large arrays: which kernel runs, and how the cores share the work."""

import functools
import itertools
from typing import Any

import numpy as np

from . import cpu_index_kernels as index_kernels
from . import cpu_kernels, dtypes
from .cpu_jit import MOST_REGISTERS, as_input
from .cpu_pool import in_parts, threads_for

CACHE_BYTES = 1 << 20
"""About what one core keeps close. A result within this is cheap to update at random."""


def reduce_rows(
    kind: str, table: np.ndarray, rows: Any, weights: Any, ids: np.ndarray, n: int, dtype: np.dtype
) -> np.ndarray:
    width, half = table.shape[1], dtype == np.float16  # Numba has no float16
    wide = dtypes.widest(dtype) if kind in ("sum", "prod") or half else dtype
    identity = np.array([dtypes.identity(kind, dtype)], wide)
    entries = tuple(map(as_input, (table, rows, weights, ids)))
    if width < 8 or (rows is None and n * width * wide.itemsize <= CACHE_BYTES):
        out = _scattered(kind, entries, n, width, identity)
    else:
        out = np.empty(n * width, wide if half else dtype)
        _in_order(kind, entries, out, width, identity)
    return out.astype(dtype, copy=False)


def _scattered(kind: str, entries: Any, n: int, width: int, identity: np.ndarray) -> np.ndarray:
    """Each thread reduces a stretch of the entries into a result of its own."""
    ids = entries[-1]
    step = len(ids) // 64 + 1
    in_runs = width == 1 and np.count_nonzero(ids[:-1:step] == ids[1::step]) > 48
    kernel = cpu_kernels.scatter_runs(kind) if in_runs else cpu_kernels.scatter(kind, width == 1)

    def job(start: int, stop: int) -> np.ndarray:
        out = np.full(n * width, identity[0])
        kernel(*entries, out, width, start, stop)
        return out

    first, *others = in_parts(job, len(ids), _threads_with_own_result(len(ids), n, width))
    for other in others:
        dtypes.UFUNCS[kind](first, other, out=first)
    return first


def _threads_with_own_result(entries: int, n: int, width: int = 1) -> int:
    """With more results than entries, merging would cost more than the threads save."""
    return min(threads_for(entries * width), entries // n + 1)


def _in_order(kind: str, entries: Any, out: np.ndarray, width: int, identity: np.ndarray) -> None:
    """Wide rows are read in the order of their ids, so each row of the result is written once."""
    table, rows, weights, ids = entries
    if not is_sorted(ids):
        order = argsort(ids)
        rows = order if rows is None else take(rows, order)
        weights = None if weights is None else take(weights, order)
        rows, weights, ids = map(as_input, (rows, weights, take(ids, order)))
    kernel = cpu_kernels.sorted_rows(kind, min(MOST_REGISTERS, 1 << width.bit_length() - 1))

    def job(start: int, stop: int) -> None:
        # A thread takes whole segments: from that of its first entry up to the next thread's.
        low, high = int(ids[start]) if start else 0, int(ids[stop]) if stop < len(ids) else None
        out[low * width : high and high * width] = identity[0]
        start, stop = (np.searchsorted(ids, ids[i]) if i < len(ids) else i for i in (start, stop))
        kernel(table, rows, weights, ids, out, identity, width, start, stop)

    in_parts(job, len(ids), min(threads_for(len(ids) * width), len(ids)))


def _run(kernel: Any, *args: Any, length: int) -> list[Any]:
    return in_parts(functools.partial(kernel, *args), length, threads_for(length))


def count(ids: np.ndarray, n: int) -> np.ndarray:
    return functools.reduce(np.add, _counts(as_input(ids), n))


def _counts(ids: np.ndarray, n: int) -> list[np.ndarray]:
    def job(start: int, stop: int) -> np.ndarray:
        out = np.zeros(n, np.int64)
        index_kernels.count(ids, out, start, stop)
        return out

    return in_parts(job, len(ids), _threads_with_own_result(len(ids), n))


def spread(
    formula: str, values: np.ndarray, results: np.ndarray, ids: np.ndarray, out: Any
) -> None:
    width = values.shape[1]
    inputs = map(as_input, (values, results, ids))
    _run(cpu_kernels.spread(formula, width == 1), *inputs, out.reshape(-1), width, length=len(ids))


def exp_in_place(x: np.ndarray) -> None:
    _run(lambda start, stop: np.exp(x[start:stop], out=x[start:stop]), length=len(x))


def bounds(ids: np.ndarray) -> tuple[int, int]:
    lows, highs = zip(*_run(index_kernels.bounds, as_input(ids), length=ids.size), strict=True)
    return min(lows), max(highs)


def is_sorted(ids: np.ndarray) -> bool:
    return all(_run(index_kernels.is_sorted, as_input(ids), length=len(ids)))


def ravel(indices: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    out = np.empty(len(indices), np.int64)
    _run(index_kernels.ravel, as_input(indices), strides, out, length=len(out))
    return out


def take(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    out = np.empty(ids.shape + table.shape[1:], table.dtype)
    kernel = index_kernels.take(out.size // ids.size)
    _run(kernel, as_input(table), as_input(ids), out.reshape(-1), length=ids.size)
    return out


def argsort(keys: np.ndarray) -> np.ndarray:
    """The stable order of a vector of integers."""
    low, high = bounds(keys)
    span, bits = high - low + 1, len(keys).bit_length()
    if span <= min(len(keys), CACHE_BYTES // 8):
        return _counting_sort(as_input(keys - low if low else keys), span)
    if span.bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    # With its position in the low bits, no two keys tie, and NumPy's fastest sort will do.
    packed = np.subtract(keys, low, dtype=np.int64)
    packed <<= bits
    packed |= np.arange(len(keys))
    parts = threads_for(len(keys))
    if parts > 1:
        packed.partition([len(keys) * part // parts for part in range(1, parts)])
    in_parts(lambda start, stop: packed[start:stop].sort(), len(keys), parts)
    packed &= (1 << bits) - 1
    return packed


def _counting_sort(ids: np.ndarray, n: int) -> np.ndarray:
    counts = np.stack(_counts(ids, n), axis=1)
    firsts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)  # by id, then by thread
    order, parts = np.empty(len(ids), np.int64), counts.shape[1]
    places = {len(ids) * part // parts: firsts[:, part].copy() for part in range(parts)}
    in_parts(lambda a, b: index_kernels.deal(ids, places[a], order, a, b), len(ids), parts)
    return order


def label(keys: np.ndarray) -> tuple[np.ndarray, int]:
    """`Backend.label` for integers."""
    low, high = bounds(keys)
    if high - low < len(keys):
        return (keys - low if low else keys), high - low + 1
    labels = np.empty(len(keys), np.int64)
    for bits in itertools.count(12, 2):  # a table that is too small is found out early
        table, taken = np.empty(1 << bits, keys.dtype), np.zeros(1 << bits, bool)
        if index_kernels.label(as_input(keys), bits, table, taken, labels) == len(keys):
            break
    return labels, 1 << bits


def nonzero(mask: np.ndarray) -> np.ndarray:
    mask = as_input(mask)
    counts = dict(_run(lambda a, b: (a, np.count_nonzero(mask[a:b])), length=len(mask)))
    out = np.empty(sum(counts.values()), np.int64)
    pieces = dict(zip(counts, np.split(out, np.cumsum(list(counts.values()))), strict=False))
    _run(lambda start, _: index_kernels.nonzero(mask, pieces[start], start), length=len(mask))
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
        return start, index_kernels.merge(keys[0][i], keys[1][j], places[0][i], places[1][j])

    sizes = dict(_run(count, length=a.nnz))
    firsts = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    indices = np.empty((sum(sizes.values()), a.ndim), np.int64)
    values = np.zeros(len(indices), a.dtype)

    def write(start: int, stop: int) -> None:
        out = indices[firsts[start] :].reshape(-1), values[firsts[start] :]
        for x, own, part in zip((a, b), places, stretches(start, stop), strict=True):
            entries = as_input(x.indices[part]), as_input(x.values[part]), own[part]
            index_kernels.add_at(a.ndim)(*entries, *out)

    _run(write, length=a.nnz)
    return indices, values
