"""Variances on the CPU, in one pass by the ids."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64

from .jit import as_input, compiled, prefetch_row, read_ahead
from .pool import each, on_all_cores, rows_apart, stretches, threads_with_own_result


def _variance(power: float, body: Any, values: np.ndarray, segments: Any, ddof: float) -> Any:
    """Measures from each segment's first value. If that is far out, the body takes over."""
    if values.dtype.kind == "c":
        return body(values, segments, ddof)
    m, n, width = len(values), segments.num_segments, values.size // len(values)
    floats = values if values.dtype.char in "fd" else values.astype(np.float64)
    parts = stretches(m, threads_with_own_result(m, 2 * n, width))
    states = rows_apart(len(parts), (n + 1) * (1 + 3 * width), np.dtype(np.float64))
    given = as_input(floats), as_input(segments.unchecked), width, n

    def job(own: np.ndarray, part: tuple[int, int]) -> bool:
        own[:] = 0
        return _moments(width == 1)(*given, own, *part)

    segments.found(all(each(job, zip(states, parts, strict=True))))
    out = np.empty((n, *values.shape[1:]))
    if all(on_all_cores(_pool, states, width, ddof, out.reshape(-1), length=n, cost=8 * width)):
        return out**power
    return body(values, segments, ddof)


segment_var, segment_std = functools.partial(_variance, 1), functools.partial(_variance, 0.5)


@functools.cache
def _moments(narrow: bool) -> Callable[..., bool]:
    """A segment has a count and three rows: its first values, and the gaps' sum and squares."""

    def loop(values: Any, ids: Any, width: Any, n: Any, state: Any, start: int, stop: int) -> bool:
        width, n, one, valid = uint64(1 if narrow else width), uint64(n), uint64(1), True
        stride = one + uint64(3) * width
        for i in range(start, stop):
            read_ahead(ids, i)
            read_ahead(values, uint64(i) * width)
            soon = uint64(ids[uint64(min(i + (24 if narrow else 4), stop - 1))]) * stride
            prefetch_row(state, soon, min(int64(stride), 256))
            id_ = min(uint64(ids[uint64(i)]), n)
            valid &= id_ < n
            count = state[id_ * stride]
            state[id_ * stride] = count + 1
            for column in range(width):
                value, at = values[uint64(i) * width + column], id_ * stride + one + column
                state[at] = first = state[at] if count > 0 else value
                state[at + width] += value - first
                state[at + width + width] += (value - first) ** 2
        return valid

    return compiled(loop, narrow)


@compiled
def _pool(states: Any, width: int, ddof: float, out: Any, start: int, stop: int) -> bool:
    """Join the threads' moments into variances. It says whether all have kept their digits."""
    accurate = True
    for segment in range(start, stop):
        at = segment * (1 + 3 * width)
        for column in range(width):
            count = origin = mean = squares = raw = 0.0
            for state in states:
                own = state[at]
                if own > 0:
                    first, total, own_raw = state[at + 1 + column :: width][:3]
                    origin = origin if count > 0 else first
                    gap, share = first - origin + total / own - mean, own / (count + own)
                    squares += own_raw - total * (total / own) + count * share * gap * gap
                    raw += own_raw
                    count, mean = count + own, mean + gap * share
            out[segment * width + column] = squares / (count - ddof if count > ddof else np.inf)
            accurate &= not (raw > 4096 * squares or raw == np.inf)
    return accurate
