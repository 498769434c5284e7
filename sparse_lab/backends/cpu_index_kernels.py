"""The CPU's loops over ids and coordinates. Each handles the entries from `start` to `stop`."""

import functools
from collections.abc import Callable
from typing import Any

from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from .cpu_entries import id_at, write_coordinates
from .cpu_jit import compiled, pack_64_flags, prefetch, read_ahead


@compiled
def bounds(ids: Any, start: int, stop: int) -> tuple[int, int]:
    low = high = ids[start]
    for i in range(uint64(start), uint64(stop)):
        low, high = min(low, ids[i]), max(high, ids[i])
    return low, high


@compiled
def inside(indices: Any, shape: Any, start: int, stop: int) -> bool:
    valid = True
    for i in range(start, stop):
        for axis, size in enumerate(shape):
            valid &= uint64(indices[uint64(i * len(shape) + axis)]) < uint64(size)
    return valid


@compiled
def ravel(indices: Any, strides: Any, out: Any, start: int, stop: int) -> None:
    for i in range(start, stop):
        read_ahead(indices, i * len(strides))
        out[uint64(i)] = id_at(indices, strides, i)


@compiled
def unravel(flat: Any, shape: Any, out: Any, start: int, stop: int) -> None:
    for i in range(start, stop):
        write_coordinates(flat[uint64(i)], shape, out, i)


@functools.cache
def take(width: int) -> Callable[..., None]:
    """A gather of short rows."""

    def loop(table: Any, ids: Any, out: Any, start: int, stop: int) -> None:
        for i in range(start, stop):
            prefetch(table, ids[uint64(min(i + 64, stop - 1))] * width)
            row = ids[uint64(i)] * width
            for column in range(width):
                out[uint64(i * width + column)] = table[uint64(row + column)]

    return compiled(loop, width)


@compiled
def count(ids: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        read_ahead(ids, i)
        out[uint64(ids[i])] += 1


@compiled
def nonzero(mask: Any, out: Any, start: int, stop: int) -> None:
    """Fill `out` with the true positions. 64 flags become the bits of one word."""
    found, end = 0, stop - (stop - start) % 64
    for first in range(start, end, 64):
        read_ahead(mask, first)
        word = pack_64_flags(mask, first)
        while word:
            out[uint64(found)] = first + trailing_zeros(word)  # type: ignore[call-arg]
            found, word = found + 1, word & (word - uint64(1))
    for i in range(end, stop):
        if mask[i]:
            out[found], found = i, found + 1
