"""Two sparse tensors, cell by cell. A cell that one of them lacks counts as zero there."""

from typing import Any

from ..backends.base import Backend
from .checks import NUMBERS, REALS, check_same
from .coordinates import coalesce, group
from .editing import joined
from .frame import documented, op
from .tensor import SparseTensor, check_sparse, trusted

PARAMETERS = """
    Parameters
    ----------
    a, b : sparse tensors, of the same shape

    Returns
    -------
    coalesced sparse tensor, of that shape
        It stores every cell that `a` or `b` does, in a dtype that holds both.
"""


@op
@documented(PARAMETERS)
def add(a: Any, b: Any) -> SparseTensor:
    """The sum of two sparse tensors. Where they cancel, a zero is stored.

    {parameters}

    Examples
    --------
    >>> sl.add(sl.from_dense([1, 0, 2]), sl.from_dense([0, 0, -2])).values
    array([1, 0])
    """
    xp, a, b = check_pair(a, b, NUMBERS)
    both = joined(xp, a, b)
    return coalesce(both)


@op
@documented(PARAMETERS)
def maximum(a: Any, b: Any) -> SparseTensor:
    """The larger of two sparse tensors at each cell. Ties share the gradient equally.

    {parameters}

    Examples
    --------
    >>> sl.to_dense(sl.maximum(sl.from_dense([1, -4, 0]), sl.from_dense([3, 0, 2])))
    array([3, 0, 2])
    """
    return _extreme("max", a, b)


@op
@documented(PARAMETERS)
def minimum(a: Any, b: Any) -> SparseTensor:
    """The smaller of two sparse tensors at each cell. Ties share the gradient equally.

    {parameters}

    Examples
    --------
    >>> sl.to_dense(sl.minimum(sl.from_dense([1, -4, 0]), sl.from_dense([3, 0, 2])))
    array([ 1, -4,  0])
    """
    return _extreme("min", a, b)


def _extreme(kind: str, a: Any, b: Any) -> SparseTensor:
    xp, a, b = check_pair(a, b, REALS)
    both = joined(xp, a, b)
    cells, ids = group(xp, both.indices, both.shape)
    n = xp.shape(cells)[0]
    lonely = xp.nonzero(xp.count(ids, n) == 1)  # these cells meet the other tensor's zero
    values = xp.concatenate([both.values, xp.full(xp.shape(lonely), 0, both.dtype)])
    ids = xp.concatenate([ids, lonely])
    return trusted(cells, xp.reduce(kind, values, ids, n), both.shape, coalesced=True)


def check_pair(a: Any, b: Any, families: str) -> tuple[Backend, SparseTensor, SparseTensor]:
    """The back end, and two coalesced tensors of one shape."""
    xp, a, b = check_sparse(a, b, families=families)
    check_same(xp, a.shape, b.shape, "The shapes {first} and {second} must be the same.")
    return xp, coalesce(a), coalesce(b)
