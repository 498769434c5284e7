"""Reductions of a sparse tensor. Each is a segment reduction whose ids are the kept axes."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes
from ..backends.base import Array, Backend, Shape, Size
from .checks import ANYTHING, NUMBERS, REALS, check_axes
from .coordinates import coalesce, columns, group, strides
from .frame import documented, op
from .limits import check_size, volume
from .segments import (
    divide,
    finish,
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
from .tensor import SparseTensor, check_sparse, trusted

PARAMETERS = """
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

BY_SEGMENT = {
    "sum": segment_sum,
    "mean": segment_mean,
    "max": segment_max,
    "min": segment_min,
    "prod": segment_prod,
    "any": segment_any,
    "all": segment_all,
    "logsumexp": segment_logsumexp,
    "count": lambda values, ids, n: segment_count(ids, n),
}


@op
@documented(PARAMETERS)
def reduce_sum(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """The sum of the stored entries along some axes. Where there are none it is 0.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_sum(x, axis=1)
    array([ 4.,  0., -7.])
    """
    return _reduce("sum", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_mean(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """The mean of the stored entries along some axes. Where there are none it is 0.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_mean(x, axis=1)
    array([ 2. ,  0. , -3.5])
    """
    return _reduce("mean", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_max(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """The largest stored entry along some axes. Where there are none it is -inf.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_max(x, axis=1)
    array([  3., -inf,  -2.])
    >>> sl.reduce_max(x, axis=1, implicit_zeros=True)
    array([3., 0., 0.])
    """
    return _reduce("max", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_min(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """The smallest stored entry along some axes. Where there are none it is inf.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_min(x, axis=1, empty=np.nan)
    array([ 1., nan, -5.])
    """
    return _reduce("min", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_prod(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """The product of the stored entries along some axes. Where there are none it is 1.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_prod(x, axis=1)
    array([ 3.,  1., 10.])
    """
    return _reduce("prod", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_any(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """Whether any stored entry along some axes is true, or not zero.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_any(x, axis=1)
    array([ True, False,  True])
    """
    return _reduce("any", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_all(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """Whether all stored entries along some axes are true, or not zero.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[1, 1], [1, 0]])
    >>> sl.reduce_all(x, axis=1), sl.reduce_all(x, axis=1, implicit_zeros=True)
    (array([ True,  True]), array([ True, False]))
    """
    return _reduce("all", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_logsumexp(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """log(sum(exp(entries))) along some axes. Where there are none it is -inf.

    {parameters}

    Examples
    --------
    >>> sl.reduce_logsumexp(sl.from_dense([[-200.0, -201, 0]]), axis=1).round(3)
    array([-199.687])
    """
    return _reduce("logsumexp", x, axis, keepdims, implicit_zeros, empty)


@op
@documented(PARAMETERS)
def reduce_count(
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    *,
    implicit_zeros: bool = False,
    empty: Any = None,
) -> Array:
    """How many cells are stored along some axes. A stored zero counts.

    {parameters}

    Examples
    --------
    >>> x = sl.from_dense([[3.0, 0, 1], [0, 0, 0], [0, -2, -5]])
    >>> sl.reduce_count(x, axis=1)
    array([2, 0, 2])
    """
    return _reduce("count", x, axis, keepdims, implicit_zeros, empty)


@op
def reduce_sparse(
    x: Any, kind: str, axis: Any = None, keepdims: bool = False, *, implicit_zeros: bool = False
) -> SparseTensor:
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
    xp, x, kept, shape, length = check_reduction(kind, x, axis, keepdims)
    x = coalesce(x)
    cells, ids = group(xp, *columns(xp, x, kept))
    n = xp.shape(cells)[0]
    if implicit_zeros:
        values = with_zeros(xp, kind, x.values, ids, n, length)
    else:
        values = BY_SEGMENT[kind](x.values, ids, n)
    if keepdims and x.ndim:
        zeros = xp.full(xp.shape(values), 0, np.int64)
        axes = range(x.ndim)
        cells = xp.stack([cells[:, kept.index(a)] if a in kept else zeros for a in axes], axis=1)
    return trusted(cells, values, shape, coalesced=True)


def _reduce(
    kind: str, x: Any, axis: Any, keepdims: bool, implicit_zeros: bool, empty: Any
) -> Array:
    xp, x, kept, shape, length = check_reduction(kind, x, axis, keepdims, dense=True)
    if kind != "sum" or dtypes.family(x.dtype) == "b":  # a sum adds up repeats anyway
        x = coalesce(x)
    values, ids, n = x.values, xp.ravel(x.indices, strides(x.shape, kept)), math.prod(shape)
    if implicit_zeros:
        result = with_zeros(xp, kind, values, ids, n, length)
    else:
        result = BY_SEGMENT[kind](values, ids, n)
    return xp.reshape(finish(xp, result, ids, empty, False), shape)


def check_reduction(
    kind: str, x: Any, axis: Any, keepdims: bool, dense: bool = False
) -> tuple[Backend, SparseTensor, list[int], Shape, Any]:
    """The back end, `x`, the axes that stay, the result's shape and how many cells meet in one."""
    if kind not in tuple(BY_SEGMENT):
        raise ValueError(f"There is no reduction {kind!r}. Choose from {', '.join(BY_SEGMENT)}.")
    families = REALS if kind in ("max", "min", "logsumexp") else NUMBERS
    xp, x = check_sparse(x, families=ANYTHING if kind == "count" else families)
    axes = check_axes(axis, x.shape)
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = tuple(x.shape[a] if a in kept else 1 for a in range(x.ndim) if keepdims or a in kept)
    if dense:
        instead = f"sl.reduce_sparse(x, {kind!r}, axis) stores only the results that exist."
        dtype = np.int64 if kind == "count" else dtypes.reduced(kind, x.dtype)
        check_size(xp, shape, dtype, instead, x.indices, x.values)
    return xp, x, kept, shape, volume(xp, tuple(x.shape[a] for a in axes))


def with_zeros(xp: Backend, kind: str, values: Array, ids: Array, n: Size, length: Any) -> Array:
    """Reduce each segment as if zeros filled its gaps."""
    if kind in ("sum", "any"):
        return BY_SEGMENT[kind](values, ids, n)
    dtype = xp.dtype(values)
    if kind == "count":
        xp.require(length < 2**63, "A count of {length} does not fit int64.", length=length)
        return xp.full((n,), length, np.int64)
    if kind == "mean":
        total = xp.reduce("sum", values, ids, n, dtypes.widest(dtypes.inexact(dtype)))
        return divide(xp, total, xp.full((n,), length * 1.0, np.float64), dtype)
    # One more entry stands in for all the zeros that a segment lacks.
    missing = length * 1.0 - xp.astype(xp.count(ids, n), np.float64)
    gaps = xp.nonzero(missing > 0)
    if kind == "logsumexp":  # k zeros add k * exp(0), as one entry of log(k) does
        values, extra = xp.astype(values, np.float64), xp.log(xp.gather(missing, gaps))
    else:
        extra = xp.full(xp.shape(gaps), 0, dtype)
    result = BY_SEGMENT[kind](xp.concatenate([values, extra]), xp.concatenate([ids, gaps]), n)
    return xp.astype(result, dtypes.inexact(dtype)) if kind == "logsumexp" else result
