"""Arithmetic and comparisons, cell by cell, wherever a missing cell can stay missing."""

import operator
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Function, Shape
from ..core.checks import (
    ANYTHING,
    NUMBERS,
    REALS,
    broadcast_shape,
    check_array,
    check_comparable,
    check_dtype,
    check_operands,
    check_same,
    is_one,
)
from ..core.op import bookkeeping, op, recipe
from ..core.pattern import Pattern, ranks
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from .coalescing import alike, coalesce, without_repeats
from .editing import put, retain, stacked
from .pairing import matches, shared_ids
from .reductions import against_zero
from .selecting import take
from .shaping import with_rank

DENSE = "{what} would fill the missing cells. {instead}"
STORED_OR_ALL = (
    "For the stored entries alone, write x.with_values({stored}). For every cell, write {every}."
)


def _of_a_pair(body: Any, /, a: Any, b: Any) -> SparseTensor:
    """The frame of `add`, `maximum` and `minimum`. A cell that only one stores is 0 in the other.

    Parameters
    ----------
    a, b : sparse tensors, of the same shape

    Returns
    -------
    coalesced sparse tensor, of that shape
        It stores every cell that `a` or `b` does, in a dtype that holds both.
    """
    a, b = check_sparse(a, body.takes, borrow=True), check_sparse(b, body.takes, borrow=True)
    check_same(a.shape, b.shape, "The shapes {first} and {second} must be the same.")
    return body(*alike(coalesce(a), coalesce(b)))


