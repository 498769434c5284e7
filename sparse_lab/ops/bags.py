"""Gather and reduce in one move: embedding bags."""

from typing import Any

import numpy as np

from ..backends import backend_of, dtypes
from ..backends.base import Array, Backend, Size
from .checks import (
    NUMBERS,
    REALS,
    check_all_ids,
    check_array,
    check_count,
    check_same,
    per_row,
)
from .frame import op
from .guards import safe_divide
from .limits import check_size
from .segments import finish

COMBINERS = ("sum", "mean", "sqrtn", "max")


@op
def embedding_bag(
    table: Any,
    ids: Any,
    bags: Any,
    num_bags: Any = None,
    *,
    weights: Any = None,
    combine: str = "sum",
    drop_invalid: bool = False,
) -> Array:
    """Look up rows of a table, weigh them, and combine those in the same bag.

    On the CPU and on CUDA the rows are never copied out. An empty bag gives zeros.

    Parameters
    ----------
    table : array, shape [vocabulary, ...]
        The gradient of a TensorFlow variable stays sparse.
    ids : integer array of any shape
        The row of the table for each entry.
    bags : integer array, of the shape of `ids`
        The bag of each entry, in any order.
    num_bags : int, optional
        By default the largest bag plus one, which misses empty bags at the end.
    weights : real array, of the shape of `ids`, optional
    combine : {"sum", "mean", "sqrtn", "max"}
        "mean" divides by the sum of the weights and "sqrtn" by the root of the sum of their
        squares; where that is 0, so is the result. "max" takes no weights.
    drop_invalid : bool
        Skip entries whose id or bag is out of range, such as padding of -1.

    Returns
    -------
    array, shape [num_bags, ...]
        A float table keeps its dtype.

    Examples
    --------
    >>> table = [[1.0, 0.0], [0.0, 1.0], [4.0, 4.0]]
    >>> sl.embedding_bag(table, [0, 2, 1], [0, 0, 1], 3, combine="mean")
    array([[2.5, 2. ],
           [0. , 1. ],
           [0. , 0. ]])
    """
    xp, table, ids, bags, n, weights, dtype = check_bags(
        table, ids, bags, num_bags, weights, combine, drop_invalid
    )
    if combine == "sum":
        return xp.gather_reduce("sum", table, ids, weights, bags, n, dtype)
    if combine == "max":
        peak = xp.gather_reduce("max", table, ids, None, bags, n, dtype)
        return finish(xp, peak, bags, 0, False)
    total = xp.gather_reduce("sum", table, ids, weights, bags, n, dtypes.widest(dtype))
    size = _size(xp, weights, bags, n, combine)
    return xp.astype(safe_divide(total, per_row(xp, size, total)), dtype)


def _size(xp: Backend, weights: Array | None, bags: Array, n: Size, combine: str) -> Array:
    """What each bag's total is divided by."""
    if weights is None:
        size = xp.astype(xp.count(bags, n), np.float64)
    else:
        weights = xp.astype(weights, np.float64)
        size = xp.reduce("sum", weights if combine == "mean" else weights * weights, bags, n)
    if combine == "mean":
        return size
    return xp.where(size == 0, 0, xp.sqrt(xp.where(size == 0, 1, size)))  # no slope of inf at 0


def check_bags(
    table: Any, ids: Any, bags: Any, num_bags: Any, weights: Any, combine: str, drop_invalid: bool
) -> tuple[Backend, Array, Array, Array, Size, Array | None, np.dtype]:
    """The back end, the table, flat ids and bags, their number, flat weights and result dtype."""
    if combine not in COMBINERS:
        raise ValueError(f"There is no combine={combine!r}. Choose from {', '.join(COMBINERS)}.")
    if combine == "max" and weights is not None:
        raise ValueError('combine="max" takes no weights. Leave them out, or use "sum" or "mean".')
    xp = backend_of(table, ids, bags, num_bags, weights)
    table = check_array(xp, table, "table", REALS if combine == "max" else NUMBERS, rank=1)
    n = None if num_bags is None else check_count(xp, num_bags, "num_bags")
    vocabulary = xp.shape(table)[0]
    (ids, _), (bags, n) = check_all_ids(xp, drop_invalid, ids=(ids, vocabulary), bags=(bags, n))
    entries = {"ids": ids, "bags": bags}
    dtype = xp.dtype(table)
    if weights is not None:
        entries["weights"] = weights = check_array(xp, weights, "weights", REALS)
        dtype = dtypes.inexact(dtype) if dtypes.family(xp.dtype(weights)) == "f" else dtype
        if dtypes.family(dtype) in "bu" and dtypes.family(xp.dtype(weights)) == "i":
            dtype = np.dtype(np.int64)  # the weights may be negative
    for name, array in entries.items():
        message = "Each entry needs one of each, but ids has shape {first} and {name} {second}."
        check_same(xp, xp.shape(ids), xp.shape(array), message, name=name)
    dtype = dtypes.reduced(combine, dtype) if combine in ("sum", "max") else dtypes.inexact(dtype)
    instead = "Renumber the bags with sl.unique, so that only those in use get a row."
    check_size(xp, (n, *xp.shape(table)[1:]), dtype, instead, table, ids, bags)
    flat = {name: xp.reshape(array, (-1,)) for name, array in entries.items()}
    if drop_invalid:
        valid = xp.nonzero((flat["ids"] < vocabulary) & (flat["bags"] < n))
        flat = {name: xp.gather(array, valid) for name, array in flat.items()}
    return xp, table, flat["ids"], flat["bags"], n, flat.get("weights"), dtype
