"""Numbers many integer keys in order of first appearance, with hash tables and no sort."""

from typing import Any

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from .cpu_jit import as_input, compiled, prefetch, read_ahead
from .cpu_pool import on_all_cores, stretches


def unique(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `sl.unique`. Each thread numbers a stretch, and then adopts the first one's numbers."""
    keys, numbers = as_input(keys), np.empty(len(keys), np.int64)

    def number(start: int, stop: int) -> _Table:
        table = _Table(keys.dtype, np.int32 if len(keys) < 2**31 else np.int64)
        table.number(keys[start:stop], numbers[start:stop])
        return table

    first, *others = tables = on_all_cores(number, length=len(keys))
    for table, (start, stop) in zip(others, stretches(len(keys), len(tables))[1:], strict=True):
        adopted = np.empty(table.size, table.slots.dtype)
        first.number(table.distinct, adopted)
        on_all_cores(_renumber, numbers[start:stop], adopted, length=stop - start)
    return first.distinct.copy(), numbers


class _Table:
    """The distinct keys so far, and slots that hold their numbers or -1."""

    def __init__(self, dtype: Any, number_dtype: Any) -> None:
        self.keys, self.slots, self.size = (
            np.empty(1 << 10, dtype),
            np.full(1 << 12, -1, number_dtype),
            0,
        )

    @property
    def distinct(self) -> np.ndarray:
        return as_input(self.keys[: self.size])

    def number(self, keys: np.ndarray, out: np.ndarray) -> None:
        done = 0
        while True:
            done, self.size = _number(keys, out, self.slots, self.keys, self.size, done)
            if done == len(keys):
                return
            known, room = self.distinct, 4 * len(self.keys)
            self.keys, self.slots = (
                np.empty(room, keys.dtype),
                np.full(4 * room, -1, self.slots.dtype),
            )
            _number(known, np.empty(len(known), out.dtype), self.slots, self.keys, 0, 0)


@register_jitable
def _hash(key: Any) -> Any:
    mixed = uint64(key) * uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> uint64(32))) * uint64(0xD6E8FEB86659FD93)
    return mixed >> uint64(24)


@compiled
def _number(keys: Any, out: Any, slots: Any, known: Any, size: int, start: int) -> tuple[int, int]:
    """Number keys until `known` is full. It returns how far it got, and how many are known."""
    last = uint64(len(slots) - 1)
    for i in range(start, len(keys)):
        prefetch(slots, _hash(keys[uint64(min(i + 32, len(keys) - 1))]) & last)
        read_ahead(keys, i)
        read_ahead(out, i)
        key = keys[uint64(i)]
        slot = _hash(key) & last
        while slots[slot] >= 0 and known[uint64(slots[slot])] != key:
            slot = (slot + uint64(1)) & last
        if slots[slot] < 0:
            if size == len(known):
                return i, size
            slots[slot], known[uint64(size)], size = size, key, size + 1
        out[uint64(i)] = slots[slot]
    return len(keys), size


@compiled
def _renumber(numbers: Any, adopted: Any, start: int, stop: int) -> None:
    for i in range(uint64(start), uint64(stop)):
        numbers[i] = adopted[uint64(numbers[i])]
