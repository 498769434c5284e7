"""The sparse tensor, and the ways in and out of it."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import backends
from ..backends import backend_of
from ..backends.base import Array, Backend, Shape, Size
from .checks import (
    ANYTHING,
    INTEGERS,
    check_array,
    check_family,
    check_same,
    check_shape,
    check_vector,
)


@dataclass(frozen=True, init=False, eq=False)
class SparseTensor:
    """An immutable tensor that stores only some of its cells, as coordinates and values.

    Entries may come in any order, and entries at the same cell add up. A cell with no entry is
    *missing*, which is not the same as a stored zero.

    Parameters
    ----------
    indices : integer array, shape [nnz, rank]
        The coordinates of each entry. They are copied, as int64.
    values : array, shape [nnz]
        Numbers, bools or strings. They are copied.
    shape : sequence of int, length rank
        It may be far larger than memory: only the entries cost anything.

    Examples
    --------
    >>> x = sl.SparseTensor([[0, 2], [1, 0]], [5, 7], (2, 3))
    >>> x.nnz, x.ndim, x.dtype
    (2, 2, dtype('int64'))
    >>> sl.to_dense(x + x)
    array([[ 0,  0, 10],
           [14,  0,  0]])
    >>> x @ [1, 1, 1]
    array([5, 7])
    """

    indices: Array
    values: Array
    shape: Shape
    _coalesced = False
    __array_ufunc__ = None  # so that `array @ x` comes to __rmatmul__

    def __init__(self, indices: Any, values: Any, shape: Any) -> None:
        xp = backend_of(indices, values, shape)
        indices, values, shape = _check_parts(xp, indices, values, shape)
        vars(self).update(vars(trusted(xp.copy(indices), xp.copy(values), shape)))

    @property
    def nnz(self) -> Size:
        """The number of stored entries, counting stored zeros and repeats."""
        return backend_of(self.values).shape(self.values)[0]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        """The NumPy dtype of the values."""
        return backend_of(self.values).dtype(self.values)

    @property
    def backend(self) -> str:
        """The name of the back end that holds the entries."""
        return backend_of(self.values).name

    def with_values(self, values: Any) -> "SparseTensor":
        """The same cells with other `values`, one for each stored entry.

        Examples
        --------
        >>> x = sl.from_dense([0, 2, 3])
        >>> sl.to_dense(x.with_values(x.values**2))
        array([0, 4, 9])
        """
        xp = backend_of(self, values)
        values = xp.copy(_check_values(xp, values, self.nnz))
        return trusted(xp.asarray(self.indices), values, self.shape, self._coalesced)

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.coo_array`.

        Examples
        --------
        >>> sl.from_dense([[0, 2], [3, 0]]).to_scipy().toarray()
        array([[0, 2],
               [3, 0]])
        """
        from scipy.sparse import coo_array

        x = to(self, "numpy")
        return coo_array((x.values, tuple(x.indices.T)), shape=x.shape, copy=True)

    def __add__(self, other: Any) -> Any:
        from .cellwise import add

        return add(self, other)

    __radd__ = __add__

    def __matmul__(self, other: Any) -> Any:
        from .products import matmul

        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        from .products import matmul

        return matmul(other, self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(f"A sparse tensor of shape {self.shape} becomes dense only by sl.to_dense.")

    def __reduce__(self) -> tuple[Any, ...]:
        return trusted, (self.indices, self.values, self.shape)  # a copy is read-only too

    def __repr__(self) -> str:
        where = "" if self.backend == "numpy" else f", backend={self.backend!r}"
        return f"SparseTensor(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}{where})"


def trusted(indices: Array, values: Array, shape: Shape, coalesced: bool = False) -> SparseTensor:
    """A tensor from parts that an op has made, which need neither a check nor a copy."""
    xp, x = backend_of(values), object.__new__(SparseTensor)
    parts = {"indices": xp.read_only(indices), "values": xp.read_only(values), "shape": shape}
    vars(x).update(parts, _coalesced=coalesced)
    return x


def _check_values(xp: Backend, values: Any, nnz: Size) -> Array:
    values = check_vector(xp, values, "values", ANYTHING)
    message = (
        "Each entry needs one value, but there are {nnz} indices and values has shape {first}."
    )
    check_same(xp, xp.shape(values), (nnz,), message, nnz=nnz)
    return values


def _check_parts(xp: Backend, indices: Any, values: Any, shape: Any) -> tuple[Array, Array, Shape]:
    shape = check_shape(xp, shape)
    given = check_array(xp, indices, "indices", INTEGERS)
    if tuple(given.shape) == (0,):
        given = xp.reshape(given, (0, len(shape)))
    message = "For shape {shape}, indices must have shape (nnz, {rank}), but has shape {given}."
    fields = {"shape": shape, "rank": len(shape), "given": xp.shape(given)}
    check_same(xp, xp.shape(given)[1:], (len(shape),), message, **fields)
    xp.require(len(xp.shape(given)) == 2, message, **fields)
    values = _check_values(xp, values, xp.shape(given)[0])
    indices = xp.astype(given, np.int64)
    if not xp.known(xp.inside(indices, shape)):
        inside = xp.all((indices >= 0) & (indices < xp.vector(shape)), axis=1)
        message = "The index {index} of entry {position} is outside the shape {shape}."
        xp.require(inside, message, index=given, shape=shape)
    return indices, values, shape


def _is_scipy(x: Any) -> bool:
    scipy = sys.modules.get("scipy.sparse")  # whoever has such an array has imported it
    return scipy is not None and scipy.issparse(x)


def is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse tensor of ours, SciPy's or TensorFlow's."""
    return isinstance(x, SparseTensor) or _is_scipy(x) or backend_of(x).import_sparse(x) is not None


def as_sparse(x: Any) -> SparseTensor:
    """A SciPy or TensorFlow sparse tensor as a `SparseTensor`. Every op does this for you.

    Parameters
    ----------
    x : sparse tensor of any shape
        A `SparseTensor`, a `scipy.sparse` array or matrix, or a `tf.SparseTensor`.

    Returns
    -------
    SparseTensor
        The same entries on the same back end, stored zeros and repeats included.

    Examples
    --------
    >>> import scipy.sparse
    >>> sl.as_sparse(scipy.sparse.eye_array(3))
    SparseTensor(shape=(3, 3), nnz=3, dtype=float64)
    """
    if isinstance(x, SparseTensor):
        return x
    parts: tuple[Array, Array, Shape] | None
    if _is_scipy(x):
        coo = x.tocoo(copy=False)
        parts = np.stack(coo.coords, axis=1, dtype=np.int64), coo.data.copy(), coo.shape
    elif (parts := backend_of(x).import_sparse(x)) is None:
        raise TypeError(
            f"Expected a sparse tensor (sl.SparseTensor, scipy.sparse or tf.SparseTensor), but got "
            f"{type(x).__name__}. A dense array becomes one with sl.from_dense."
        )
    return trusted(*_check_parts(backend_of(x), *parts))


def check_sparse(
    *xs: Any, families: str = ANYTHING, rank: int = 0, beside: Any = None
) -> tuple[Any, ...]:
    """The back end of `xs` and of the array `beside` them, and then each as a `SparseTensor`."""
    xp = backend_of(*xs, beside)
    tensors = [_moved(as_sparse(x), xp) for x in xs]
    for x in tensors:
        check_family(x.dtype, "The sparse tensor", families)
        if x.ndim < rank:
            raise ValueError(
                f"The sparse tensor needs {rank} or more axes, but has shape {x.shape}."
            )
    return xp, *tensors


def _moved(x: Any, xp: Backend) -> Any:
    source = backend_of(x)
    if isinstance(x, SparseTensor):
        if source is xp:
            return x
        return trusted(_moved(x.indices, xp), _moved(x.values, xp), x.shape, x._coalesced)
    return xp.asarray(x if source is xp else source.to_numpy(source.asarray(x)))


def to(x: Any, backend: str) -> Any:
    """Move an array or a sparse tensor to a back end.

    Parameters
    ----------
    x : array or sparse tensor, of any shape
    backend : {"numpy", "cuda", "cuda-sim", "tensorflow"}
        "numpy" brings anything home. TensorFlow's strings arrive as bytes.

    Returns
    -------
    array or sparse tensor
        The same shape and dtype. On "tensorflow", a sparse one is a `tf.SparseTensor`.

    Examples
    --------
    >>> on_device = sl.to([1, 2, 3], "cuda-sim")
    >>> on_device
    SimArray([1, 2, 3], dtype=int64)
    >>> sl.to(on_device, "numpy")
    array([1, 2, 3])
    """
    xp = backends.get(backend)
    return xp.export_sparse(_moved(as_sparse(x), xp)) if is_sparse(x) else _moved(x, xp)


def astype(xp: Backend, x: SparseTensor, dtype: Any) -> SparseTensor:
    return trusted(x.indices, xp.astype(x.values, dtype), x.shape, x._coalesced)
