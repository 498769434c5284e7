"""Running results within each segment, or *segmented scans*.

One running sum over everything, less its value at each segment's start, would be shorter. But
then a huge value or a NaN in one segment would spoil all the later ones.
"""

from typing import Any

from ..backends import dtypes, xp
from ..backends.interface import Array, Size
from ..core.checks import NUMBERS, REALS
from ..core.op import bookkeeping, op
from ..core.segments import Segments, check_room
from .grouped import Grouped


def _running(
    body: Any,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    exclusive: bool = False,
    axis: Any = 0,
    drop_invalid: bool = False,
) -> Array:
    """The frame of the scans.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
    ids : integer array or Segments
        The segment of each value, in any order. A segment's entries count by their position.
    {num_segments}
    exclusive : bool
        Leave out each entry's own value. The first of a segment then gets the identity.
    {axis}
    drop_invalid : bool
        Skip ids that are negative or too large, and give their entries 0.

    Returns
    -------
    array, of the shape of `values`
    """
    given = Grouped(values, ids, num_segments, axis, drop_invalid, body.takes)
    check_room(given.values, given.segments)
    values, segments = given.with_spare()

    def run(values: Array) -> Array:
        return body(values, segments, bool(exclusive))

    multiplies = getattr(body, "multiplies", False)
    return given.per_entry(xp.zero_wins(run, values) if multiplies else run(values))


@op(_running, takes=NUMBERS)
def segment_cumsum(values: Array, segments: Segments, exclusive: bool) -> Array:
    """The running sum of each segment. No segment affects another.

    Floats add up in float64 and round once. Integers and bools widen to 64 bits.

    >>> sl.segment_cumsum([1, 10, 2, 20, 3], [0, 1, 0, 1, 0])
    array([ 1, 10,  3, 30,  6])
    >>> sl.segment_cumsum([1, 10, 2, 20, 3], [0, 1, 0, 1, 0], exclusive=True)
    array([ 0,  0,  1, 10,  3])
    """
    return scan("sum", values, segments, exclusive)


@op(_running, takes=NUMBERS, multiplies=True)
def segment_cumprod(values: Array, segments: Segments, exclusive: bool) -> Array:
    """The running product of each segment.

    >>> sl.segment_cumprod([1, 10, 2, 20, 3], [0, 1, 0, 1, 0])
    array([  1,  10,   2, 200,   6])
    """
    return scan("prod", values, segments, exclusive)


@op(_running, takes=REALS)
def segment_cummax(values: Array, segments: Segments, exclusive: bool) -> Array:
    """The largest value so far in each segment. Of equal values the first gets the gradient.

    >>> sl.segment_cummax([2, 20, 1, 10, 3], [0, 1, 0, 1, 0])
    array([ 2, 20,  2, 20,  3])
    """
    return scan("max", values, segments, exclusive)


@op(_running, takes=REALS)
def segment_cummin(values: Array, segments: Segments, exclusive: bool) -> Array:
    """The smallest value so far in each segment. Of equal values the first gets the gradient.

    >>> sl.segment_cummin([2, 20, 1, 10, 3], [0, 1, 0, 1, 0])
    array([ 2, 20,  1, 10,  1])
    """
    return scan("min", values, segments, exclusive)


def scan(kind: str, values: Array, segments: Segments, exclusive: bool) -> Array:
    """Sort by id. Then each round doubles the number of entries that a result covers."""
    order, end = segments.order, segments.size
    running = and_identity(xp.gather(values, order), kind)
    starts = xp.gather(segments.offsets, xp.gather(segments.ids, order))
    starts = xp.concatenate([starts, xp.vector([end])])
    slots = xp.arange(end + 1)
    # An entry that would look back past its segment's start reads the identity, at the end.
    if exclusive:
        running = xp.gather(running, xp.where(slots > starts, slots - 1, end))
    for step in doublings(slots, starts, end):
        sources = xp.where(slots - step >= starts, slots - step, end)
        earlier = xp.gather(running, sources)
        running = combine(kind, earlier, running)
    results = xp.astype(running[:-1], dtypes.reduced(kind, xp.dtype(values)))
    return xp.place(results, order, end, 0)


def and_identity(values: Array, kind: str) -> Array:
    """The values in 64 bits, and after them one that changes no result."""
    wide = dtypes.widest(xp.dtype(values))
    identity = xp.full((1, *xp.shape(values)[1:]), dtypes.identity(kind, xp.dtype(values)), wide)
    return xp.concatenate([xp.astype(values, wide), identity])


def combine(kind: str, earlier: Array, later: Array) -> Array:
    if kind == "sum":
        return earlier + later
    if kind == "prod":
        return earlier * later
    if kind == "max":
        return xp.where((later > earlier) | (later != later), later, earlier)
    return xp.where((later < earlier) | (later != later), later, earlier)


@bookkeeping
def doublings(slots: Array, starts: Array, size: Size) -> list[int]:
    """1, 2, 4, ... up to the longest way back or, in a graph, the longest that there could be."""
    limits = xp.bounds(slots - starts)[1], size - 1, 2**31 - 1
    longest = next(limit for limit in limits if type(limit) is int)
    return [1 << turn for turn in range(max(longest, 0).bit_length())]
