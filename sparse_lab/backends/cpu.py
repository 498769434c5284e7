"""The "numpy" back end: NumPy for small arrays, Numba kernels on all cores for large ones."""

from typing import Any

import numpy as np

from . import dtypes
from .base import Array, Backend
from .host import host_array

_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class Cpu(Backend):
    name = "numpy"
    lib = np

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

    def place(self, values: Array, ids: Array, size: int, fill: Any) -> Array:
        if values.dtype.kind in "US":  # a longer fill must not be cut short
            values = values.astype(np.result_type(values, np.asarray(fill)))
        return super().place(values, ids, size, fill)

    def is_large(self, x: Array) -> bool:
        return False

    def bounds(self, ids: Array) -> tuple[int, int]:
        return (int(ids.min()), int(ids.max())) if ids.size else (0, -1)

    def reduce_rows(
        self, kind: str, table: Array, rows: Any, weights: Any, ids: Array, n: int, dtype: np.dtype
    ) -> Array:
        width = table.shape[1]
        if len(ids) * width >= self.large:
            from . import cpu_reduce

            return cpu_reduce.reduce_rows(kind, table, rows, weights, ids, n, dtype)
        wide = dtypes.widest(dtype) if kind in ("sum", "prod") else dtype
        values = (table if rows is None else table[rows]).astype(wide, copy=False)
        if weights is not None:
            values = values * weights[:, None].astype(wide)
        cells = ids if width == 1 else ids[:, None].astype(np.int64) * width + np.arange(width)
        out = np.full(n * width, dtypes.identity(kind, wide), wide)
        _UFUNCS[kind].at(out, cells.ravel(), values.ravel())
        return out.astype(dtype, copy=False)
