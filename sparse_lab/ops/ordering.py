"""Order within each segment: ranks, the top k, quantiles and samples. All start from one sort."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function, Size
from ..core.checks import (
    REALS,
    check_array,
    check_count,
    check_same,
    check_scalar,
    check_seed,
    per_row,
)
from ..core.limits import INT64, check_size
from ..core.op import bookkeeping, op
from ..core.segments import Segments, check_ids, check_room, trusted_segments
from .grouped import Grouped
from .indexing import gather


def sorted_within(values: Array, segments: Segments, descending: bool = False) -> Array:
    """The positions by id, then by value, then by position. NaN counts as the largest."""
    if descending:  # -values would wrap around for integers, and leave NaN last
        backwards = segments.size - 1 - xp.arange(segments.size)
        rising = xp.argsort(xp.gather(values, backwards))  # of equal values, the last comes first
        by_value = segments.size - 1 - xp.gather(rising, backwards)
    else:
        by_value = xp.argsort(values)
    by_id = xp.argsort(xp.gather(segments.ids, by_value))  # stable, so the values stay in order
    return xp.gather(by_value, by_id)


def _ranking(
    body: Function,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    descending: bool = False,
    axis: Any = 0,
    drop_invalid: bool = False,
) -> Array:
    given = Grouped(values, ids, num_segments, axis, drop_invalid, REALS)
    check_room(given.values, given.segments)
    return given.per_entry(body(*given.by_column(), bool(descending)))


@op(_ranking)
def segment_rank(values: Array, segments: Segments, descending: bool) -> Array:
    """Each value's place in its segment, from 0. Equal values are ranked by their position.

    Parameters
    ----------
    values : real array, shape [*ids.shape, ...]
        NaN counts as the largest.
    {ids, num_segments}
    descending : bool
        Give rank 0 to the largest value, and not the smallest.
    {axis}
    drop_invalid : bool
        Skip ids that are negative or too large, and give their entries 0.

    Returns
    -------
    int64 array, of the shape of `values`

    Examples
    --------
    >>> sl.segment_rank([7, 50, 3, 7, 40], [0, 1, 0, 0, 1])
    array([1, 1, 0, 2, 0])
    """
    order = sorted_within(values, segments, descending)
    starts = xp.gather(segments.offsets, xp.gather(segments.ids, order))
    ranks = xp.arange(segments.size) - starts
    return xp.place(ranks, order, segments.size, 0)


def _choosing(
    body: Function,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    k: Any,
    largest: bool = True,
    axis: Any = 0,
    empty: Any = None,
    drop_invalid: bool = False,
) -> tuple[Array, Array]:
    given, k = Grouped(values, ids, num_segments, axis, drop_invalid, REALS), check_count(k, "k")
    _check_room_for(k, given)
    dtype, row = xp.dtype(given.values), xp.shape(given.values)[1:]
    worst = dtypes.identity("max" if largest else "min", dtype)
    fill = xp.full((1,), worst if empty is None else check_scalar(empty, dtype, "empty"), dtype)
    values, segments = given.by_column()
    positions = body(values, segments, k, bool(largest))
    best = gather(xp.concatenate([fill, values]), positions + 1)
    best, positions = (given.per_segment(given.from_columns(x), axes=2) for x in (best, positions))
    return best, positions // math.prod(row) if row else positions


def _check_room_for(each: Size, given: Grouped) -> None:
    check_room(given.values, given.segments)
    shape = (given.segments.num_segments, each, *xp.shape(given.values)[1:])
    instead = "Ask for fewer in each segment, or choose the entries by their sl.segment_rank."
    check_size(shape, INT64, instead, given.values, given.segments)


@op(_choosing)
def segment_top_k(values: Array, segments: Segments, k: Size, largest: bool) -> Array:
    """The k largest values of each segment, largest first, and their positions.

    Of equal values the first comes first. NaN counts as the largest.

    Parameters
    ----------
    values : real array, shape [*ids.shape, ...]
    {ids, num_segments}
    k : int
    largest : bool
        If false, the k smallest, smallest first.
    axis : int
        The axis of `values` that the ids run along. The results have their first two axes there.
    empty : scalar, optional
        The value for the places that a short segment leaves. By default that of an empty maximum
        (-inf, or the smallest integer), or of an empty minimum.
    {drop_invalid}

    Returns
    -------
    values : array, shape [num_segments, k, ...]
    positions : int64 array, shape [num_segments, k, ...]
        Counted along the flattened ids, and -1 where a segment has run out.

    Examples
    --------
    >>> best, positions = sl.segment_top_k([4.0, 5.0, 9.0, 7.0], [0, 1, 0, 0], k=2)
    >>> best.tolist(), positions.tolist()
    ([[9.0, 7.0], [5.0, -inf]], [[2, 3], [1, -1]])
    """
    order = sorted_within(values, segments, descending=largest)
    order = xp.concatenate([order, xp.vector([-1])])
    offsets = segments.offsets
    slots = offsets[:-1, None] + xp.arange(k)
    slots = xp.where(slots < offsets[1:, None], slots, segments.size)  # a short one reads the -1
    return gather(order, slots)


def _ceil(x: Array) -> Array:
    return -xp.floor(-x)


def _nearest(x: Array) -> Array:
    """Halves go to the even neighbour, as in NumPy."""
    return xp.where(x % 2 == 0.5, x - 0.5, xp.floor(x + 0.5))


METHODS: dict[str, Function] = {
    "linear": lambda place: place,
    "lower": lambda place: xp.floor(place),
    "higher": _ceil,
    "nearest": _nearest,
    "midpoint": lambda place: (xp.floor(place) + _ceil(place)) / 2,
}
"""What each method makes of a place that lies between two values."""


def _at_quantiles(
    body: Function,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    q: Any,
    method: str = "linear",
    axis: Any = 0,
    empty: Any = None,
    drop_invalid: bool = False,
) -> Array:
    given = Grouped(values, ids, num_segments, axis, drop_invalid, REALS)
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"There is no method={method!r}. Choose from {', '.join(METHODS)}.")
    q = xp.astype(check_array(q, "q", REALS), np.float64)
    if len(shape := xp.shape(q)) > 1:
        raise ValueError(f"q must be one number or a vector, but has shape {shape}.")
    xp.require((q >= 0) & (q <= 1), "q must be between 0 and 1, but holds {q}.", q=q)
    _check_room_for(math.prod(shape), given)
    result = given.from_columns(body(*given.by_column(), q[None], METHODS[method]))
    result = xp.astype(result, dtypes.inexact(xp.dtype(given.values)))
    return given.per_segment(result, empty, 1 + len(shape))


@op(_at_quantiles)
def segment_quantile(values: Array, segments: Segments, q: Array, method: Function) -> Array:
    """The value that a share `q` of each segment lies below. `q=0.5` is the median.

    A segment that holds NaN gives NaN, and an empty one 0. Integers give float64.

    Parameters
    ----------
    values : real array, shape [*ids.shape, ...]
    {ids, num_segments}
    q : number from 0 to 1, or a vector of them
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What to give between two values, as in `np.quantile`.
    {axis, empty, drop_invalid}

    Returns
    -------
    float array, shape [num_segments, *q.shape, ...]

    Examples
    --------
    >>> sl.segment_quantile([9, 10, 1, 20, 2], [0, 1, 0, 1, 0], q=0.5)
    array([ 2., 15.])
    """
    order = sorted_within(values, segments)
    ordered = xp.gather(xp.astype(values, np.float64), order)
    ordered = xp.concatenate([ties_shared(ordered, order, segments), xp.full((1,), 0, np.float64)])
    offsets = per_row(segments.offsets, q)
    last = xp.astype(offsets[1:] - offsets[:-1] - 1, np.int64)
    starts = xp.where(last >= 0, offsets[:-1], segments.size)  # an empty segment reads the 0
    last = xp.maximum(last, 0)
    place = method(q * xp.astype(last, np.float64))
    fraction = place - xp.floor(place)
    below = starts + xp.astype(place, np.int64)
    above = xp.where(fraction > 0, below + 1, below)
    low, high = gather(ordered, below), gather(ordered, above)
    between = xp.where(low == high, low, (1 - fraction) * low + fraction * high)
    largest = gather(ordered, starts + last)  # or NaN, which sorts last
    return xp.where(largest != largest, largest, between)


@bookkeeping
def ties_shared(ordered: Array, order: Array, segments: Segments) -> Array:
    """The same values, but equal ones in a segment share their gradients."""
    if not xp.has_gradients:
        return ordered
    ids, fixed = xp.gather(segments.ids, order), xp.stop_gradient(ordered)
    differs = (ids[1:] != ids[:-1]) | (fixed[1:] != fixed[:-1])
    # As many segments as entries, where `pattern.runs` would count them: XLA needs fixed sizes.
    runs = xp.concatenate([xp.vector([0]), xp.cumsum(differs)])[: segments.size]
    ties, finite = trusted_segments(runs, segments.size), xp.isfinite(fixed)
    zeros = xp.where(finite, ordered - fixed, 0)  # which carry the gradient
    return xp.where(finite, fixed + ties.spread(ties.sum(zeros, divide_by=ties.counts)), ordered)


def _sampling(
    body: Function,
    /,
    ids: Any,
    num_segments: Any = None,
    *,
    k: Any,
    weights: Any = None,
    seed: Any = None,
    drop_invalid: bool = False,
) -> Array:
    segments = check_ids(ids, num_segments, drop_invalid)
    if weights is not None:
        weights = xp.stop_gradient(xp.astype(check_array(weights, "weights", REALS), np.float64))
        message = "Each id needs one weight, but ids has shape {first} and weights {second}."
        check_same(segments.shape, xp.shape(weights), message)
        if segments.padded:
            weights = xp.where(xp.reshape(segments.valid, segments.shape), weights, 0)
        message = "The weight {weight} at position {position} is negative, or not finite."
        xp.require((weights >= 0) & (weights < np.inf), message, weight=weights)
    return body(segments, check_seed(seed).random(segments.shape), weights, k)


@op(_sampling)
def segment_sample(segments: Segments, draws: Array, weights: Array | None, k: Size) -> Array:
    """Draw up to k entries from each segment, without replacement.

    Parameters
    ----------
    ids : integer array of any shape, or Segments
        To sample each node's neighbours, the node that each edge leads to.
    {num_segments}
    k : int
    weights : real array, of the shape of `ids`, optional
        Each draw picks among the remaining entries in proportion to these. An entry of weight 0
        is never drawn.
    {seed, drop_invalid}

    Returns
    -------
    int64 array, shape [num_segments, k]
        Positions along the flattened ids, in the order drawn, and -1 where a segment has run
        out. Ops skip that with `drop_invalid=True`.

    Examples
    --------
    >>> sl.segment_sample([0, 0, 1, 0, 0], k=2, seed=0)
    array([[ 4,  0],
           [ 2, -1]])
    """
    luck = draws
    if weights is not None:  # with this noise, each entry wins in proportion to its weight
        luck = xp.log(weights) - xp.log(-xp.log(draws))
    best, positions = segment_top_k(luck, segments, k=k)
    return xp.where(best > -np.inf, positions, -1)
