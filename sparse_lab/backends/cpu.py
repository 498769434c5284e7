"""The "numpy" back end: NumPy for small arrays, Numba kernels on all cores for large ones."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import dtypes
from .base import Array, Backend, Shape, require_in_range
from .host import host_array


class _Modules:
    """The `cpu_*` modules, imported on first use: Numba takes longer to load than all the rest."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # such as a doctest's look for `__wrapped__`
            raise AttributeError(name)
        vars(self)[name] = module = importlib.import_module(f".cpu_{name}", __package__)
        return module


_large = _Modules()


class Cpu(Backend):
    name = "numpy"
    lib = np
    array_type = np.ndarray

    def asarray(self, x: Any) -> Array:
        return host_array(x)

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def read_only(self, x: Array) -> Array:
        view = x.view()
        view.setflags(write=False)
        return view

    def gather(self, values: Array, ids: Array) -> Array:
        short_rows = values.ndim < 3 and values.size <= 4 * len(values)
        if self.is_large(ids) and short_rows and values.size and values.dtype.char in "?ilqfd":
            return _large.index.take(values, ids)
        return values.take(ids, 0)

    def place(self, values: Array, ids: Array, size: int, fill: Any) -> Array:
        if values.dtype.kind in "US":  # a longer fill must not be cut short
            values = values.astype(np.result_type(values, np.asarray(fill)))
        return super().place(values, ids, size, fill)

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
        width = table.shape[1]
        if len(ids) * width >= self.large:
            return _large.reduce.reduce_rows(kind, table, rows, weights, ids, n, dtype)
        if check:
            require_in_range(_below(ids, n) and (rows is None or _below(rows, len(table))))
        identity = dtypes.start(kind, dtype)
        values = (table if rows is None else table.take(rows, 0)).astype(identity.dtype)
        if weights is not None:
            values *= weights.astype(identity.dtype)[:, None]
        if width != 1:  # `at` is fast only with one axis
            ids = (ids[:, None] * np.int64(width) + np.arange(width)).ravel()
        out = identity.repeat(n * width)
        dtypes.UFUNCS[kind].at(out, ids, values.ravel())
        return out.astype(dtype, copy=False)

    def count(self, ids: Array, n: int) -> Array:
        return _large.index.count(ids, n) if self.is_large(ids) else np.bincount(ids, minlength=n)

    def argsort(self, keys: Array) -> Array:
        if keys.dtype.char in "fd" and self.is_large(keys) and keys.shape[-1] < 2**31:
            return _large.sort.argsort_floats(keys)
        return _large.sort.argsort(keys) if self._many_ids(keys) else super().argsort(keys)

    def nonzero(self, mask: Array) -> Array:
        if self.is_large(mask):
            return _large.index.nonzero(mask, with_values=False)[0].reshape(-1)
        return mask.nonzero()[0]

    def label(self, x: Array) -> tuple[Array, int]:
        if not self._many_ids(x):
            return super().label(x)
        low, high = self.bounds(x)
        if high - low < len(x):
            return (x - low if low else x), high - low + 1
        distinct, ids = self.unique(x)
        return ids, len(distinct)

    def ravel(self, indices: Array, strides: Sequence[int]) -> Array:
        if sum(strides) == 1:
            return indices[:, strides.index(1)]
        if self.is_large(indices):
            return _large.index.ravel(indices, tuple(strides))
        return indices @ np.array(strides, np.int64)

    def unravel(self, flat: Array, shape: Shape) -> Array:
        if shape and self.is_large(flat):
            return _large.index.unravel(flat, tuple(shape))
        return super().unravel(flat, shape)

    def reduce_cells(self, kind: str, x: Any, strides: tuple[int, ...], n: int) -> Array:
        table, dtype = x.values[:, None], dtypes.reduced(kind, x.values.dtype)
        if self.is_large(table):
            return _large.reduce.reduce_rows(kind, table, None, None, x.indices, n, dtype, strides)
        return self.reduce_rows(kind, table, None, None, self.ravel(x.indices, strides), n, dtype)

    def softmax(self, rows: Array, ids: Array, n: int, check: bool) -> Array:
        if not _large.reduce.is_moderate(rows):
            return super().softmax(rows, ids, n, check)
        weights = np.empty(rows.shape, rows.dtype)
        self.exp_into(rows, weights)  # a shift would only keep exp in range, which it is
        total = self.reduce_rows("sum", weights, None, None, ids, n, rows.dtype, check)
        self.spread("share", weights, total, ids, weights)
        return weights

    def coalesce(self, x: Any, strides: tuple[int, ...]) -> tuple[Array, Array] | None:
        fits = math.prod(x.shape).bit_length() + len(x.values).bit_length() < 64
        return _large.sparse.coalesce(x, strides) if fits else None

    def cellwise(
        self, kind: str, a: Any, b: Any, strides: tuple[int, ...]
    ) -> tuple[Array, Array] | None:
        fits = math.prod(a.shape) < 2**63 and len(a.values) and len(b.values)
        return _large.sparse.cellwise(kind, a, b, strides) if fits else None

    def from_dense(self, x: Array) -> tuple[Array, Array]:
        return _large.index.nonzero(x, with_values=True)

    def unique(self, keys: Array) -> tuple[Array, Array]:
        return _large.unique.unique(keys)

    def spread(self, formula: str, values: Array, results: Array, ids: Array, out: Array) -> None:
        _large.reduce.spread(formula, values, results, ids, out)

    def exp_into(self, x: Array, out: Array) -> None:
        _large.reduce.exp(x, out)

    def bounds(self, ids: Array) -> tuple[int, int]:
        return _large.index.bounds(ids) if self.is_large(ids) else _few_bounds(ids)

    def inside(self, indices: Array, shape: Shape) -> Any:
        if self.is_large(indices):
            return _large.index.inside(indices, tuple(shape))
        return super().inside(indices, shape)

    def _many_ids(self, x: Array) -> bool:
        return x.ndim == 1 and self.takes_as_ids(x) and self.is_large(x)


def _few_bounds(ids: np.ndarray) -> tuple[int, int]:
    """`argmin` starts up several times sooner than `min`."""
    return (ids.item(ids.argmin()), ids.item(ids.argmax())) if ids.size else (0, -1)


def _below(ids: np.ndarray, n: int) -> bool:
    low, high = _few_bounds(ids)
    return low >= 0 and high < n
