"""Gather and reduce in one move: embedding bags."""

from typing import Any

import numpy as np

from ..backends import xp
from ..backends.interface import Array, Function
from ..core.checks import NUMBERS, REALS, check_array, check_same
from ..core.op import op
from ..core.segments import Segments, check_ids, check_room, trusted_segments
from .grouped import fill_empty
from .indexing import is_ragged
from .segments import root

COMBINERS = ("sum", "mean", "sqrtn", "max")


def _of_bags(
    body: Function,
    /,
    table: Any,
    ids: Any,
    bags: Any = None,
    num_bags: Any = None,
    *,
    weights: Any = None,
    combine: str = "sum",
    drop_invalid: bool = False,
) -> Array:
    if combine not in COMBINERS:
        raise ValueError(f"There is no combine={combine!r}. Choose from {', '.join(COMBINERS)}.")
    if combine == "max" and weights is not None:
        raise ValueError('combine="max" takes no weights. Leave them out, or use "sum" or "mean".')
    table = check_array(table, "table", REALS if combine == "max" else NUMBERS, rank=1)
    ragged = ids if is_ragged(ids) else None
    if ragged is not None:
        ids, bags, weights = (_flat(x, ragged) for x in (ids, bags, weights))
    if by_rows := bags is None:
        bags = _rows_of(ragged)
    words = check_ids(ids, xp.shape(table)[0], drop_invalid)
    bags = check_ids(bags, num_bags, drop_invalid, "bags", "num_bags")
    message = "Each entry needs one of each, but ids has shape {first} and {name} {second}."
    check_same(words.shape, bags.shape, message, name="bags")
    if weights is not None:
        weights = check_array(weights, "weights", REALS)
        check_same(words.shape, xp.shape(weights), message, name="weights")
        weights = xp.reshape(weights, (words.size,))
    if bags.padded and words.needs_check:  # a kernel may never read the ids of dropped entries
        words.check()
    check_room(table, bags, words)
    result = body(table, words, bags, weights, combine)
    result = fill_empty(result, sizes(words, bags, None), 0) if combine == "max" else result
    return _in_place_of_rows(result, ragged) if by_rows else result


def _flat(x: Any, ragged: Any) -> Any:
    """The entries of an argument that may be ragged, as the ids are."""
    if not is_ragged(x):
        return x
    message = "A ragged argument must have rows of the same lengths as those of ids."
    xp.require(x.ragged_rank == ragged.ragged_rank, message)
    for splits in zip(x.nested_row_splits, ragged.nested_row_splits, strict=True):
        own, wanted = (xp.astype(offsets, np.int64) for offsets in splits)
        check_same(xp.shape(own), xp.shape(wanted), message)
        xp.require(xp.all(own == wanted), message)
    return x.flat_values


def _rows_of(ragged: Any) -> Segments:
    """A bag for each of the innermost rows."""
    if ragged is None:
        raise TypeError("Give the bag of each id. Only a tf.RaggedTensor brings its own.")
    offsets = xp.astype(ragged.nested_row_splits[-1], np.int64)
    n, size = xp.shape(offsets)[0] - 1, xp.shape(ragged.flat_values)[0]
    return trusted_segments(None, n, size, offsets=offsets)


def _in_place_of_rows(result: Array, ragged: Any) -> Any:
    if ragged.ragged_rank == 1:
        return result
    return ragged.with_values(_in_place_of_rows(result, ragged.values))


@op(_of_bags)
def embedding_bag(
    table: Array, words: Segments, bags: Segments, weights: Array | None, combine: str
) -> Array:
    """Look up rows of a table, weigh them, and combine those in the same bag.

    On the CPU and on CUDA the rows are never copied out. An empty bag gives zeros.

    Parameters
    ----------
    table : array, shape [vocabulary, ...]
        The gradient of a TensorFlow variable stays sparse.
    ids : integer array of any shape, Segments or tf.RaggedTensor
        The row of the table for each entry.
    bags : integer array or Segments, of the shape of `ids`
        The bag of each entry, in any order. Ragged ids need none: each innermost row is a bag.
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
    rows = words.look_up(table)  # gather
    if weights is not None:
        rows = rows * weights
    if combine == "max":  # reduce
        return bags.max(rows)
    if combine == "sum":
        return bags.sum(rows)
    size = sizes(words, bags, weights, combine)
    return bags.sum(rows, divide_by=size)


def sizes(words: Segments, bags: Segments, weights: Array | None, combine: str = "mean") -> Array:
    """Each bag's total weight or, for "sqrtn", the root of the total of the squares."""
    if weights is None:
        size = bags.sum(words.valid) if words.padded else bags.counts
    else:
        weights = xp.astype(weights, np.float64)
        weights = xp.where(words.valid, weights, 0) if words.padded else weights
        if bags.padded:  # the square of a dropped infinity would give it a gradient of 0 * inf
            weights = xp.where(bags.valid, weights, 0)
        size = bags.sum(weights if combine == "mean" else weights * weights)
    if combine == "mean":
        return size
    return root(xp.astype(size, np.float64))
