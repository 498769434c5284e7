"""The part of a back end that follows from the rest of it, whatever its library."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from . import dtypes
from .interface import Array, Function, Shape


class Common:
    """A subclass replaces the body of the op `name` by having a method `fused_name`."""

    all: Any
    asarray: Any
    astype: Any
    dtype: Any
    gather: Any
    known: Any
    stack: Any
    stop_gradient: Any
    to_numpy: Any
    where: Any
    group: Any
    """Makes `Segments` of trusted ids, as the gradient of a gather needs. `core` provides it."""

    def spread(self, values: Array, segments: Any) -> Array:
        return self.gather(values, segments.ids)

    def indices(self, columns: Sequence[Array]) -> Array:
        return self.stack([self.astype(column, np.int64) for column in columns], axis=1)

    def ravel(self, columns: Sequence[Array], sizes: Shape) -> Array:
        flat = columns[0]
        for column, size in zip(columns[1:], sizes[1:], strict=True):
            flat = self.astype(flat, np.int64) * size + self.astype(column, np.int64)
        return flat

    def unravel(self, flat: Array, sizes: Shape) -> list[Array]:
        flat, columns = self.astype(flat, np.int64), []
        for size in sizes[:0:-1]:
            rest = flat // size
            columns.append(flat - rest * size)
            flat = rest
        return [flat, *columns[::-1]]

    def surely_inside(self: Any, indices: Array, shape: Shape) -> Any:
        inside = True
        for axis, size in enumerate(shape):
            low, high = self.bounds(indices[:, axis])
            inside = inside & (low >= 0) & (high < size)
        return inside

    def rises_within(self: Any, ids: Array, offsets: Array) -> bool:
        edge, (size,) = self.full((1,), True, bool), self.shape(ids)
        rises = self.concatenate([edge, ids[1:] > ids[:-1], edge])[: size + 1]
        rises = self.place(self.broadcast_to(edge, self.shape(offsets)), offsets, size + 1, rises)
        return bool(self.known(self.all(rises)))  # only where a line starts may they fall

    def require(self, ok: Any, message: str, **fields: Any) -> None:
        if self.known(ok if isinstance(ok, bool) else self.all(ok)):
            return
        flags = self.to_numpy(self.asarray(ok))
        place = tuple(int(i) for i in np.unravel_index(flags.argmin(), flags.shape))
        texts = {name: self._shown(value, place) for name, value in fields.items()}
        raise ValueError(message.format(position=place[0] if len(place) == 1 else place, **texts))

    def _shown(self, value: Any, place: tuple[int, ...]) -> Any:
        if not hasattr(value, "dtype"):
            return value
        item = np.asarray(self.to_numpy(self.asarray(value))[place]).tolist()
        return tuple(item) if isinstance(item, list) else item

    def fused(self, body: Function) -> Function:
        kernel = getattr(self, f"fused_{body.__name__}", None)
        return functools.partial(kernel, body) if kernel else body

    def zero_wins(self, multiply: Function, values: Array) -> Array:
        result, dtype = multiply(values), self.dtype(values)
        if dtypes.family(dtype) not in "fc":
            return result

        def mended() -> Array:
            tame = self.astype(values != 0, dtype) + values * 0  # 0, 1 or, if not finite, NaN
            is_zero = multiply(self.stop_gradient(tame)) == 0
            return self.where(is_zero & (result != result), 0, result)

        return self.cond(self.all(result == result), lambda: result, mended)

    def beside(self, arrays: Sequence[Any]) -> AbstractContextManager[Any]:
        return nullcontext()

    def cond(self, flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        return if_true() if flag else if_false()

    def loop(self, goes_on: Function, step: Function, *state: Array) -> Sequence[Array]:
        while goes_on(*state):
            state = step(*state)
        return state
