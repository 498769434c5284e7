"""Large `coalesce` and `add` on the CPU. Each counts the cells of its result, then writes them."""

import bisect
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numba import uint64

from .cpu_index import ravel
from .cpu_jit import as_input, compiled, prefetch, read_ahead, write_coordinates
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
    each(
        _add_repeats,
        [(keys[slice(*p)], *given, *out) for p, out in zip(parts, pieces, strict=True)],
    )
    return indices, values


def add(a: Any, b: Any, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The indices and values of the sum of two coalesced tensors, by merging and with no sort."""
    a, b = (a, b) if len(a.values) >= len(b.values) else (b, a)
    own = stretches(len(a.values), threads_for(len(a.values)))
    cuts = [bisect.bisect_left(b.indices, tuple(a.indices[i]), key=tuple) for i, _ in own[1:]]
    parts = [
        (slice(*i), slice(*j))
        for i, j in zip(own, pairwise([0, *cuts, len(b.values)]), strict=True)
    ]
    keys = [ravel(x.indices, strides) for x in (a, b)]
    places = [np.empty(len(k), np.int64) for k in keys]
    sizes = each(_merge, [(keys[0][i], keys[1][j], places[0][i], places[1][j]) for i, j in parts])
    indices, values, pieces = _result(sizes, a)

    def write(part: tuple[slice, slice], piece: Any) -> None:
        piece[1][:] = 0
        for x, own, i in zip((a, b), places, part, strict=True):
            _add_at(a.shape, as_input(x.indices[i]), as_input(x.values[i]), own[i], *piece)

    each(write, zip(parts, pieces, strict=True))
    return indices, values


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
def _merge(a: Any, b: Any, a_places: Any, b_places: Any) -> int:
    """Walk two rising vectors of keys in step, and give each key its place in their union.

    It returns the size of the union.
    """
    i = j = uint64(0)
    place = 0
    while i < len(a) and j < len(b):
        a_places[i] = b_places[j] = place  # the larger key is given a later place next time round
        i, j, place = i + uint64(a[i] <= b[j]), j + uint64(b[j] <= a[i]), place + 1
    for rest, begin in ((a_places, i), (b_places, j)):
        for k in range(begin, len(rest)):
            rest[k], place = place, place + 1
    return place


@compiled
def _add_at(shape: Any, cells: Any, given: Any, places: Any, indices: Any, values: Any) -> None:
    """Write a tensor's entries at their places in a sum."""
    rank = len(shape)
    for i in range(len(places)):
        place = places[uint64(i)]
        read_ahead(cells, i * rank)
        read_ahead(places, i)
        read_ahead(indices, place * rank)
        values[uint64(place)] += given[uint64(i)]
        for axis in range(rank):
            indices[uint64(place * rank + axis)] = cells[uint64(i * rank + axis)]
