"""The sparse tensor, and the ways in and out of it."""

import sys
from collections.abc import Iterator
from dataclasses import FrozenInstanceError
from typing import Any, NoReturn

import numpy as np

from ..backends import backend_of, dtypes, get, running, using, using_home_of, xp
from ..backends.common import Backend
from ..backends.interface import Array, Shape, Size
from .checks import (
    ANYTHING,
    INTEGERS,
    check_array,
    check_axes,
    check_same,
    check_shape,
    check_vector,
)
from .limits import INT64, check_size, volume
from .op import bookkeeping
from .pattern import Pattern
from .segments import Segments, check_ids, from_offsets, moved, trusted_segments

_ADVICE = {
    "sum mean max min prod any all": "sl.reduce_{}(x, axis)",
    "reshape transpose take multiply maximum minimum coalesce softmax": "sl.{}(x, ...)",
    "toarray todense to_dense numpy": "sl.to_dense(x)",
    "tocsr tocsc tocoo": "x.to_scipy().{}()",
    "data": "x.values",
    "row col coords": "x.indices[:, axis]",
    "indptr": "x.segments(0).offsets",
    "getnnz": "sl.reduce_count(x, axis)",
    "dot": "x @ y",
    "power": "x ** p",
    "sqrt log1p": "x.with_values(np.{}(x.values)), after x = sl.coalesce(x)",
    "sum_duplicates": "sl.coalesce(x)",
    "eliminate_zeros": "sl.retain(x, x.values != 0)",
    "dense_shape": "x.shape",
    "to cuda cpu": "sl.to(x, backend)",
    "array_equal array_equiv": "(x != y).nnz == 0",
}
_INSTEAD = {
    name: f"A sparse tensor has no {name}. Write {advice.format(name)}."
    for names, advice in _ADVICE.items()
    for name in names.split()
}


class _Absent(property):
    """Another library's attribute, which only raises. A `__getattr__` would slow every read."""

    def __get__(self, x: Any, owner: Any = None) -> NoReturn:
        raise AttributeError(self.__doc__)


class _OtherLibraries:  # a base class, so that the manual does not list these names
    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _INSTEAD]


for _name, _message in _INSTEAD.items():
    setattr(_OtherLibraries, _name, _absent := _Absent())
    _absent.__doc__ = _message


