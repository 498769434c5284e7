"""What a back end provides: a few primitives and a thin element-wise namespace.

The methods here are written for NumPy's interface, which CuPy shares. The CPU and CUDA back
ends add their kernels, and the TensorFlow back end replaces nearly everything.

Primitives trust their arguments: the ops check ids and shapes before they call one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import dtypes

Array: TypeAlias = Any
"""An array of any back end."""
Size: TypeAlias = Any
"""An int or, for a size that a TensorFlow graph learns only when it runs, a scalar tensor."""
Shape: TypeAlias = tuple[Size, ...]

# These mean the same as in NumPy, except that operands must share a dtype or be Python numbers.
NAMESPACE = (
    *("abs", "exp", "expm1", "log", "log1p", "sqrt", "floor", "isnan", "isinf", "isfinite"),
    *("where", "maximum", "minimum", "any", "all", "matmul"),
    *("concatenate", "stack", "transpose", "broadcast_to", "flip"),
)


class OutOfRange(IndexError):
    """A kernel that checks its own ids has met a bad one."""


def require_in_range(valid: Any) -> None:
    if not valid:
        raise OutOfRange


class Backend:
    """The array operations that every op is written with. The source calls it `xp`."""

    name: str
    lib: Any
    array_type: Any = None
    """The arrays that may take a shortcut."""
    large = 1 << 16
    """Below this many elements, loading a kernel would take longer than it saves."""

    def __getattr__(self, name: str) -> Callable[..., Array]:
        if name not in NAMESPACE:
            raise AttributeError(f"The back ends have no {name!r}.")
        return getattr(self.lib, name)

    # Moving and making arrays

    def asarray(self, x: Any) -> Array:
        """`x` on this back end. It is host data, or is here already."""
        raise NotImplementedError

    def to_numpy(self, x: Array) -> np.ndarray:
        return x.get()

    def dtype(self, x: Array) -> np.dtype:
        return x.dtype

    def shape(self, x: Array, any_rank: bool = False) -> Shape:
        return x.shape

    def astype(self, x: Array, dtype: Any) -> Array:
        return self.asarray(x).astype(dtype, copy=False)

    def reshape(self, x: Array, shape: Sequence[Size]) -> Array:
        return x.reshape(shape)

    def arange(self, n: Size, dtype: Any = np.int64) -> Array:
        return self.lib.arange(n, dtype=dtype)

    def full(self, shape: Sequence[Size], value: Any, dtype: Any) -> Array:
        return self.lib.full(shape, value, dtype=dtype)

    def vector(self, sizes: Sequence[Size]) -> Array:
        """Sizes as an int64 array."""
        return self.asarray(np.array(sizes, np.int64))

    def copy(self, x: Array) -> Array:
        return x.copy()

    def read_only(self, x: Array) -> Array:
        """`x`, protected from writes where the back end can do that."""
        return x

    def random(self, seed: Any) -> Any:
        """A generator with float64 `random(shape)` and `standard_normal(shape)`."""
        return self.lib.random.default_rng(seed)

    # Primitives

    def gather(self, values: Array, ids: Array) -> Array:
        """`values[ids]`."""
        return self.lib.take(values, ids, axis=0)

    def place(self, values: Array, ids: Array, size: Size, fill: Any) -> Array:
        """`size` rows of `fill`, a scalar or an array, with `values` at the distinct `ids`."""
        out = self.lib.empty((size, *values.shape[1:]), dtype=values.dtype)
        out[...] = fill
        out[ids] = values
        return out

    def reduce(self, kind: str, values: Array, ids: Array, n: Size, dtype: Any = None) -> Array:
        """The "sum", "max", "min" or "prod" of the rows of `values` that share an id."""
        return self.gather_reduce(kind, values, None, None, ids, n, dtype)

    def gather_reduce(
        self,
        kind: str,
        table: Array,
        rows: Array | None,
        weights: Array | None,
        ids: Array,
        n: Size,
        dtype: Any = None,
    ) -> Array:
        """`reduce(kind, table[rows] * weights, ids, n)` without the array in between."""
        dtype = np.dtype(dtype or dtypes.reduced(kind, table.dtype))
        flat = table.reshape(len(table), math.prod(table.shape[1:]))
        out = self.reduce_rows(kind, flat, rows, weights, ids, n, dtype)
        return out.reshape((n, *table.shape[1:]))

    def reduce_rows(
        self,
        kind: str,
        table: Array,
        rows: Any,
        weights: Any,
        ids: Array,
        n: int,
        dtype: np.dtype,
        check: bool = False,
    ) -> Array:
        """`gather_reduce` for a table with two axes, with a flat result.

        With `check` it does not trust `rows` and `ids`, and raises `OutOfRange` at a bad one.
        """
        raise NotImplementedError

    def count(self, ids: Array, n: Size) -> Array:
        """How often each id occurs."""
        return self.reduce("sum", self.full(self.shape(ids), True, bool), ids, n)

    def argsort(self, keys: Array) -> Array:
        """The stable ascending order along the last axis, with NaN last."""
        return self.lib.argsort(keys, axis=-1, kind="stable")

    def nonzero(self, mask: Array) -> Array:
        """The positions at which a vector is true."""
        return self.lib.flatnonzero(mask)

    def cumsum(self, x: Array) -> Array:
        """The running sum of a vector of integers or bools, as int64."""
        return self.lib.cumsum(x, dtype=np.int64)

    def label(self, x: Array) -> tuple[Array, Size]:
        """Ids below some n, equal where the elements of the vector `x` are equal, and that n."""
        distinct, ids = self.lib.unique(x, return_inverse=True)
        return ids, len(distinct)

    def searchsorted(self, boundaries: Array, x: Array) -> Array:
        """How many of the sorted `boundaries` are at most `x`."""
        return self.lib.searchsorted(boundaries, x, side="right")

    def ravel(self, indices: Array, strides: Sequence[Size]) -> Array:
        """`indices @ strides`: one int64 for each row of coordinates."""
        terms = [
            indices[:, axis] * stride
            for axis, stride in enumerate(strides)
            if not isinstance(stride, int) or stride
        ]
        return (
            sum(terms[1:], terms[0]) if terms else self.full(self.shape(indices)[:1], 0, np.int64)
        )

    def unravel(self, flat: Array, shape: Shape) -> Array:
        """The coordinates `[len(flat), len(shape)]` of row-major positions."""
        if not shape:
            return self.full((*self.shape(flat), 0), 0, np.int64)
        columns = []
        for size in shape[:0:-1]:
            rest = flat // size
            columns.append(flat - rest * size)
            flat = rest
        return self.stack([flat, *columns[::-1]], axis=1)

    def sum(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        """A dense sum that, like `reduce`, accumulates in 64 bits."""
        dtype = self.dtype(x)
        total = self.lib.sum(self.astype(x, dtypes.widest(dtype)), axis=axis, keepdims=keepdims)
        return self.astype(total, dtypes.reduced("sum", dtype))

    def erfc(self, x: Array) -> Array:
        from scipy.special import erfc

        return erfc(x)

    def stop_gradient(self, x: Array) -> Array:
        return x

    # For the shortcuts in `ops/shortcuts.py`. Those that give None leave the work to the op.

    def is_large(self, x: Array) -> bool:
        return x.size >= self.large

    def reduce_cells(self, kind: str, x: Any, strides: tuple[int, ...], n: int) -> Array:
        """`reduce` of a sparse tensor's values, by the ids that `ravel` gives its indices."""
        raise NotImplementedError

    def softmax(self, rows: Array, ids: Array, n: int, check: bool) -> Array:
        """`segment_softmax` in fewer passes. `check` is as for `reduce_rows`."""
        peak = self.reduce_rows("max", rows, None, None, ids, n, rows.dtype, check)
        weights = self.lib.empty(rows.shape, dtype=rows.dtype)
        self.spread("shift", rows, peak, ids, weights)
        self.exp_into(weights, weights)
        total = self.reduce_rows("sum", weights, None, None, ids, n, rows.dtype)
        self.spread("share", weights, total, ids, weights)
        return weights

    def coalesce(self, x: Any, strides: tuple[int, ...]) -> tuple[Array, Array] | None:
        """The indices and values of a large float tensor, coalesced."""
        return None

    def cellwise(
        self, kind: str, a: Any, b: Any, strides: tuple[int, ...]
    ) -> tuple[Array, Array] | None:
        """The indices and values of the "sum", "max" or "min" of large, coalesced float tensors."""
        return None

    def from_dense(self, x: Array) -> tuple[Array, Array] | None:
        """The indices and values of what is not 0 in a large float array."""
        return None

    def unique(self, keys: Array) -> tuple[Array, Array] | None:
        """`sl.unique` of a large vector of integers."""
        return None

    def spread(self, formula: str, values: Array, results: Array, ids: Array, out: Array) -> None:
        """`out[i] = formula(values[i], results[ids[i]])`, with `results` from `reduce_rows`."""
        raise NotImplementedError

    def exp_into(self, x: Array, out: Array) -> None:
        self.lib.exp(x, out=out)

    # Questions about the data. A graph can answer them only when it runs.

    def known(self, flag: Any) -> bool | None:
        """A scalar condition as a bool, or None if it cannot be known yet."""
        return bool(flag)

    def cond(self, flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        return if_true() if flag else if_false()

    def takes_as_ids(self, x: Array) -> bool:
        """Whether the primitives read the integers `x` as they are. Others become int64."""
        return x.dtype.char in "ilq"

    def bounds(self, ids: Array) -> tuple[Size, Size]:
        """The smallest and the largest id. With no ids, the largest is -1."""
        raise NotImplementedError

    def all_bounds(self, *arrays: Array) -> list[tuple[Size, Size]]:
        """The `bounds` of several arrays, which a GPU reads back together."""
        return [self.bounds(ids) for ids in arrays]

    def inside(self, indices: Array, shape: Shape) -> Any:
        """Whether every row of coordinates lies within `shape`."""
        return self.all((indices >= 0) & (indices < self.vector(shape)))

    def require(self, ok: Any, message: str, **fields: Any) -> None:
        """Raise a ValueError unless all of `ok` is true.

        `message` is a format string. Its `{position}` is the first place that fails, and a
        field that is an array shows its element, or its row, at that place.
        """
        if self.known(ok if isinstance(ok, bool) else self.all(ok)):
            return
        flags = self.to_numpy(self.asarray(ok))
        place = tuple(int(i) for i in np.unravel_index(flags.argmin(), flags.shape))

        def shown(value: Any) -> Any:
            if not hasattr(value, "dtype"):
                return value
            item = np.asarray(self.to_numpy(self.asarray(value))[place]).tolist()
            return tuple(item) if isinstance(item, list) else item

        position = place[0] if len(place) == 1 else place
        texts = {name: shown(value) for name, value in fields.items()}
        raise ValueError(message.format(position=position, **texts))

    # A framework's own composite types. Only TensorFlow has any.

    def import_sparse(self, x: Any) -> tuple[Array, Array, Shape] | None:
        """The indices, values and shape of `x`, if it is the framework's sparse tensor."""
        return None

    def export_sparse(self, x: Any) -> Any:
        """A `SparseTensor` as the type that callers get back."""
        return x
