"""Moving, searching and sorting: by CuPy for small arrays, and by `formulas` for large ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dtypes
from ..host import host_array
from ..interface import Array, Function, Shape, Size
from ..like_numpy import LikeNumPy
from . import formulas


class CudaArrays(LikeNumPy):
    block = 256
    """Threads in a block: a power of two, from 2 to 256."""
    most_blocks: int
    """Kernels loop over the grid, so more blocks than keep the device busy would gain nothing."""
    large = 1 << 20
    """Below this many values, launches take longer than passes through memory do."""

    def launch(self, kernel: Function, blocks: int, *args: Any) -> None:
        """The first argument is the result. The others are arrays, ints or None."""
        raise NotImplementedError

    def address(self, x: Array) -> int:
        raise NotImplementedError

    def blocks(self, threads: int, copies: int = 1) -> int:
        return min(-(-threads // self.block), -(-self.most_blocks // copies))

    def each(self, formula: Function, shape: Any, dtype: Any, *given: Any) -> Array:
        """A new array, whose cell i is `formula(i, *given)`."""
        out = self.lib.empty(shape, dtype)
        if out.size:
            blocks = self.blocks(-(-out.size // 4))
            self.launch(formulas.each(formula), blocks, readable(out), *_padded(given))
        return out

    def visit(self, formula: Function, size: int, out: Array, *given: Any) -> Array:
        """Run `formula(i, out, *given)` for each i below `size`."""
        if size:
            self.launch(formulas.visit(formula), self.blocks(size), out, size, *_padded(given))
        return out

    def finds(self, formula: Function, size: int, *given: Any) -> bool:
        flags = self.visit(formula, size, self.lib.zeros(4 * self.block, np.int32), *given)
        return bool(flags.any())

    def is_large(self, x: Array) -> bool:
        return x.size >= max(self.large, 1)

    def numbers(self, x: Any) -> np.ndarray:
        array = host_array(x)
        if dtypes.family(array.dtype) == "s":
            raise TypeError(
                f"The {self.name!r} back end has no strings. Number them first with sl.unique."
            )
        return array

    # Moving

    def gather(self, values: Array, ids: Array) -> Array:
        shape = (*ids.shape, *values.shape[1:])
        if math.prod(shape) < max(self.large, 1) or not values.flags.c_contiguous:
            return super().gather(values, ids)
        words = self._words(values)
        size, width = (ids.size, words.shape[1]), row_width(words)
        rows = self.each(formulas.gathered, size, words.dtype, words, ids, width)
        return rows.view(values.dtype).reshape(shape)

    def place(self, values: Array, ids: Array, size: Size, fill: Any) -> Array:
        if not self.is_large(values):
            return super().place(values, ids, size, fill)
        out = self.lib.empty((size, *values.shape[1:]), values.dtype)
        out[...] = fill
        words = self._words(self.lib.ascontiguousarray(values))
        room = out.reshape(size, -1).view(words.dtype)
        self.visit(formulas.place, words.size, room, words, ids, row_width(words))
        return out

    def _words(self, x: Array) -> Array:
        """The rows as integers of as many bytes as can be read at once."""
        rows = x.reshape(len(x), -1)
        return rows.view(f"u{math.gcd(rows.shape[1] * x.itemsize, self.address(x), 8)}")

    def indices(self, columns: Sequence[Array]) -> Array:
        if len(columns) > 3 or not self.is_large(columns[0]):
            return super().indices(columns)
        out = self.lib.empty((len(columns[0]), len(columns)), np.int64)
        return self.visit(formulas.interleave, len(out), out, len(columns), *columns)

    def ravel(self, columns: Sequence[Array], sizes: Shape) -> Array:
        flat, dtype = columns[0], id_dtype(math.prod(sizes))
        if not self.is_large(flat):
            return super().ravel(columns, sizes)
        for column, size in zip(columns[1:], sizes[1:], strict=True):
            flat = self.each(formulas.raveled, len(flat), dtype, flat, column, size)
        return flat if flat.flags.c_contiguous else flat.astype(dtype)

    def unravel(self, flat: Array, sizes: Shape) -> list[Array]:
        if not self.is_large(flat):
            return super().unravel(flat, sizes)
        columns: list[Array] = []
        for axis in range(len(sizes) - 1, 0, -1):
            limits = math.prod(sizes[:axis]), sizes[axis]
            rest, column = (self.lib.empty(len(flat), id_dtype(limit)) for limit in limits)
            flat = self.visit(formulas.unravel, len(flat), rest, column, flat, sizes[axis])
            columns.insert(0, column)
        return [flat, *columns]

    # Questions

    def bounds(self, ids: Array) -> tuple[int, int]:
        if not ids.size:
            return 0, -1
        ids = self.lib.ascontiguousarray(ids)  # or CuPy reduces it with a single block
        low, high = self.to_numpy(self.lib.stack([ids.min(), ids.max()])).tolist()
        return low, high

    def surely_inside(self, indices: Array, shape: Shape) -> bool:
        given = indices, self.vector(shape), row_width(indices)
        return not self.finds(formulas.outside, indices.size, *given)

    def is_sorted(self, ids: Array, strictly: bool = False) -> bool:
        if not self.is_large(ids):
            return super().is_sorted(ids, strictly)
        steps = {len(ids) // self.block + 1: "a sample shows most disorder at once", 1: "all"}
        looks = ((formulas.falls, (len(ids) - 1) // step, ids, step, strictly) for step in steps)
        return not any(self.finds(*look) for look in looks)

    # Searching and sorting

    def nonzero(self, mask: Array) -> Array:
        if not self.is_large(mask):
            return super().nonzero(mask)
        groups, given = -(-len(mask) // formulas.GROUP), (self.astype(mask, bool), len(mask))
        ends = self.cumsum(self.each(formulas.true_in_group, groups, np.int64, *given))
        out = self.lib.empty(int(ends[-1]), np.int64)
        return self.visit(formulas.list_true, groups if len(out) else 0, out, *given, ends)

    def expand(self, offsets: Array, size: Size) -> Array:
        if size < max(self.large, 1):
            return super().expand(offsets, size)
        return self.merge_ranks(offsets[1:], None, size)

    def merge_ranks(self, keys: Array, queries: Array | None, size: int) -> Array:
        """`searchsorted` of rising queries, by default 0, 1, 2... A few narrow down the others."""
        dtype, gap = id_dtype(len(keys) + 1), min(self.block, 32)
        given = keys, len(keys), queries, size, gap
        landmarks = self.each(formulas.landmark, size // gap + 2, dtype, *given)
        near = keys, queries, landmarks, gap.bit_length() - 1
        return self.each(formulas.between_landmarks, size, dtype, *near)

    def argsort(self, keys: Array) -> Array:
        """CuPy sorts integers fastest, with a pass for each byte."""
        if keys.ndim == 1 and self.is_large(keys):
            keys = self.as_integers(keys)
            if keys.dtype in self.id_dtypes:
                low, high = self.bounds(keys)
                if (narrow := np.min_scalar_type(high - low)).itemsize < keys.itemsize:
                    keys = self.each(formulas.lowered, len(keys), narrow, keys, low)
        return super().argsort(keys)

    def as_integers(self, keys: Array) -> Array:
        """Integers that are equal, and in order, where the keys are."""
        if dtypes.family(keys.dtype) != "f":
            return keys
        keys = self.lib.ascontiguousarray(readable(keys))
        signed = np.dtype(f"i{keys.itemsize}")
        limits = np.iinfo(signed).max, np.array(np.inf, keys.dtype).view(signed).item()
        return self.each(formulas.ordered, len(keys), signed, keys.view(signed), *limits)

    def unique(self, keys: Array) -> tuple[Array, Array]:
        if not self.is_large(keys) or len(keys) > 2**30:
            return super().unique(keys)
        bits, size = (len(keys) * 3 // 2).bit_length(), len(keys)
        table, slots = self.full((1 << bits,), -1, np.int32), self.lib.empty(size, np.int32)
        self.visit(formulas.claim_slot, size, table, slots, self.as_integers(keys), bits)
        firsts = self.nonzero(self.each(formulas.is_first, size, bool, table, slots))
        numbered = self.arange(len(firsts), np.int32), self.gather(slots, firsts), None
        self.visit(formulas.place, len(firsts), table, *numbered)
        return firsts, self.each(formulas.gathered, size, np.int64, table, slots, None)


def id_dtype(limit: int) -> np.dtype:
    """Where int32 holds the ids, there is half as much to read and write."""
    return np.dtype(np.int32 if limit < 2**31 else np.int64)


def row_width(x: Array) -> int | None:
    """As formulas take it."""
    return None if (width := math.prod(x.shape[1:])) == 1 else width


def readable(x: Any) -> Any:
    """Numba reads neither bools nor half precision through a bare pointer."""
    if not hasattr(x, "dtype"):
        return int(x) if type(x) is bool else x
    if dtypes.is_half(x.dtype):
        return x.astype(np.float32)
    return x.view(np.uint8) if x.dtype == np.bool_ else x


def _padded(given: Sequence[Any]) -> list[Any]:
    return [*map(readable, given), *[None] * (formulas.ARGUMENTS - len(given))]
