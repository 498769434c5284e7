"""Runs a kernel on all cores. Kernels release the GIL, so plain threads are enough.

`numba.prange` would be shorter, but it slows badly when another process keeps a core busy.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CACHE_BYTES = 1 << 20
"""About what one core keeps close. A result within this is cheap to update at random."""
WORK_PER_THREAD = 1 << 17
"""Fewer elements than this are done before a second thread has woken up."""


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix="sparse_lab")


if hasattr(os, "register_at_fork"):  # a forked child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def threads_for(work: int) -> int:
    return max(1, min(CORES, work // WORK_PER_THREAD))


def threads_with_own_result(entries: int, n: int, width: int = 1) -> int:
    """With more results than entries, merging would cost more than the threads save."""
    return min(threads_for(entries * width), entries // n + 1)


def in_parts(job: Callable[[int, int], T], length: int, parts: int) -> list[T]:
    """The results of `job(start, stop)` on `parts` equal stretches of `range(length)`, in order."""
    first, *rest = pairwise(length * i // parts for i in range(parts + 1))
    # A copy of the context carries NumPy's error settings along.
    others = [_pool().submit(copy_context().run, job, start, stop) for start, stop in rest]
    return [job(*first), *(other.result() for other in others)]


def on_all_cores(kernel: Callable[..., T], *args: Any, length: int) -> list[T]:
    """`kernel(*args, start, stop)` over `range(length)`, on as many cores as that is worth."""
    return in_parts(functools.partial(kernel, *args), length, threads_for(length))
