"""Large reductions on the CPU: which kernel runs, and how the cores share the work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import cpu_kernels, dtypes
from .base import require_in_range
from .cpu_blocks import reduce_by_block
from .cpu_index import ravel, take
from .cpu_jit import MOST_REGISTERS, as_input
from .cpu_pool import (
    CACHE_BYTES,
    SCAN,
    each,
    on_all_cores,
    rows_apart,
    stretches,
    threads_for,
    threads_with_own_result,
)
from .cpu_sort import argsort, begins_sorted, whole_runs


def reduce_rows(
    kind: str,
    table: np.ndarray,
    rows: Any,
    weights: Any,
    ids: Any,
    n: int,
    dtype: np.dtype,
    strides: Any = None,
) -> np.ndarray:
    """`Backend.reduce_rows`, which here always checks. With `strides`, ids are coordinates."""
    width, identity = table.shape[1], dtypes.start(kind, dtype)
    out = np.empty(n * width, identity.dtype if dtype == np.float16 else dtype)
    caches = len(out) * identity.itemsize / CACHE_BYTES
    if strides and caches > 4:
        ids, strides = ravel(ids, strides), None
    entries = tuple(map(as_input, (table, rows, weights, ids)))
    if width > 1:
        _reduce_wide(kind, entries, width, out, identity, caches)
    elif caches > 4:
        reduce_by_block(kind, entries, out, identity)
    else:
        kernel = partial(_narrow(kind, entries[3], strides), entries, strides)
        _apart(kind, kernel, len(ids), width, out, identity)
    return out.astype(dtype, copy=False)


def _reduce_wide(
    kind: str, entries: Any, width: int, out: np.ndarray, identity: Any, caches: float
) -> None:
    """Rows of several values, into a result that would fill the cache `caches` times."""
    ids = entries[3]
    per_segment = len(ids) * width / max(len(out), 1)
    # Threads that take whole segments cannot share out a few long ones.
    worth_a_try = width >= 8 and per_segment < 1000 and begins_sorted(ids)
    if worth_a_try and _in_order(kind, entries, width, out, identity):
        return
    if width < 8 or caches <= 1 or (caches <= 16 and per_segment >= 4):
        kernel = partial(cpu_kernels.scatter_rows(kind, width if width < 8 else 0), entries, width)
        _apart(kind, kernel, len(ids), width, out, identity)
    else:
        require_in_range(_in_order(kind, _sorted(*entries), width, out, identity))


def _narrow(kind: str, ids: np.ndarray, strides: Any) -> Callable[..., bool]:
    """The kernel for single values that suits a sample of the ids."""
    if cpu_kernels.repeats(ids, strides, 64) > 0.75:
        return cpu_kernels.scatter_runs(kind)
    streams = 8 if cpu_kernels.repeats(ids, strides, 1) > 0.5 else 4
    return cpu_kernels.scatter(kind, streams, len(strides) if strides else 1)


def _apart(kind: str, kernel: Any, m: int, width: int, out: np.ndarray, identity: Any) -> None:
    """Each thread reduces a stretch of the `m` entries into a result of its own."""
    parts = stretches(m, threads_with_own_result(m, len(out) // width, width))
    results = rows_apart(len(parts), len(out), identity.dtype)

    def reduce(own: np.ndarray, part: tuple[int, int]) -> bool:
        own[:] = identity[0]  # `fill` would hold the GIL
        return kernel(own, *part)

    require_in_range(all(each(reduce, zip(results[:, : len(out)], parts, strict=True))))
    on_all_cores(cpu_kernels.merge(kind), results, out, length=len(out), cost=SCAN)


def _sorted(table: np.ndarray, rows: Any, weights: Any, ids: np.ndarray) -> tuple[Any, ...]:
    """The entries in the order of their ids. The table stays as it is."""
    order = argsort(ids)
    rows = order if rows is None else take(rows, order)
    weights = None if weights is None else take(weights, order)
    return table, *map(as_input, (rows, weights, take(ids, order)))


def _in_order(kind: str, entries: Any, width: int, out: np.ndarray, identity: np.ndarray) -> bool:
    """Write each wide row of the result once. It gives up unless ids are sorted and in range."""
    ids, tile = entries[3], min(MOST_REGISTERS, 1 << width.bit_length() - 1)
    kernel = partial(
        cpu_kernels.sorted_rows(kind, tile, tile == width), entries, width, identity, out
    )
    out[: max(ids.item(0), 0) * width] = identity[0]
    return all(each(kernel, whole_runs(ids, threads_for(len(ids) * width // 8))))


def spread(
    formula: str, values: np.ndarray, results: np.ndarray, ids: np.ndarray, out: Any
) -> None:
    width = values.shape[1]
    kernel, inputs = cpu_kernels.spread(formula, width == 1), map(as_input, (values, results, ids))
    on_all_cores(kernel, *inputs, out.reshape(-1), width, length=len(ids), cost=width)


def exp(x: np.ndarray, out: np.ndarray) -> None:
    def job(start: int, stop: int) -> None:
        np.exp(x[start:stop], out=out[start:stop])

    on_all_cores(job, length=len(x), cost=x.shape[1])


def is_moderate(x: np.ndarray) -> bool:
    return all(on_all_cores(cpu_kernels.is_moderate, as_input(x), length=x.size, cost=SCAN))
