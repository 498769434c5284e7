"""Random inputs that many exercises share. The numbers are small and whole, to be easy to read."""

from typing import Any

import numpy as np

import sparse_lab as sl


def segments(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray, int]:
    """``size`` values from -9 to 9, their ids, and a number of segments, of which some stay empty.

    >>> values, ids, n = segments(np.random.default_rng(0), 5)
    >>> values.shape, ids.shape, bool(ids.max() < n)
    ((5,), (5,), True)
    """
    n = int(rng.integers(1, size // 2 + 3))
    return rng.integers(-9, 10, size).astype(float), rng.integers(0, n, size), n


def sparse(rng: np.random.Generator, size: int, rank: int = 2) -> Any:
    """A sparse tensor with ``size`` entries from -9 to 9, in distinct cells and in no order.

    >>> x = sparse(np.random.default_rng(0), 5, rank=3)
    >>> x.nnz, x.ndim
    (5, 3)
    """
    shape = np.ceil(size ** (1 / rank)).astype(int) + rng.integers(0, 3, rank)
    cells = rng.choice(shape.prod(), size, replace=False)
    indices = np.column_stack(np.unravel_index(cells, shape))
    return sl.SparseTensor(indices, rng.integers(-9, 10, size).astype(float), tuple(shape.tolist()))
