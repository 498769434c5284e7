"""Matrix products that never make a sparse operand dense."""

import math
from typing import Any

import numpy as np

from ..backends import backend_of, dtypes
from ..backends.base import Array, Backend, Shape
from .checks import NUMBERS, check_array, check_same, common_dtype
from .coordinates import coalesce, columns, number, strides
from .frame import op
from .layouts import ids_from_lengths
from .limits import check_size
from .shaping import reshape, transpose
from .tensor import SparseTensor, astype, check_sparse, is_sparse, trusted


@op
def matmul(a: Any, b: Any) -> SparseTensor | Array:
    """The matrix product, with the shapes, broadcasting and dtype of `numpy.matmul`.

    A missing cell takes no part, so a NaN or an infinity opposite it does not spread.

    Parameters
    ----------
    a : sparse tensor or dense array, shape [..., m, k] or [k]
    b : sparse tensor or dense array, shape [..., k, p] or [k]

    Returns
    -------
    sparse tensor if both are sparse, and else a dense array; shape [..., m, p]

    Examples
    --------
    >>> a = sl.from_dense([[0, 2], [0, 0], [1, 3]])
    >>> sl.matmul(a, [[1, 10], [100, 1000]])
    array([[ 200, 2000],
           [   0,    0],
           [ 301, 3010]])
    >>> sl.matmul(sl.transpose(a), a)
    SparseTensor(shape=(2, 2), nnz=4, dtype=int64)
    """
    xp, a, b, full_shape, shape = check_factors(a, b)
    if isinstance(a, SparseTensor) and isinstance(b, SparseTensor):
        return reshape(_sparse_sparse(xp, a, b, full_shape), shape)
    if isinstance(a, SparseTensor):
        product = _sparse_dense(xp, a, b)
    elif isinstance(b, SparseTensor):  # a @ b is (b.T @ a.T).T
        swap = [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2]
        product = xp.transpose(_sparse_dense(xp, transpose(b, swap), xp.transpose(a, swap)), swap)
    else:
        product = xp.matmul(a, b)
    return xp.reshape(product, shape)


def _sparse_dense(xp: Backend, a: SparseTensor, b: Array) -> Array:
    """Each entry of `a` gathers a row of `b`, weighs it, and adds it to a row of the result."""
    batch, m, k = range(a.ndim - 2), a.ndim - 2, a.ndim - 1
    b_shape = xp.shape(b)
    # Where `a` is broadcast, that axis of `b` only makes the rows wider.
    wide = [axis for axis in batch if _is_one(a.shape[axis])]
    own = [axis for axis in batch if axis not in wide]
    shared = [axis for axis in own if not _is_one(b_shape[axis])]
    row_shape = [b_shape[axis] for axis in (*wide, k)]
    table = xp.transpose(b, [*own, m, *wide, k]) if wide else b
    table = xp.reshape(
        table, (math.prod(b_shape[axis] for axis in (*own, m)), math.prod(row_shape))
    )
    rows = xp.ravel(a.indices, strides(a.shape, [*shared, k]))
    ids = xp.ravel(a.indices, strides(a.shape, [*own, m]))
    result_rows = [a.shape[axis] for axis in (*own, m)]
    product = xp.gather_reduce("sum", table, rows, a.values, ids, math.prod(result_rows), a.dtype)
    product = xp.reshape(product, (*result_rows, *row_shape))
    return xp.transpose(product, np.argsort([*own, m, *wide, k]).tolist()) if wide else product


