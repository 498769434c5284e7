"""Finding values that repeat, and the sparse gradients in which ids do."""

from typing import Any

import numpy as np

from ..backends import xp
from ..backends.host import text_objects
from ..backends.interface import Array, Function
from ..core.checks import INTEGERS, KEYS, check_array, check_vector
from ..core.op import op
from ..core.segments import Segments, check_entries, check_gradient, check_ids, trusted_segments
from .grouped import without_padding


def _of_keys(body: Function, /, x: Any) -> tuple[Array, Array]:
    # Python's strings are slow to convert, so only the distinct ones are.
    objects = text_objects(x) if xp.name == "numpy" else None
    keys = check_array(x, "x", KEYS) if objects is None else objects
    values, inverse = body(xp.reshape(keys, (-1,)))
    if objects is not None:  # if one is no string, all of `x` goes, so that the error names it
        values = xp.asarray(values if all(isinstance(key, str) for key in values) else x)
    return values, xp.reshape(inverse, xp.shape(keys))


@op(_of_keys)
def unique(keys: Array) -> tuple[Array, Array]:
    """The distinct values in order of first appearance, and each element's place among them.

    This turns any keys, such as names or huge ids, into ids from 0. All NaNs count as one value.

    Parameters
    ----------
    x : array of any shape
        Real numbers, bools, strings, dates or times.

    Returns
    -------
    values : array, shape [distinct]
    inverse : int64 array, of the shape of `x`
        `values[inverse]` is `x`.

    Examples
    --------
    >>> sl.unique([5, 3, 5, 7, 3, 5])
    (array([5, 3, 7]), array([0, 1, 0, 2, 1, 0]))
    """
    firsts, inverse = xp.unique(keys)  # where each key first appears, and each key's number
    values = xp.gather(keys, firsts)
    return values, inverse


def _of_a_vector(body: Function, /, x: Any) -> tuple[Array, Array]:
    values, ids = unique(x)
    return body(values, trusted_segments(check_vector(ids, "x"), xp.shape(values)[0]))


@op(_of_a_vector)
def find_duplicates(distinct: Array, segments: Segments) -> tuple[Array, Array]:
    """The values that occur more than once, and every position that holds one of them.

    Parameters
    ----------
    x : array, shape [m]
        Real numbers, bools, strings, dates or times.

    Returns
    -------
    values : array, shape [repeated values]
        In order of first appearance.
    positions : int64 array, shape [their occurrences]

    Examples
    --------
    >>> sl.find_duplicates([5, 3, 5, 7, 3, 5])
    (array([5, 3]), array([0, 1, 2, 4, 5]))
    """
    repeats = segments.counts > 1
    positions = xp.nonzero(segments.spread(repeats))
    return xp.gather(distinct, xp.nonzero(repeats)), positions


def _of_a_gradient(
    body: Function, /, rows: Any, ids: Any = None, *, drop_invalid: bool = False
) -> tuple[Array, Array]:
    rows, segments = check_gradient(rows, ids, None, drop_invalid)
    rows, segments = without_padding(check_entries(rows, segments), segments)
    rows, ids = body(rows, segments.ids)
    return rows, xp.astype(ids, np.int64)


@op(_of_a_gradient)
def deduplicate(rows: Array, ids: Array) -> tuple[Array, Array]:
    """Add up the rows of a sparse gradient that share an id. Do so before squaring or clipping.

    Parameters
    ----------
    rows : array, shape [*ids.shape, ...], or `tf.IndexedSlices`
    ids : integer array or Segments
        Left out for `tf.IndexedSlices`, which has its own.
    {drop_invalid}

    Returns
    -------
    rows : array, shape [distinct, ...]
    ids : int64 array, shape [distinct]
        In order of first appearance.

    Examples
    --------
    >>> sl.deduplicate([[1, 1], [2, 2], [3, 3]], [70, 4, 70])
    (array([[4, 4],
           [2, 2]]), array([70,  4]))
    """
    distinct, inverse = unique(ids)
    segments = trusted_segments(inverse, xp.shape(distinct)[0])  # a Segments that needs no check
    totals = segments.sum(rows)
    return totals, distinct


def _with_ids_to_drop(
    body: Function, /, rows: Any, ids: Any = None, drop: Any = None, *, drop_invalid: bool = False
) -> tuple[Array, Array]:
    if drop is None:
        raise TypeError("mask_rows needs the ids to take out, as in drop=[3, 7].")
    drop = xp.astype(xp.reshape(check_array(drop, "drop", INTEGERS), (-1,)), np.int64)
    return _of_a_gradient(lambda *given: body(*given, drop), rows, ids, drop_invalid=drop_invalid)


@op(_with_ids_to_drop)
def mask_rows(rows: Array, ids: Array, drop: Array) -> tuple[Array, Array]:
    """Take the rows with certain ids out of a sparse gradient.

    Parameters
    ----------
    rows : array, shape [*ids.shape, ...], or `tf.IndexedSlices`
    ids : integer array or Segments
        Left out for `tf.IndexedSlices`, which has its own.
    drop : integer array of any shape
        The ids to take out. They need not occur.
    {drop_invalid}

    Returns
    -------
    rows : array, shape [kept, ...]
    ids : int64 array, shape [kept]

    Examples
    --------
    >>> sl.mask_rows([0.1, 0.2, 0.3], [12, 26, 12], drop=[12, 45])
    (array([0.2]), array([26]))
    """
    kept = xp.nonzero(~is_in(ids, drop))
    return xp.gather(rows, kept), xp.gather(ids, kept)


def is_in(ids: Array, others: Array) -> Array:
    """Whether each of the `ids` occurs among the `others`."""
    n, (m,) = xp.bounds(ids)[1] + 1, xp.shape(others)
    if xp.known(n <= 4 * xp.shape(ids)[0]):  # so each id can have a flag
        return xp.gather(check_ids(others, n, drop_invalid=True).counts > 0, ids)
    _, numbers = xp.unique(xp.concatenate([others, xp.astype(ids, np.int64)]))
    return numbers[m:] <= xp.bounds(numbers[:m])[1]  # the others were numbered first
