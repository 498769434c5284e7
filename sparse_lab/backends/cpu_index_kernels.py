"""The CPU's loops over ids and coordinates. Each handles the entries from `start` to `stop`."""

import functools
from collections.abc import Callable
from typing import Any

from numba import uint64

from .cpu_jit import compiled, prefetch


@compiled
def bounds(ids: Any, start: int, stop: int) -> tuple[int, int]:
    low = high = ids[start]
    for i in range(uint64(start), uint64(stop)):
        low, high = min(low, ids[i]), max(high, ids[i])
    return low, high


@compiled
def is_sorted(ids: Any, start: int, stop: int) -> bool:
    for block in range(max(start, 1), stop, 4096):  # vectorised within a block, and leaves early
        falls = False
        for i in range(uint64(block), uint64(min(block + 4096, stop))):
            falls |= ids[i] < ids[i - uint64(1)]
        if falls:
            return False
    return True


@compiled
def ravel(indices: Any, strides: Any, out: Any, start: int, stop: int) -> None:
    """`strides` is a tuple, so the loop over axes is unrolled."""
    for i in range(start, stop):
        flat = 0
        for axis, stride in enumerate(strides):
            flat += indices[uint64(i * len(strides) + axis)] * stride
        out[uint64(i)] = flat


@functools.cache
def take(width: int) -> Callable[..., None]:
    """A gather of short rows."""

    def loop(table: Any, ids: Any, out: Any, start: int, stop: int) -> None:
        for i in range(start, stop):
            prefetch(table, ids[uint64(min(i + 32, stop - 1))] * width)
            row = ids[uint64(i)] * width
            for column in range(width):
                out[uint64(i * width + column)] = table[uint64(row + column)]

    return compiled(loop, width)


@compiled
def count(ids: Any, out: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[uint64(ids[i])] += 1


@compiled
def deal(ids: Any, next_place: Any, order: Any, start: int, stop: int) -> None:
    """The second half of a counting sort: each entry takes the next free place of its id."""
    for i in range(start, stop):
        id_ = uint64(ids[uint64(i)])
        order[uint64(next_place[id_])] = i
        next_place[id_] += 1


@compiled
def label(keys: Any, bits: int, table: Any, taken: Any, labels: Any) -> int:
    """Label each key by its slot in a hash table of 2**bits, and return how many keys went in.

    It stops early once the table is half full.
    """
    room, last = 1 << (bits - 1), uint64((1 << bits) - 1)
    for i, key in enumerate(keys):
        mixed = uint64(key) * uint64(0x9E3779B97F4A7C15)
        slot = (mixed ^ (mixed >> uint64(32))) * uint64(0xD6E8FEB86659FD93) >> uint64(64 - bits)
        while taken[slot] and table[slot] != key:
            slot = (slot + uint64(1)) & last
        if not taken[slot]:
            if room == 0:
                return i
            table[slot], taken[slot], room = key, True, room - 1
        labels[i] = slot
    return len(keys)


@compiled
def nonzero(mask: Any, out: Any, start: int) -> None:
    """Fill `out` with the true positions from `start` on. It writes always, and never branches."""
    found, i = uint64(0), uint64(start)
    while found < len(out):
        out[found] = i
        found += uint64(mask[i])
        i += uint64(1)


@compiled
def merge(a: Any, b: Any, a_places: Any, b_places: Any) -> int:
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


@functools.cache
def add_at(rank: int) -> Callable[..., None]:
    """Write a tensor's entries at their places in a sum."""

    def loop(indices: Any, values: Any, places: Any, cells: Any, totals: Any) -> None:
        for i in range(len(places)):
            totals[uint64(places[i])] += values[i]
            for axis in range(rank):
                cells[uint64(places[i] * rank + axis)] = indices[uint64(i * rank + axis)]

    return compiled(loop, rank)
