"""Ranks, quantiles and the top k on the CPU. Each segment is sorted alone, or not at all.

The kernels compare *keys*: int32 or int64 numbers that are in the order of the values.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numba import int64, uint64
from numba.extending import register_jitable

from .index import place, take
from .jit import as_input, compiled, read_ahead, registers
from .pool import each, in_parts, stretches, threads_for, threads_with_own_result
from .sort import argsort, by_segment

LANES = 16
FEW = 32
"""Up to this k, keeping the best so far is cheaper than sorting."""


def segment_rank(body: Any, values: np.ndarray, segments: Any, descending: bool) -> np.ndarray:
    ranks = np.empty(len(values), np.int64)

    def of_a_long_one(keys: np.ndarray, own: slice) -> None:
        ranks[own][argsort(keys[own])] = np.arange(own.stop - own.start)

    _sort(values, segments, descending, ranks, 1024, of_a_long_one)
    return ranks if segments.is_sorted else place(ranks, segments.order, len(ranks), 0)


def segment_quantile(body: Any, values: np.ndarray, segments: Any, q: Any, method: Any) -> Any:
    if not values.size:
        return body(values, segments, q, method)
    values = values if values.dtype.char in "fd" else values.astype(np.float64)
    keys = _sort(values, segments, False, None, 128, lambda keys, own: keys[own].sort())
    column = (-1, *[1] * (q.ndim - 1))
    starts, counts = segments.offsets[:-1].reshape(column), segments.counts.reshape(column)

    def value_at(places: np.ndarray) -> np.ndarray:
        found = keys.take(starts + places.astype(np.int64), mode="clip")
        return np.copysign(abs(found).view(values.dtype), found, dtype=np.float64)

    places = method(q * (counts - 1))
    low, high, peak = map(value_at, (places, np.ceil(places), counts - 1))
    fraction = places - np.floor(places)
    between = np.where(low == high, low, (1 - fraction) * low + fraction * high)
    return np.where(counts == 0, 0, np.where(peak != peak, np.nan, between))


def segment_top_k(body: Any, values: np.ndarray, segments: Any, k: int, largest: bool) -> Any:
    n = segments.num_segments
    if not 0 < k <= FEW:
        ranks, positions = segment_rank(None, values, segments, largest), np.full((n, k), -1)
        chosen = np.flatnonzero(ranks < k)
        positions[segments.ids[chosen], ranks[chosen]] = chosen
        return positions
    (bits, form), ids = _as_bits(values, largest), as_input(segments.unchecked)

    def best_of(bits: np.ndarray, ids: np.ndarray, start: int, stop: int) -> tuple[Any, bool]:
        keys, positions = np.full(n * k, np.iinfo(bits.dtype).max, bits.dtype), np.full(n * k, -1)
        given = as_input(bits), form, as_input(ids), k, keys, positions
        return positions.reshape(n, k), _keep_lowest(*given, start, stop)

    threads = threads_with_own_result(len(ids), 4 * n * k)
    found = in_parts(lambda *part: best_of(bits, ids, *part), len(ids), threads)
    segments.found(all(valid for _, valid in found))
    if threads == 1:
        return found[0][0]
    finalists = np.concatenate([positions[positions >= 0] for positions, _ in found])
    winners, _ = best_of(bits[finalists], ids[finalists], 0, len(finalists))
    return np.append(finalists, -1)[winners]


def _as_bits(values: np.ndarray, descending: bool) -> tuple[np.ndarray, tuple[int, int, int]]:
    """The values as int32 or int64, and what `_key` needs to know of them."""
    if values.dtype.kind in "biu":
        bits = values.astype(np.int32 if np.can_cast(values.dtype, np.int32) else np.int64)
        top_bit = -(2**63) if values.dtype == np.uint64 else 0
        return bits, (0, 0, top_bit ^ -descending)
    values = values if values.dtype.char in "fd" else values.astype(np.float32)
    integer = np.dtype(f"i{values.itemsize}")
    infinity = np.array(np.inf, values.dtype).view(integer).item()
    return np.ascontiguousarray(values).view(integer), (
        np.iinfo(integer).max,
        infinity,
        -descending,
    )


@register_jitable
def _key(bits: Any, form: Any) -> Any:
    """Positive floats sort as their bits do. All NaNs are equal, and come after infinity."""
    without_sign, infinity, flipped = form
    if not infinity:
        return int64(bits) ^ flipped
    size, sign = int64(bits) & without_sign, int64(bits) >> 63
    return (infinity + 1 if size > infinity else (size ^ sign) - sign) ^ flipped


def _sort(
    values: np.ndarray, segments: Any, descending: bool, ranks: Any, short: int, long: Callable
) -> np.ndarray:
    """The keys by segment. Short segments get sorted or ranked, and the rest go to `long`."""
    bits, form = _as_bits(values, descending)
    if ranks is not None and not segments.is_sorted:  # they need the order to go back by
        keys = take(bits, segments.order)
    else:
        keys = bits.copy() if segments.is_sorted else by_segment(segments, bits)[0]
    offsets = segments.offsets.astype(np.int64, copy=False)

    def job(start: int, stop: int) -> None:
        room = np.zeros((3, short + LANES), keys.dtype)
        _sort_short(keys, form, as_input(offsets), ranks, *room, start, stop)
        for segment in start + np.flatnonzero(np.diff(offsets[start : stop + 1]) > short):
            long(keys, slice(offsets[segment], offsets[segment + 1]))

    cuts = offsets.searchsorted(
        [start for start, _ in stretches(len(keys), threads_for(len(keys)))]
    )
    each(job, pairwise([*cuts.tolist(), len(offsets) - 1]))
    return keys


@compiled
def _sort_short(
    keys: Any,
    form: Any,
    offsets: Any,
    ranks: Any,
    own: Any,
    below: Any,
    ties: Any,
    start: int,
    stop: int,
) -> None:
    """A key's place is the number of lower keys. Counting them is vectorised, with no branch."""
    mine, lower = registers(keys), registers(keys)
    for segment in range(start, stop):
        first, length = uint64(offsets[segment]), offsets[segment + 1] - offsets[segment]
        for i in range(first, first + uint64(length)):
            keys[i] = _key(keys[i], form)
        if length > len(own) - LANES:
            continue
        for i in range(uint64(length)):
            own[i], ties[i] = keys[first + i], 0
        for block in range(0, length, LANES):
            for lane in range(LANES):
                mine[lane], lower[lane] = own[uint64(block + lane)], 0
            for i in range(uint64(length)):
                for lane in range(LANES):
                    lower[lane] += own[i] < mine[lane]
            for lane in range(LANES):
                below[uint64(block + lane)] = lower[lane]
        for i in range(uint64(length)):
            rank = below[i] + ties[uint64(below[i])]
            ties[uint64(below[i])] += 1
            if ranks is None:
                keys[first + uint64(rank)] = own[i]
            else:
                ranks[first + i] = rank


@compiled
def _keep_lowest(
    bits: Any, form: Any, ids: Any, k: Any, keys: Any, positions: Any, start: int, stop: int
) -> bool:
    """Each segment has its k lowest keys so far, in order. Most entries lose to the last."""
    k, one, valid = uint64(k), uint64(1), True
    n = uint64(len(keys)) // k
    for i in range(uint64(start), uint64(stop)):
        read_ahead(bits, i)
        read_ahead(ids, i)
        if uint64(ids[i]) >= n:
            valid = False
            continue
        key, first = _key(bits[i], form), uint64(ids[i]) * k
        slot = first + k - one
        if key < keys[slot] or (key == keys[slot] and positions[slot] < 0):
            while slot > first and (key < keys[slot - one] or positions[slot - one] < 0):
                keys[slot], positions[slot] = keys[slot - one], positions[slot - one]
                slot -= one
            keys[slot], positions[slot] = key, i
    return valid
