"""Softmax and its relatives. All shift by each segment's own maximum, so exp cannot overflow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import backend_of, dtypes
from ..backends.base import Array, Backend, Size
from . import segments
from .checks import REALS, check_array, check_axes, check_segments
from .coordinates import coalesce, columns, number
from .frame import documented, op
from .tensor import SparseTensor, check_sparse, trusted

SEGMENT_PARAMETERS = """
    Parameters
    ----------
    values : real array, shape [*ids.shape, ...]
    ids : integer array
        The segment of each value, in any order.
    num_segments : int, optional
        By default the largest id plus one.
    joint : bool
        Normalise a segment's rows and columns together. By default each column is on its own.

    Returns
    -------
    float array, of the shape of `values`
"""

SPARSE_PARAMETERS = """
    Parameters
    ----------
    x : sparse tensor of real numbers, of any shape
        Entries at the same cell add up first. Missing cells take no part.
    axis : int or tuple of int
        The axes to normalise along.

    Returns
    -------
    sparse tensor, with the shape and the cells of `x`
"""


@op
@documented(SEGMENT_PARAMETERS)
def segment_softmax(
    values: Any, ids: Any, num_segments: Any = None, *, joint: bool = False
) -> Array:
    """Turn the values of each segment into weights that add up to 1.

    A segment that is all -inf gets zeros. Entries of +inf share their segment's weight.

    {parameters}

    Examples
    --------
    >>> sl.segment_softmax([1000.0, 5.0, 1000.0], [0, 1, 0])
    array([0.5, 1. , 0.5])
    """
    xp, values, ids, n, as_given = check_scores(values, ids, num_segments, joint)
    peak = xp.reduce("max", xp.stop_gradient(values), ids, n)
    weights = xp.exp(shift(xp, values, xp.gather(peak, ids)))
    total = xp.reduce("sum", weights, ids, n)
    return as_given(weights / xp.gather(not_zero(xp, total), ids))


@op
@documented(SEGMENT_PARAMETERS)
def segment_log_softmax(
    values: Any, ids: Any, num_segments: Any = None, *, joint: bool = False
) -> Array:
    """The logarithm of `segment_softmax`, accurate even where that rounds to 0.

    {parameters}

    Examples
    --------
    >>> sl.segment_log_softmax([0.0, -1000.0, 7.0], [0, 0, 1])
    array([    0., -1000.,     0.])
    """
    xp, values, ids, n, as_given = check_scores(values, ids, num_segments, joint)
    peak = xp.reduce("max", xp.stop_gradient(values), ids, n)
    shifted = shift(xp, values, xp.gather(peak, ids))
    total = xp.reduce("sum", xp.exp(shifted), ids, n)
    return as_given(shifted - xp.gather(xp.log(not_zero(xp, total)), ids))


@op
@documented(segments.PARAMETERS)
def segment_logsumexp(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """log(sum(exp(values))) of each segment, without overflow. An empty segment gives -inf.

    {parameters}

    Examples
    --------
    >>> sl.segment_logsumexp([-200.0, -201.0], [0, 0], 2).round(3)
    array([-199.687,     -inf])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid, REALS)
    dtype = dtypes.inexact(xp.dtype(values))
    values = xp.astype(values, dtypes.working(dtype))
    peak = xp.reduce("max", xp.stop_gradient(values), ids, n)
    weights = xp.exp(shift(xp, values, xp.gather(peak, ids)))
    total = xp.reduce("sum", weights, ids, n)
    result = peak + xp.log(not_zero(xp, total))
    return segments.finish(xp, xp.astype(result, dtype), ids, empty, drop_invalid)


@op
@documented(SPARSE_PARAMETERS)
def softmax(x: Any, axis: Any = -1) -> SparseTensor:
    """Softmax over the stored entries along an axis.

    {parameters}

    Examples
    --------
    >>> sl.to_dense(sl.softmax(sl.from_dense([[2.0, 0, 2], [0, -9, 0]])))
    array([[0.5, 0. , 0.5],
           [0. , 1. , 0. ]])
    """
    return _along(segment_softmax, x, axis)


@op
@documented(SPARSE_PARAMETERS)
def log_softmax(x: Any, axis: Any = -1) -> SparseTensor:
    """The logarithm of `softmax`, at the stored cells.

    {parameters}

    Examples
    --------
    >>> sl.log_softmax(sl.from_dense([[2.0, 0, 2], [0, -9, 0]])).values.round(3)
    array([-0.693, -0.693,  0.   ])
    """
    return _along(segment_log_softmax, x, axis)


def _along(normalise: Callable[..., Array], x: Any, axis: Any) -> SparseTensor:
    xp, x = check_sparse(x, families=REALS)
    axes = check_axes(axis, x.shape)
    x = coalesce(x)
    ids, n = number(xp, *columns(xp, x, [a for a in range(x.ndim) if a not in axes]))
    values = normalise(x.values, ids, n)
    return trusted(x.indices, values, x.shape, coalesced=True)


def shift(xp: Backend, values: Array, peak: Array) -> Array:
    """`values - peak`. At an infinite peak that would be NaN, so there only +inf survives."""
    at_infinity = xp.where(values == np.inf, xp.full((), 0, xp.dtype(values)), -np.inf)
    return xp.where(xp.isinf(peak), at_infinity, values - peak)


def not_zero(xp: Backend, total: Array) -> Array:
    """`total`, made safe to divide by. It is 0 only for a segment that is empty or all -inf."""
    return xp.where(total == 0, 1, total)


def check_scores(
    values: Any, ids: Any, num_segments: Any, joint: bool
) -> tuple[Backend, Array, Array, Size, Callable[[Array], Array]]:
    """As `check_segments`, with float values, and a way back to the given shape and dtype."""
    xp = backend_of(values, ids, num_segments)
    given = check_array(xp, values, "values", REALS)
    xp, values, ids, n = check_segments(given, ids, num_segments, None, REALS)
    dtype = dtypes.inexact(xp.dtype(values))
    if joint:
        entries, *rest = xp.shape(values)
        ids = xp.broadcast_to(ids[:, None], (entries, math.prod(rest)))
        values, ids = xp.reshape(values, (-1,)), xp.reshape(ids, (-1,))

    def as_given(result: Array) -> Array:
        return xp.reshape(xp.astype(result, dtype), xp.shape(given))

    return xp, xp.astype(values, dtypes.working(dtype)), ids, n, as_given