class SparseTensor(_OtherLibraries):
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
    >>> sl.to_dense(x[::-1] * [1, 10, 100]), int(x[0, -1])
    (array([[  7,   0,   0],
           [  0,   0, 500]]), 5)
    """

    pattern: Pattern
    values: Array
    shape: Shape
    nnz: Size
    """The number of stored entries, counting stored zeros and repeats."""
    ndim: int
    dtype: np.dtype
    backend: str
    """The name of the back end that holds the entries."""
    __array_ufunc__ = None  # so that `array @ x` comes to __rmatmul__
    __pandas_priority__ = 5000  # and `series * x` to __rmul__

    def __init__(self, indices: Any, values: Any, shape: Any) -> None:
        with using_home_of(indices, values, shape):
            indices = xp.copy(check_array(indices, "indices", INTEGERS))
            x = _from_indices(indices, xp.copy(check_array(values, "values", ANYTHING)), shape)
        vars(self).update(vars(x))

    def __setattr__(self, name: str, value: Any = None) -> None:
        raise FrozenInstanceError(f"A sparse tensor is immutable: {name} cannot be changed.")

    __delattr__ = __setattr__

    @property
    def indices(self) -> Array:
        """The coordinates of each entry, as int64 of shape `[nnz, ndim]`."""
        return self.pattern.indices

    def segments(self, *axes: int) -> Segments:
        """The entries grouped by their coordinates along `axes`, numbered in row-major order.

        The tensor keeps them, with all that they learn.

        Examples
        --------
        >>> x = sl.from_dense([[0, 2, 3], [0, 0, 0], [4, 0, 0]])
        >>> x.segments(0).offsets, x.segments(1).ids
        (array([0, 2, 2, 3]), array([1, 2, 0]))
        """
        if not running.get():
            axes = check_axes(axes, self.shape)
            if xp.known(volume(self.pattern.sizes(axes)) >= 2**63):
                raise ValueError(f"The axes {axes} of shape {self.shape} have too many cells.")
        return self.pattern.by(axes)

    def with_values(self, values: Any) -> "SparseTensor":
        """The same cells with other `values`, one for each stored entry.

        Examples
        --------
        >>> x = sl.from_dense([0, 2, 3])
        >>> sl.to_dense(x.with_values(x.values**2))
        array([0, 4, 9])
        """
        with using_home_of(self, values) as backend:
            pattern = self.pattern if backend.name == self.backend else self.pattern.on(backend)
            return trusted(pattern, xp.copy(_check_values(values, self.nnz)))

    def holding(self, cells: Array, values: Array) -> "SparseTensor":
        """For a kernel's result: `values` at rising `cells`, as row-major positions or indices."""
        if len(shape := xp.shape(cells)) == 1:
            return trusted(Pattern.at(cells, self.shape, coalesced=True), values)
        return trusted(Pattern(cells, self.shape, shape[0], coalesced=True), values)

    def holding_rows(
        self, offsets: Array, columns: Array, values: Array, width: int, coalesced: bool
    ) -> "SparseTensor":
        """For a kernel's result: a matrix in CSR."""
        rows = trusted_segments(None, len(offsets) - 1, len(values), offsets=offsets)
        parts = [rows, trusted_segments(columns, width)]
        return trusted(Pattern.by_axis(parts, len(values), coalesced), values)

    def check_room(self, nnz: Size, *others: Any) -> None:
        """Refuse a result with far more entries than this tensor and the `others` have."""
        instead = "Those are its entries, with their coordinates. Take a few rows at a time."
        check_size((nnz, 2), INT64, instead, self, *others)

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
        columns = tuple(x.segments(axis).ids for axis in range(x.ndim))
        return coo_array((x.values, columns), shape=x.shape, copy=True)

    # The operators are ops, so `ops/operators.py` adds them.
    T: Any
    astype: Any
    __getitem__: Any
    __add__: Any
    __sub__: Any
    __mul__: Any
    __truediv__: Any
    __pow__: Any
    __matmul__: Any

    __contains__ = None  # or `in` would visit every row

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A sparse tensor with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("A sparse tensor is immutable. sl.put gives one with some cells replaced.")

    __tf_tracing_type__ = Segments.__tf_tracing_type__

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        caller = sys._getframe(1)
        in_scipy = caller.f_globals.get("__name__", "").startswith("scipy.sparse")
        if in_scipy and caller.f_code.co_name != "__init__":
            return np.array(None)  # SciPy's `@` hands over to `__rmatmul__` only on seeing this
        self._stay_sparse()

    def _stay_sparse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"A sparse tensor of shape {self.shape} becomes dense only by sl.to_dense. "
            "To hand it to another library, use x.to_scipy() or sl.to(x, backend)."
        )

    __dlpack__ = __dlpack_device__ = _stay_sparse  # or `torch.tensor` would read every cell

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ in _INSTEAD:  # `np.array_equal` would take a later error for False
            raise TypeError(_INSTEAD[function.__name__])
        return function.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        indices = self.pattern.for_pickle("indices")
        return SparseTensor, (indices, self.values, self.shape)  # a copy is read-only too

    def __repr__(self) -> str:
        where = "" if self.backend == "numpy" else f", backend={self.backend!r}"
        return f"SparseTensor(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}{where})"


@bookkeeping
def trusted(pattern: Pattern, values: Array) -> SparseTensor:
    """A tensor from parts that an op has made, which need neither a check nor a copy."""
    x, dtype = object.__new__(SparseTensor), get(pattern.backend).dtype(values)
    if type(values) is np.ndarray:  # nothing is worked out from them, so elsewhere they may change
        values = xp.read_only(values)
    vars(x).update(pattern=pattern, values=values, dtype=dtype, backend=pattern.backend)
    vars(x).update(shape=pattern.shape, nnz=pattern.nnz, ndim=len(pattern.shape))
    return x


def _check_values(values: Any, nnz: Size) -> Array:
    values = check_vector(values, "values", ANYTHING)
    message = (
        "Each entry needs one value, but there are {nnz} indices and values has shape {first}."
    )
    check_same(xp.shape(values), (nnz,), message, nnz=nnz)
    return values


def _from_indices(indices: Any, values: Any, shape: Any) -> SparseTensor:
    shape = check_shape(shape)
    given = check_array(indices, "indices", INTEGERS)
    if tuple(given.shape) == (0,):
        given = xp.reshape(given, (0, len(shape)))
    message = "For shape {shape}, indices must have shape (nnz, {rank}), but has shape {given}."
    fields = {"shape": shape, "rank": len(shape), "given": xp.shape(given)}
    check_same(xp.shape(given)[1:], (len(shape),), message, **fields)
    xp.require(len(xp.shape(given)) == 2, message, **fields)
    values = _check_values(values, xp.shape(given)[0])
    indices = xp.astype(given, np.int64)

    def name_it() -> None:
        inside = xp.all((indices >= 0) & (indices < xp.vector(shape)), axis=1)
        message = "The index {index} of entry {position} is outside the shape {shape}."
        xp.require(inside, message, index=given, shape=shape)

    xp.cond(xp.surely_inside(indices, shape), lambda: None, name_it)
    return trusted(Pattern(indices, shape, xp.shape(values)[0]), values)


