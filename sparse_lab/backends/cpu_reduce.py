"""Shares a large reduction out among the cores."""

from typing import Any

import numpy as np

from . import cpu_kernels, dtypes


def reduce_rows(
    kind: str, table: np.ndarray, rows: Any, weights: Any, ids: np.ndarray, n: int, dtype: np.dtype
) -> np.ndarray:
    wide = dtypes.widest(dtype)
    table, weights = (
        x.astype(np.float32) if x is not None and x.dtype == np.float16 else x
        for x in (table, weights)
    )
    out = np.full((n, table.shape[1]), dtypes.identity(kind, dtype), wide)
    cpu_kernels.scatter_rows(kind)(table, rows, weights, ids, out)
    return out.astype(dtype, copy=False)
