"""Random sparse tensors, as `sl.random`. A seed gives the same result on the same back end."""

import math
from typing import Any

import numpy as np

from ..backends import dtypes, xp
from ..backends.interface import Array, Shape, Size
from ..core.checks import NUMBERS, check_dtype, check_scalar, check_seed, check_shape, listed
from ..core.limits import INT64, check_size
from ..core.op import bookkeeping, recipe
from ..core.pattern import Pattern
from ..core.segments import trusted_segments
from ..core.tensor import SparseTensor, check_sparse, trusted
from .coalescing import coalesce
from .editing import retain

__all__ = ["dropout", "mask", "normal", "salt_pepper"]


@recipe
def normal(
    shape: Any,
    density: float,
    mean: float = 0.0,
    stddev: float = 1.0,
    seed: Any = None,
    *,
    dtype: Any = np.float32,
    backend: str | None = None,
) -> SparseTensor:
    """Normally distributed values at random places, the same number in every row.

    Parameters
    ----------
    shape : sequence of int, [..., width]
    density : float from 0 to 1
        Each row stores `density * width` entries, rounded to the nearest whole number.
    mean, stddev : float
    {seed}
    dtype : float dtype
    {backend}

    Returns
    -------
    coalesced sparse tensor, of that shape

    Examples
    --------
    >>> sl.reduce_count(sl.random.normal((3, 100), 0.29, seed=0), axis=1)
    array([29, 29, 29])
    """
    shape, count = check_rows(shape, density)
    if dtypes.family(dtype := check_dtype(dtype)) != "f":
        raise TypeError(f"Normal values need a float dtype, but got {dtype}.")
    mean, stddev = check_scalar(mean, dtype, "mean"), check_scalar(stddev, dtype, "stddev")
    if not stddev >= 0:
        raise ValueError(f"stddev cannot be negative, but is {stddev}.")
    generator = check_seed(seed)
    cells = _places(generator, shape, count)
    values = mean + stddev * generator.standard_normal((cells.nnz,))
    return trusted(cells, xp.astype(values, dtype))


@recipe
def mask(
    shape: Any,
    density: float,
    values: Any = (1,),
    symmetrical: bool = True,
    seed: Any = None,
    *,
    dtype: Any = np.float32,
    backend: str | None = None,
) -> SparseTensor:
    """The given values at random places, each equally often in a row.

    Parameters
    ----------
    shape : sequence of int, [..., width]
    density : float from 0 to 1
        Each row has room for `density * width` entries, rounded to the nearest whole number.
    values : sequence of numbers
    symmetrical : bool
        What to do when the values do not fill that room evenly: leave the remainder out, or
        else give it to values chosen at random in each row.
    {seed}
    dtype : dtype
    {backend}

    Returns
    -------
    coalesced sparse tensor, of that shape

    Examples
    --------
    >>> sl.reduce_sum(sl.random.mask((2, 10), 0.6, [1, 10, 100], seed=0), axis=1)
    array([222., 222.], dtype=float32)
    """
    shape, count = check_rows(shape, density)
    dtype = check_dtype(dtype)
    palette = [check_scalar(value, dtype, "a value") for value in listed(values)]
    if not palette:
        raise ValueError("A mask needs at least one value.")
    rows, kinds = math.prod(shape[:-1]), len(palette)
    count = count - count % kinds if symmetrical else count
    generator = check_seed(seed)
    cells = _places(generator, shape, count)
    # Deal the values out in turn, from a random one on, to the row's places in random order.
    turns = xp.argsort(generator.random((rows, count)))
    first = _below(generator, kinds, (rows, 1))
    chosen = xp.reshape((turns + first) % kinds, (-1,))
    return trusted(cells, xp.gather(xp.asarray(np.array(palette, dtype)), chosen))


@recipe
def salt_pepper(
    shape: Any,
    density: float,
    salt: float = 1,
    pepper: float = -1,
    seed: Any = None,
    *,
    dtype: Any = np.float32,
    backend: str | None = None,
) -> SparseTensor:
    """Noise of two values, equally many of each in every row. `sl.put` applies it.

    Parameters
    ----------
    shape : sequence of int, [..., width]
    density : float from 0 to 1
        Each row stores `density * width` entries, or one fewer if that is odd.
    salt, pepper : number
        A pepper of 0 is stored like any other value.
    {seed}
    dtype : dtype
    {backend}

    Returns
    -------
    coalesced sparse tensor, of that shape

    Examples
    --------
    >>> noise = sl.random.salt_pepper((8, 12), 0.5, salt=1, pepper=0, seed=0)
    >>> noise.nnz, float(sl.reduce_sum(noise))
    (48, 24.0)
    """
    return mask(shape, density, [salt, pepper], True, seed, dtype=dtype, backend=xp.name)


