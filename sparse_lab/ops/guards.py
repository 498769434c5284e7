"""Element-wise choices and guarded ratios, for quantities that may not exist."""

from typing import Any

import numpy as np

from ..backends import backend_of, dtypes
from ..backends.base import Array, Backend
from .checks import ANYTHING, NUMBERS, REALS, check_array, check_axes, check_operands
from .frame import op
from .limits import check_size


@op
def where(condition: Any, a: Any, b: Any) -> Array:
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
    xp, a, b = check_operands(ANYTHING, beside=condition, a=a, b=b)
    condition = check_array(xp, condition, "condition", "b")
    check_broadcast(xp, a, b, condition)
    return xp.where(condition, a, b)


@op
def greater(a: Any, b: Any) -> Array:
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
    xp, a, b = check_comparable(a, b)
    return xp.asarray(a & ~b if xp.dtype(a) == np.bool_ else a > b)


@op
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
    xp, a, b = check_operands(REALS, a=a, b=b)
    a, b = xp.broadcast_to(a, xp.shape(holds)), xp.broadcast_to(b, xp.shape(holds))
    xp.require(holds, "Expected a > b, but at position {position} a is {a} and b is {b}.", a=a, b=b)


@op
def safe_divide(a: Any, b: Any) -> Array:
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
    xp, a, b = check_operands(a=a, b=b)
    check_broadcast(xp, a, b)
    a, b = (xp.astype(x, dtypes.inexact(xp.dtype(x))) for x in (a, b))
    is_zero = b == 0
    # With only the second `where`, the result would be right and the gradient NaN.
    divisor = xp.where(is_zero, 1, b)
    return xp.where(is_zero, 0, a / divisor)


@op
def safe_mean(x: Any, weights: Any = None, axis: Any = None) -> Array:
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
    xp = backend_of(x, weights)
    x = check_array(xp, x, "x", NUMBERS)
    weights = check_array(xp, 1 if weights is None else weights, "weights", REALS)
    check_broadcast(xp, x, weights)
    dtype = dtypes.inexact(xp.dtype(x))
    x, weights = xp.astype(x, dtypes.widest(dtype)), xp.astype(weights, dtypes.widest(dtype))
    weighted = xp.where((weights == 0) & (x - x != 0), 0, x) * weights  # 0 * NaN would be NaN
    axes = check_axes(axis, xp.shape(weighted))
    total = xp.sum(weighted, axes)
    weight = xp.sum(xp.broadcast_to(weights, xp.shape(weighted)), axes)
    return xp.astype(safe_divide(total, weight), dtype)


def check_comparable(a: Any, b: Any) -> tuple[Backend, Array, Array]:
    """The back end, and operands of one dtype that compare as `a` and `b` do."""
    xp, left, right = check_operands(REALS, a=a, b=b)
    check_broadcast(xp, left, right)
    a, b = xp.asarray(a), xp.asarray(b)
    if {xp.dtype(a).kind, xp.dtype(b).kind} != {"i", "u"} or xp.dtype(left).kind != "f":
        return xp, left, right
    # No integer dtype holds both uint64 and int64, and float64 rounds. Only its signs are exact.
    negative = (left < 0) | (right < 0)
    a, b = (
        xp.where(negative, xp.astype(x >= 0, np.uint64), xp.astype(given, np.uint64))
        for given, x in ((a, left), (b, right))
    )
    return xp, a, b


def check_broadcast(xp: Backend, *arrays: Array) -> None:
    """Require the arrays to broadcast. Sizes that a graph does not know yet are left to it."""
    shapes = [xp.shape(x, any_rank=True) for x in arrays]
    if not all(isinstance(s, tuple) and all(isinstance(n, int) for n in s) for s in shapes):
        return
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"The shapes {', '.join(map(str, shapes))} do not broadcast. "
            "Counted from the last axis, sizes must be equal or 1."
        ) from None
    instead = "Check the axes, or gather only the pairs that you need."
    check_size(xp, shape, xp.dtype(arrays[0]), instead, *arrays)
