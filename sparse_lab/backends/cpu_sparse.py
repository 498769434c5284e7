"""Coalescing and merging large tensors on the CPU. Both count their cells, then write them."""

import bisect
import functools
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numba import uint64

from .combine import COMBINE
from .cpu_entries import id_at, write_coordinates
from .cpu_jit import as_input, compiled, prefetch, read_ahead
from .cpu_pool import each, stretches, threads_for
from .cpu_sort import is_sorted, packed, sort, whole_runs


def coalesce(x: Any, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The indices and values of `x` coalesced. They are `x`'s own if it is so already.

    A key holds an entry's cell in its high bits and its position in the low, so one plain sort
    puts the entries in order.
    """
    bits = len(x.values).bit_length()
    keys = packed(x.indices, bits, strides=strides)
    if not (in_order := is_sorted(keys)):
        sort(keys)
    parts = whole_runs(keys, threads_for(len(keys)), bits)
    sizes = each(_count_cells, [(keys[start:stop], bits) for start, stop in parts])
    if in_order and sum(sizes) == len(keys):
        return x.indices, x.values
    indices, values, pieces = _result(sizes, x)
    given = bits, x.shape, as_input(x.values)
    jobs = [(keys[i:j], *given, *out) for (i, j), out in zip(parts, pieces, strict=True)]
    each(_add_repeats, jobs)
    return indices, values


def cellwise(kind: str, a: Any, b: Any, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The "sum", "max" or "min" of two coalesced tensors with entries, by merging with no sort."""
    a, b = (a, b) if len(a.values) >= len(b.values) else (b, a)
    of_a = stretches(len(a.values), threads_for(len(a.values)))
    cuts = [bisect.bisect_left(b.indices, tuple(a.indices[i]), key=tuple) for i, _ in of_a[1:]]
    parts = list(zip(of_a, pairwise([0, *cuts, len(b.values)]), strict=True))
    cells = as_input(a.indices), as_input(b.indices)
    values = as_input(a.values), as_input(b.values)

    def walk(i: tuple[int, int], j: tuple[int, int]) -> np.ndarray:
        steps = np.empty(i[1] - i[0] + j[1] - j[0], np.uint8)
        return steps[: _walk(*cells, strides, *i, *j, steps)]

    def write(part: Any, steps: np.ndarray, piece: Any) -> None:
        _follow(kind, a.ndim)(*cells, *values, part[0][0], part[1][0], steps, *piece)

    walks = each(walk, parts)
    indices, result, pieces = _result([len(steps) for steps in walks], a)
    each(write, zip(parts, walks, pieces, strict=True))
    return indices, result


def _result(sizes: Sequence[int], like: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Room for indices and values, and each thread's piece of both."""
    indices = np.empty((sum(sizes), like.ndim), np.int64)
    values, ends = np.empty(len(indices), like.values.dtype), accumulate(sizes, initial=0)
    return indices, values, [(indices[i:j].reshape(-1), values[i:j]) for i, j in pairwise(ends)]


@compiled
def _count_cells(keys: Any, bits: int) -> int:
    cells = min(len(keys), 1)
    for i in range(uint64(1), uint64(len(keys))):
        cells += keys[i] >> bits != keys[i - uint64(1)] >> bits
    return cells


@compiled
def _add_repeats(keys: Any, bits: int, shape: Any, given: Any, indices: Any, values: Any) -> None:
    position, place, previous, total = (1 << bits) - 1, -1, -1, 0.0
    for i, key in enumerate(keys):
        prefetch(given, keys[uint64(min(i + 64, len(keys) - 1))] & position)
        is_new, previous = key >> bits != previous, key >> bits
        place += is_new
        total = (0.0 if is_new else total) + given[uint64(key & position)]
        values[uint64(place)] = total
        write_coordinates(previous, shape, indices, place)


@compiled
def _walk(
    a: Any, b: Any, strides: Any, i: int, i_stop: int, j: int, j_stop: int, steps: Any
) -> int:
    """Walk in order through the cells `a` and `b`, and return how many there are in all.

    A step is 1 for a cell that only `a` has, 2 for one of `b`, and 3 for one of both.
    """
    place = 0
    x = y = 0
    if i < i_stop and j < j_stop:
        x, y = id_at(a, strides, i), id_at(b, strides, j)
    while i < i_stop and j < j_stop:
        read_ahead(a, i * len(strides))
        read_ahead(b, j * len(strides))
        # Reading the next two before they are needed halves the wait between steps.
        next_x = id_at(a, strides, min(i + 1, i_stop - 1))
        next_y = id_at(b, strides, min(j + 1, j_stop - 1))
        in_a, in_b = x <= y, y <= x
        steps[uint64(place)] = in_a + 2 * in_b
        x, y = next_x if in_a else x, next_y if in_b else y
        i, j, place = i + in_a, j + in_b, place + 1
    end = place + i_stop - i + j_stop - j
    for rest in range(place, end):
        steps[rest] = 1 if i < i_stop else 2
    return end


@functools.cache
def _follow(kind: str, rank: int) -> Callable[..., None]:
    """Write the entries that a walk has met. `x` and `y` are the values of `a` and `b`."""
    combine = COMBINE[kind]

    def loop(
        a: Any, b: Any, x: Any, y: Any, i: int, j: int, steps: Any, indices: Any, values: Any
    ) -> None:
        zero = x.dtype.type(0)
        for place, step in enumerate(steps):
            read_ahead(a, i * rank)
            read_ahead(b, j * rank)
            read_ahead(indices, place * rank)
            in_a, in_b = int(step & 1), int(step >> 1)
            # Reading both sides and then choosing is faster than a branch that nobody can predict.
            p, q = min(i, len(x) - 1), min(j, len(y) - 1)
            left, right = x[uint64(p)], y[uint64(q)]
            values[place] = combine(left if in_a else zero, right if in_b else zero)
            for axis in range(rank):
                own, other = a[uint64(p * rank + axis)], b[uint64(q * rank + axis)]
                indices[uint64(place * rank + axis)] = other + (own - other) * in_a
            i, j = i + in_a, j + in_b

    return compiled(loop, kind, rank)
