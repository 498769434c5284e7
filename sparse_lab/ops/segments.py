"""Reductions by id. The entries that share an id are a *segment*."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function, Size
from ..core.checks import NUMBERS, REALS, check_count, check_scalar, per_row
from ..core.limits import INT64, check_size
from ..core.op import op
from ..core.segments import Segments, check_entries, check_ids, check_room, trusted_segments
from .grouped import Grouped


def reduction(
    body: Any,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    axis: Any = 0,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The frame of every reduction by id.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
    {ids, num_segments, axis, empty, drop_invalid}

    Returns
    -------
    array, shape [num_segments, ...]
    """
    given = Grouped(values, ids, num_segments, axis, drop_invalid, body.takes)
    check_room(given.values, given.segments)
    return given.per_segment(body(given.values, given.segments), empty)


@op(reduction, takes=NUMBERS)
def segment_sum(values: Array, segments: Segments) -> Array:
    """Add up the values that share an id. An empty segment gives 0.

    Floats add up in float64 and round once. Integers and bools widen to 64 bits.

    >>> sl.segment_sum([1, 2, 3, 4], [0, 2, 0, 2])
    array([4, 0, 6])
    """
    return segments.sum(values)


@op(reduction, takes=NUMBERS)
def segment_mean(values: Array, segments: Segments) -> Array:
    """The mean of each segment. An empty segment gives 0, and integers give float64.

    >>> sl.segment_mean([1, 2, 3, 5], [0, 2, 0, 2])
    array([2. , 0. , 3.5])
    """
    counts = segments.counts
    return segments.sum(values, divide_by=counts)


@op(reduction, takes=REALS)
def segment_max(values: Array, segments: Segments) -> Array:
    """The largest value of each segment, or NaN if it holds one.

    An empty segment gives -inf, or the smallest integer. Ties share the gradient equally.

    >>> sl.segment_max([1.0, -2.0, 3.0, -4.0], [0, 2, 0, 2])
    array([  3., -inf,  -2.])
    """
    return segments.max(values)


@op(reduction, takes=REALS)
def segment_min(values: Array, segments: Segments) -> Array:
    """The smallest value of each segment, or NaN if it holds one.

    An empty segment gives inf, or the largest integer. Ties share the gradient equally.

    >>> sl.segment_min([1, 2, 3, 4], [0, 2, 0, 2], empty=-1)
    array([ 1, -1,  2])
    """
    return segments.min(values)


@op(reduction, takes=NUMBERS)
def segment_prod(values: Array, segments: Segments) -> Array:
    """Multiply the values that share an id. An empty segment gives 1.

    >>> sl.segment_prod([1, 2, 3, 4], [0, 2, 0, 2])
    array([3, 1, 8])
    """
    return segments.prod(values)


@op(reduction, takes=NUMBERS)
def segment_any(values: Array, segments: Segments) -> Array:
    """Whether any value of each segment is true, or not zero. An empty segment gives False.

    >>> sl.segment_any([0, 1, 0, 0], [0, 2, 0, 2])
    array([False, False,  True])
    """
    return segments.max(truth(values))


@op(reduction, takes=NUMBERS)
def segment_all(values: Array, segments: Segments) -> Array:
    """Whether all values of each segment are true, or not zero. An empty segment gives True.

    >>> sl.segment_all([1, 1, 1, 0], [0, 2, 0, 2])
    array([ True,  True, False])
    """
    return segments.min(truth(values))


@op(reduction, takes=REALS)
def segment_argmax(values: Array, segments: Segments) -> Array:
    """The position of each segment's largest value, counted along the flattened ids.

    Of equal values the first wins, and so does the first NaN. An empty segment gives -1.

    >>> sl.segment_argmax([1, 9, 3, 9], [0, 2, 0, 2])
    array([ 2, -1,  1])
    """
    peak = segments.max(values)
    wins = (values == segments.spread(peak)) | (values != values)
    return first_true(wins, segments)


@op(reduction, takes=REALS)
def segment_argmin(values: Array, segments: Segments) -> Array:
    """The position of each segment's smallest value, counted along the flattened ids.

    Of equal values the first wins, and so does the first NaN. An empty segment gives -1.

    >>> sl.segment_argmin([1, 9, 3, 9], [0, 2, 0, 2])
    array([ 0, -1,  1])
    """
    lowest = segments.min(values)
    wins = (values == segments.spread(lowest)) | (values != values)
    return first_true(wins, segments)


