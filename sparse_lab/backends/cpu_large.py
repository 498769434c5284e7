"""The CPU's primitives for large arrays: which kernel runs, and how the cores share the work."""

import functools
from typing import Any

import numpy as np

from . import cpu_index_kernels as index_kernels
from . import cpu_kernels, dtypes
from .cpu_jit import as_input
from .cpu_pool import in_parts, threads_for

CACHE_BYTES = 1 << 20
"""About what one core keeps close. A result within this is cheap to update at random."""


def reduce_rows(
    kind: str, table: np.ndarray, rows: Any, weights: Any, ids: np.ndarray, n: int, dtype: np.dtype
) -> np.ndarray:
    width, narrow = table.shape[1], table.shape[1] < 8
    stored = np.dtype(np.float32) if dtype == np.float16 else dtype  # Numba has no float16
    wide = dtypes.widest(dtype) if kind in ("sum", "prod") else stored
    identities = np.full(width, dtypes.identity(kind, dtype), wide)
    table, rows, weights, ids = map(as_input, (table, rows, weights, ids))
    if narrow or (rows is None and n * identities.nbytes <= CACHE_BYTES):
        out = _scattered(kind, table, rows, weights, ids, n, identities)
    else:
        out = _in_order(
            kind, table, rows, weights, ids, n, identities, wide if stored != dtype else dtype
        )
    return out.astype(dtype, copy=False)


def _scattered(
    kind: str, table: Any, rows: Any, weights: Any, ids: Any, n: int, identities: Any
) -> Any:
    """Each thread reduces a stretch of the entries into a result of its own."""
    width = len(identities)
    kernel = cpu_kernels.scatter(kind, width == 1)

    def job(start: int, stop: int) -> np.ndarray:
        out = np.full(n * width, identities[0])
        kernel(table, rows, weights, ids, out, width, start, stop)
        return out

    # More results than entries would cost more to merge than the threads save.
    first, *others = in_parts(job, len(ids), min(threads_for(len(ids) * width), len(ids) // n + 1))
    for other in others:
        dtypes.UFUNCS[kind](first, other, out=first)
    return first


def _in_order(
    kind: str, table: Any, rows: Any, weights: Any, ids: Any, n: int, identities: Any, dtype: Any
) -> Any:
    """Wide rows are read in the order of their ids, so each row of the result is written once."""
    if not is_sorted(ids):
        order = argsort(ids)
        rows = order if rows is None else take(rows, order)
        weights = None if weights is None else take(weights, order)
        rows, weights, ids = map(as_input, (rows, weights, take(ids, order)))
    width, kernel = len(identities), cpu_kernels.sorted_rows(kind)
    out = np.empty(n * width, dtype)

    def job(start: int, stop: int) -> None:
        # Each thread takes whole segments.
        first, last = ids[start] if start else 0, ids[stop] if stop < len(ids) else n
        out[int(first) * width : int(last) * width] = identities[0]
        start = np.searchsorted(ids, ids[start])
        stop = np.searchsorted(ids, ids[stop]) if stop < len(ids) else stop
        kernel(table, rows, weights, ids, out, identities, start, stop)

    in_parts(job, len(ids), min(threads_for(len(ids) * width), len(ids)))
    return out


def _run(kernel: Any, *args: Any, length: int) -> list[Any]:
    return in_parts(functools.partial(kernel, *args), length, threads_for(length))


def count(ids: np.ndarray, n: int) -> np.ndarray:
    return functools.reduce(np.add, _counts(as_input(ids), n))


def _counts(ids: np.ndarray, n: int) -> list[np.ndarray]:
    def job(start: int, stop: int) -> np.ndarray:
        out = np.zeros(n, np.int64)
        index_kernels.count(ids, out, start, stop)
        return out

    return in_parts(job, len(ids), min(threads_for(len(ids)), len(ids) // n + 1))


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
    return index_kernels.is_sorted(as_input(ids), 0, len(ids))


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
    packed.sort()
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
    labels, bits = np.empty(len(keys), np.int64), 12
    while index_kernels.label(as_input(keys), bits, labels) < len(keys):
        bits += 2
    return labels, 1 << bits
