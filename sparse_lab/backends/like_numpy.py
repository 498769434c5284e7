"""The part of a back end that any library with NumPy's interface gives, such as CuPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import dtypes
from .common import Backend
from .interface import Array, Function, Shape, Size

_AS_THEY_ARE = (
    *("abs", "exp", "expm1", "log", "log1p", "sqrt", "floor", "isnan", "isinf", "isfinite"),
    *("where", "maximum", "minimum", "any", "all", "matmul"),
    *("concatenate", "stack", "transpose", "broadcast_to", "flip"),
)


class LikeNumPy(Backend):
    """Subclasses name the library, and add `asarray`, `reduce`, `count` and `bounds`."""

    lib: Any

    def __init__(self) -> None:
        for name in _AS_THEY_ARE:
            if not hasattr(self, name):
                setattr(self, name, getattr(self.lib, name))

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

    def copy(self, x: Array) -> Array:
        return x.copy()

    def read_only(self, x: Array) -> Array:
        return x.copy()

    def random(self, seed: Any) -> Any:
        return self.lib.random.default_rng(seed)

    def sum(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        total = self.lib.sum(x, axis=axis, dtype=dtypes.widest(x.dtype), keepdims=keepdims)
        return self.astype(total, dtypes.reduced("sum", x.dtype))

    def cumsum(self, x: Array) -> Array:
        return self.lib.cumsum(x, dtype=np.int64)

    def argsort(self, keys: Array) -> Array:
        return self.lib.argsort(keys, axis=-1, kind="stable")

    def nonzero(self, mask: Array) -> Array:
        return self.lib.flatnonzero(mask)

    def searchsorted(self, boundaries: Array, x: Array) -> Array:
        return self.lib.searchsorted(boundaries, x, side="right")

    def erfc(self, x: Array) -> Array:
        from scipy.special import erfc

        return erfc(x)

    def stop_gradient(self, x: Array) -> Array:
        return x

    def gather(self, values: Array, ids: Array) -> Array:
        # `take` is faster, but first copies all of an array that is not contiguous.
        return self.lib.take(values, ids, axis=0) if values.flags.c_contiguous else values[ids]

    def place(self, values: Array, ids: Array, size: Size, fill: Any) -> Array:
        out = self.lib.empty((size, *values.shape[1:]), dtype=values.dtype)
        out[...] = fill
        out[ids] = values
        return out

    def dots(self, a: Array, rows: Any, b: Array, columns: Any, dtype: np.dtype) -> Array:
        """`sum(a[rows] * b[columns], axis=1)` of matrices, in 64 bits and then rounded to `dtype`.

        The ids are in range. None stands for every row in turn.
        """
        left, right = (
            self.astype(x if ids is None else self.gather(x, ids), dtypes.widest(dtype))
            for x, ids in ((a, rows), (b, columns))
        )
        return self.astype(self.lib.sum(left * right, axis=1), dtype)

    def fused_sampled_matmul(
        self, body: Function, a: Array, rows: Any, b: Array, columns: Any
    ) -> Array:
        return self.dots(a, rows.ids, b, columns.ids, a.dtype)

    def unique(self, keys: Array) -> tuple[Array, Array]:
        _, firsts, ranks = self.lib.unique(keys, return_index=True, return_inverse=True)
        order = self.argsort(firsts)
        numbers = self.place(self.arange(len(order)), order, len(order), 0)
        return firsts[order], numbers[ranks]

    def is_sorted(self, ids: Array, strictly: bool = False) -> bool:
        return bool((ids[1:] > ids[:-1] if strictly else ids[1:] >= ids[:-1]).all())
