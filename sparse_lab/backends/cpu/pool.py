"""Runs a kernel on all cores. Kernels release the GIL, so plain threads are enough.

`numba.prange` would be shorter, but it slows badly when another process keeps a core busy.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from itertools import pairwise
from queue import SimpleQueue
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
def _jobs() -> SimpleQueue[Any]:
    """What the workers take their jobs from. An executor's would quit when the script ends."""
    jobs: SimpleQueue[Any] = SimpleQueue()
    with suppress(RuntimeError):  # where no thread can start, `each` does all the work itself
        for _ in range(max(CORES - 1, 1)):
            threading.Thread(target=_work, args=[jobs], name="sparse_lab", daemon=True).start()
    return jobs


def _work(jobs: SimpleQueue[Any]) -> None:
    while True:
        jobs.get()()


if hasattr(os, "register_at_fork"):  # a forked child has the queue but not its threads
    os.register_at_fork(after_in_child=_jobs.cache_clear)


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
    waiting = deque(enumerate(arguments))
    if (count := len(waiting)) == 1:
        return [job(*waiting[0][1])]
    done: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()

    def work() -> None:
        with suppress(IndexError):  # nothing is waiting any more
            while True:
                number, args = waiting.popleft()
                try:
                    done.put((number, job(*args), None))
                except BaseException as error:
                    done.put((number, None, error))

    for _ in range(min(count, CORES) - 1):
        # A copy of the context carries NumPy's error settings along.
        _jobs().put(functools.partial(copy_context().run, work))
    work()  # on a busy machine no worker may have begun by the time this thread is free
    outcomes = sorted((done.get() for _ in range(count)), key=lambda outcome: outcome[0])
    for _, _, error in outcomes:
        if error:
            raise error
    return [result for _, result, _ in outcomes]


def in_parts(job: Callable[[int, int], T], length: int, parts: int) -> list[T]:
    """The results of `job(start, stop)` on `parts` equal stretches of `range(length)`, in order."""
    return each(job, stretches(length, parts))


def on_all_cores(kernel: Callable[..., T], *args: Any, length: int, cost: float = 1) -> list[T]:
    """`kernel(*args, start, stop)` over `range(length)`, on as many cores as that is worth."""
    if (threads := threads_for(int(length * cost))) == 1:
        return [kernel(*args, 0, length)]
    return in_parts(functools.partial(kernel, *args), length, threads)


def rows_apart(count: int, length: int, dtype: np.dtype) -> np.ndarray:
    """A row of at least `length` for each thread. Each starts a cache line, and shares none."""
    length = (length // CACHE_LINE + 2) * CACHE_LINE
    room = np.empty(count * length + CACHE_LINE, dtype)
    skip = -room.ctypes.data % CACHE_LINE // room.itemsize
    return room[skip : skip + count * length].reshape(count, length)
