"""Matrix products that never make a sparse operand dense."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function, Shape, Size
from ..core.checks import (
    NUMBERS,
    check_array,
    check_operands,
    check_same,
    common_dtype,
    is_one,
)
from ..core.limits import check_size, volume
from ..core.op import bookkeeping, op
from ..core.pattern import Axes, Pattern, ranks
from ..core.segments import (
    Segments,
    trusted_segments,
)
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import coalesce, retyped
from .pairing import few_enough, matches, shared_ids
from .selecting import sliced
from .shaping import reshape, transpose, with_rank

MOST_PAIRS = 1 << 20
"""How many pairs of entries a product of sparse tensors stores at a time."""


def _of_factors(body: Function, /, a: Any, b: Any) -> SparseTensor | Array:
    """Brings the factors to one dtype, and leaves the body one plain product of matrices."""
    a, b = _check_factor(a, "a"), _check_factor(b, "b")
    sparse_a, sparse_b = type(a) is SparseTensor, type(b) is SparseTensor
    left, right, shape = _check_shapes(
        a.shape if sparse_a else xp.shape(a), b.shape if sparse_b else xp.shape(b)
    )
    dtype, other = a.dtype if sparse_a else xp.dtype(a), b.dtype if sparse_b else xp.dtype(b)
    dtype = dtype if dtype == other else common_dtype(dtype, other)
    a, b = _as(a, left, dtype), _as(b, right, dtype)
    if sparse_a and sparse_b:
        product = _as_matrices(body, a, b)
        return product if product.ndim == len(shape) else reshape(product, shape)
    check_size(shape, dtype, "With both factors sparse, the product is sparse too.", a, b)
    if sparse_a:
        product = _unbatched(body, a, b)
    elif sparse_b:  # a @ b is (b.T @ a.T).T
        swap = [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2]
        product = xp.transpose(_unbatched(body, transpose(b, swap), xp.transpose(a, swap)), swap)
    else:
        product = xp.matmul(a, b)
    return xp.reshape(xp.astype(product, dtype), shape)


@op(_of_factors)
def matmul(a: SparseTensor, b: SparseTensor | Array) -> SparseTensor | Array:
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
    if isinstance(b, SparseTensor):
        return sparse_product(a, b) if _surely_few_pairs(a, b) else _block_by_block(a, b)
    rows = a.segments(0)  # work out ids
    columns = a.segments(1)
    picked = columns.look_up(b)  # gather
    products = picked * a.values
    return rows.sum(products)  # reduce


def sparse_product(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """Each entry of `a` pairs up with the entries of `b` in the row that its column names."""
    columns = a.segments(1)  # work out ids
    rows = b.segments(0)
    pairs, partners = matches(rows, columns)
    wide = dtypes.widest(a.dtype)
    left = xp.astype(pairs.spread(a.values), wide)  # gather
    right = xp.astype(xp.gather(b.values, partners), wide)
    terms = trusted(_cells_of_pairs(a, b, pairs, partners), left * right)
    product = _added_up(terms)  # reduce
    return trusted(product.pattern, xp.astype(product.values, a.dtype))


@bookkeeping
def _cells_of_pairs(a: SparseTensor, b: SparseTensor, pairs: Segments, partners: Array) -> Pattern:
    columns = pairs.spread(a.segments(0).ids), xp.gather(b.segments(1).ids, partners)
    return Pattern.of(columns, (a.shape[0], b.shape[1]), pairs.size)


def _added_up(terms: SparseTensor) -> SparseTensor:
    """The terms at each cell add up."""
    if not (type(terms.nnz) is int and xp.known(volume(terms.shape) < terms.nnz)):
        return coalesce(terms)
    cells = terms.segments(0, 1)  # with more terms than cells, that needs no sort
    stored = xp.nonzero(cells.counts > 0)
    return terms.holding(stored, xp.gather(cells.sum(terms.values), stored))


@bookkeeping
def _surely_few_pairs(a: SparseTensor, b: SparseTensor) -> bool:
    return bool(xp.known(volume((a.nnz, b.nnz)) <= MOST_PAIRS))


@bookkeeping
def _block_by_block(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """Only the pairs of one block of rows take memory at a time."""
    lines, dtype = b.segments(0), a.dtype
    if xp.known(xp.sum(a.segments(1).spread(lines.counts)) <= MOST_PAIRS):
        return sparse_product(a, b)
    # With no repeats, a row makes no more pairs than `b` has entries. Nothing is rounded yet.
    a = coalesce(trusted(a.pattern, xp.astype(a.values, dtypes.widest(dtype))))
    rows, columns, (height, _), width = a.segments(0), a.segments(1), a.shape, b.shape[1]
    ends = xp.cumsum(rows.sum(columns.look_up(lines.counts)))
    # A row of the result is at least as long as any row of `b` that goes into it.
    lengths = xp.astype(_each_once(b.pattern).by((0,)).counts, np.float64)  # as a GPU needs
    least = xp.astype(xp.maximum(rows.max(columns.spread(lengths)), 0), np.int64)
    a.check_room(xp.bounds(xp.cumsum(least))[1], b)
    # Sort now, since a graph's loop keeps nothing for its next turn.
    _ = rows.offsets, rows.order, lines.offsets, lines.order
    before = xp.concatenate([xp.vector([0]), ends])

    def add_block(start: Size, cells: Array, values: Array) -> tuple[Size, Array, Array]:
        limit = before[start : start + 1] + _at_a_time(xp.shape(cells)[0])
        stop = xp.bounds(xp.maximum(xp.searchsorted(ends, limit), start + 1))[1]
        block = sparse_product(sliced(a, 0, start, 1, stop - start), b)
        a.check_room(xp.shape(cells)[0] + block.nnz, b)
        new = xp.astype(block.segments(0, 1).ids, np.int64) + start * width
        sums = xp.astype(block.values, dtype)
        return stop, xp.concatenate([cells, new]), xp.concatenate([values, sums])

    nothing = 0, xp.arange(0), b.values[:0]
    _, cells, values = xp.loop(lambda start, *_: start < height, add_block, *nothing)
    return trusted(Pattern.at(cells, (height, width), coalesced=True), values)


def _at_a_time(held: Size) -> Size:
    """How many pairs a turn takes: enough to be worth its copy of the `held` results."""
    return MOST_PAIRS + held // 4


def _forgetting_pairs(body: Function, a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """A framework would keep every pair for the gradient. This one finds them again instead."""
    if not xp.has_gradients or _surely_few_pairs(a, b):
        return body(a, b)
    product = body(*(trusted(x.pattern, xp.stop_gradient(x.values)) for x in (a, b)))
    cells = [[x.segments(axis).ids for axis in (0, 1)] for x in (a, b, product)]
    given = cells, b.segments(0).offsets, b.segments(0).order, b.shape[1]
    values = xp.trilinear(_over_pairs, {0: a.values, 1: b.values}, given, product.values)
    return trusted(product.pattern, values)


def _over_pairs(
    wanted: int, factors: dict[int, Array], cells: Any, offsets: Array, order: Array, width: Size
) -> Array:
    """Each pair joins an entry of `a` (0), of `b` (1) and of their product (2).

    This multiplies values at two of them, and adds that up at the third.
    """
    (rows, inner), (_, columns), in_product = cells
    keys, (n,) = xp.ravel(in_product, (1, width)), xp.shape(cells[wanted][0])
    stops = xp.gather(offsets[1:], inner)
    ends = xp.cumsum(stops - xp.gather(offsets, inner))
    size, jumps = xp.bounds(ends)[1], stops - ends
    wide = dtypes.widest(dtype := xp.dtype(next(iter(factors.values()))))

    def add_pairs(start: Size, totals: Array) -> tuple[Size, Array]:
        stop = xp.bounds(xp.minimum(xp.vector([size]), start + _at_a_time(n)))[1]
        pairs = xp.arange(stop - start) + start
        of_a = xp.searchsorted(ends, pairs)
        of_b = xp.gather(order, xp.gather(jumps, of_a) + pairs)
        cell = xp.ravel([xp.gather(rows, of_a), xp.gather(columns, of_b)], (1, width))
        entries = of_a, of_b, xp.searchsorted(keys, cell - 1)
        left, right = (xp.astype(xp.gather(x, entries[i]), wide) for i, x in factors.items())
        return stop, totals + trusted_segments(entries[wanted], n).sum(left * right)

    _, totals = xp.loop(lambda start, _: start < size, add_pairs, 0, xp.full((n,), 0, wide))
    return xp.astype(xp.reshape(totals, (n,)), dtype)


def _as_matrices(body: Function, a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """Sparse factors of any batch and any size, as matrices with few rows and columns unused."""
    batch, m, k = range(a.ndim - 2), a.ndim - 2, a.ndim - 1
    # Where only `a` is broadcast, that axis of `b` makes the rows wider.
    wide = [axis for axis in batch if is_one(a.shape[axis]) and not is_one(b.shape[axis])]
    own = [axis for axis in batch if axis not in wide]
    shared = [axis for axis in own if not is_one(b.shape[axis])]
    inner_a, inner_b = shared_ids(a.pattern, (*shared, k), b.pattern, (*shared, m), few=True)
    sides = (a.pattern, (*own, m)), (b.pattern, (*wide, k))
    numbered = [_numbered(*side) for side in sides]
    factors = _matrix(numbered[0][0], inner_a, a), _matrix(inner_b, numbered[1][0], b)
    product = _forgetting_pairs(body, *factors)
    parts: dict[Axes, Segments] = {}
    for side, ((cells, axes), (_, firsts)) in enumerate(zip(sides, numbered, strict=True)):
        lines = product.segments(side)
        parts |= {axes: lines} if firsts is None else _named(lines, cells, axes, firsts)
    shape = tuple((b if axis in (*wide, k) else a).shape[axis] for axis in range(a.ndim))
    result = trusted(Pattern(parts, shape, product.nnz, not wide, distinct=True), product.values)
    return coalesce(result)


def _matrix(rows: Segments, columns: Segments, x: SparseTensor) -> SparseTensor:
    shape = rows.num_segments, columns.num_segments
    return trusted(Pattern({(0,): rows, (1,): columns}, shape, x.nnz), x.values)


def _numbered(cells: Pattern, axes: Axes) -> tuple[Segments, Array | None]:
    """Rising ids along `axes`. If only those in use are numbered, also an entry that has each."""
    if few_enough(volume(cells.sizes(axes)), cells.nnz):
        return cells.by(axes), None
    return cells.keep(("ranks", axes), lambda: ranks(cells.keys(axes)))


def _named(lines: Segments, cells: Pattern, axes: Axes, firsts: Array) -> dict[Axes, Segments]:
    """The way back from `_numbered`."""
    columns = {axis: lines.spread(xp.gather(cells.column(axis), firsts)) for axis in axes}
    return {(axis,): trusted_segments(ids, cells.shape[axis]) for axis, ids in columns.items()}


def _unbatched(body: Function, a: SparseTensor, b: Array) -> Array:
    """A batch of products as one, whose rows and columns are numbered straight through."""
    if a.ndim == 2:
        return body(a, b)
    batch, m, k, b_shape = range(a.ndim - 2), a.ndim - 2, a.ndim - 1, xp.shape(b)
    # Where `a` is broadcast, that axis of `b` only makes the rows wider.
    wide = [axis for axis in batch if is_one(a.shape[axis])]
    own = [axis for axis in batch if axis not in wide]
    shared = [axis for axis in own if not is_one(b_shape[axis])]
    rows, columns = a.segments(*own, m), a.segments(*shared, k)
    row_shape = [b_shape[axis] for axis in (*wide, k)]
    table = xp.transpose(b, [*own, m, *wide, k]) if wide else b
    table = xp.reshape(table, (columns.num_segments, math.prod(row_shape)))
    product = xp.reshape(
        body(_matrix(rows, columns, a), table), (*a.pattern.sizes([*own, m]), *row_shape)
    )
    return xp.transpose(product, np.argsort([*own, m, *wide, k]).tolist()) if wide else product


def _of_samples(body: Function, /, a: Any, b: Any, pattern: Any) -> SparseTensor:
    """Leaves the body a table of the rows of `a`, and one of the columns of `b`."""
    a, b = check_operands(a=check_array(a, "a", rank=2), b=check_array(b, "b", rank=2))
    cells = _each_once(check_sparse(pattern, rank=2).pattern)
    _, _, product = _check_shapes(xp.shape(a), xp.shape(b))
    *batch, m, p = range(rank := len(cells.shape))
    # A factor may lack batch axes of the pattern, or have length 1 along them.
    left, right = ((1,) * (rank - len(shape)) + shape for shape in (xp.shape(a), xp.shape(b)))
    of_a, of_b = ([axis for axis in batch if not is_one(shape[axis])] for shape in (left, right))
    message = "The product has shape {product}, so the pattern must too, but it has shape {shape}."
    fields = {"product": product, "shape": cells.shape}
    xp.require(len(product) <= rank, message, **fields)
    wanted = [*(left[axis] for axis in (*of_a, m)), *(right[axis] for axis in (*of_b, p))]
    check_same(tuple(wanted), cells.sizes([*of_a, m, *of_b, p]), message, **fields)
    rows, columns = cells.by((*of_a, m)), cells.by((*of_b, p))
    a = xp.reshape(a, (rows.num_segments, left[-1]))
    b = xp.transpose(xp.reshape(b, right), [*batch, p, m])
    return trusted(cells, body(a, rows, xp.reshape(b, (columns.num_segments, left[-1])), columns))


@op(_of_samples)
def sampled_matmul(a: Array, rows: Segments, b: Array, columns: Segments) -> Array:
    """`a @ b` at the cells that `pattern` stores, and nowhere else.

    It scores the edges of a graph, or the rated pairs of a recommender. Each dot product builds
    up in 64 bits. The rows are read where they lie or, in TensorFlow, a few at a time.

    Parameters
    ----------
    a : array, shape [..., m, k]
    b : array, shape [..., k, p]
    pattern : sparse tensor, shape [..., m, p]
        Its values are ignored. The batch axes of `a` and `b` broadcast to its own.

    Returns
    -------
    sparse tensor, with the shape of `pattern` and the dtype of `a @ b`
        Its entries are in the pattern's order. A cell that repeats comes once, at its first place.

    Examples
    --------
    >>> users, films = np.array([[1, 2], [3, 4]]), np.array([[1, 0], [0, 1], [1, 1]])
    >>> rated = sl.ones([[0, 2], [1, 0]], (2, 3))
    >>> sl.to_dense(sl.sampled_matmul(users, films.T, rated))
    array([[0, 0, 3],
           [3, 0, 0]])
    """
    wide = dtypes.widest(xp.dtype(a))
    left = rows.spread(a)  # gather a row of `a` and a column of `b` for each cell
    right = columns.spread(b)
    products = xp.astype(left, wide) * xp.astype(right, wide)
    dots = xp.sum(products, axis=1)  # reduce
    return xp.astype(dots, xp.dtype(a))


def _each_once(cells: Pattern) -> Pattern:
    """The cells in their order, without those that came before."""
    if cells.distinct or cells.is_distinct():
        return cells
    firsts, _ = xp.unique(cells.keys())
    cells.distinct = bool(xp.known(xp.shape(firsts)[0] == cells.nnz))
    return cells if cells.distinct else cells.take(firsts, distinct=True)


def _check_factor(x: Any, name: str) -> Any:
    if type(x) is not np.ndarray and is_sparse(x):
        return check_sparse(x, NUMBERS, rank=1, borrow=True)
    return check_array(x, name, rank=1)


def _check_shapes(a: Shape, b: Shape) -> tuple[Shape, Shape, Shape]:
    """The factors' shapes at one rank of at least 2, and the shape of their product."""
    rank, right = max(2, len(a), len(b)), b if len(b) > 1 else (*b, 1)
    left, right = (1,) * (rank - len(a)) + a, (1,) * (rank - len(right)) + right
    message = (
        "Shapes {a} and {b} cannot be multiplied. They must be like (..., m, k) and (..., k, p)."
    )
    check_same(left[-1:], right[-2:-1], message, a=a, b=b)
    batch = []
    for i, j in zip(left[:-2], right[:-2], strict=True):
        if not is_one(i, j):
            check_same((i,), (j,), message, a=a, b=b)
        batch.append(j if is_one(i) else i)
    return left, right, (*batch, *a[-2:-1], *b[1:][-1:])


def _as(x: Any, shape: Shape, dtype: np.dtype) -> Any:
    if type(x) is not SparseTensor:
        return xp.reshape(xp.astype(x, dtype), shape)
    if x.ndim < len(shape):
        x = reshape(x, shape) if x.ndim == 1 else with_rank(x, len(shape))
    return retyped(x, dtype)
