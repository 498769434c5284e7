"""The "numpy" back end: NumPy for small arrays, Numba kernels on all cores for large ones."""

import functools
import importlib
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dtypes
from ..host import host_array
from ..interface import Array, Function, Rows, Shape
from ..like_numpy import LikeNumPy
from .interrupts import uninterrupted

# What an element costs NumPy, where that of one plain pass is 1.
SCATTERED, SORTED = 4, 16

# The modules whose function of an op's name replaces that op's body on large input, and what an
# element costs the body.
_FUSED = {
    ("softmax", SCATTERED): ("segment_softmax", "segment_log_softmax", "segment_logsumexp"),
    ("winners", SORTED): ("segment_argmax", "segment_argmin", "top_k"),
    ("running", SORTED): ("segment_cumsum", "segment_cumprod", "segment_cummax", "segment_cummin"),
    ("variance", SORTED): ("segment_var", "segment_std"),
    ("ordering", SORTED): ("segment_rank", "segment_quantile", "segment_top_k"),
    ("cells", SORTED): ("coalesce", "add", "maximum", "minimum", "put", "multiply"),
    ("index", SCATTERED): ("gather", "scatter", "from_dense"),
    ("dense", SCATTERED): ("safe_divide", "safe_mean", "greater", "rowwise_segment_sum"),
    ("sort", SORTED): ("bucketize", "sort_by_segment"),
    ("rows", SCATTERED): ("take", "to_dense"),
}


@functools.cache
def kernels(module: str) -> Any:
    """A module of this folder, imported on first use: Numba takes longer to load than the rest."""
    with uninterrupted():
        return importlib.import_module(f".{module}", __package__)


