"""The three ways to write segments down: ids, lengths and offsets."""

from typing import Any

import numpy as np

from ..backends import backend_of
from ..backends.base import Array
from .checks import (
    ANYTHING,
    INTEGERS,
    check_array,
    check_count,
    check_entries,
    check_ids,
    check_vector,
)
from .frame import op
from .limits import check_size
from .segments import segment_count


@op
def ids_from_lengths(lengths: Any) -> Array:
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
    xp = backend_of(lengths)
    given = check_vector(xp, lengths, "lengths", INTEGERS)
    lengths = xp.astype(given, np.int64)
    ends = xp.cumsum(lengths)
    message = "The length {length} at position {position} is negative, or too large for int64."
    xp.require((lengths >= 0) & (ends >= 0), message, length=given)
    total = xp.bounds(xp.concatenate([xp.vector([0]), ends[-1:]]))[1]
    check_size(xp, (total,), np.int64, "Keep the lengths, or their running sum.", lengths)
    # The id goes up by one wherever a segment ends, and by more where empty ones end too.
    steps = xp.count(ends, total + 1)
    return xp.cumsum(steps[:-1])


@op
def offsets_from_ids(ids: Any, num_segments: Any = None) -> Array:
    """Where each segment starts and ends once the entries are sorted by id, as in CSR.

    Parameters
    ----------
    ids : integer array of any shape
    num_segments : int, optional
        By default the largest id plus one.

    Returns
    -------
    int64 array, shape [num_segments + 1]
        Segment s is `offsets[s]:offsets[s + 1]`.

    Examples
    --------
    >>> sl.offsets_from_ids([0, 0, 2])
    array([0, 2, 2, 3])
    """
    xp = backend_of(ids, num_segments)
    lengths = segment_count(ids, num_segments)
    return xp.concatenate([xp.vector([0]), xp.cumsum(lengths)])


@op
def ids_from_offsets(offsets: Any) -> Array:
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
    xp = backend_of(offsets)
    given = check_vector(xp, offsets, "offsets", INTEGERS)
    xp.require(xp.shape(given)[0] > 0, "The offsets are empty. Even no segments need [0].")
    offsets = xp.astype(given, np.int64)
    xp.require(
        xp.concatenate([offsets[:1] == 0, offsets[1:] >= offsets[:-1]]),
        "The offsets must start at 0 and never fall, but position {position} holds {offset}.",
        offset=given,
    )
    lengths = offsets[1:] - offsets[:-1]
    return ids_from_lengths(lengths)


@op
def sort_by_segment(values: Any, ids: Any, num_segments: Any = None) -> tuple[Array, Array]:
    """Bring the entries of each segment together. Within a segment they keep their order.

    With `offsets_from_ids`, this gives the CSR layout.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
    ids : integer array
    num_segments : int, optional
        If given, the ids are checked against it.

    Returns
    -------
    values : array, shape [ids.size, ...]
    ids : int64 array, shape [ids.size]

    Examples
    --------
    >>> sl.sort_by_segment([10, 20, 30, 40], [2, 0, 2, 0])
    (array([20, 40, 10, 30]), array([0, 0, 2, 2]))
    """
    xp = backend_of(values, ids, num_segments)
    n = None if num_segments is None else check_count(xp, num_segments, "num_segments")
    values, ids = check_array(xp, values, "values", ANYTHING), check_ids(xp, ids, n)[0]
    values, ids = check_entries(xp, values, xp.astype(ids, np.int64))
    order = xp.argsort(ids)
    return xp.gather(values, order), xp.gather(ids, order)