def _with_ddof(
    body: Function,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    ddof: Any = 0,
    axis: Any = 0,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    """The frame of the variance and its root.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
    {ids, num_segments}
    ddof : number
        The squares are divided by the count less this. NumPy's default is 0, and that of pandas
        and PyTorch 1. A segment with no more than `ddof` entries gives 0.
    {axis, empty, drop_invalid}

    Returns
    -------
    real float array, shape [num_segments, ...]
    """
    given = Grouped(values, ids, num_segments, axis, drop_invalid, NUMBERS)
    check_room(given.values, given.segments)
    if not 0 <= (ddof := check_scalar(ddof, np.dtype(np.float64), "ddof")) < np.inf:
        raise ValueError(f"ddof must be a finite number from 0 up, but is {ddof}.")
    dtype = dtypes.inexact(xp.dtype(given.values))
    real = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    return given.per_segment(xp.astype(body(*given.with_spare(), ddof), real), empty)


@op(_with_ddof)
def segment_var(values: Array, segments: Segments, ddof: float) -> Array:
    """The variance of each segment. The mean comes off first, so a large offset does no harm.

    >>> sl.segment_var([1e9 + 1, 7, 1e9 + 3], [0, 2, 0])
    array([1., 0., 0.])
    """
    values = xp.astype(values, np.result_type(dtypes.widest(xp.dtype(values)), np.float64))
    counts = segments.counts
    mean = segments.sum(values, divide_by=counts)
    deviations = values - segments.spread(mean)
    error = segments.sum(deviations, divide_by=counts)  # what the mean lost to rounding
    deviations = deviations - segments.spread(error)
    if dtypes.family(xp.dtype(values)) == "c":
        deviations = xp.abs(deviations)
    freedom = xp.astype(counts, np.float64) - ddof
    freedom = xp.where(freedom > 0, freedom, np.inf)  # which gives 0, yet keeps a NaN
    return segments.sum(deviations * deviations, divide_by=freedom)


@op(_with_ddof)
def segment_std(values: Array, segments: Segments, ddof: float) -> Array:
    """The standard deviation of each segment. Where it is 0, so is its gradient.

    >>> sl.segment_std([1, 7, 3, 5], [0, 1, 0, 0], ddof=1)
    array([2., 0.])
    """
    values = xp.astype(values, dtypes.widest(xp.dtype(values)))  # a square may not fit their dtype
    variance = segment_var(values, segments, ddof=ddof)
    return root(variance)


def ids_alone(
    body: Function, /, ids: Any, num_segments: Any = None, *, drop_invalid: bool = False
) -> Array:
    """The frame of an op that says something about ids. The segments keep their own copy."""
    return xp.copy(xp.astype(body(check_ids(ids, num_segments, drop_invalid)), np.int64))


@op(ids_alone)
def segment_count(segments: Segments) -> Array:
    """How many entries each segment has.

    Parameters
    ----------
    {ids, num_segments, drop_invalid}

    Returns
    -------
    int64 array, shape [num_segments]

    Examples
    --------
    >>> sl.segment_count([0, 2, 0, 0], 4)
    array([3, 0, 1, 0])
    """
    return segments.counts


def _in_rows(
    body: Function, /, values: Any, ids: Any, n: Any, *, drop_invalid: bool = False
) -> Array:
    # Checked before rows are told apart: afterwards an id of n would pass for the next row's 0.
    within = check_ids(ids, check_count(n, "n"), drop_invalid)
    if not within.shape:
        raise ValueError("ids needs 1 or more axes, but has shape ().")
    values, n, (*rows, length) = check_entries(values, within), within.num_segments, within.shape
    shape = (*rows, n, *xp.shape(values)[1:])
    check_size(shape, INT64, "Sum a sparse tensor with sl.coalesce instead.", values, within)
    width = n + within.padded  # padding has a spare segment at the end of each row
    ids = xp.reshape(within.ids, (math.prod(rows), length))
    total = xp.reshape(body(values, ids, width), (math.prod(rows), width, *xp.shape(values)[1:]))
    return xp.reshape(total[:, :n] if within.padded else total, shape)


@op(_in_rows)
def rowwise_segment_sum(values: Array, ids: Array, n: Size) -> Array:
    """A separate segment sum in each row.

    Parameters
    ----------
    values : array, shape [*rows, length, ...]
    ids : integer array, shape [*rows, length]
        Each from 0 to n - 1.
    n : int
        The number of segments in a row.
    {drop_invalid}

    Returns
    -------
    array, shape [*rows, n, ...]

    Examples
    --------
    >>> sl.rowwise_segment_sum([[1, 2, 3], [4, 5, 6]], [[0, 0, 1], [1, 0, 1]], 2)
    array([[ 3,  3],
           [ 5, 10]])
    """
    rows = xp.shape(ids)[0]
    starts = xp.arange(rows)[:, None] * n
    segments = trusted_segments(xp.reshape(starts + ids, (-1,)), rows * n)
    return segments.sum(values)


def truth(values: Array) -> Array:
    return values if xp.dtype(values) == np.bool_ else values != 0


def first_true(flags: Array, segments: Segments) -> Array:
    """The lowest position in each segment at which `flags` is true, or -1."""
    # Floats, because inf can stand for "nowhere" and TensorFlow's GPU kernels lack int64.
    positions = per_row(xp.arange(segments.size, np.float64), flags)
    first = segments.min(xp.where(flags, positions, np.inf))
    return xp.astype(xp.where(first == np.inf, -1.0, first), np.int64)


def root(x: Array) -> Array:
    """The square root, with no slope of inf at 0."""
    return xp.where(x == 0, 0, xp.sqrt(xp.where(x == 0, 1, x)))
