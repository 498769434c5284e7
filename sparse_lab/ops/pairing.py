"""Finding the entries that have given coordinates: the join behind subscripts and products."""

from typing import Any

import numpy as np

from ..backends import xp
from ..backends.interface import Array, Size
from ..core.limits import INT64, check_size, volume
from ..core.op import bookkeeping
from ..core.pattern import Axes, Pattern
from ..core.segments import Segments, trusted_segments


def matches(lines: Segments, picks: Segments) -> tuple[Segments, Array]:
    """Each pick pairs up with the entries of `lines` that have its id.

    Returns the pairs, with a segment for each pick, and the position of each pair's entry.
    """
    starts = entries_before(lines, picks.ids)
    counts = entries_before(lines, _following(picks)) - starts
    pairs = _pairs(counts, lines, picks)
    # In sorted order, a pair's entry is at its pick's start, plus its own place among those pairs.
    jumps = starts - pairs.offsets[:-1]
    places = pairs.spread(jumps) + xp.arange(pairs.size)
    return pairs, places if lines.is_sorted else xp.gather(lines.order, places)


@bookkeeping
def entries_before(lines: Segments, ids: Array) -> Array:
    """`lines.offsets[ids]`, however many segments there are. `lines` keeps what that takes."""
    if lines.knows("offsets") or few_enough(lines.num_segments, lines.size):
        return xp.astype(xp.gather(lines.offsets, ids), np.int64)
    in_order = lines.keep("in order", lambda: xp.astype(xp.gather(lines.ids, lines.order), INT64))
    return xp.searchsorted(in_order, xp.astype(ids, np.int64) - 1)


@bookkeeping
def few_enough(segments: Any, entries: Size) -> bool:
    """Whether a number for each segment is known to cost little more than the entries do."""
    return type(segments) is int and type(entries) is int and segments <= 4 * entries + 64


@bookkeeping
def _following(picks: Segments) -> Array:
    """The next id after each. Padding has none, and so matches nothing."""
    return xp.astype(picks.ids, np.int64) + (xp.astype(picks.valid, INT64) if picks.padded else 1)


@bookkeeping
def _pairs(counts: Array, lines: Segments, picks: Segments) -> Segments:
    offsets = xp.concatenate([xp.vector([0]), xp.cumsum(counts)])
    size = xp.bounds(offsets[-1:])[1]
    instead = "Those are the pairs of entries that meet. Take a few rows at a time."
    check_size((size, 3), INT64, instead, lines, picks)
    return trusted_segments(None, picks.size, size, offsets=offsets)


@bookkeeping
def shared_ids(
    a: Pattern, of_a: Axes, b: Pattern, of_b: Axes, few: bool = False
) -> tuple[Segments, Segments]:
    """Ids for the entries of two patterns, equal where they agree along those axes.

    With `few`, there are few enough ids that each can have a row.
    """
    cells, nnz = volume(sizes := a.sizes(of_a)), a.nnz + b.nnz
    fits = len(of_a) == 1 or (type(cells) is int and cells < 2**62)
    if few_enough(cells, nnz) if few else fits:
        return a.by(of_a), b.by(of_b)
    both = [
        xp.concatenate([xp.astype(a.column(i), np.int64), xp.astype(b.column(j), np.int64)])
        for i, j in zip(of_a, of_b, strict=True)
    ]
    groups = Pattern.of(both, sizes, nnz).groups(tuple(range(len(both))))
    ids, n = groups.ids, groups.num_segments
    return trusted_segments(ids[: a.nnz], n), trusted_segments(ids[a.nnz :], n)
