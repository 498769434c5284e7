"""Counting, checking and moving large arrays of ids and coordinates on the CPU."""

from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from . import cpu_index_kernels as kernels
from .cpu_jit import as_input
from .cpu_pool import (
    SCAN,
    each,
    in_parts,
    on_all_cores,
    stretches,
    threads_for,
    threads_with_own_result,
)


def count(ids: np.ndarray, n: int) -> np.ndarray:
    return reduce(np.add, counts_by_thread(as_input(ids), n)).astype(np.int64)


def counts_by_thread(ids: np.ndarray, n: int) -> list[np.ndarray]:
    def job(start: int, stop: int) -> np.ndarray:
        out = np.zeros(n, np.uint32 if len(ids) < 2**32 else np.int64)
        kernels.count(ids, out, start, stop)
        return out

    return in_parts(job, len(ids), threads_with_own_result(len(ids), n))


def bounds(ids: np.ndarray) -> tuple[int, int]:
    parts = on_all_cores(kernels.bounds, as_input(ids), length=ids.size, cost=SCAN)
    return min(low for low, _ in parts), max(high for _, high in parts)


def inside(indices: np.ndarray, shape: tuple[int, ...]) -> bool:
    return all(on_all_cores(kernels.inside, as_input(indices), shape, length=len(indices)))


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


def nonzero(x: np.ndarray, with_values: bool) -> tuple[np.ndarray, Any]:
    """The coordinates of the cells that are not 0, and their values or None."""
    flat, parts = as_input(np.ascontiguousarray(x)), stretches(x.size, threads_for(x.size // 4))
    *firsts, total = accumulate(each(partial(kernels.count_nonzero, flat), parts), initial=0)
    indices = np.empty((total, x.ndim), np.int64)
    values = np.empty(total, x.dtype) if with_values else None
    kernel = partial(kernels.nonzero, flat, x.shape, indices.reshape(-1), values)
    each(kernel, [(first, *part) for first, part in zip(firsts, parts, strict=True)])
    return indices, values
