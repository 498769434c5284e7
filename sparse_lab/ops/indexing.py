"""Reading rows by id, and writing them."""

from typing import Any

import numpy as np

from ..backends import backend_of
from ..backends.base import Array
from .checks import ANYTHING, check_array, check_ids, check_scalar, check_segments
from .frame import op
from .limits import check_size


@op
def gather(values: Any, ids: Any) -> Array:
    """Pick rows by id: `result[i] = values[ids[i]]`.

    Parameters
    ----------
    values : array, shape [n, ...]
        Numbers, bools or strings. The gradient of a TensorFlow variable stays sparse.
    ids : integer array of any shape
        Each from 0 to n - 1. A negative id is an error: it does not count from the end.

    Returns
    -------
    array, shape [*ids.shape, ...]

    Examples
    --------
    >>> sl.gather([10, 20, 30], [2, 0, 2])
    array([30, 10, 30])
    """
    xp = backend_of(values, ids)
    values = check_array(xp, values, "values", ANYTHING, rank=1)
    ids, _ = check_ids(xp, ids, xp.shape(values)[0])
    instead = "If the rows are to be reduced, sl.embedding_bag does so without copying them."
    check_size(xp, (*xp.shape(ids), *xp.shape(values)[1:]), xp.dtype(values), instead, values, ids)
    return xp.gather(values, ids)


@op
def scatter(
    values: Any, ids: Any, size: Any, fill: Any = 0, *, drop_invalid: bool = False
) -> Array:
    """Put rows at positions: `result[ids[i]] = values[i]`.

    Where an id repeats, the last write wins, and it alone gets the gradient.

    Parameters
    ----------
    values : array, shape [*ids.shape, ...]
        Numbers, bools or strings.
    ids : integer array
    size : int
        The number of rows in the result.
    fill : scalar
        For the rows that nothing is written to. For strings, 0 means "".
    drop_invalid : bool
        Skip ids outside the range, which are otherwise an error.

    Returns
    -------
    array, shape [size, ...]

    Examples
    --------
    >>> sl.scatter([7, 8, 9], [3, 0, 3], 5, fill=-1)
    array([ 8, -1, -1,  9, -1])
    """
    xp, values, ids, n = check_segments(values, ids, size, drop_invalid, ANYTHING, "size")
    fill = check_scalar(fill, xp.dtype(values), "fill")
    positions = xp.arange(xp.shape(ids)[0], np.float64)
    last = xp.reduce("max", positions, ids, n)
    winners = xp.nonzero(xp.gather(last, ids) == positions)
    result = xp.place(xp.gather(values, winners), xp.gather(ids, winners), n, fill)
    return result[:-1] if drop_invalid else result
