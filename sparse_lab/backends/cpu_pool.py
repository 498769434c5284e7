"""Runs a kernel on all cores. Kernels release the GIL, so plain threads are enough.

`numba.prange` would be shorter, but it slows badly when another process keeps a core busy.
"""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CACHE_LINE = 64
CACHE_BYTES = 1 << 20
"""About what one core keeps close. A result within this is cheap to update at random."""
WORK_PER_THREAD = 1 << 17
"""Fewer elements than this are done before a second thread has woken up."""
SCAN = 1 / 4
"""The cost of an element in a vectorised pass, where that of a scattered one is 1."""


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix="sparse_lab")


if hasattr(os, "register_at_fork"):  # a forked child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def threads_for(work: int) -> int:
    return max(1, min(CORES, work // WORK_PER_THREAD))


def threads_with_own_result(entries: int, n: int, width: int = 1) -> int:
    """With more results than entries, merging would cost more than the threads save."""
    return min(threads_for(entries * (width + 7) // 8), entries // max(2 * n, 1) + 1)


def stretches(length: int, parts: int) -> list[tuple[int, int]]:
    """The starts and stops of `parts` equal stretches of `range(length)`."""
    return list(pairwise(length * i // parts for i in range(parts + 1)))


def each(job: Callable[..., T], arguments: Iterable[Sequence[Any]]) -> list[T]:
    """`[job(*args) for args in arguments]`, side by side."""
    first, *rest = arguments
    if not rest:
        return [job(*first)]
    # A copy of the context carries NumPy's error settings along.
    others = [(_pool().submit(copy_context().run, job, *args), args) for args in rest]
    # On a busy machine a thread may not have begun by the time this one is free.
    return [job(*first), *(job(*args) if it.cancel() else it.result() for it, args in others)]


def in_parts(job: Callable[[int, int], T], length: int, parts: int) -> list[T]:
    """The results of `job(start, stop)` on `parts` equal stretches of `range(length)`, in order."""
    return each(job, stretches(length, parts))


def on_all_cores(kernel: Callable[..., T], *args: Any, length: int, cost: float = 1) -> list[T]:
    """`kernel(*args, start, stop)` over `range(length)`, on as many cores as that is worth."""
    return in_parts(functools.partial(kernel, *args), length, threads_for(int(length * cost)))


def rows_apart(count: int, length: int, dtype: np.dtype) -> np.ndarray:
    """A row of at least `length` for each thread. Each starts a cache line, and shares none."""
    length = (length // CACHE_LINE + 2) * CACHE_LINE
    room = np.empty(count * length + CACHE_LINE, dtype)
    skip = -room.ctypes.data % CACHE_LINE // room.itemsize
    return room[skip : skip + count * length].reshape(count, length)