def _from_scipy(x: Any, borrow: bool) -> SparseTensor:
    """CSR, CSC and COO keep their own form, so nothing is converted."""
    x = x if x.format in ("csr", "csc") and x.ndim == 2 else x.tocoo(copy=False)
    own = (lambda array: array) if borrow else xp.copy
    if x.format == "coo":
        nnz, columns, parts = len(x.data), dict(enumerate(x.coords)), {}
    else:
        axis, lines = int(x.format == "csc"), from_offsets(own(x.indptr))
        check_same((lines.num_segments,), x.shape[axis : axis + 1], "indptr has the wrong length.")
        nnz, columns, parts = lines.size, {1 - axis: x.indices[: lines.size]}, {(axis,): lines}
    for axis, ids in columns.items():
        parts[axis,] = check_ids(own(ids), x.shape[axis], name=f"the coordinates of axis {axis}")
        _check_values(ids, nnz)
        if not borrow:
            parts[axis,].check()
    pattern = Pattern(parts, tuple(map(int, x.shape)), nnz)
    pattern.lasting = not borrow
    return trusted(pattern, own(_check_values(x.data[:nnz], nnz)))


def _is_scipy(x: Any) -> bool:
    scipy = sys.modules.get("scipy.sparse")  # whoever has such an array has imported it
    return scipy is not None and scipy.issparse(x)


@bookkeeping
def is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse tensor of ours, SciPy's, TensorFlow's or PyTorch's."""
    if isinstance(x, (list, tuple)):  # `backend_of` would look at every item
        return False
    return isinstance(x, SparseTensor) or _is_scipy(x) or backend_of(x).import_sparse(x) is not None


@bookkeeping
def as_sparse(x: Any) -> SparseTensor:
    """A SciPy, TensorFlow or PyTorch sparse tensor as a `SparseTensor`. Every op does this for you.

    Parameters
    ----------
    x : sparse tensor of any shape
        A `SparseTensor`, a `scipy.sparse` array or matrix, a `tf.SparseTensor` or PyTorch's.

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
    with using_home_of(x):
        return check_sparse(x)


@bookkeeping
def check_sparse(
    x: Any, families: str = ANYTHING, rank: int = 0, borrow: bool = False
) -> SparseTensor:
    """`x` as a `SparseTensor` on the running back end.

    An op whose result shares no memory with `x` may `borrow` a SciPy array's, and save the copy.
    """
    if not isinstance(x, SparseTensor):
        with using_home_of(x) as home:
            if _is_scipy(x):
                x = _from_scipy(x, borrow)
            elif parts := home.import_sparse(x):
                x = _from_indices(*parts)
            else:
                raise TypeError(
                    "Expected a sparse tensor (ours, SciPy's, TensorFlow's or PyTorch's), "
                    f"but got {type(x).__name__}. A dense array becomes one with sl.from_dense."
                )
    if x.backend != (backend := running.get() or get("numpy")).name:
        x = _on(x, backend)
    if dtypes.family(x.dtype) not in families:  # an error, unless it is empty
        x = trusted(x.pattern, check_array(x.values, "The sparse tensor", families))
    if x.ndim < rank:
        raise ValueError(f"The sparse tensor needs {rank} or more axes, but has shape {x.shape}.")
    return x


def _on(x: SparseTensor, backend: Backend) -> SparseTensor:
    """A host tensor moves to a framework once, or every step of a training loop would copy it."""
    lasts = x.backend == "numpy" and backend.has_gradients and not backend.in_graph()
    copies = vars(x).setdefault("_copies", {}) if lasts else {}
    if (place := (backend.name, backend.scope())) not in copies:
        copies[place] = trusted(x.pattern.on(backend), moved(x.values, backend))
    return copies[place]


@bookkeeping
def to(x: Any, backend: str) -> Any:
    """Move an array, a sparse tensor or a `Segments` to a back end.

    Parameters
    ----------
    x : array, sparse tensor or Segments, of any shape
    backend : {"numpy", "cuda", "cuda-sim", "tensorflow", "pytorch"}
        "numpy" brings anything home. TensorFlow's strings arrive as bytes.

    Returns
    -------
    array or sparse tensor
        The same shape and dtype. On "tensorflow" and "pytorch", a sparse one is that framework's.

    Examples
    --------
    >>> on_device = sl.to([1, 2, 3], "cuda-sim")
    >>> on_device
    SimArray([1, 2, 3], dtype=int64)
    >>> sl.to(on_device, "numpy")
    array([1, 2, 3])
    """
    with using(target := get(backend)):
        if isinstance(x, Segments):
            return x.on(target)
        return target.run(check_sparse, (x,), {}, True) if is_sparse(x) else moved(x, target)
