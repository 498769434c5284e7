"""Coalescing and merging large tensors on the CPU, by each entry's row-major position."""

import bisect
import functools
import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numba import uint64

from ..combine import COMBINE
from .index import ids_below, trimmed
from .jit import as_input, compiled, prefetch
from .pool import each, stretches, threads_for
from .sort import by_segment, packed, sort, whole_runs

_EXACT = "fdFDlLqQ"  # the dtypes in which a sum needs no check that it fits


def coalesce(body: Any, x: Any) -> Any:
    """A key holds an entry's cell in its high bits and its position in the low: one sort does."""
    bits, volume = x.nnz.bit_length(), math.prod(x.shape)
    if x.dtype.char not in _EXACT or volume.bit_length() + bits > 62:
        return body(x)
    if x.pattern.rises_along(1):  # CSC: bringing the rows together is enough
        return x.holding(*by_segment(x.segments(0), x.pattern.keys(), x.values))
    keys = packed(x.pattern.keys(), bits)
    sort(keys)
    parts = [keys[i:j] for i, j in whole_runs(keys, threads_for(len(keys)), bits)]
    ends = list(accumulate(each(_count_cells, [(part, bits) for part in parts]), initial=0))
    cells, values = ids_below(volume, ends[-1]), np.empty(ends[-1], x.dtype)
    zero = np.zeros(1, np.result_type(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype)
    pieces = [
        (part, cells[i:j], values[i:j]) for part, (i, j) in zip(parts, pairwise(ends), strict=True)
    ]
    each(functools.partial(_add_repeats, as_input(x.values), zero, bits), pieces)
    return x.holding(cells, values)


@compiled
def _count_cells(keys: Any, bits: int) -> int:
    cells = min(len(keys), 1)
    for i in range(uint64(1), uint64(len(keys))):
        cells += keys[i] >> bits != keys[i - uint64(1)] >> bits
    return cells


@compiled
def _add_repeats(given: Any, zero: Any, bits: int, keys: Any, cells: Any, values: Any) -> None:
    position, place, previous, total = (1 << bits) - 1, -1, -1, zero[0]
    for i, key in enumerate(keys):
        prefetch(given, keys[uint64(min(i + 64, len(keys) - 1))] & position)
        is_new, previous = key >> bits != previous, key >> bits
        place += is_new
        total = (zero[0] if is_new else total) + given[uint64(key & position)]
        cells[uint64(place)], values[uint64(place)] = previous, total


def _merged(kind: str, body: Any, a: Any, b: Any) -> Any:
    """Two coalesced tensors of one dtype, cell by cell, with no sort."""
    allowed = _EXACT if kind in ("sum", "prod") else _EXACT + "bBhHiI"
    if not hasattr(a, "nnz") or a.dtype.char not in allowed or math.prod(a.shape) >= 2**62:
        return body(a, b)
    keys, given = (
        [as_input(x.pattern.keys()) for x in (a, b)],
        (as_input(a.values), as_input(b.values)),
    )
    longer = max(keys, key=len)
    cuts = [longer.item(start) for start, _ in stretches(len(longer), threads_for(len(longer)))[1:]]
    of_a, of_b = ([0, *(bisect.bisect_left(x, cut) for cut in cuts), len(x)] for x in keys)
    parts = [(*i, *j) for i, j in zip(pairwise(of_a), pairwise(of_b), strict=True)]
    cells, values = ids_below(math.prod(a.shape), a.nnz + b.nnz), np.empty(a.nnz + b.nnz, a.dtype)
    ends, size = each(functools.partial(_merge(kind), *keys, *given, cells, values), parts), 0
    for (i, _, j, _), end in zip(parts, ends, strict=True):  # close the gaps that shared cells left
        length = end - i - j
        if size < i + j:
            cells[size : size + length], values[size : size + length] = (
                cells[i + j : end],
                values[i + j : end],
            )
        size += length
    return a.holding(*(trimmed(x, size) for x in (cells, values)))


add, maximum, minimum, put = (functools.partial(_merged, k) for k in ("sum", "max", "min", "put"))


def multiply(body: Any, a: Any, b: Any) -> Any:
    apart = hasattr(b, "nnz") and a.shape == b.shape and a.pattern is not b.pattern
    in_order = apart and a.pattern.is_coalesced() and b.pattern.is_coalesced()
    return _merged("prod", body, a, b) if in_order else body(a, b)


@functools.cache
def _merge(kind: str) -> Callable[..., int]:
    """Walk in order through the cells `a` and `b`, whose values are `x` and `y`."""
    combine, overwrites = COMBINE.get(kind, COMBINE["sum"]), kind == "put"
    needs_both = kind == "prod"

    def loop(
        a: Any,
        b: Any,
        x: Any,
        y: Any,
        cells: Any,
        values: Any,
        i: int,
        i_stop: int,
        j: int,
        j_stop: int,
    ) -> int:
        place, zero = i + j, x.dtype.type(0)
        p, q = (a[i], b[j]) if i < i_stop and j < j_stop else (0, 0)
        while i < i_stop and j < j_stop:
            # Reading both sides and then choosing is faster than a branch that nobody can predict.
            next_p, next_q = a[uint64(min(i + 1, i_stop - 1))], b[uint64(min(j + 1, j_stop - 1))]
            left, right, in_a, in_b = x[uint64(i)], y[uint64(j)], p <= q, q <= p
            if overwrites:
                values[uint64(place)] = right if in_b else left
            else:
                values[uint64(place)] = combine(left if in_a else zero, right if in_b else zero)
            cells[uint64(place)] = min(p, q)
            p, q = next_p if in_a else p, next_q if in_b else q
            i, j, place = i + in_a, j + in_b, place + (not needs_both or in_a & in_b)
        if needs_both:
            return place
        for rest in range(i, i_stop):
            cells[place], values[place] = a[rest], x[rest] if overwrites else combine(x[rest], zero)
            place += 1
        for rest in range(j, j_stop):
            cells[place], values[place] = b[rest], y[rest] if overwrites else combine(zero, y[rest])
            place += 1
        return place

    return compiled(loop, kind)
