"""The three ways to write segments down: ids, lengths and offsets."""

from typing import Any

import numpy as np

from ..backends import xp
from ..backends.interface import Array, Function
from ..core.checks import ANYTHING
from ..core.op import op
from ..core.segments import Segments
from .grouped import Grouped, move_axes, without_padding
from .segments import ids_alone


def _of_lengths(body: Function, /, lengths: Any) -> Array:
    return xp.astype(body(xp.asarray(lengths)), np.int64)


@op(_of_lengths)
def ids_from_lengths(lengths: Array) -> Array:
    """The sorted ids of segments with the given lengths. `segment_count` goes back.

    Parameters
    ----------
    lengths : integer array, shape [n]

    Returns
    -------
    int64 array, shape [sum of the lengths]

    Examples
    --------
    >>> sl.ids_from_lengths([2, 0, 1])
    array([0, 0, 2])
    """
    segments = Segments.from_lengths(lengths)
    return segments.ids


@op(ids_alone)
def offsets_from_ids(segments: Segments) -> Array:
    """Where each segment starts and ends once the entries are sorted by id, as in CSR.

    Parameters
    ----------
    {ids, num_segments, drop_invalid}

    Returns
    -------
    int64 array, shape [num_segments + 1]
        Segment s is `offsets[s]:offsets[s + 1]`.

    Examples
    --------
    >>> sl.offsets_from_ids([0, 0, 2])
    array([0, 2, 2, 3])
    """
    return xp.concatenate([xp.vector([0]), xp.cumsum(segments.counts)])


def _of_offsets(body: Function, /, offsets: Any) -> Array:
    return xp.astype(body(offsets), np.int64)


@op(_of_offsets)
def ids_from_offsets(offsets: Array) -> Array:
    """The sorted ids of the segments that `offsets` mark out.

    Parameters
    ----------
    offsets : integer array, shape [n + 1]
        They start at 0, never fall, and end with the number of entries.

    Returns
    -------
    int64 array, shape [offsets[-1]]

    Examples
    --------
    >>> sl.ids_from_offsets([0, 2, 2, 3])
    array([0, 0, 2])
    """
    segments = Segments.from_offsets(offsets)
    return segments.ids


def _sorting(
    body: Function,
    /,
    values: Any,
    ids: Any,
    num_segments: Any = None,
    *,
    axis: Any = 0,
    drop_invalid: bool = False,
) -> tuple[Array, Array]:
    given = Grouped(values, ids, num_segments, axis, drop_invalid, ANYTHING + "t")
    values, ids = body(*without_padding(given.values, given.segments))
    return move_axes(values, 0, given.axis), xp.astype(ids, np.int64)


@op(_sorting)
def sort_by_segment(values: Array, segments: Segments) -> tuple[Array, Array]:
    """Bring the entries of each segment together. Within a segment they keep their order.

    With `offsets_from_ids`, this gives the CSR layout.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
    ids : integer array or Segments
    num_segments : int, optional
        If given, the ids are checked against it.
    {axis, drop_invalid}

    Returns
    -------
    values : array, shape [ids.size, ...]
    ids : int64 array, shape [ids.size]

    Examples
    --------
    >>> sl.sort_by_segment([10, 20, 30, 40], [2, 0, 2, 0])
    (array([20, 40, 10, 30]), array([0, 0, 2, 2]))
    """
    order = segments.order
    return xp.gather(values, order), xp.gather(segments.ids, order)