@recipe
def dropout(x: Any, rate: float, seed: Any = None) -> SparseTensor:
    """Drop each stored cell with some probability, and scale the rest to keep the expected sum.

    Parameters
    ----------
    x : sparse tensor of any shape
        A stored zero is kept or dropped like any other entry.
    rate : float from 0 to 1
    {seed}

    Returns
    -------
    coalesced float sparse tensor, of the shape of `x`

    Examples
    --------
    >>> sl.random.dropout(sl.from_dense([1.0, 1.0, 1.0, 1.0]), 0.5, seed=0).values
    array([2.])
    """
    x = check_sparse(x, NUMBERS, borrow=True)
    rate = check_share(rate, "rate")
    x = coalesce(x)
    keep = check_seed(seed).random((x.nnz,)) >= rate
    kept = retain(x, keep)
    values = xp.astype(kept.values, dtypes.inexact(x.dtype)) / (1 - rate if rate < 1 else 1)
    return trusted(kept.pattern, xp.astype(values, dtypes.inexact(x.dtype)))


def _places(generator: Any, shape: Shape, count: Size) -> Pattern:
    """`count` distinct cells in each row, every choice as likely, at a cost that follows `count`.

    Sorted distinct columns, less 0, 1, 2, ..., are a sorted multiset of `width - count + 1`
    numbers. Pólya's urn draws every multiset equally often: each draw is either a fresh number
    or a copy of an earlier draw.
    """
    rows, fresh = math.prod(shape[:-1]), shape[-1] - count + 1
    turn, row = xp.arange(count), xp.arange(rows)[:, None]
    draws = _below(generator, fresh + turn, (rows, count))
    source = xp.reshape(row * count + xp.where(draws < fresh, turn, draws - fresh), (-1,))
    for _ in range(7):  # follows chains of 2**7 copies; the longest is about e * ln(count)
        source = xp.gather(source, source)
    numbers = xp.reshape(xp.gather(xp.reshape(draws, (-1,)), source), (rows, count))
    order = xp.reshape(row * count + xp.argsort(numbers), (-1,))
    chosen = xp.reshape(xp.gather(xp.reshape(numbers, (-1,)), order), (rows, count)) + turn
    leading = trusted_segments(None, rows, rows * count, offsets=xp.arange(rows + 1) * count)
    last = trusted_segments(xp.reshape(chosen, (-1,)), shape[-1])
    parts = {tuple(range(len(shape) - 1)): leading, (len(shape) - 1,): last}
    return Pattern(parts, shape, rows * count, coalesced=True)


def _below(generator: Any, limit: Any, shape: Shape) -> Array:
    """Random whole numbers from 0 up to, and without, `limit`."""
    scaled = generator.random(shape) * xp.astype(limit, np.float64)
    return xp.minimum(xp.astype(scaled, np.int64), limit - 1)


@bookkeeping
def check_share(share: Any, name: str) -> float:
    share = check_scalar(share, np.dtype(np.float64), name)
    if not 0 <= share <= 1:
        raise ValueError(f"{name} must be between 0 and 1, but is {share}.")
    return share


@bookkeeping
def check_rows(shape: Any, density: Any) -> tuple[Shape, Size]:
    """The shape, and how many entries a row gets."""
    shape = check_shape(shape)
    if not shape:
        raise ValueError("The shape needs at least one axis, the width of a row.")
    density, width = check_share(density, "density"), shape[-1]
    # To the nearest, because 0.29 * 100 is 28.999...
    if isinstance(width, int):
        count = min(math.floor(density * width + 0.5), width)
    else:
        count = xp.astype(density * xp.astype(width, np.float64) + 0.5, np.int64)
    check_size((*shape[:-1], count, len(shape)), INT64, "Lower the density or the shape.")
    return shape, count
