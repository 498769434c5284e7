"""The loops of the CPU back end, which Numba compiles once and keeps on disk."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .combine import COMBINE


def _compiled(loop: Callable[..., Any], variant: str = "") -> Callable[..., Any]:
    loop.__qualname__ += variant  # Numba's cache tells functions apart by name
    return numba.njit(loop, nogil=True, cache=True)


@functools.cache
def scatter_rows(kind: str) -> Callable[..., None]:
    """Each entry joins the row of `out` that its id names."""
    combine = COMBINE[kind]

    def loop(table: Any, rows: Any, weights: Any, ids: Any, out: Any) -> None:
        for i in range(len(ids)):
            row = i if rows is None else rows[i]
            segment = np.uint64(ids[i])
            for column in range(table.shape[1]):
                value = out.dtype.type(table[row, column])
                if weights is not None:
                    value *= out.dtype.type(weights[i])
                out[segment, column] = combine(out[segment, column], value)

    return _compiled(loop, kind)
