"""A function's arguments as fields of text, and the way back from the text to a call."""

import inspect
import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_lab.backends import backend_of
from sparse_lab.core.segments import Segments
from sparse_lab.core.tensor import SparseTensor, as_sparse, is_sparse, to
from sparse_lab.views.playground.text import MOST_VALUES, leaves, read, refilled, write

MOST_BUTTONS, WIDEST_GRID = 100, 14  # cells
MOST_PARTS = 4  # of a list of arrays
_SCALARS = (bool, int, float, complex, str, type(None), np.number, np.bool_)

Values = Mapping[str, Any]  # by the name of the field
Builder = Callable[[Values], Any]


@dataclass(frozen=True, eq=False)
class Field:
    """One thing that can be edited. What is typed takes the type of `start` if it can."""

    name: str
    start: Any  # a scalar, nested lists, a tuple or a NumPy array

    @property
    def is_array(self) -> bool:
        """Whether it holds many values, as opposed to one setting."""
        return isinstance(self.start, np.ndarray | list)

    def parse(self, text: str) -> Any:
        """Return what `text` stands for. The error for bad text names this field."""
        try:
            return self._convert(text)
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"{self.name}: {error}") from None

    def _convert(self, text: str) -> Any:
        old = leaves(self.start)
        words = _dtype(self.start).kind in "UST" or any(isinstance(x, str | bytes) for x in old)
        value = read(text, words or self.start is None and text.strip().startswith(("'", '"')))
        if self.is_array or isinstance(self.start, tuple):
            value = value if isinstance(value, list) else [value]
        elif value == []:
            return None
        if self.start is not None and not words:
            value = _as_kind(value, _dtype(self.start).kind)
        if isinstance(self.start, np.ndarray):
            return _array(value, self.start)
        if self.is_array or not isinstance(value, list):
            return value
        if isinstance(self.start, tuple) or self.name in ("axis", "axes", "shape"):
            return tuple(value)
        if self.start is None:
            return _array(value, np.array([], int))
        raise ValueError(f"this takes one value, but here are {len(leaves(value))}.")


def _dtype(value: Any) -> np.dtype:
    return value.dtype if isinstance(value, np.ndarray) else np.array(leaves(value)).dtype


def _as_kind(value: Any, kind: str) -> Any:
    """Make 2 a float among floats, 2.0 an integer among integers, and 1 true among bools."""
    items = leaves(value)
    if not all(isinstance(item, int | float) for item in items):
        return value
    whole = all(math.isfinite(item) and item == int(item) and abs(item) < 2**64 for item in items)
    convert: Any = int if whole and kind in "iub" else float
    convert = bool if kind == "b" and set(items) <= {0, 1} else convert
    return refilled(value, map(convert, items))


def _array(value: list[Any], like: np.ndarray) -> np.ndarray:
    if None in leaves(value):
        raise ValueError("an array cannot hold None. For a number that is not known, write nan.")
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError("the rows must all have the same length.") from None
    if not array.size:
        return np.empty((0, *like.shape[1:]), like.dtype) if array.ndim == 1 else array
    if array.dtype == object:
        raise ValueError("a number is too large for 64 bits.")
    if array.dtype.kind in "iu" and like.dtype.kind in "iu":
        return np.array(value, like.dtype)  # raises where astype would wrap around
    if like.dtype.kind == "T":
        return array.astype(like.dtype)
    with np.errstate(over="ignore"):
        return array.astype(like.dtype) if array.dtype.kind == like.dtype.kind != "U" else array


@dataclass(frozen=True)
class Grid:
    """A sparse argument, whose fields are ``name.indices`` and ``name.values``."""

    name: str
    shape: tuple[int, ...]

    @property
    def fields(self) -> tuple[str, str]:
        """The names of its two fields."""
        return f"{self.name}.indices", f"{self.name}.values"

    @property
    def clickable(self) -> bool:
        """Whether there is room for a button for each cell."""
        cells = math.prod(self.shape)
        return bool(self.shape) and 0 < cells <= MOST_BUTTONS and self.shape[-1] <= WIDEST_GRID

    def tensor(self, values: Values) -> SparseTensor:
        """Put the two fields together."""
        indices, stored = (values[name] for name in self.fields)
        if indices.ndim == 1 and len(self.shape) in (1, len(indices)):  # "0 3 4", or one entry
            indices = indices.reshape(-1, len(self.shape))
        return SparseTensor(indices, stored, self.shape)


