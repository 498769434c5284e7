"""The "numpy" back end: NumPy for small arrays, Numba kernels on all cores for large ones."""

import importlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from . import dtypes
from .base import Array, Backend
from .host import host_array


class Cpu(Backend):
    name = "numpy"
    lib = np

    # These are imported on first use: Numba takes longer to load than all the rest.

    @cached_property
    def _index(self) -> Any:
        return importlib.import_module(".cpu_index", __package__)

    @cached_property
    def _reduce(self) -> Any:
        return importlib.import_module(".cpu_reduce", __package__)

    def asarray(self, x: Any) -> Array:
        return host_array(x)

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def read_only(self, x: Array) -> Array:
        view = x.view()
        view.flags.writeable = False
        return view

    def erfc(self, x: Array) -> Array:
        from scipy.special import erfc

        return erfc(x)

    def gather(self, values: Array, ids: Array) -> Array:
        short_rows = values.ndim < 3 and values.size <= 4 * len(values)
        if self.is_large(ids) and short_rows and values.size and values.dtype.char in "?ilqfd":
            return self._index.take(values, ids)
        return super().gather(values, ids)

    def place(self, values: Array, ids: Array, size: int, fill: Any) -> Array:
        if values.dtype.kind in "US":  # a longer fill must not be cut short
            values = values.astype(np.result_type(values, np.asarray(fill)))
        return super().place(values, ids, size, fill)

    def reduce_rows(
        self, kind: str, table: Array, rows: Any, weights: Any, ids: Array, n: int, dtype: np.dtype
    ) -> Array:
        width = table.shape[1]
        if len(ids) * width >= self.large:
            return self._reduce.reduce_rows(kind, table, rows, weights, ids, n, dtype)
        wide = dtypes.widest(dtype) if kind in ("sum", "prod") else dtype
        values = (table if rows is None else table[rows]).astype(wide, copy=False)
        if weights is not None:
            values = values * weights[:, None].astype(wide)
        cells = ids if width == 1 else ids[:, None].astype(np.int64) * width + np.arange(width)
        out = np.full(n * width, dtypes.identity(kind, wide), wide)
        dtypes.UFUNCS[kind].at(out, cells.ravel(), values.ravel())
        return out.astype(dtype, copy=False)

    def count(self, ids: Array, n: int) -> Array:
        return self._index.count(ids, n) if self.is_large(ids) else np.bincount(ids, minlength=n)

    def argsort(self, keys: Array) -> Array:
        if keys.dtype == np.float32 and self.is_large(keys) and keys.shape[-1] < 2**31:
            return self._index.argsort_floats(keys)
        return self._index.argsort(keys) if self._many_ids(keys) else super().argsort(keys)

    def nonzero(self, mask: Array) -> Array:
        return self._index.nonzero(mask) if self.is_large(mask) else mask.nonzero()[0]

    def fused_add(self, a: Any, b: Any, strides: Sequence[int]) -> tuple[Array, Array] | None:
        if self.is_large(a.values) and a.ndim and a.dtype == b.dtype and a.dtype.char in "fd":
            return self._index.add(a, b, tuple(strides)) if math.prod(a.shape) < 2**63 else None
        return None

    def label(self, x: Array) -> tuple[Array, int]:
        return self._index.label(x) if self._many_ids(x) else super().label(x)

    def ravel(self, indices: Array, strides: Sequence[int]) -> Array:
        if self.is_large(indices):
            return self._index.ravel(indices, tuple(strides))
        return indices @ np.array(strides, np.int64)

    def spread(self, formula: str, values: Array, results: Array, ids: Array, out: Array) -> None:
        self._reduce.spread(formula, values, results, ids, out)

    def exp_in_place(self, x: Array) -> None:
        self._reduce.exp_in_place(x)

    def bounds(self, ids: Array) -> tuple[int, int]:
        if self.is_large(ids):
            return self._index.bounds(ids)
        return (int(ids.min()), int(ids.max())) if ids.size else (0, -1)

    def _many_ids(self, x: Array) -> bool:
        return x.ndim == 1 and x.dtype in self.index_dtypes and self.is_large(x)