@op(_of_a_pair, takes=NUMBERS)
def add(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The sum of two sparse tensors. Where they cancel, a zero is stored.

    >>> sl.add(sl.from_dense([1, 0, 2]), sl.from_dense([0, 0, -2])).values
    array([1, 0])
    """
    both = stacked(a, b)
    return coalesce(both)


@op(_of_a_pair, takes=REALS)
def maximum(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The larger of two sparse tensors at each cell. Ties share the gradient equally.

    >>> sl.to_dense(sl.maximum(sl.from_dense([1, -4, 0]), sl.from_dense([3, 0, 2])))
    array([3, 0, 2])
    """
    return _extreme("max", a, b)


@op(_of_a_pair, takes=REALS)
def minimum(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The smaller of two sparse tensors at each cell. Ties share the gradient equally.

    >>> sl.to_dense(sl.minimum(sl.from_dense([1, -4, 0]), sl.from_dense([3, 0, 2])))
    array([ 1, -4,  0])
    """
    return _extreme("min", a, b)


def _extreme(kind: str, a: SparseTensor, b: SparseTensor) -> SparseTensor:
    both = stacked(a, b)
    same_cell, firsts = ranks(both.pattern.keys())
    lonely = same_cell.counts == 1  # these cells meet the other tensor's zero
    best = same_cell.reduce(kind, both.values)
    values = against_zero(kind, best, lonely, both.values, same_cell)
    return trusted(both.pattern.take(firsts, coalesced=True), values)


def _of_factors(body: Function, /, a: Any, b: Any) -> SparseTensor:
    a, b = (b, a) if is_sparse(b) and not is_sparse(a) else (a, b)
    if not is_sparse(b):
        return _linear(body, a, b)
    a, b = alike(*(summed(check_sparse(x, NUMBERS)) for x in (a, b)))
    rank = len(broadcast_shape(a.shape, b.shape))
    return body(with_rank(a, rank), with_rank(b, rank))


@op(_of_factors)
def multiply(a: SparseTensor, b: SparseTensor | Array) -> SparseTensor:
    """`a * b`, cell by cell, with NumPy's broadcasting and dtype.

    A missing cell stays missing, even opposite a NaN or an infinity.

    Parameters
    ----------
    a, b : sparse tensors, dense arrays or numbers, of shapes that broadcast
        At least one is sparse.

    Returns
    -------
    sparse tensor, of the broadcast shape
        If both are sparse, it stores the cells that both do.

    Examples
    --------
    >>> counts = sl.from_dense([[1, 0, 2], [0, 3, 1]])
    >>> sl.to_dense(sl.multiply(counts, [10, 100, 1000]))
    array([[  10,    0, 2000],
           [   0,  300, 1000]])
    """
    if isinstance(b, SparseTensor):
        return _where_both_store(a, b)
    dtype = _computing(a.dtype)
    if axes := _varying(a, b):
        lines = a.segments(*axes)  # work out ids
        factors = lines.spread(xp.reshape(b, (-1,)))  # gather
    else:
        factors = xp.reshape(b, ())
    values = xp.astype(a.values, dtype) * xp.astype(factors, dtype)
    return trusted(a.pattern, xp.astype(values, a.dtype))


@bookkeeping
def _varying(x: SparseTensor, dense: Array) -> list[int]:
    """The axes of `x` along which `dense` is not broadcast."""
    sizes = enumerate(shape := xp.shape(dense), x.ndim - len(shape))
    return [axis for axis, size in sizes if not is_one(size)]


def opposite(x: SparseTensor, dense: Array) -> Array:
    """For each entry of `x`, the number of `dense` that broadcasts to its cell."""
    axes = _varying(x, dense)
    return x.segments(*axes).spread(xp.reshape(dense, (-1,))) if axes else xp.reshape(dense, ())


def _where_both_store(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    if a.pattern is b.pattern:
        return trusted(a.pattern, _apply(operator.mul, a.values, b.values))
    shared = tuple(axis for axis in range(a.ndim) if not is_one(a.shape[axis], b.shape[axis]))
    picks, lines = shared_ids(a.pattern, shared, b.pattern, shared)
    pairs, partners = matches(lines, picks)
    values = _apply(operator.mul, pairs.spread(a.values), xp.gather(b.values, partners))
    return trusted(_cells_of_pairs(a, b, pairs.ids, partners), values)


@bookkeeping
def _cells_of_pairs(a: SparseTensor, b: SparseTensor, left: Array, right: Array) -> Pattern:
    """Each axis along which `a` is broadcast comes from `b`."""
    sources = [(b, right) if is_one(size) else (a, left) for size in a.shape]
    columns = [xp.gather(x.pattern.column(axis), at) for axis, (x, at) in enumerate(sources)]
    shape = tuple(x.shape[axis] for axis, (x, _) in enumerate(sources))
    return Pattern.of(columns, shape, xp.shape(left)[0], distinct=True)


@recipe
def divide(x: Any, divisor: Any) -> SparseTensor:
    if is_sparse(divisor):
        instead = "For the stored entries alone, write a * x.with_values(1 / x.values)."
        raise TypeError(DENSE.format(what="Dividing by a sparse tensor", instead=instead))

    def quotient(x: SparseTensor, divisor: Array) -> SparseTensor:
        dtype, divisors = dtypes.inexact(x.dtype), opposite(x, divisor)
        return trusted(x.pattern, xp.astype(x.values, dtype) / xp.astype(divisors, dtype))

    return _linear(quotient, x, divisor)


@recipe
def power(x: Any, exponent: Any) -> SparseTensor:
    instead = STORED_OR_ALL.format(stored="x.values ** p", every="sl.to_dense(x) ** p")
    if is_sparse(exponent):
        raise TypeError(DENSE.format(what="A sparse exponent", instead="Use its sl.to_dense."))
    x, exponent = _lined_up(summed(check_sparse(x, NUMBERS)), exponent)
    message = DENSE.format(what="x ** p with p = {p}", instead=instead)
    xp.require(_real(exponent) > 0, message, p=exponent)
    return trusted(x.pattern, _apply(operator.pow, x.values, opposite(x, exponent)))


def _real(x: Array) -> Array:
    """The real part, as float64, which every back end can compare."""
    if xp.dtype(x).kind == "c":
        return xp.abs(x + 1) - xp.abs(x - 1)  # it has the sign of the real part
    return xp.astype(x, np.float64)


@recipe
def negative(x: SparseTensor) -> SparseTensor:
    x = check_sparse(x, NUMBERS)
    if x.dtype == np.bool_:
        raise TypeError("Bools have no minus. Convert them first, with x.astype(int).")
    x = x if dtypes.family(x.dtype) in "fc" else summed(x)
    return trusted(x.pattern, _apply(operator.neg, x.values))


@recipe
def absolute(x: SparseTensor) -> SparseTensor:
    x = summed(check_sparse(x, NUMBERS))
    return x if x.dtype.kind in "bu" else trusted(x.pattern, xp.abs(x.values))


@recipe
def astype(x: SparseTensor, dtype: Any) -> SparseTensor:
    """The same cells with values of another dtype. Entries at one cell add up first.

    Examples
    --------
    >>> sl.from_dense([0.0, 2.5, 0.5]).astype(int).values
    array([2, 0])
    """
    if (dtype := check_dtype(dtype)) == x.dtype:
        return x
    families = dtypes.family(x.dtype) + dtypes.family(dtype)
    if families != "ss" and not set(families) <= set(NUMBERS):
        instead = "For the stored entries alone, write x.with_values(x.values.astype(dtype))."
        raise TypeError(f"A missing cell of {x.dtype} would not stay one of {dtype}. {instead}")
    x = x if families in ("ff", "fc", "cc") and dtype.itemsize > x.dtype.itemsize else summed(x)
    return trusted(x.pattern, xp.astype(x.values, dtype))


def plus(a: Any, b: Any) -> SparseTensor:
    return add(a, b) if is_sparse(a) and is_sparse(b) else _with_dense(a, b, "+")


@recipe
def minus(a: Any, b: Any) -> SparseTensor:
    if not (is_sparse(a) and is_sparse(b)):
        return _with_dense(a, b, "-") if is_sparse(a) else negative(_with_dense(a, b, "-"))
    a, b = alike(*(coalesce(check_sparse(x, NUMBERS)) for x in (a, b)))
    if a.dtype.kind not in "iu":
        return add(a, negative(b))
    a, b = _on_the_same_cells(a, b)  # the negative of an unsigned integer would not add up
    return trusted(a.pattern, _apply(operator.sub, a.values, b.values))


def _with_dense(a: Any, b: Any, sign: str) -> SparseTensor:
    """Only 0 can be added to the missing cells. Python's `sum` starts with it."""
    x, other = (a, b) if is_sparse(a) else (b, a)
    if isinstance(other, (int, float, np.number)) and other == 0:
        return _lined_up(summed(check_sparse(x, NUMBERS)), other)[0]
    name = repr(other) if isinstance(other, (int, float, complex)) else "other"
    form = f"{{}} {sign} {name}" if x is a else f"{name} {sign} {{}}"
    every = form.format("sl.to_dense(x)")
    instead = STORED_OR_ALL.format(stored=form.format("x.values"), every=every)
    if getattr(other, "shape", ()) != () or isinstance(other, (list, tuple)):
        instead = f"Write {every}, or make the other sparse too, with sl.from_dense."
    raise TypeError(DENSE.format(what=form.format("x"), instead=instead))


@recipe
def compare(sign: str, function: Function, x: SparseTensor, other: Any) -> SparseTensor:
    """A tensor that stores True where the comparison holds, and nothing else."""
    families = ANYTHING if sign in ("==", "!=") else REALS
    x, contrary = check_sparse(x, families), dict(zip(SIGNS, SIGNS[::-1], strict=True))[sign]
    instead = f"Ask for the opposite, x {contrary} y, or write sl.to_dense(x) {sign} y."
    if sign == "==":
        instead += " Two sparse tensors are equal if (x != y).nnz == 0."
    message = f"x {sign} y is true at the missing cells, so it is not sparse. {instead}"
    if is_sparse(other):
        if function(0, 0):
            raise TypeError(message)
        x, y = _on_the_same_cells(coalesce(x), coalesce(check_sparse(other, families)))
        other = y.values
    else:
        x = _broadcast(summed(x), dense := check_array(other, "The other operand", families))
        xp.require(~function(*check_comparable(_zeros(x, ()), other, families)), message)
        other = opposite(x, dense) if xp.shape(dense) else other  # a Python number has no dtype
    flags = function(*check_comparable(x.values, other, families))
    return retain(trusted(x.pattern, flags), flags)


SIGNS = "==", "<", ">", "<=", ">=", "!="
"""Each is the opposite of the one as far from the other end."""


@bookkeeping
def _computing(dtype: np.dtype) -> np.dtype:
    """Frameworks lack arithmetic for some integer dtypes. In int64, it wraps to the same bits."""
    return np.dtype(np.int64) if xp.has_gradients and dtype.kind in "biu" else dtype


def _apply(function: Function, *operands: Array) -> Array:
    """Cell by cell, in their dtype."""
    wide = _computing(dtype := xp.dtype(operands[0]))
    return xp.astype(function(*[xp.astype(x, wide) for x in operands]), dtype)


@bookkeeping
def summed(x: SparseTensor) -> SparseTensor:
    """One entry for each stored cell. If that is so already, they keep their order."""
    once = without_repeats(x)
    return x if x.pattern.distinct else once


def _linear(function: Function, x: Any, other: Any) -> SparseTensor:
    """Repeats of floats need not add up first, unless infinities of both signs might meet."""
    x = check_sparse(x, NUMBERS)
    if not x.pattern.distinct and dtypes.family(x.dtype) in "fc":
        result = function(*_lined_up(x, other))
        if xp.known(xp.isfinite(xp.abs(xp.sum(result.values)))) is not False:
            return result
    return function(*_lined_up(summed(x), other))


def _lined_up(x: SparseTensor, other: Any) -> tuple[SparseTensor, Array]:
    """Both in one dtype, and `x` in the shape that they broadcast to."""
    values, other = check_operands(NUMBERS, x=x.values, **{"The other operand": other})
    return _broadcast(trusted(x.pattern, values), other), other


def _broadcast(x: SparseTensor, other: Array) -> SparseTensor:
    x = with_rank(x, len(shape := broadcast_shape(x.shape, xp.shape(other))))
    for axis, size in enumerate(shape):
        if is_one(x.shape[axis]) and not is_one(size):
            x = take(x, xp.full((size,), 0, np.int64), axis)
    return x


def _on_the_same_cells(a: SparseTensor, b: SparseTensor) -> list[SparseTensor]:
    """Each with a stored zero wherever only the other has an entry."""
    check_same(a.shape, b.shape, "The shapes {first} and {second} must be the same.")
    return [put(trusted(y.pattern, _zeros(x, (y.nnz,))), x) for x, y in ((a, b), (b, a))]


def _zeros(x: SparseTensor, shape: Shape) -> Array:
    return xp.full(shape, b"" if dtypes.family(x.dtype) == "s" else 0, x.dtype)
