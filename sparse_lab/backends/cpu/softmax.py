"""Softmax and its relatives on the CPU, with no gathered copies and, where it can, no shift."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64

from ..combine import SPREAD
from .jit import as_input, compiled, read_ahead
from .pool import SCAN, on_all_cores


def segment_softmax(body: Any, values: np.ndarray, segments: Any) -> np.ndarray:
    weights, total, _ = _exponentials(values, segments)
    return _spread("share", weights, total, segments, weights)


def segment_log_softmax(body: Any, values: np.ndarray, segments: Any) -> np.ndarray:
    room, total, peak = _exponentials(values, segments, always_shift=True)
    # The peak and the log come off one after the other: their sum would round the log away.
    shifted = _spread("shift", values, peak, segments, room)
    return _spread("shift", shifted, np.log(total + (total == 0)), segments, room)


def segment_logsumexp(body: Any, values: np.ndarray, segments: Any) -> np.ndarray:
    _, total, peak = _exponentials(values, segments, always_shift=True)
    return peak + np.log(total + (total == 0))


def _exponentials(values: np.ndarray, segments: Any, always_shift: bool = False) -> tuple[Any, ...]:
    """exp of the shifted values, each segment's total of that, and the shifts."""
    weights, peak, source = np.empty(values.shape, values.dtype), None, values
    moderate = functools.partial(on_all_cores, _is_moderate, length=values.size, cost=SCAN)
    if always_shift or not all(moderate(as_input(values))):
        peak = segments.max(values)
        source = _spread("shift", values, peak, segments, weights)

    def exp(start: int, stop: int) -> None:
        np.exp(source[start:stop], out=weights[start:stop])

    on_all_cores(exp, length=len(values), cost=values.size / len(values))
    return weights, segments.sum(weights), peak


def _spread(formula: str, values: Any, results: Any, segments: Any, out: np.ndarray) -> np.ndarray:
    width, given = values.size // len(values), map(as_input, (values, results, segments.ids))
    loop = _spreading(formula, width == 1, values is out)
    on_all_cores(loop, *given, out.reshape(-1), width, length=len(values), cost=width)
    return out


@compiled
def _is_moderate(values: Any, start: int, stop: int) -> bool:
    """Whether exp of each value is far from overflow and underflow, even in a float32 sum."""
    moderate = True
    for i in range(uint64(start), uint64(stop)):
        moderate &= abs(values[i]) < 60
    return moderate


@functools.cache
def _spreading(formula: str, narrow: bool, in_place: bool) -> Callable[..., None]:
    """Each value meets the result of its segment. Arrays that overlap would not be vectorised."""
    apply = SPREAD[formula]

    def loop(
        values: Any, results: Any, ids: Any, out: Any, width: Any, start: int, stop: int
    ) -> None:
        width = uint64(1 if narrow else width)
        for i in range(start, stop):
            own, shared = uint64(i) * width, uint64(ids[uint64(i)]) * width
            read_ahead(values, own)
            read_ahead(ids, i)
            for column in range(width):
                value = out[own + column] if in_place else values[own + column]
                out[own + column] = apply(value, results[shared + column])

    return compiled(loop, formula, narrow, in_place)