class Arguments:
    """The fields of one call. Options that were left at their defaults get fields too.

    Examples
    --------
    >>> arguments = Arguments(sl.segment_sum, ([1, 2], [0, 0]), {})
    >>> list(arguments.fields)
    ['values', 'ids', 'num_segments', 'axis', 'empty', 'drop_invalid']
    >>> arguments.call({**arguments.start, "ids": [1, 0], "empty": 7})
    (([1, 2], [1, 0]), {'empty': 7})
    """

    def __init__(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.fields: dict[str, Field] = {}
        self.grids: dict[str, Grid] = {}
        self.fixed: list[str] = []  # too large to edit, or not data
        parameters: list[inspect.Parameter] = []
        with suppress(ValueError):  # some built-in functions do not tell
            parameters += inspect.signature(fn).parameters.values()
        named = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names = [*named, *(f"argument {n + 1}" for n in range(len(named), len(args)))]
        self._args = [self._split(name, x) for name, x in zip(names, args, strict=False)]
        self._kwargs = {name: self._split(name, x) for name, x in kwargs.items()}
        given = {*names[: len(args)], *kwargs}
        self._defaults = {
            p.name: p.default
            for p in parameters
            if p.name not in given and p.kind != p.POSITIONAL_ONLY
            if isinstance(p.default, _SCALARS) and p.name not in ("dtype", "backend")
        }
        self.fields |= {name: Field(name, x) for name, x in self._defaults.items()}

    @property
    def start(self) -> dict[str, Any]:
        """The value that each field began with."""
        return {name: field.start for name, field in self.fields.items()}

    def call(self, values: Values) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return new arguments, each of the type and on the back end that it came in."""
        kwargs = {name: build(values) for name, build in self._kwargs.items()}
        for name, default in self._defaults.items():
            if write(values[name]) != write(default):
                kwargs[name] = values[name]
        return tuple(build(values) for build in self._args), kwargs

    def _split(self, name: str, x: Any) -> Builder:
        """Add the fields of one argument, and return what builds it from them."""
        if is_sparse(x) and as_sparse(x).indices.shape[0] * max(1, len(x.shape)) <= MOST_VALUES:
            return self._sparse(name, x)
        if isinstance(x, Segments) and len(x) <= MOST_VALUES:
            self.fields[name] = Field(name, np.array(to(x, "numpy")))
            n, padded = int(x.num_segments), x.padded
            return lambda values: Segments(to(values[name], x.backend), n, drop_invalid=padded)
        if isinstance(x, _SCALARS) or isinstance(x, list | tuple | range) and _is_plain(x):
            self.fields[name] = Field(name, list(x) if isinstance(x, range) else deepcopy(x))
            return lambda values: deepcopy(values[name])  # the function may change it
        if isinstance(x, list | tuple) and len(x) <= MOST_PARTS and not hasattr(x, "_fields"):
            parts = [self._split(f"{name}[{at}]", part) for at, part in enumerate(x)]
            return lambda values: type(x)(build(values) for build in parts)
        if _is_small_array(x) and _is_plain((array := to(x, "numpy")).tolist()):
            home = backend_of(x).name
            self.fields[name] = Field(name, array.copy() if array.ndim else array[()])
            if type(x).__name__ == "Series":
                labels = {len(x): x.index}  # kept for as long as they fit
                return lambda values: type(x)(values[name].copy(), labels.get(len(values[name])))
            return lambda values: to(np.array(values[name]), home)
        self.fixed.append(name)
        return lambda _: x

    def _sparse(self, name: str, x: Any) -> Builder:
        tensor, home = to(as_sparse(x), "numpy"), backend_of(x).name
        grid = self.grids[name] = Grid(name, tensor.shape)
        for part, start in zip(grid.fields, (tensor.indices, tensor.values), strict=True):
            self.fields[part] = Field(part, start)
        if hasattr(x, "tocoo"):
            return lambda values: type(x)(grid.tensor(values).to_scipy())
        return lambda values: to(grid.tensor(values), home)


def _is_small_array(x: Any) -> bool:
    """Subclasses of NumPy's array are left alone: a copy would lose their mask or their rules."""
    kind = type(x).__name__
    on_device = hasattr(x, "dtype") and backend_of(x).name != "numpy"
    dense = kind in ("ndarray", "Series") or on_device and kind != "IndexedSlices"
    return dense and not is_sparse(x) and math.prod(x.shape) <= MOST_VALUES


def _is_plain(x: Any) -> bool:
    """Tell whether `x` is a few numbers or strings, however they are nested."""
    waiting = [x]
    for item in waiting:  # grows as it goes
        if isinstance(item, list | tuple | range):
            waiting += itertools.islice(item, MOST_VALUES + 1)
        elif not isinstance(item, (*_SCALARS, bytes)):
            return False
        if len(waiting) > 2 * MOST_VALUES:
            return False
    return len(leaves(list(x) if isinstance(x, range) else x)) <= MOST_VALUES
