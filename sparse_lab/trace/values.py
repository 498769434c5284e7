"""The forms that a running program's values are kept in, and when two of them are the same."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

HOMES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "tensorflow": "tf"}


@dataclass(frozen=True, eq=False)
class ScalarValue:
    """A number, a string, None or a slice."""

    value: Any
    memory: tuple[int, ...] = ()  # its address, if it is an array with no axes, and may be a view

    @property
    def data(self) -> np.ndarray:
        """The value, as an array with no axes."""
        return np.asarray(self.value)


@dataclass(eq=False)
class Array:
    """An array of any back end, or something that reads like one.

    `kind` is "array" where arithmetic goes cell by cell and indexing by position, "list" for
    lists, tuples and ranges, "dict", and "other" for the rest, such as a pandas Series.
    """

    data: np.ndarray
    kind: str = "array"
    labels: tuple[Any, ...] | None = None  # a dict's keys, or a Series' index
    home: str = "numpy"  # whose rules of indexing hold
    memory: tuple[int, ...] = ()  # its address and its strides in bytes, if it can have views
    source: list[Any] = field(default_factory=list)  # that of the array it is a conversion of
    axes_of: tuple["Array", tuple[int, ...]] | None = None  # the coordinates that these ids number

    @property
    def identity(self) -> int:
        """A number that it shares with its copies and conversions, and with nothing else."""
        return id(_first(self.source))


@dataclass(eq=False)
class Ids(Array):
    """A `Segments`, as its ids. Those that are out of range are padding."""

    num_segments: int = 0

    @property
    def valid(self) -> np.ndarray:
        """Which entries are not padding."""
        return (self.data >= 0) & (self.data < self.num_segments)


@dataclass(eq=False)
class Coordinates(Array):
    """A sparse tensor's `Pattern`, as its indices."""

    shape: tuple[int, ...] = ()


@dataclass(eq=False)
class LookedUp(Array):
    """The rows that `Segments.look_up` stands for. The library never stores them."""

    fetched: np.ndarray | bool = True  # which of them are not padding


@dataclass(frozen=True, eq=False)
class Sparse:
    """A sparse tensor. CSR has `offsets` along `axis` 0, and CSC along 1."""

    indices: Array
    values: Array
    shape: tuple[int, ...]
    offsets: Array | None = None
    axis: int = 0
    attribute: str = "values"  # by which its own library reaches `values`


@dataclass(frozen=True, eq=False)
class Group:
    """Several values, each with the suffix that reaches it: ``[0]`` or ``.rows``."""

    parts: dict[str, "Value"]
    keyed: bool = False  # a dict or a DataFrame, as opposed to a sequence


@dataclass(frozen=True, eq=False)
class Other:
    """Anything that cannot be drawn, in a few words."""

    text: str
    is_data: bool = False  # as opposed to a module, a function or a dtype


Value: TypeAlias = ScalarValue | Array | Sparse | Group | Other


def arrays_in(value: Value | None) -> list[Array]:
    """Return every array that `value` holds."""
    if isinstance(value, Sparse):
        return [value.indices, value.values]
    if isinstance(value, Group):
        return [array for part in value.parts.values() for array in arrays_in(part)]
    return [value] if isinstance(value, Array) else []


def can_change(value: Value | None) -> bool:
    """Tell whether a call could write to a value, as it cannot to a plain number."""
    return bool(arrays_in(value) or getattr(value, "memory", ()))


def addresses(value: Array | ScalarValue) -> np.ndarray:
    """Return where in memory each cell was, in the order of the flattened data."""
    start, *strides = value.memory
    return np.ravel(np.tensordot(np.array(strides, int), np.indices(value.data.shape), 1) + start)


def equal(a: np.ndarray, b: np.ndarray) -> bool:
    """Tell whether two arrays hold the same values. Here NaN equals itself."""
    if a.shape != b.shape:
        return False
    return a is b or bool((found := a == b).all() or (found | (a != a) & (b != b)).all())


def same(a: Value | None, b: Value | None) -> bool:
    """Tell whether two values would look the same in a picture."""
    if a is b:
        return True
    if isinstance(a, Array) and isinstance(b, Array):
        numeric = a.data.dtype.kind in "iufc" and b.data.dtype.kind in "iufc"
        comparable = numeric or a.data.dtype.kind == b.data.dtype.kind
        return comparable and equal(a.data, b.data)
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        return a.shape == b.shape and same(a.indices, b.indices) and same(a.values, b.values)
    if isinstance(a, ScalarValue) and isinstance(b, ScalarValue):
        both_nan = a.value != a.value and b.value != b.value
        return type(a.value) is type(b.value) and bool(both_nan or a.value == b.value)
    return False


def rounds_to(before: Value | None, after: Value | None) -> bool:
    """Tell whether two values differ at most in digits that no picture shows."""
    if not (isinstance(before, Array | ScalarValue) and isinstance(after, Array | ScalarValue)):
        return same(before, after)
    a, b = before.data, after.data
    numbers = a.dtype.kind in "iuf" and b.dtype.kind in "iuf" and a.shape == b.shape
    if (alike := same(before, after)) or not numbers:
        return alike
    with np.errstate(all="ignore"):  # whole numbers are shown with all their digits
        return np.allclose(a, b, 1e-6, 0, equal_nan=True) and not (abs(a * 1.0 - b) >= 1).any()


def converted(given: Value, made: Value) -> bool:
    """Note that `made` is `given` in another form, unless the conversion changed its numbers."""
    dicts = sum(getattr(x, "kind", "") == "dict" for x in (given, made))  # list(d) holds the keys
    if alike := dicts != 1 and rounds_to(given, made):
        for old, new in zip(arrays_in(given), arrays_in(made), strict=True):
            if old.identity != new.identity:
                _first(new.source).append(old.source)
            new.axes_of = old.axes_of or new.axes_of
    return alike


def _first(source: list[Any]) -> list[Any]:
    while source:
        source = source[0]
    return source


def is_one(a: object, b: object) -> bool:
    """Tell whether two arrays are one and the same, or one is a copy or conversion of the other."""
    return isinstance(a, Array) and isinstance(b, Array) and a.identity == b.identity


def is_unchanged(before: Value | None, after: Value | None) -> bool:
    """Tell whether two copies of one object, taken at different times, agree."""
    if isinstance(before, Group) and isinstance(after, Group):
        pairs = zip(before.parts.values(), after.parts.values(), strict=False)
        return list(before.parts) == list(after.parts) and all(is_unchanged(*x) for x in pairs)
    if isinstance(before, Other) and isinstance(after, Other):
        return before.text == after.text
    return before is after or (isinstance(before, ScalarValue) and same(before, after))


def suffix(key: Any) -> str:
    """Return what follows a container's name to name one of its items."""
    return f"[{key.item() if isinstance(key, np.generic) else key!r}]"
