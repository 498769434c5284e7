"""Element-wise choices and guarded ratios, for quantities that may not exist."""

from typing import Any

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import (
    ANYTHING,
    NUMBERS,
    REALS,
    check_array,
    check_axes,
    check_broadcast,
    check_comparable,
    check_operands,
)
from ..core.op import bookkeeping, op, recipe
from ..core.pattern import Axes


def _choosing(body: Function, /, condition: Any, a: Any, b: Any) -> Array:
    a, b = check_operands(ANYTHING, a=a, b=b)
    condition = check_array(condition, "condition", "b")
    check_broadcast(a, b, condition)
    return body(condition, a, b)


@op(_choosing)
def where(condition: Array, a: Array, b: Array) -> Array:
    """Take `a` where the condition holds, and `b` elsewhere.

    The branch that is not taken gets a gradient of 0. That cannot undo a NaN which arises while
    computing the branch, so guard that computation's input too, as `safe_divide` does.

    Parameters
    ----------
    condition : bool array
    a, b : arrays or scalars
        All three broadcast together.

    Returns
    -------
    array, of the broadcast shape

    Examples
    --------
    >>> sl.where([True, False], [1, 2], -1)
    array([ 1, -1])
    """
    return xp.where(condition, a, b)


def _comparing(body: Function, /, a: Any, b: Any) -> Array:
    return xp.asarray(body(*check_comparable(a, b)))


@op(_comparing)
def greater(a: Array, b: Array) -> Array:
    """Whether `a > b`, element by element. NaN is not greater than anything.

    Parameters
    ----------
    a, b : real arrays or scalars, which broadcast together

    Returns
    -------
    bool array, of the broadcast shape

    Examples
    --------
    >>> sl.greater([1, 5, np.nan], 2)
    array([False,  True, False])
    """
    return a > b


@recipe
def assert_greater(a: Any, b: Any) -> None:
    """Raise a ValueError that names the first place where `a > b` does not hold.

    A TensorFlow graph raises `InvalidArgumentError` when it runs. XLA removes the assertion.

    Parameters
    ----------
    a, b : real arrays or scalars, which broadcast together

    Examples
    --------
    >>> sl.assert_greater([3, 0, -1], 0)
    Traceback (most recent call last):
    ValueError: Expected a > b, but at position 1 a is 0 and b is 0.
    """
    holds = greater(a, b)
    a, b = (xp.broadcast_to(x, xp.shape(holds)) for x in check_operands(REALS, a=a, b=b))
    xp.require(holds, "Expected a > b, but at position {position} a is {a} and b is {b}.", a=a, b=b)


def _dividing(body: Function, /, a: Any, b: Any) -> Array:
    a, b = check_operands(a=a, b=b)
    check_broadcast(a, b)
    return body(*(xp.astype(x, dtypes.inexact(xp.dtype(x))) for x in (a, b)))


@op(_dividing)
def safe_divide(a: Array, b: Array) -> Array:
    """`a / b`, and 0 where `b` is 0, with a gradient of 0 there. A negative `b` divides as usual.

    Parameters
    ----------
    a, b : arrays or scalars, which broadcast together

    Returns
    -------
    float array, of the broadcast shape

    Examples
    --------
    >>> sl.safe_divide([6, 6, 6], [3, 0, -2])
    array([ 2.,  0., -3.])
    """
    is_zero = b == 0
    # With only the second `where`, the result would be right and the gradient NaN.
    divisor = xp.where(is_zero, 1, b)
    return xp.where(is_zero, 0, a / divisor)


def _averaging(body: Function, /, x: Any, weights: Any = None, axis: Any = None) -> Array:
    x = check_array(x, "x", NUMBERS)
    weights = check_array(1 if weights is None else weights, "weights", REALS)
    check_broadcast(x, weights)
    dtype = dtypes.inexact(xp.dtype(x))
    axes = check_axes(axis, max(xp.shape(x), xp.shape(weights), key=len))
    return xp.astype(body(x, weights, axes), dtype)


@bookkeeping
def in_64_bits(x: Array, weights: Array) -> tuple[Array, Array]:
    dtype = dtypes.widest(dtypes.inexact(xp.dtype(x)))
    return xp.astype(x, dtype), xp.astype(weights, dtype)


@op(_averaging)
def safe_mean(x: Array, weights: Array, axes: Axes) -> Array:
    """A weighted mean that is 0 where there is nothing to average.

    Parameters
    ----------
    x : array of any shape
    weights : real or bool array that broadcasts with `x`, optional
        An element with weight 0 takes no part, even if it is NaN.
    axis : int or tuple of int, optional
        By default all.

    Returns
    -------
    float array, of the broadcast shape without those axes

    Examples
    --------
    >>> sl.safe_mean([[1, 3, np.nan], [4, 5, 6]], [[1, 1, 0], [0, 0, 0]], axis=1)
    array([2., 0.])
    """
    x, weights = in_64_bits(x, weights)
    weighted = xp.where((weights == 0) & (x - x != 0), 0, x) * weights  # 0 * NaN would be NaN
    total = xp.sum(weighted, axes)
    weight = xp.sum(xp.broadcast_to(weights, xp.shape(weighted)), axes)
    return safe_divide(total, weight)
