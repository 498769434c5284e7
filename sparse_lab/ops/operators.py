"""Python's operators on a sparse tensor. They are ops, which `core` knows nothing of."""

import functools
import operator
from typing import Any

from ..backends.interface import Function
from ..core.op import recipe
from ..core.tensor import SparseTensor, check_sparse, is_sparse, trusted
from . import arithmetic
from .products import matmul
from .shaping import transpose
from .subscripts import subscript


def _method(function: Function) -> Function:
    """Its sparse result stays a `SparseTensor` on every back end, so that operators chain."""

    @recipe
    def in_parts(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return (result.pattern, result.values) if type(result) is SparseTensor else (None, result)

    def method(*args: Any, **kwargs: Any) -> Any:
        pattern, values = in_parts(*args, **kwargs)
        return values if pattern is None else trusted(pattern, values)

    method.__doc__ = function.__doc__
    vars(method).update(autograph_info__=None)  # as for an op
    return method


def _swapped(function: Function) -> Function:
    return lambda x, other: function(other, x)


def _of_bools(function: Function) -> Function:
    def logical(a: Any, b: Any) -> SparseTensor:
        if not (is_sparse(a) and is_sparse(b)):
            raise TypeError("&, | and ^ take two sparse tensors of bools. For a dense mask, use *.")
        return function(check_sparse(a, "b"), check_sparse(b, "b"))

    return logical


def _truth(x: SparseTensor) -> bool:
    if any(size != 1 for size in x.shape):
        raise ValueError(
            f"A sparse tensor of shape {x.shape} is neither true nor false. "
            "Ask sl.reduce_any(x), x.nnz > 0, or x is not None."
        )
    return bool(subscript(x, (0,) * x.ndim))


_METHODS: dict[str, Function] = {
    "neg": arithmetic.negative,
    "pos": check_sparse,
    "abs": arithmetic.absolute,
    "getitem": subscript,
    "bool": _truth,
}
for name, sign in zip(("eq", "lt", "gt", "le", "ge", "ne"), arithmetic.SIGNS, strict=True):
    _METHODS[name] = functools.partial(arithmetic.compare, sign, getattr(operator, name))
_BINARY: dict[str, Function] = {
    "add": arithmetic.plus,
    "sub": arithmetic.minus,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "pow": arithmetic.power,
    "matmul": matmul,
    "and": _of_bools(arithmetic.multiply),
    "or": _of_bools(arithmetic.plus),
    "xor": _of_bools(_METHODS["ne"]),
}
for name, function in _BINARY.items():
    _METHODS |= {name: function, f"r{name}": _swapped(function)}
for name, function in _METHODS.items():
    setattr(SparseTensor, f"__{name}__", _method(function))
SparseTensor.astype = _method(arithmetic.astype)
SparseTensor.T = property(_method(transpose), doc="The tensor with its axes reversed.")
