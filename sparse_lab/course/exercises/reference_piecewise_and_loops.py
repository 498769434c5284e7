"""Exercises of the reference notebook Piecewise functions and loops."""

import numpy as np

import sparse_lab as sl
from sparse_lab.course import exercise


def overflows(x):
    """This is the textbook formula: `exp` overflows for large x, and 1 + tiny rounds to 1."""
    return np.log(1 + np.exp(x))


def mends_only_the_low_end(x):
    """`exp(x)` overflows for large x. There, use `x + log1p(exp(-x))`."""
    return np.log1p(np.exp(x))


def mends_only_the_high_end(x):
    """1 + tiny rounds to 1, whose log is 0. `np.log1p(tiny)` keeps it."""
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))


@exercise(
    cases=[([0.0, 2.0],), ([-50.0, 1000.0],)],
    random=lambda rng, size: (
        rng.choice([-300.0, -50.0, 0.0, 900.0], size) + rng.integers(0, 5, size),
    ),
    atol=0,
    mistakes=[overflows, mends_only_the_low_end, mends_only_the_high_end],
    banned=["scipy.special.softplus"],
    hints=[
        "For x up to 0, `np.log1p(np.exp(x))` is accurate. Above 0, take `x` out of the log.",
        "Both pieces hold `np.log1p(np.exp(-abs(x)))`. The upper one adds `x` to it.",
    ],
)
def softplus_in_pieces(x):
    small_part = np.log1p(np.exp(-np.abs(x)))
    return sl.where(x > 0, x + small_part, small_part)


def starts_at_rank_zero(labels):
    """Ranks start at 1, so the first divisor is `log2(2)`. Yours is `log2(1)`, which is 0."""
    gains = (2.0**labels - 1) / np.log2(np.arange(labels.shape[1]) + 1)
    return gains.sum(axis=1) * sl.recipes.inverse_max_dcg(labels)


def stops_at_the_gain(labels):
    """This is the DCG. Multiply it by `sl.recipes.inverse_max_dcg`, so that the best gets 1."""
    return ((2.0**labels - 1) / np.log2(np.arange(labels.shape[1]) + 2)).sum(axis=1)


@exercise(
    cases=[([[0, 2, 3], [0, 0, 0]],), ([[3, 2, 0]],)],
    random=lambda rng, size: (rng.integers(0, 4, (size // 5 + 1, size // 3 + 2)),),
    mistakes=[starts_at_rank_zero, stops_at_the_gain],
    hints=[
        "The ranks are `np.arange(1, labels.shape[1] + 1)`.",
        "Add up `(2**labels - 1) / np.log2(ranks + 1)` along each row, then scale it.",
    ],
)
def ranking_quality(labels):
    ranks = np.arange(1, labels.shape[1] + 1)
    dcg = ((2**labels - 1) / np.log2(ranks + 1)).sum(axis=1)
    return dcg * sl.recipes.inverse_max_dcg(labels)


def keeps_growing(sizes, factors, goal):
    """The counts are right, but colonies that had finished went on growing. Freeze them."""
    days, _ = grow_until(sizes, factors, goal)
    return days, sizes * factors ** days.max()


def stops_with_the_first(sizes, factors, goal):
    """The loop ended when the first colony finished. Go on while *any* is active."""
    days, _ = grow_until(sizes, factors, goal)
    return np.full_like(days, days.min()), sizes * factors ** days.min()


@exercise(
    cases=[([1, 5, 20], [2, 3, 2], 10), ([10, 4], [2, 2], 10)],
    random=lambda rng, size: (rng.integers(1, 60, size), rng.integers(2, 5, size), 50),
    mistakes=[keeps_growing, stops_with_the_first],
    hints=[
        "The mask is `active = sizes < goal`. Loop while `active.any()`.",
        "Each round, set `sizes = sl.where(active, sizes * factors, sizes)`, and count the day.",
    ],
)
def grow_until(sizes, factors, goal):
    days = np.zeros(len(sizes), int)
    while (active := sizes < goal).any():
        sizes = sl.where(active, sizes * factors, sizes)
        days = days + active
    return days, sizes
