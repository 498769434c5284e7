"""Between dense arrays and sparse tensors."""

import math
from typing import Any

from ..backends import backend_of
from ..backends.base import Array
from .checks import ANYTHING, REALS, check_array, check_count, check_scalar
from .coordinates import coalesce, strides
from .frame import op
from .limits import check_size
from .tensor import SparseTensor, check_sparse, trusted


@op
def from_dense(x: Any, ignore_value: Any = None) -> SparseTensor:
    """Store the cells of a dense array that are not 0, False or "".

    Parameters
    ----------
    x : array of any shape
        Numbers, bools or strings. In a TensorFlow graph even its rank may be unknown.
    ignore_value : scalar, optional
        Leave out this value instead. It may be NaN.

    Returns
    -------
    sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> x = sl.from_dense([[1, 2, 0], [0, 0, 5]])
    >>> x.indices.tolist(), x.values.tolist()
    ([[0, 0], [0, 1], [1, 2]], [1, 2, 5])
    >>> sl.from_dense([0.0, np.nan, 2.0], ignore_value=np.nan).values
    array([0., 2.])
    """
    xp = backend_of(x)
    x = check_array(xp, x, "x", ANYTHING)
    ignored = check_scalar(0 if ignore_value is None else ignore_value, xp.dtype(x), "ignore_value")
    flat, shape = xp.reshape(x, (-1,)), xp.shape(x, any_rank=True)
    keep = flat == flat if ignored != ignored else flat != ignored  # NaN equals nothing
    positions = xp.nonzero(keep)
    values = xp.gather(flat, positions)
    indices = xp.unravel(positions, shape)
    return trusted(indices, values, shape, coalesced=True)


@op
def to_dense(x: Any, fill: Any = None) -> Array:
    """Write out every cell of a sparse tensor. Entries at the same cell add up.

    Parameters
    ----------
    x : sparse tensor of any shape
    fill : scalar, optional
        For the missing cells. By default 0, False or "".

    Returns
    -------
    array, with the shape and dtype of `x`

    Examples
    --------
    >>> sl.to_dense(sl.SparseTensor([[0, 1], [1, 0]], [0.0, 4.0], (2, 2)), fill=np.nan)
    array([[nan,  0.],
           [ 4., nan]])
    """
    xp, x = check_sparse(x)
    instead = "Stay sparse: the reductions, sl.reduce_sparse and sl.matmul need no dense form."
    check_size(xp, x.shape, x.dtype, instead, x.indices, x.values)
    fill = check_scalar(0 if fill is None else fill, x.dtype, "fill")
    x = coalesce(x)
    positions = xp.ravel(x.indices, strides(x.shape))
    flat = xp.place(x.values, positions, math.prod(x.shape), fill)
    return xp.reshape(flat, x.shape)


@op
def top_k(x: Any, k: Any) -> SparseTensor:
    """Keep the k largest values of each row of a dense array.

    Of equal values the first is kept. NaN counts as the largest, as it does for a maximum.

    Parameters
    ----------
    x : real array, shape [..., width]
    k : int
        At most `width`.

    Returns
    -------
    sparse tensor, with the shape and dtype of `x`

    Examples
    --------
    >>> sl.to_dense(sl.top_k([[1, 7, 3, 3], [-4, -1, -9, -2]], 2))
    array([[ 0,  7,  3,  0],
           [ 0, -1,  0, -2]])
    """
    xp = backend_of(x, k)
    x, k = check_array(xp, x, "x", REALS, rank=1), check_count(xp, k, "k")
    *leading, width = shape = xp.shape(x)
    xp.require(k <= width, "k={k} is more than a row of shape {shape} holds.", k=k, shape=shape)
    rows = xp.reshape(x, (math.prod(leading), width))
    # Sorted back to front, ties end up with the lowest position last, among the largest.
    best = width - 1 - xp.argsort(xp.flip(rows, 1))[:, width - k :]
    positions = xp.reshape(xp.arange(math.prod(leading))[:, None] * width + best, (-1,))
    positions = xp.gather(positions, xp.argsort(positions))
    values = xp.gather(xp.reshape(x, (-1,)), positions)
    return trusted(xp.unravel(positions, shape), values, shape, coalesced=True)
