"""Reading rows by id, and writing them."""

from typing import Any

import numpy as np

from ..backends import xp
from ..backends.interface import Array, Function
from ..core.checks import ANYTHING, check_array, check_count, check_scalar
from ..core.limits import check_size
from ..core.op import op
from ..core.segments import Segments, check_ids, check_room
from .grouped import Grouped, check_axis, move_axes


def is_ragged(x: Any) -> bool:
    """Whether `x` is a `tf.RaggedTensor`. Asking this way needs no import of TensorFlow."""
    return hasattr(type(x), "flat_values")


def _gathering(
    body: Function, /, values: Any, ids: Any, *, axis: Any = 0, drop_invalid: bool = False
) -> Array:
    values = check_array(values, "values", ANYTHING + "t", rank=1)
    if type(axis) is not int or axis:
        values = move_axes(values, axis := check_axis(axis, values), 0)
    if type(ids) is not np.ndarray and is_ragged(ids):
        if axis:
            raise ValueError("Ragged ids pick along axis 0 alone. Transpose the values first.")
        rows = _gathering(body, values, ids.flat_values, drop_invalid=drop_invalid)
        return ids.with_flat_values(rows)
    n, *row = xp.shape(values)
    picks = check_ids(ids, n, drop_invalid)
    instead = "If the rows are to be reduced, sl.embedding_bag does so without copying them."
    check_size((*picks.shape, *row), xp.dtype(values), instead, values, picks)
    rows = body(values, picks)
    rows = rows if len(picks.shape) == 1 else xp.reshape(rows, (*picks.shape, *row))
    return move_axes(rows, 0, axis, len(picks.shape)) if axis else rows


@op(_gathering)
def gather(values: Array, segments: Segments) -> Array:
    """Pick rows by id: `result[i] = values[ids[i]]`.

    Parameters
    ----------
    values : array, shape [n, ...]
        Numbers, bools, strings or times. The gradient of a TensorFlow variable stays sparse.
    ids : integer array of any shape, Segments or tf.RaggedTensor
        Each from 0 to n - 1. A negative id is an error: it does not count from the end.
    axis : int
        The axis of `values` to pick along. The result has the axes of `ids` there.
    drop_invalid : bool
        Give a row of zeros for an id outside that range.

    Returns
    -------
    array, shape [*ids.shape, ...]
        Ragged, if the ids are.

    Examples
    --------
    >>> sl.gather([10, 20, 30], [2, 0, 2])
    array([30, 10, 30])
    """
    return segments.spread(values)


def _scattering(
    body: Function,
    /,
    values: Any,
    ids: Any,
    size: Any,
    fill: Any = 0,
    *,
    axis: Any = 0,
    drop_invalid: bool = False,
) -> Array:
    size = size if size is None else check_count(size, "size")
    given = Grouped(values, ids, size, axis, drop_invalid, ANYTHING)
    check_room(given.values, given.segments)
    fill = check_scalar(fill, xp.dtype(given.values), "fill")
    return given.per_segment(body(given.values, given.segments, fill))


@op(_scattering)
def scatter(values: Array, segments: Segments, fill: Any) -> Array:
    """Put rows at positions: `result[ids[i]] = values[i]`.

    Where an id repeats, the last write wins, and it alone gets the gradient.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
        Numbers, bools or strings.
    ids : integer array or Segments
    size : int
        The number of rows in the result.
    fill : scalar
        For the rows that nothing is written to. For strings, 0 means "".
    axis : int
        The axis of `values` that the ids run along. The result has `size` there.
    {drop_invalid}

    Returns
    -------
    array, shape [size, ...]

    Examples
    --------
    >>> sl.scatter([7, 8, 9], [3, 0, 3], 5, fill=-1)
    array([ 8, -1, -1,  9, -1])
    """
    positions = xp.arange(segments.size, np.float64)
    last = segments.max(positions)  # the last write wins
    written = xp.nonzero(last >= 0)
    winners = xp.astype(xp.gather(last, written), np.int64)
    return xp.place(xp.gather(values, winners), written, segments.num_segments, fill)
