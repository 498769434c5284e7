"""Reductions by id. The entries that share an id are a *segment*."""

import math
from typing import Any

import numpy as np

from ..backends import backend_of, dtypes
from ..backends.base import Array, Backend, Size
from .checks import (
    ANYTHING,
    INTEGERS,
    REALS,
    check_array,
    check_count,
    check_entries,
    check_ids,
    check_scalar,
    check_segments,
    per_row,
)
from .frame import documented, op
from .limits import check_size

PARAMETERS = """
    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
    ids : integer array
        The segment of each value, in any order.
    num_segments : int, optional
        By default the largest id plus one.
    empty : scalar, optional
        The result for a segment with no entries. The result's dtype must be able to hold it.
    drop_invalid : bool
        Skip ids that are negative or too large, which are otherwise an error.

    Returns
    -------
    array, shape [num_segments, ...]
"""


@op
@documented(PARAMETERS)
def segment_sum(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """Add up the values that share an id. An empty segment gives 0.

    Floats add up in float64 and round once. Integers and bools widen to 64 bits.

    {parameters}

    Examples
    --------
    >>> sl.segment_sum([1, 2, 3, 4], [0, 2, 0, 2])
    array([4, 0, 6])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid)
    total = xp.reduce("sum", values, ids, n)
    return finish(xp, total, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_mean(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The mean of each segment. An empty segment gives 0, and integers give float64.

    {parameters}

    Examples
    --------
    >>> sl.segment_mean([1, 2, 3, 5], [0, 2, 0, 2])
    array([2. , 0. , 3.5])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid)
    total = xp.reduce("sum", values, ids, n, dtypes.widest(dtypes.inexact(xp.dtype(values))))
    count = xp.count(ids, n)
    mean = divide(xp, total, count, xp.dtype(values))
    return finish(xp, mean, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_max(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The largest value of each segment, or NaN if it holds one.

    An empty segment gives -inf, or the smallest integer. Ties share the gradient equally.

    {parameters}

    Examples
    --------
    >>> sl.segment_max([1.0, -2.0, 3.0, -4.0], [0, 2, 0, 2])
    array([  3., -inf,  -2.])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid, REALS)
    peak = xp.reduce("max", values, ids, n)
    return finish(xp, peak, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_min(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The smallest value of each segment, or NaN if it holds one.

    An empty segment gives inf, or the largest integer. Ties share the gradient equally.

    {parameters}

    Examples
    --------
    >>> sl.segment_min([1, 2, 3, 4], [0, 2, 0, 2], empty=-1)
    array([ 1, -1,  2])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid, REALS)
    lowest = xp.reduce("min", values, ids, n)
    return finish(xp, lowest, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_prod(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """Multiply the values that share an id. An empty segment gives 1.

    {parameters}

    Examples
    --------
    >>> sl.segment_prod([1, 2, 3, 4], [0, 2, 0, 2])
    array([3, 1, 8])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid)
    product = xp.reduce("prod", values, ids, n)
    return finish(xp, product, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_any(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """Whether any value of each segment is true, or not zero. An empty segment gives False.

    {parameters}

    Examples
    --------
    >>> sl.segment_any([0, 1, 0, 0], [0, 2, 0, 2])
    array([False, False,  True])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid)
    found = xp.reduce("max", truth(xp, values), ids, n)
    return finish(xp, found, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_all(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """Whether all values of each segment are true, or not zero. An empty segment gives True.

    {parameters}

    Examples
    --------
    >>> sl.segment_all([1, 1, 1, 0], [0, 2, 0, 2])
    array([ True,  True, False])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid)
    every = xp.reduce("min", truth(xp, values), ids, n)
    return finish(xp, every, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_argmax(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The position of each segment's largest value, counted along the flattened ids.

    Of equal values the first wins, and so does the first NaN. An empty segment gives -1.

    {parameters}

    Examples
    --------
    >>> sl.segment_argmax([1, 9, 3, 9], [0, 2, 0, 2])
    array([ 2, -1,  1])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid, REALS)
    peak = xp.reduce("max", values, ids, n)
    wins = (values == xp.gather(peak, ids)) | (values != values)
    position = first_true(xp, wins, ids, n)
    return finish(xp, position, ids, empty, drop_invalid)


@op
@documented(PARAMETERS)
def segment_argmin(
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The position of each segment's smallest value, counted along the flattened ids.

    Of equal values the first wins, and so does the first NaN. An empty segment gives -1.

    {parameters}

    Examples
    --------
    >>> sl.segment_argmin([1, 9, 3, 9], [0, 2, 0, 2])
    array([ 0, -1,  1])
    """
    xp, values, ids, n = check_segments(values, ids, num_segments, drop_invalid, REALS)
    lowest = xp.reduce("min", values, ids, n)
    wins = (values == xp.gather(lowest, ids)) | (values != values)
    position = first_true(xp, wins, ids, n)
    return finish(xp, position, ids, empty, drop_invalid)


@op
def segment_count(ids: Any, num_segments: Any = None, *, drop_invalid: bool = False) -> Array:
    """How many entries each segment has.

    Parameters
    ----------
    ids : integer array of any shape
    num_segments : int, optional
        By default the largest id plus one.
    drop_invalid : bool
        Skip ids that are negative or too large, which are otherwise an error.

    Returns
    -------
    int64 array, shape [num_segments]

    Examples
    --------
    >>> sl.segment_count([0, 2, 0, 0], 4)
    array([3, 0, 1, 0])
    """
    xp, _, ids, n = check_segments(ids, ids, num_segments, drop_invalid, ANYTHING)
    count = xp.count(ids, n)
    return finish(xp, count, ids, None, drop_invalid)


@op
def rowwise_segment_sum(values: Any, ids: Any, n: Any) -> Array:
    """A separate segment sum in each row.

    Parameters
    ----------
    values : array, shape [*rows, length, ...]
    ids : integer array, shape [*rows, length]
        Each from 0 to n - 1.
    n : int
        The number of segments in a row.

    Returns
    -------
    array, shape [*rows, n, ...]

    Examples
    --------
    >>> sl.rowwise_segment_sum([[1, 2, 3], [4, 5, 6]], [[0, 0, 1], [1, 0, 1]], 2)
    array([[ 3,  3],
           [ 5, 10]])
    """
    xp = backend_of(values, ids, n)
    # Checked before rows are told apart: afterwards an id of n would pass for the next row's 0.
    ids, n = check_ids(xp, check_array(xp, ids, "ids", INTEGERS, rank=1), check_count(xp, n, "n"))
    values, rows = check_array(xp, values, "values"), xp.shape(ids)[:-1]
    shape = (*rows, n, *xp.shape(values)[len(rows) + 1 :])
    check_size(xp, shape, np.int64, "Sum a sparse tensor with sl.coalesce instead.", values, ids)
    starts = xp.reshape(xp.arange(math.prod(rows)) * n, (*rows, 1))
    flat_ids = starts + xp.astype(ids, np.int64)
    values, flat_ids = check_entries(xp, values, flat_ids)
    total = xp.reduce("sum", values, flat_ids, math.prod(rows) * n)
    return xp.reshape(total, shape)


def finish(xp: Backend, result: Array, ids: Array, empty: Any, drop_invalid: bool) -> Array:
    """Mark the empty segments, and cut off the spare one that collected invalid ids."""
    if empty is not None:
        dtype = xp.dtype(result)
        fill = xp.full((), check_scalar(empty, dtype, "empty"), dtype)
        # Empty means a count of 0. A segment may well hold the reduction's identity.
        is_empty = xp.count(ids, xp.shape(result)[0]) == 0
        result = xp.where(per_row(xp, is_empty, result), fill, result)
    return result[:-1] if drop_invalid else result


def divide(xp: Backend, total: Array, count: Array, dtype: np.dtype) -> Array:
    """The mean of values of `dtype`, from their 64-bit total. A count of 0 gives 0."""
    count = xp.astype(xp.maximum(count, 1), xp.dtype(total))
    return xp.astype(total / per_row(xp, count, total), dtypes.inexact(dtype))


def truth(xp: Backend, values: Array) -> Array:
    return values if xp.dtype(values) == np.bool_ else values != 0


def first_true(xp: Backend, flags: Array, ids: Array, n: Size) -> Array:
    """The lowest position in each segment at which `flags` is true, or -1."""
    # Floats, because inf can stand for "nowhere" and TensorFlow's GPU kernels lack int64.
    positions = per_row(xp, xp.arange(xp.shape(ids)[0], np.float64), flags)
    first = xp.reduce("min", xp.where(flags, positions, np.inf), ids, n)
    return xp.astype(xp.where(first == np.inf, -1.0, first), np.int64)
