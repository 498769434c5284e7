"""Optimizer steps as plain functions: weights and state go in, and new ones come out.

Sparse rows give the step of the dense gradient that they stand for. So rows that share an id
add up before anything is squared, and momentum moves the other rows too.
"""

from typing import Any

import numpy as np

import sparse_lab as sl

from ..backends import dtypes, xp
from ..backends.interface import Array, Function
from ..core.checks import REALS, check_array, check_count, check_same
from ..core.op import bookkeeping, op
from ..core.segments import check_gradient
from .checks import check_floats, check_not_negative, check_number, check_setting


def _of_lars(
    body: Function,
    /,
    weights: Any,
    gradient: Any,
    velocity: Any = 0,
    *,
    ids: Any = None,
    learning_rate: Any = 1.0,
    momentum: float = 0.9,
    trust: float = 0.001,
    weight_decay: float = 0.0,
) -> tuple[Array, Array]:
    dtype, *arrays = check_step(weights, gradient, ids, learning_rate, velocity=velocity)
    settings = check_setting(momentum, "momentum", 1), check_setting(trust, "trust")
    return _rounded(dtype, *body(*arrays, (*settings, check_setting(weight_decay, "weight_decay"))))


@op(_of_lars)
def lars_step(weights: Array, gradient: Array, rate: Array, velocity: Array, settings: Any) -> Any:
    """One step of LARS: momentum descent, with the step scaled to the size of the weights.

    Where the weights or the gradient are all 0 there is no ratio to trust, and the scale is 1.

    Parameters
    ----------
    weights, gradient, ids, learning_rate
        As for `lamb_step`.
    velocity : array of the shape of `weights`, or 0 at the start
    momentum : float
        How much of the velocity each step keeps.
    trust : float
        The share of their length by which one gradient may move the weights.
    weight_decay : float

    Returns
    -------
    weights, velocity : float arrays, of the shape of `weights`

    Examples
    --------
    >>> sl.recipes.lars_step([3.0, 4.0], [60.0, 40.0], ids=[1, 1], trust=0.1)
    (array([3. , 3.5]), array([0. , 0.5]))
    """
    momentum, trust, weight_decay = settings
    size, slope = _norm(weights), _norm(gradient)
    ratio = sl.safe_divide(trust * size, slope + weight_decay * size)
    ratio = sl.where((size == 0) | (slope == 0), 1.0, ratio)
    velocity = momentum * velocity + rate * ratio * (gradient + weight_decay * weights)
    return weights - velocity, velocity


def _like_adam(usual_epsilon: float) -> Function:
    def frame(
        body: Function,
        /,
        weights: Any,
        gradient: Any,
        m: Any,
        v: Any,
        step: Any,
        *,
        ids: Any = None,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = usual_epsilon,
        weight_decay: float = 0.0,
    ) -> tuple[Array, Array, Array]:
        """The frame of a relative of Adam.

        Parameters
        ----------
        weights : real array of any shape
            They are not changed, even if they are a TensorFlow variable.
        gradient : real array of that shape, or rows of shape [len(ids), ...], or `tf.IndexedSlices`
        ids : integer array or Segments, optional
            The row of `weights` that each row of `gradient` belongs to.
        learning_rate : float or scalar array
        m, v : arrays of the shape of `weights`, or 0 at the start
            The running means of the gradient and of its square.
        step : int
            The number of this step, counted from 1.
        beta1, beta2 : float
            How much of `m` and `v` each step keeps.
        epsilon : float
            Added to the divisor.
        weight_decay : float

        Returns
        -------
        weights, m, v : float arrays, of the shape of `weights`
            For float16 weights, `m` and `v` are float32.
        """
        dtype, *arrays = check_step(weights, gradient, ids, learning_rate, m=m, v=v)
        step = check_count(step, "step")
        xp.require(step >= 1, "Steps are counted from 1, but step is 0.")
        betas = check_setting(beta1, "beta1", 1), check_setting(beta2, "beta2", 1)
        others = check_setting(epsilon, "epsilon"), check_setting(weight_decay, "weight_decay")
        return _rounded(dtype, *body(*arrays, (xp.astype(step, np.float64), *betas, *others)))

    return frame


@op(_like_adam(1e-6))
def lamb_step(
    weights: Array, gradient: Array, rate: Array, m: Array, v: Array, settings: Any
) -> Any:
    """One step of LAMB: Adam's direction, scaled to the size of the weights.

    Where the weights or the direction are all 0, the scale is 1.

    >>> weights, m, v = sl.recipes.lamb_step([3.0, 4.0], [0.0, 9.0], 0, 0, 1, learning_rate=0.1)
    >>> weights
    array([3. , 3.5])
    """
    t, beta1, beta2, epsilon, weight_decay = settings
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient * gradient
    spread = _root(v / (1 - beta2**t))
    direction = sl.safe_divide(m / (1 - beta1**t), spread + epsilon) + weight_decay * weights
    size, length = _norm(weights), _norm(direction)
    ratio = sl.where((size == 0) | (length == 0), 1.0, sl.safe_divide(size, length))
    return weights - rate * ratio * direction, m, v


