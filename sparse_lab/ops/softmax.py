"""Softmax and its relatives. All shift by each segment's own maximum, so exp cannot overflow."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import REALS, check_axes
from ..core.op import op
from ..core.pattern import Axes
from ..core.segments import Segments, check_room, trusted_segments
from ..core.tensor import SparseTensor, check_sparse, trusted
from .coalescing import coalesce
from .grouped import Grouped
from .segments import reduction


def _normalising(
    body: Any,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    joint: bool = False,
    axis: Any = 0,
    drop_invalid: bool = False,
) -> Array:
    """The frame of the ops that give a result for each value.

    Parameters
    ----------
    values : real array, shape [*ids.shape, ...]
    {ids, num_segments}
    joint : bool
        Normalise a segment's rows and columns together. By default each column is on its own.
    {axis, drop_invalid}

    Returns
    -------
    float array, of the shape of `values`
    """
    given = Grouped(values, ids, num_segments, axis, drop_invalid, REALS)
    scores, groups = _scores(given)
    if joint:
        ids = xp.broadcast_to(groups.ids[:, None], (groups.size, math.prod(xp.shape(scores)[1:])))
        scores = xp.reshape(scores, (-1,))
        groups = trusted_segments(xp.reshape(ids, (-1,)), groups.num_segments)
    result = xp.astype(body(scores, groups), dtypes.inexact(xp.dtype(given.values)))
    return given.per_entry(result, body.padding)


def _reducing(
    body: Function,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    axis: Any = 0,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    given = Grouped(values, ids, num_segments, axis, drop_invalid, REALS)
    result = xp.astype(body(*_scores(given)), dtypes.inexact(xp.dtype(given.values)))
    return given.per_segment(result, empty)


_reducing.__doc__ = reduction.__doc__


def _scores(given: Grouped) -> tuple[Array, Segments]:
    """Floats that exp can work on, and their segments."""
    check_room(given.values, given.segments)
    values, segments = given.with_spare()
    return xp.astype(values, dtypes.working(xp.dtype(values))), segments


@op(_normalising, padding=0.0)
def segment_softmax(values: Array, segments: Segments) -> Array:
    """Turn the values of each segment into weights that add up to 1.

    A segment that is all -inf gets zeros. Entries of +inf share their segment's weight.

    >>> sl.segment_softmax([1000.0, 5.0, 1000.0], [0, 1, 0])
    array([0.5, 1. , 0.5])
    """
    peak = segments.max(values)
    weights = xp.exp(shift(values, segments.spread(peak)))
    total = segments.sum(weights)
    return weights / segments.spread(not_zero(total))


@op(_normalising, padding=-np.inf)
def segment_log_softmax(values: Array, segments: Segments) -> Array:
    """The logarithm of `segment_softmax`, accurate even where that rounds to 0.

    >>> sl.segment_log_softmax([0.0, -1000.0, 7.0], [0, 0, 1])
    array([    0., -1000.,     0.])
    """
    peak = segments.max(values)
    shifted = shift(values, segments.spread(peak))
    total = segments.sum(xp.exp(shifted))
    return shifted - segments.spread(xp.log(not_zero(total)))


@op(_reducing)
def segment_logsumexp(values: Array, segments: Segments) -> Array:
    """log(sum(exp(values))) of each segment, without overflow. An empty segment gives -inf.

    >>> sl.segment_logsumexp([-200.0, -201.0], [0, 0], 2).round(3)
    array([-199.687,     -inf])
    """
    peak = segments.max(values)
    weights = xp.exp(shift(values, segments.spread(peak)))
    total = segments.sum(weights)
    return xp.stop_gradient(peak) + xp.log(not_zero(total))


def _along(body: Function, /, x: Any, axis: Any = -1) -> SparseTensor:
    """The frame of their sparse forms.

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
    x = check_sparse(x, REALS)
    axes = check_axes(axis, x.shape)
    return body(coalesce(x), tuple(a for a in range(x.ndim) if a not in axes))


@op(_along)
def softmax(x: SparseTensor, kept_axes: Axes) -> SparseTensor:
    """Softmax over the stored entries along an axis.

    >>> sl.to_dense(sl.softmax(sl.from_dense([[2.0, 0, 2], [0, -9, 0]])))
    array([[0.5, 0. , 0.5],
           [0. , 1. , 0. ]])
    """
    segments = x.pattern.groups(kept_axes)
    return trusted(x.pattern, segment_softmax(x.values, segments))


@op(_along)
def log_softmax(x: SparseTensor, kept_axes: Axes) -> SparseTensor:
    """The logarithm of `softmax`, at the stored cells.

    >>> sl.log_softmax(sl.from_dense([[2.0, 0, 2], [0, -9, 0]])).values.round(3)
    array([-0.693, -0.693,  0.   ])
    """
    segments = x.pattern.groups(kept_axes)
    return trusted(x.pattern, segment_log_softmax(x.values, segments))


def shift(values: Array, peak: Array) -> Array:
    """`values - peak`. At an infinite peak that would be NaN, so there only +inf survives."""
    peak = xp.stop_gradient(peak)  # any shift gives the same result
    at_infinity = xp.where(values == np.inf, xp.full((), 0, xp.dtype(values)), -np.inf)
    return xp.where(xp.isinf(peak), at_infinity, values - peak)


def not_zero(total: Array) -> Array:
    """`total`, made safe to divide by. It is 0 only for a segment that is empty or all -inf."""
    return xp.where(total == 0, 1, total)
