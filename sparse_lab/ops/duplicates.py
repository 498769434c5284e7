"""Finding values that repeat, and the sparse gradients in which ids do."""

from typing import Any

import numpy as np

from ..backends import backend_of
from ..backends.base import Array, Backend
from .checks import INTEGERS, KEYS, check_array, check_entries, check_ids, check_vector
from .frame import op
from .segments import segment_sum


@op
def unique(x: Any) -> tuple[Array, Array]:
    """The distinct values in order of first appearance, and each element's place among them.

    This turns any keys, such as names or huge ids, into ids from 0. All NaNs count as one value.

    Parameters
    ----------
    x : array of any shape
        Real numbers, bools or strings.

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
    xp = backend_of(x)
    x = check_array(xp, x, "x", KEYS)
    flat = xp.reshape(x, (-1,))
    labels, n = xp.label(flat)
    positions = xp.arange(xp.shape(flat)[0], np.float64)
    first = xp.reduce("min", positions, labels, n)
    firsts = xp.astype(xp.gather(first, xp.nonzero(first < np.inf)), np.int64)
    firsts = xp.gather(firsts, xp.argsort(firsts))
    values = xp.gather(flat, firsts)
    places = xp.place(xp.arange(xp.shape(firsts)[0]), xp.gather(labels, firsts), n, -1)
    inverse = xp.reshape(xp.gather(places, labels), xp.shape(x))
    return values, inverse


@op
def find_duplicates(x: Any) -> tuple[Array, Array]:
    """The values that occur more than once, and every position that holds one of them.

    Parameters
    ----------
    x : array, shape [m]
        Real numbers, bools or strings.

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
    xp = backend_of(x)
    values, ids = unique(check_vector(xp, x, "x", KEYS))
    repeats = xp.count(ids, xp.shape(values)[0]) > 1
    positions = xp.nonzero(xp.gather(repeats, ids))
    return xp.gather(values, xp.nonzero(repeats)), positions


@op
def deduplicate(rows: Any, ids: Any = None) -> tuple[Array, Array]:
    """Add up the rows of a sparse gradient that share an id. Do so before squaring or clipping.

    Parameters
    ----------
    rows : array, shape [*ids.shape, ...], or `tf.IndexedSlices`
    ids : integer array
        Left out for `tf.IndexedSlices`, which has its own.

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
    xp, rows, ids = check_gradient(rows, ids)
    distinct, inverse = unique(ids)
    return segment_sum(rows, inverse, xp.shape(distinct)[0]), distinct


@op
def mask_rows(rows: Any, ids: Any = None, drop: Any = None) -> tuple[Array, Array]:
    """Take the rows with certain ids out of a sparse gradient.

    Parameters
    ----------
    rows : array, shape [*ids.shape, ...], or `tf.IndexedSlices`
    ids : integer array
        Left out for `tf.IndexedSlices`, which has its own.
    drop : integer array of any shape
        The ids to take out. They need not occur.

    Returns
    -------
    rows : array, shape [kept, ...]
    ids : int64 array, shape [kept]

    Examples
    --------
    >>> sl.mask_rows([0.1, 0.2, 0.3], [12, 26, 12], drop=[12, 45])
    (array([0.2]), array([26]))
    """
    if drop is None:
        raise TypeError("mask_rows needs the ids to take out, as in drop=[3, 7].")
    xp, rows, ids = check_gradient(rows, ids, beside=drop)
    drop = xp.astype(xp.reshape(check_array(xp, drop, "drop", INTEGERS), (-1,)), np.int64)
    kept = xp.nonzero(~is_in(xp, ids, drop))
    return xp.gather(rows, kept), xp.gather(ids, kept)


def is_in(xp: Backend, keys: Array, others: Array) -> Array:
    """Whether each of the `keys` occurs among the `others`."""
    labels, n = xp.label(xp.concatenate([keys, others]))
    m = xp.shape(keys)[0]
    return xp.gather(xp.count(labels[m:], n) > 0, labels[:m])


def check_gradient(rows: Any, ids: Any, beside: Any = None) -> tuple[Backend, Array, Array]:
    """The back end, rows `[m, ...]` and int64 ids `[m]` of a sparse gradient."""
    if ids is None:
        if not hasattr(rows, "dense_shape") or not hasattr(rows, "indices"):
            raise TypeError("Give the id of each row. Only tf.IndexedSlices brings its own.")
        rows, ids = rows.values, rows.indices
    xp = backend_of(rows, ids, beside)
    ids = xp.astype(check_ids(xp, ids, None)[0], np.int64)
    return xp, *check_entries(xp, check_array(xp, rows, "rows"), ids)