@op(_like_adam(1e-8))
def radam_step(
    weights: Array, gradient: Array, rate: Array, m: Array, v: Array, settings: Any
) -> Any:
    """One step of RAdam, as in PyTorch: plain momentum until `v` can be trusted, and then Adam.

    >>> weights, m, v = sl.recipes.radam_step([3.0, 4.0], [0.0, 9.0], 0, 0, 1, learning_rate=0.1)
    >>> weights
    array([3. , 3.1])
    """
    t, beta1, beta2, epsilon, weight_decay = settings
    gradient = gradient + weight_decay * weights
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient * gradient
    # How many gradients v averages, in effect. This difference of large numbers needs float64.
    rho_limit = 2 / (1 - beta2) - 1
    rho = rho_limit - 2 * t * beta2**t / (1 - beta2**t)
    divisor = (rho_limit - 4) * (rho_limit - 2) * rho
    confidence = sl.safe_divide((rho - 4) * (rho - 2) * rho_limit, divisor)
    rectifier = _root(sl.where(rho > 5, confidence, 0.0))
    adaptive = sl.safe_divide(rectifier * xp.sqrt(1 - beta2**t), _root(v) + epsilon)
    direction = m / (1 - beta1**t) * sl.where(rho > 5, adaptive, 1.0)
    return weights - rate * direction, m, v


def _of_a_schedule(
    body: Function,
    /,
    step: Any,
    peak: float,
    total_steps: int,
    *,
    warmup_steps: int = 0,
    floor: float = 0.0,
) -> Array:
    dtype, step = check_floats(step=step)
    check_not_negative(step, "step")
    peak, floor = check_setting(peak, "peak"), check_setting(floor, "floor")
    total = check_setting(total_steps, "total_steps")
    warmup = check_setting(warmup_steps, "warmup_steps")
    xp.require(floor <= peak, f"The floor {floor} is above the peak {peak}.")
    message = f"total_steps={total_steps} must be over warmup_steps={warmup_steps}."
    xp.require(warmup < total, message)
    return xp.astype(body(step, peak, total, warmup, floor), dtype)


@op(_of_a_schedule)
def linear_schedule(step: Array, peak: float, total: float, warmup: float, floor: float) -> Array:
    """A learning rate that climbs from 0 to a peak, falls to a floor, and stays there.

    Parameters
    ----------
    step : real array or scalar, of any shape
    peak : float
        The rate at `warmup_steps`.
    total_steps : int
        The step at which the rate reaches the floor.
    warmup_steps : int
    floor : float

    Returns
    -------
    float array, of the shape of `step`

    Examples
    --------
    >>> sl.recipes.linear_schedule([0, 1, 2, 3, 4, 99], 1.0, 4, warmup_steps=2, floor=0.2)
    array([0. , 0.5, 1. , 0.6, 0.2, 0.2])
    """
    rising = peak * sl.safe_divide(step, warmup)
    left = xp.maximum((total - step) / (total - warmup), 0.0)
    falling = floor + (peak - floor) * left
    return sl.where(step < warmup, rising, falling)


def _root(x: Array) -> Array:
    """The square root, with a gradient of 0 at 0 where the true one is infinite."""
    return xp.where(x != 0, xp.sqrt(xp.where(x != 0, x, 1.0)), 0.0)


def _norm(x: Array) -> Array:
    return _root(xp.sum(x * x))


@bookkeeping
def _rounded(dtype: np.dtype, weights: Array, *state: Array) -> Any:
    """The results in their dtypes. In float16, the square of a small gradient would vanish."""
    return xp.astype(weights, dtype), *(xp.astype(x, dtypes.working(dtype)) for x in state)


@bookkeeping
def check_step(weights: Any, gradient: Any, ids: Any, rate: Any, **state: Any) -> tuple[Any, ...]:
    """The weights' dtype, and in float64 the weights, dense gradient, rate and state."""
    if type(gradient) is tuple and len(gradient) == 2 and hasattr(gradient[1], "shape"):
        raise TypeError(
            "gradient is a pair of arrays. If it is (rows, ids), pass rows and ids=ids."
        )
    dtype, weights = check_floats(weights=weights)
    if ids is not None or type(gradient).__name__ == "IndexedSlices":
        n = xp.shape(check_array(weights, "weights", rank=1))[0]
        rows, ids = check_gradient(gradient, ids, n)
        gradient = sl.segment_sum(xp.astype(check_array(rows, "gradient", REALS), np.float64), ids)
    arrays = []
    for name, given in {"gradient": gradient, **state}.items():
        x = xp.astype(check_array(given, name, REALS), np.float64)
        if name == "gradient" or xp.shape(x) != ():
            message = "weights has shape {first}, so {name} must too, but has shape {second}."
            if name == "gradient" and ids is None:
                message += " For sparse rows, pass their ids=."
            check_same(xp.shape(weights), xp.shape(x), message, name=name)
        if name == "v":
            check_not_negative(x, name)
        arrays.append(x)
    return dtype, weights, arrays[0], check_number(rate, "learning_rate"), *arrays[1:]
