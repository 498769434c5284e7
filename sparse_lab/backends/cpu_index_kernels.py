"""The CPU's loops over ids and coordinates. Each handles the entries from `start` to `stop`."""

import functools
from collections.abc import Callable
from typing import Any

from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from .cpu_entries import id_at, write_coordinates
from .cpu_jit import compiled, nonzero_bits, prefetch, prefetch_row, read_ahead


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
def count_nonzero(x: Any, start: int, stop: int) -> int:
    found = 0
    for i in range(uint64(start), uint64(stop)):
        found += x[i] != 0
    return found


@compiled
def nonzero(
    x: Any, shape: Any, indices: Any, values: Any, found: int, start: int, stop: int
) -> None:
    """Write the coordinates of what is not 0, from row `found` on. `values` may be None."""
    end = stop - (stop - start) % 64
    for first in range(start, end, 64):
        prefetch_row(x, uint64(first + 1024), 64)
        word = nonzero_bits(x, first)
        while word:
            i = first + int64(trailing_zeros(word))  # type: ignore[call-arg,operator]
            _write(x, i, shape, indices, values, found)
            found, word = found + 1, word & (word - uint64(1))
    for i in range(end, stop):
        if x[i] != 0:
            _write(x, i, shape, indices, values, found)
            found += 1


@register_jitable
def _write(x: Any, i: int, shape: Any, indices: Any, values: Any, row: int) -> None:
    write_coordinates(i, shape, indices, row)
    if values is not None:
        values[uint64(row)] = x[uint64(i)]
