"""Large reductions on the CPU: which kernel runs, and how the cores share the work."""

from typing import Any

import numpy as np

from . import cpu_kernels, dtypes
from .cpu_index import argsort, is_sorted, take
from .cpu_jit import MOST_REGISTERS, as_input
from .cpu_pool import CACHE_BYTES, in_parts, on_all_cores, threads_for, threads_with_own_result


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

    first, *others = in_parts(job, len(ids), threads_with_own_result(len(ids), n, width))
    for other in others:
        dtypes.UFUNCS[kind](first, other, out=first)
    return first


def _in_order(kind: str, entries: Any, out: np.ndarray, width: int, identity: np.ndarray) -> None:
    """Wide rows are read in the order of their ids, so each row of the result is written once."""
    table, rows, weights, ids = entries
    if not is_sorted(ids):
        order = argsort(ids)
        rows = order if rows is None else take(rows, order)
        weights = None if weights is None else take(weights, order)
        rows, weights, ids = map(as_input, (rows, weights, take(ids, order)))
    kernel = cpu_kernels.sorted_rows(kind, min(MOST_REGISTERS, 1 << width.bit_length() - 1))

    out[: int(ids[0]) * width] = identity[0]

    def job(start: int, stop: int) -> None:
        # A thread takes whole segments: from that of its first entry up to the next thread's.
        start, stop = (np.searchsorted(ids, ids[i]) if i < len(ids) else i for i in (start, stop))
        kernel(table, rows, weights, ids, out, identity, width, start, stop)

    in_parts(job, len(ids), min(threads_for(len(ids) * width), len(ids)))


def spread(
    formula: str, values: np.ndarray, results: np.ndarray, ids: np.ndarray, out: Any
) -> None:
    width = values.shape[1]
    inputs = map(as_input, (values, results, ids))
    on_all_cores(
        cpu_kernels.spread(formula, width == 1), *inputs, out.reshape(-1), width, length=len(ids)
    )


def exp_in_place(x: np.ndarray) -> None:
    on_all_cores(lambda start, stop: np.exp(x[start:stop], out=x[start:stop]), length=len(x))
