"""What a back end must write: NumPy's everyday functions, and the primitives.

`common.Backend` derives the rest of `xp` from these. Primitives trust their arguments, because
`@op` has checked them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""An array of any back end."""
Size: TypeAlias = Any
"""An int or, for a size that a TensorFlow graph learns only when it runs, a scalar tensor."""
Shape: TypeAlias = tuple[Size, ...]
Function: TypeAlias = Callable[..., Any]


class Rows(NamedTuple):
    """Stands for `table[picks.ids] * weights`, which a reduction reads without storing it.

    `picks` is a `Segments`, and `weights` has one number for each row. Either may be None.
    """

    table: Array
    picks: Any = None
    weights: Array | None = None

    def __mul__(self, weights: Array) -> "Rows":  # type: ignore[override]
        return self._replace(weights=weights if self.weights is None else self.weights * weights)


class Arrays(Protocol):
    """These mean what they do in NumPy, but operands share a dtype or are Python numbers."""

    abs: Function
    exp: Function
    expm1: Function
    log: Function
    log1p: Function
    sqrt: Function
    floor: Function
    erfc: Function
    isnan: Function
    isinf: Function
    isfinite: Function
    where: Function
    maximum: Function
    minimum: Function
    any: Function
    all: Function
    sum: Function  # in 64 bits, as `reduce` adds
    cumsum: Function  # of a vector of integers or bools, as int64
    matmul: Function
    argsort: Function  # stable, along the last axis, with NaN last
    nonzero: Function  # of a vector
    searchsorted: Function  # with side="right"
    concatenate: Function
    stack: Function
    transpose: Function
    broadcast_to: Function
    flip: Function
    reshape: Function
    astype: Function
    copy: Function
    arange: Function  # int64 by default
    full: Function
    dtype: Callable[[Array], np.dtype]
    shape: Callable[..., Shape]
    asarray: Function  # from the host, or from this back end
    to_numpy: Callable[[Array], np.ndarray]
    read_only: Function  # a view that refuses writes or, where there is none, a copy
    random: Function  # of a seed: a generator with float64 `random` and `standard_normal`
    stop_gradient: Function


class Primitives(Protocol):
    """What sparse work needs beyond that."""

    def gather(self, values: Array, ids: Array) -> Array:
        """`values[ids]`."""

    def place(self, values: Array, ids: Array, size: Size, fill: Any) -> Array:
        """`size` rows of `fill`, a scalar or an array, with `values` at the distinct `ids`."""

    def reduce(
        self, kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Array | None
    ) -> Array:
        """The "sum", "prod", "max" or "min" of the rows of each segment.

        Sums and products build up in 64 bits. They are divided by the segment's divisor, or
        are 0 where that is 0, and only then rounded to `dtype`. Padding, among the segments or
        the picks, takes no part. A kernel may read `segments.unchecked` in place of `.ids`, if
        it skips bad ids and tells `segments.found` whether it met any.
        """

    def count(self, segments: Any) -> Array:
        """How many entries each segment has, as int64. It treats ids as `reduce` does."""

    def unique(self, keys: Array) -> tuple[Array, Array]:
        """Where each distinct key of a vector first appears, in order, and each key's number."""

    def bounds(self, ids: Array) -> tuple[Size, Size]:
        """The smallest and the largest id. With no ids, the largest is -1."""

    def is_sorted(self, ids: Array, strictly: bool = False) -> bool | None:
        """Whether a vector never falls, or always rises. None if that cannot be known yet."""

    def trilinear(
        self, rule: Function, factors: dict[int, Array], given: Any, result: Array = None
    ) -> Array:
        """`rule(wanted, factors, *given)`, or its `result` if known. No step of it is kept.

        Of a sum of products of three arrays, numbered 0, 1 and 2, `factors` holds two. The rule
        gives the sum's slope by the third, and so is its own gradient, to any order. Only a back
        end that `has_gradients` has this.
        """
