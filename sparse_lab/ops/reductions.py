"""Reductions of a sparse tensor. Each is a segment reduction whose ids are the kept axes."""

import functools
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import ANYTHING, NUMBERS, REALS, check_axes
from ..core.limits import INT64, check_size, volume
from ..core.op import bookkeeping, op
from ..core.pattern import Axes, Pattern, ranks
from ..core.segments import Segments
from ..core.tensor import SparseTensor, check_sparse, trusted
from .coalescing import without_repeats
from .grouped import fill_empty
from .segments import (
    segment_all,
    segment_any,
    segment_count,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
)
from .softmax import segment_logsumexp

_BY_SEGMENT: dict[str, tuple[Function, str]] = {
    "sum": (segment_sum, NUMBERS),
    "mean": (segment_mean, NUMBERS),
    "max": (segment_max, REALS),
    "min": (segment_min, REALS),
    "prod": (segment_prod, NUMBERS),
    "any": (segment_any, NUMBERS),
    "all": (segment_all, NUMBERS),
    "logsumexp": (segment_logsumexp, REALS),
    "count": (lambda values, segments: segment_count(segments), ANYTHING),
}


def _dense_reduction(
    body: Any,
    /,
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """The frame of every reduction with a dense result.

    Parameters
    ----------
    x : sparse tensor of any shape
        Entries at the same cell add up first.
    axis : int or tuple of int, optional
        The axes to reduce over. By default all.
    keepdims : bool
        Keep the reduced axes, with length 1.
    implicit_zeros : bool
        Count missing cells as zeros, which gives the dense answer. By default they are ignored.
    empty : scalar, optional
        The result where nothing is stored. The result's dtype must be able to hold it.

    Returns
    -------
    dense array, of the shape of `x` without the reduced axes
    """
    kind = body.kind
    x = check_sparse(x, _BY_SEGMENT[kind][1], borrow=True)
    kept, shown = _kept_axes(check_axes(axis, x.shape), x.ndim, bool(keepdims))
    shape = tuple([1 if a is None else x.shape[a] for a in shown])
    instead = "sl.reduce_sparse stores only the results that exist."
    check_size(shape, INT64 if kind == "count" else dtypes.reduced(kind, x.dtype), instead, x)
    if kind != "sum" or x.dtype == np.bool_:  # a sum adds up repeats anyway
        x = without_repeats(x)
    result = body(x, kept, implicit_zeros)
    if empty is not None:
        result = fill_empty(result, x.segments(*kept).counts, empty)
    return result if len(shape) == 1 else xp.reshape(result, shape)


@functools.cache
def _kept_axes(gone: Axes, rank: int, keepdims: bool) -> tuple[Axes, tuple[int | None, ...]]:
    """The axes that stay, and the same with None for each one that `keepdims` leaves behind."""
    shown = tuple(None if a in gone else a for a in range(rank) if keepdims or a not in gone)
    return tuple(a for a in shown if a is not None), shown


@op(_dense_reduction, kind="sum")
def reduce_sum(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """The sum of the stored entries along some axes. Where there are none it is 0.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_sum(x, axis=1)
    array([ 4.,  0., -7.])
    """
    segments = x.segments(*kept_axes)
    return segments.sum(x.values)


@op(_dense_reduction, kind="mean")
def reduce_mean(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """The mean of the stored entries along some axes. Where there are none it is 0.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_mean(x, axis=1)
    array([ 2. ,  0. , -3.5])
    """
    segments = x.segments(*kept_axes)
    if implicit_zeros:
        return with_zeros("mean", x, kept_axes, segments)
    return segment_mean(x.values, segments)


@op(_dense_reduction, kind="max")
def reduce_max(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """The largest stored entry along some axes. Where there are none it is -inf.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_max(x, axis=1)
    array([  3., -inf,  -2.])
    >>> sl.reduce_max(x, axis=1, implicit_zeros=True)
    array([3., 0., 0.])
    """
    segments = x.segments(*kept_axes)  # work out ids
    values = x.values  # gather: each entry already has its value
    peak = segments.max(values)  # reduce
    if implicit_zeros:
        has_gap = gaps(x, kept_axes, segments) > 0
        return against_zero("max", peak, has_gap, values, segments)
    return peak


@op(_dense_reduction, kind="min")
def reduce_min(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """The smallest stored entry along some axes. Where there are none it is inf.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_min(x, axis=1, empty=np.nan)
    array([ 1., nan, -5.])
    """
    segments = x.segments(*kept_axes)  # work out ids
    values = x.values  # gather: each entry already has its value
    lowest = segments.min(values)  # reduce
    if implicit_zeros:
        has_gap = gaps(x, kept_axes, segments) > 0
        return against_zero("min", lowest, has_gap, values, segments)
    return lowest


@op(_dense_reduction, kind="prod")
def reduce_prod(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """The product of the stored entries along some axes. Where there are none it is 1.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_prod(x, axis=1)
    array([ 3.,  1., 10.])
    """
    segments = x.segments(*kept_axes)
    if implicit_zeros:
        return with_zeros("prod", x, kept_axes, segments)
    return segments.prod(x.values)


@op(_dense_reduction, kind="any")
def reduce_any(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """Whether any stored entry along some axes is true, or not zero.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_any(x, axis=1)
    array([ True, False,  True])
    """
    segments = x.segments(*kept_axes)
    return segment_any(x.values, segments)


@op(_dense_reduction, kind="all")
def reduce_all(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """Whether all stored entries along some axes are true, or not zero.

    >>> x = sl.from_dense([[1, 1], [1, 0]])
    >>> sl.reduce_all(x, axis=1), sl.reduce_all(x, axis=1, implicit_zeros=True)
    (array([ True,  True]), array([ True, False]))
    """
    segments = x.segments(*kept_axes)
    if implicit_zeros:
        return with_zeros("all", x, kept_axes, segments)
    return segment_all(x.values, segments)


@op(_dense_reduction, kind="logsumexp")
def reduce_logsumexp(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """log(sum(exp(entries))) along some axes. Where there are none it is -inf.

    >>> sl.reduce_logsumexp(sl.from_dense([[-200.0, -201, 0]]), axis=1).round(3)
    array([-199.687])
    """
    segments = x.segments(*kept_axes)
    if implicit_zeros:
        return with_zeros("logsumexp", x, kept_axes, segments)
    return segment_logsumexp(x.values, segments)


@op(_dense_reduction, kind="count")
def reduce_count(x: SparseTensor, kept_axes: Axes, implicit_zeros: bool) -> Array:
    """How many cells are stored along some axes. A stored zero counts.

    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_count(x, axis=1)
    array([2, 0, 2])
    """
    segments = x.segments(*kept_axes)
    if implicit_zeros:
        return with_zeros("count", x, kept_axes, segments)
    return xp.copy(segments.counts)


def _sparse_reduction(
    body: Function,
    /,
    x: Any,
    kind: str,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
) -> SparseTensor:
    if kind not in tuple(_BY_SEGMENT):
        raise ValueError(f"There is no reduction {kind!r}. Choose from {', '.join(_BY_SEGMENT)}.")
    x = check_sparse(x, _BY_SEGMENT[kind][1], borrow=True)
    kept, shown = _kept_axes(check_axes(axis, x.shape), x.ndim, bool(keepdims))
    cells, values = body(without_repeats(x), kind, kept, implicit_zeros)
    cells = cells.along([None if axis is None else kept.index(axis) for axis in shown])
    cells.coalesced = cells.distinct = True
    return trusted(cells, values)


@op(_sparse_reduction)
def reduce_sparse(
    x: SparseTensor, kind: str, kept_axes: Axes, implicit_zeros: bool
) -> tuple[Pattern, Array]:
    """A reduction with a sparse result, which is missing wherever nothing was stored.

    Parameters
    ----------
    x : sparse tensor of any shape
    kind : {"sum", "mean", "max", "min", "prod", "any", "all", "logsumexp", "count"}
    axis, keepdims, implicit_zeros
        As for `reduce_sum`.

    Returns
    -------
    sparse tensor, of the shape of `x` without the reduced axes

    Examples
    --------
    >>> x = sl.SparseTensor([[7, 1], [7, 5]], [-2.0, -5.0], (10**12, 10**12))
    >>> peaks = sl.reduce_sparse(x, "max", axis=1)
    >>> peaks.indices, peaks.values
    (array([[7]]), array([-2.]))
    """
    if kept_axes and x.pattern.has_few_cells(kept_axes):  # then each can have a result at first
        segments = x.segments(*kept_axes)
        stored = xp.nonzero(segments.counts > 0)
        cells = Pattern.at(stored, x.pattern.sizes(kept_axes))
        return cells, xp.gather(_reduced(kind, x, kept_axes, segments, implicit_zeros), stored)
    segments, firsts = ranks(x.pattern.keys(kept_axes))
    cells = x.pattern.take(firsts).along(kept_axes)
    return cells, _reduced(kind, x, kept_axes, segments, implicit_zeros)


def _reduced(kind: str, x: SparseTensor, kept_axes: Axes, ids: Segments, zeros: bool) -> Array:
    return with_zeros(kind, x, kept_axes, ids) if zeros else _BY_SEGMENT[kind][0](x.values, ids)


def with_zeros(kind: str, x: SparseTensor, kept_axes: Axes, segments: Segments) -> Array:
    """Reduce each segment as if zeros filled its gaps."""
    values, n = x.values, segments.num_segments
    length = _length(x, kept_axes)
    if kind in ("sum", "any"):
        return _BY_SEGMENT[kind][0](values, segments)
    if kind == "count":
        xp.require(length < 2**63, "A count of {length} does not fit int64.", length=length)
        return xp.full((n,), length, np.int64)
    if kind == "mean":
        return segments.sum(values, divide_by=xp.full((n,), length * 1.0, np.float64))
    missing = gaps(x, kept_axes, segments)
    if kind in ("max", "min"):
        return against_zero(kind, segments.reduce(kind, values), missing > 0, values, segments)
    if kind == "all":
        return segment_all(values, segments) & (missing == 0)
    if kind == "prod":
        return xp.zero_wins(lambda values: _times_zero(segments.prod(values), missing > 0), values)
    wide = xp.astype(values, dtypes.widest(dtypes.inexact(x.dtype)))
    # k zeros add k * exp(0) to the sum, as one entry of log(k) does.
    pairs = xp.stack([segment_logsumexp(wide, segments), xp.log(missing)])
    return xp.astype(segment_logsumexp(pairs, [0, 0], 1)[0], dtypes.inexact(x.dtype))


def _times_zero(products: Array, has_gap: Array) -> Array:
    """0, or NaN if not finite. The others get no factor of 1, which spoils a complex infinity."""
    return xp.where(has_gap, products - products, products)


@bookkeeping
def _length(x: SparseTensor, kept_axes: Axes) -> Any:
    return volume(tuple(size for a, size in enumerate(x.shape) if a not in kept_axes))


def gaps(x: SparseTensor, kept_axes: Axes, segments: Segments) -> Array:
    """How many cells each segment lacks."""
    return _length(x, kept_axes) * 1.0 - xp.astype(segments.counts, np.float64)


def against_zero(kind: str, best: Array, has_gap: Array, values: Array, ids: Segments) -> Array:
    """Each segment's "max" or "min", once a zero takes part wherever it has a gap."""
    dtype = xp.dtype(values)
    if dtype == np.bool_:
        return best if kind == "max" else best & ~has_gap
    if xp.has_gradients and dtypes.family(dtype) == "f":  # that zero takes its share of a tie
        ties = xp.astype(ids.sum(values == 0), dtype)
        best = xp.where(has_gap & (best == 0), best * (ties / (ties + 1)), best)
    loses = best < 0 if kind == "max" else best > 0
    return xp.where(has_gap & loses, 0, best)