def _sparse_sparse(xp: Backend, a: SparseTensor, b: SparseTensor, shape: Shape) -> SparseTensor:
    """Each entry of `a` pairs up with the entries of `b` in the row that its column names."""
    batch, m, k = range(a.ndim - 2), a.ndim - 2, a.ndim - 1
    shared = [axis for axis in batch if not _is_one(a.shape[axis]) and not _is_one(b.shape[axis])]
    (of_a, sizes), (of_b, _) = columns(xp, a, [*shared, k]), columns(xp, b, [*shared, m])
    keys, n = number(xp, xp.concatenate([of_a, of_b]), sizes)
    a_keys, b_keys = keys[: a.nnz], keys[a.nnz :]
    lengths = xp.count(b_keys, n)
    partners = xp.gather(lengths, a_keys)
    pairs = xp.bounds(xp.sum(partners)[None])[1]
    instead = "Those are the pairs of entries to multiply. Take a few rows at a time."
    check_size(xp, (pairs, a.ndim + 1), np.int64, instead, a.indices, a.values, b.indices, b.values)
    left = ids_from_lengths(partners)
    # A pair's partner in `b`: the start of that row, plus its own place among its entry's pairs.
    jump = xp.gather(xp.cumsum(lengths), a_keys) - xp.cumsum(partners)
    right = xp.gather(xp.argsort(b_keys), xp.gather(jump, left) + xp.arange(pairs))
    from_a, from_b = xp.gather(a.indices, left), xp.gather(b.indices, right)
    cells = [xp.maximum(from_a[:, axis], from_b[:, axis]) for axis in batch]
    indices = xp.stack([*cells, from_a[:, m], from_b[:, k]], axis=1)
    wide = dtypes.widest(a.dtype)
    values = xp.gather(xp.astype(a.values, wide), left) * xp.gather(
        xp.astype(b.values, wide), right
    )
    return astype(xp, coalesce(trusted(indices, values, shape)), a.dtype)


def _is_one(size: Any) -> bool:
    return isinstance(size, int) and size == 1


def check_factors(a: Any, b: Any) -> tuple[Backend, Any, Any, Shape, Shape]:
    """The back end, the factors at one rank and dtype, and the product's shape at that rank and
    as it is returned."""
    xp = backend_of(a, b)
    a, b = (
        check_sparse(x, families=NUMBERS, rank=1, beside=other)[1]
        if is_sparse(x)
        else check_array(xp, x, name, rank=1)
        for x, other, name in ((a, b, "a"), (b, a, "b"))
    )
    given = [x.shape if isinstance(x, SparseTensor) else xp.shape(x) for x in (a, b)]
    dtype = common_dtype(*(x.dtype if isinstance(x, SparseTensor) else xp.dtype(x) for x in (a, b)))
    rank = max(2, *map(len, given))
    left, right = given[0], given[1] if len(given[1]) > 1 else (*given[1], 1)
    left, right = ((1,) * (rank - len(shape)) + shape for shape in (left, right))
    message = (
        "Shapes {a} and {b} cannot be multiplied. They must be like (..., m, k) and (..., k, p)."
    )
    batch = list(zip(left[:-2], right[:-2], strict=True))
    for i, j in [
        (left[-1], right[-2]),
        *((i, j) for i, j in batch if not (_is_one(i) or _is_one(j))),
    ]:
        check_same(xp, (i,), (j,), message, a=given[0], b=given[1])
    sizes = [j if _is_one(i) else i for i, j in batch]
    shape = (*sizes, *given[0][-2:-1], *given[1][1:][-1:])
    if not (isinstance(a, SparseTensor) and isinstance(b, SparseTensor)):
        stored = [
            p
            for x in (a, b)
            for p in ((x.indices, x.values) if isinstance(x, SparseTensor) else (x,))
        ]
        check_size(
            xp, shape, dtype, "With both factors sparse, the product is sparse too.", *stored
        )

    def prepared(x: Any, shape: Shape) -> Any:
        if not isinstance(x, SparseTensor):
            return xp.reshape(xp.astype(x, dtype), shape)
        x = coalesce(x) if dtypes.family(x.dtype) == "b" else x  # repeats of True are one True
        return astype(xp, x if x.ndim == rank else reshape(x, shape), dtype)

    return xp, prepared(a, left), prepared(b, right), (*sizes, left[-2], right[-1]), shape
