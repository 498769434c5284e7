"""The part of a back end that follows from the rest of it, whatever its library."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from . import dtypes
from .interface import Array, Arrays, Function, Primitives, Shape, Size


class Backend(Arrays, Primitives):
    """All that the source calls `xp`. A subclass overrides these where it is faster, or differs."""

    name: str
    has_gradients = False
    id_dtypes: tuple[np.dtype, ...] = np.dtype(np.int64), np.dtype(np.int32)
    """What the primitives take as ids. Other integers become int64."""
    group: Any
    """Makes `Segments` of trusted ids, as the gradient of a gather needs. `core` provides it."""

    # What follows from the primitives

    def spread(self, values: Array, segments: Any) -> Array:
        """`gather` by segments with no padding, so that a gradient can use what they keep."""
        return self.gather(values, segments.ids)

    def expand(self, offsets: Array, size: Size) -> Array:
        """The `size` sorted ids that `offsets` mark out."""
        return self.searchsorted(offsets[1:], self.arange(size, self.dtype(offsets)))

    def vector(self, sizes: Sequence[Size]) -> Array:
        """Sizes as an int64 array."""
        return self.asarray(np.array(sizes, np.int64))

    def indices(self, columns: Sequence[Array]) -> Array:
        """Vectors of coordinates as the columns of an int64 array."""
        return self.stack([self.astype(column, np.int64) for column in columns], axis=1)

    def ravel(self, columns: Sequence[Array], sizes: Shape) -> Array:
        """Row-major positions, from one or more columns of coordinates. They may be int32."""
        flat = columns[0]
        for column, size in zip(columns[1:], sizes[1:], strict=True):
            flat = self.astype(flat, np.int64) * size + self.astype(column, np.int64)
        return flat

    def unravel(self, flat: Array, sizes: Shape) -> list[Array]:
        """The way back from `ravel`."""
        flat, columns = self.astype(flat, np.int64), []
        for size in sizes[:0:-1]:
            rest = flat // size
            columns.append(flat - rest * size)
            flat = rest
        return [flat, *columns[::-1]]

    def surely_inside(self, indices: Array, shape: Shape) -> Any:
        """A quick look whether all rows of int64 coordinates are within a shape."""
        inside = True
        for axis, size in enumerate(shape):
            low, high = self.bounds(indices[:, axis])
            inside = inside & (low >= 0) & (high < size)
        return inside

    def rises_within(self, ids: Array, offsets: Array) -> bool:
        """Whether the ids always rise within each of the lines that `offsets` mark out."""
        edge, (size,) = self.full((1,), True, bool), self.shape(ids)
        rises = self.concatenate([edge, ids[1:] > ids[:-1], edge])[: size + 1]
        rises = self.place(self.broadcast_to(edge, self.shape(offsets)), offsets, size + 1, rises)
        return bool(self.known(self.all(rises)))  # only where a line starts may they fall

    def zero_wins(self, multiply: Function, values: Array) -> Array:
        """`multiply(values)`, where a 0 among finite factors gives 0 although others overflow."""
        result, dtype = multiply(values), self.dtype(values)
        if dtypes.family(dtype) not in "fc":
            return result

        def mended() -> Array:
            tame = self.astype(values != 0, dtype) + values * 0  # 0, 1 or, if not finite, NaN
            is_zero = multiply(self.stop_gradient(tame)) == 0
            return self.where(is_zero & (result != result), 0, result)

        return self.cond(self.all(result == result), lambda: result, mended)

    # Branching on the data, which a back end that builds graphs must do in its own way

    def in_graph(self) -> bool:
        """Whether a graph is being built, which has its data only when it runs."""
        return False

    def known(self, flag: Any) -> bool | None:
        """A scalar condition as a bool, or None if a graph learns it only when it runs."""
        return bool(flag)

    def cond(self, flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """An `if` that a graph can hold."""
        return if_true() if flag else if_false()

    def loop(self, goes_on: Function, step: Function, *state: Array) -> Sequence[Array]:
        """A `while` that a graph can hold. The sizes in `state` may grow."""
        while goes_on(*state):
            state = step(*state)
        return state

    def require(self, ok: Any, message: str, **fields: Any) -> None:
        """Raise a ValueError unless all of `ok` is true.

        `message` is a format string. Its `{position}` is the first place that fails, and a
        field that is an array shows its element, or its row, at that place.
        """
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

    # How and where an op runs

    def fused(self, body: Function) -> Function:
        """An op's body, or the method `fused_<its name>`, which gives the same for all input."""
        kernel = getattr(self, f"fused_{body.__name__}", None)
        return functools.partial(kernel, body) if kernel else body

    def run(self, job: Function, args: Any, kwargs: Any, outermost: bool) -> Any:
        """Call an op. A framework with sparse tensors of its own returns those if `outermost`."""
        return job(*args, **kwargs)

    def import_sparse(self, x: Any) -> tuple[Array, Array, Shape] | None:
        """The indices, values and shape of `x`, if it is the framework's own sparse tensor."""
        return None

    def beside(self, arrays: Sequence[Any]) -> AbstractContextManager[Any]:
        """Within it, new arrays are made on the device that holds these, as they are in `run`."""
        return nullcontext()

    def scope(self) -> Any:
        """The graph or the device in which new arrays are made, or None. They serve no other."""
        return None

    def compute_for(self, scope: Any, compute: Callable[[], Any]) -> tuple[Any, bool]:
        """The result of `compute`, and whether an object that was made in `scope` may keep it."""
        return compute(), True


def per_row(vector: Array, like: Array) -> Array:
    """`vector` with axes of length 1 added, so that it broadcasts along the rows of `like`."""
    extra = len(like.shape) - 1
    return vector[(slice(None), *[None] * extra)] if extra else vector