class Cpu(LikeNumPy):
    name = "numpy"
    lib = np
    large = 1 << 16
    """NumPy does this much work in about 0.1 ms. Less is not worth a wait for the compiler."""
    asarray = staticmethod(host_array)
    to_numpy = staticmethod(np.asarray)  # type: ignore[assignment]

    def is_large(self, x: Any, cost: int = 1) -> bool:
        """Whether `x` is an array that is worth a kernel, of a dtype that kernels take."""
        return getattr(x, "size", 0) * cost >= self.large and x.dtype.kind not in "OT"

    def fused(self, body: Function) -> Function:
        name = body.__name__
        found = [key for key, names in _FUSED.items() if name in names]
        if not found:
            return super().fused(body)
        [(module, cost)] = found

        def by_size(*args: Any) -> Any:
            least = self.large / cost
            large = any(getattr(x, "nnz", getattr(x, "size", 0)) >= least for x in args)
            large = large and all(x.dtype.kind not in "OT" for x in args if hasattr(x, "dtype"))
            return getattr(kernels(module), name)(body, *args) if large else body(*args)

        return by_size

    def fused_matmul(self, body: Function, a: Any, b: Any) -> Any:
        """Two small sparse factors may still make many pairs."""
        if hasattr(b, "nnz") and a.nnz * b.nnz >= (least := self.large / SORTED):
            many = max(a.nnz, b.nnz) >= least
            if many or b.segments(0).counts[a.segments(1).ids].sum() >= least:
                return kernels("rows").product(a, b)
        return body(a, b)

    def read_only(self, x: Array) -> Array:
        view = x.view()
        view.setflags(write=False)
        return view

    def astype(self, x: Array, dtype: Any) -> Array:
        x = host_array(x)
        if x.dtype == dtype or not self.is_large(x) or x.dtype.kind in "US":
            return x.astype(dtype, copy=False)
        return kernels("dense").joined([x], dtype)

    def copy(self, x: Array) -> Array:
        worth_threads = self.is_large(x) and x.size >= 8 * self.large
        return kernels("dense").joined([x], x.dtype) if worth_threads else x.copy()

    def reshape(self, x: Array, shape: Sequence[int]) -> Array:
        if x.flags.c_contiguous:
            return x.reshape(shape)
        try:
            return x.reshape(shape, copy=False)
        except ValueError:  # NumPy would copy it on one core
            return self.copy(x).reshape(shape)

    def concatenate(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        if axis or len(arrays) > 100 or not any(map(self.is_large, arrays)):
            return np.concatenate(arrays, axis)
        return kernels("dense").joined(arrays, np.result_type(*arrays))

    def where(self, condition: Array, a: Any, b: Any) -> Array:
        large = self.is_large(condition, SCATTERED)
        return (kernels("dense") if large else np).where(condition, a, b)

    def argsort(self, keys: Array) -> Array:
        large = self.is_large(keys, SORTED)
        if large and keys.dtype.char in "fd" and keys.shape[-1] < 2**31:
            return kernels("sort").argsort_floats(keys)
        many_ids = large and keys.ndim == 1 and keys.dtype in self.id_dtypes
        return kernels("sort").argsort(keys) if many_ids else super().argsort(keys)

    def indices(self, columns: Sequence[Array]) -> Array:
        if self.is_large(columns[0]):
            return kernels("dense").indices(columns)
        return super().indices(columns)

    def searchsorted(self, boundaries: Array, x: Array) -> Array:
        if self.is_large(x, SORTED) and len(boundaries):
            return kernels("sort").searchsorted(boundaries, x)
        return super().searchsorted(boundaries, x)

    def nonzero(self, mask: Array) -> Array:
        return kernels("index").nonzero(mask) if self.is_large(mask) else mask.nonzero()[0]

    def gather(self, values: Array, ids: Array) -> Array:
        cells = ids.size * (values.size // max(len(values), 1))
        if cells >= self.large and values.flags.c_contiguous and values.dtype.kind not in "OT":
            return kernels("index").take(values, ids)
        return values.take(ids, 0) if values.flags.c_contiguous else values[ids]

    def spread(self, values: Array, segments: Any) -> Array:
        long = segments.size >= max(self.large, 4 * segments.num_segments)
        kept = long and (segments.is_compressed or segments.lasting) and segments.is_sorted
        if kept and values.ndim == 1 and values.dtype.kind in "biuf":
            return kernels("index").expand(segments.offsets, segments.size, values)
        return self.gather(values, segments.ids)

    def place(self, values: Array, ids: Array, size: int, fill: Any) -> Array:
        if values.dtype.kind in "US":  # a longer fill must not be cut short
            values = values.astype(np.result_type(values, np.asarray(fill)))
        if self.is_large(values):
            return kernels("index").place(values, ids, size, fill)
        return super().place(values, ids, size, fill)

    def reduce(self, kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Any) -> Array:
        table, picks, weights = rows
        row_shape, n = table.shape[1:], segments.num_segments
        width = math.prod(row_shape)
        plain = width == 1 and picks is None and not segments.padded and dtype.kind != "b"
        work = segments.size * width * (SCATTERED if plain else SORTED)
        if work >= self.large and table.size and n:
            return kernels("reduce").reduce(kind, rows, segments, dtype, divisors)
        ids, at = segments.ids, None
        if segments.padded or (picks is not None and picks.padded):
            real = (segments.valid & (picks is None or picks.valid)).nonzero()[0]
            ids, weights = ids[real], None if weights is None else weights[real]
            at = real if picks is None else picks.ids[real]
        elif picks is not None:
            at = picks.ids
        identity = dtypes.start(kind, dtype)
        values = (table if at is None else table[at]).astype(identity.dtype)
        if weights is not None:
            values = (values.T * weights.astype(identity.dtype)).T
        if width != 1:  # `at` is fast only with one axis
            ids = (ids[:, None] * np.int64(width) + np.arange(width)).ravel()
        out = identity.repeat(n * width)
        dtypes.UFUNCS[kind].at(out, ids, values.ravel())
        out = out.reshape(n, *row_shape) if row_shape else out
        if divisors is not None:
            out = np.where(divisors == 0, 0, out.T / divisors).T
        return out.astype(dtype, "C", copy=False)

    def dots(self, a: Array, rows: Any, b: Array, columns: Any, dtype: np.dtype) -> Array:
        large = len(a if rows is None else rows) * a.shape[1] * SORTED >= self.large
        return (kernels("dots").dots if large else super().dots)(a, rows, b, columns, dtype)

    def count(self, segments: Any) -> Array:
        n = segments.num_segments
        if segments.size * SCATTERED >= self.large:
            return kernels("sort").count(segments)
        return np.bincount(segments.ids, minlength=n)[:n]

    def expand(self, offsets: Array, size: int) -> Array:
        if size >= self.large:
            return kernels("index").expand(offsets, size)
        return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])

    def unique(self, keys: Array) -> tuple[Array, Array]:
        if keys.size * SORTED >= self.large and keys.dtype.kind != "T":
            return kernels("unique").unique(keys, self._unique_in_python)
        if keys.dtype.kind in "OT":
            return self._unique_in_python(keys)
        return super().unique(keys.astype(np.float32) if dtypes.is_half(keys.dtype) else keys)

    def _unique_in_python(self, keys: Array) -> tuple[Array, Array]:
        number_of: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
        numbers = np.fromiter(map(number_of.__getitem__, keys), np.int64, len(keys))
        highest = np.maximum.accumulate(numbers)
        return highest.searchsorted(np.arange(len(number_of))), numbers

    def bounds(self, ids: Array) -> tuple[int, int]:
        if ids.size >= self.large:
            return kernels("index").bounds(ids)
        # `argmin` starts up several times sooner than `min`.
        return (ids.item(ids.argmin()), ids.item(ids.argmax())) if ids.size else (0, -1)

    def surely_inside(self, indices: Array, shape: Shape) -> bool:
        if self.is_large(indices):
            return kernels("index").inside(indices, shape)
        return super().surely_inside(indices, shape)

    def is_sorted(self, ids: Array, strictly: bool = False) -> bool:
        if self.is_large(ids):
            return kernels("sort").is_sorted(ids, strictly)
        return super().is_sorted(ids, strictly)

    def rises_within(self, ids: Array, offsets: Array) -> bool:
        if self.is_large(ids, SCATTERED):
            return kernels("sort").rises_within(ids, offsets)
        return super().rises_within(ids, offsets)

    def ravel(self, columns: Sequence[Array], sizes: Shape) -> Array:
        if self.is_large(columns[0]):
            return kernels("index").ravel(columns, sizes)
        return super().ravel(columns, sizes)

    def unravel(self, flat: Array, sizes: Shape) -> list[Array]:
        if self.is_large(flat):
            return kernels("index").unravel(flat, sizes)
        return super().unravel(flat, sizes)
