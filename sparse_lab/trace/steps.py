"""A step: what one line, or one part of a line, did with which values."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from sparse_lab.trace.recorder import TracedRun
from sparse_lab.trace.values import Array, Coordinates, Group, Ids, ScalarValue, Sparse, Value

Kind = Literal[
    "start",  # the arguments
    "return",
    "error",
    "left out",  # a loop ran on, unrecorded
    "values",  # not understood: inputs and outputs, and no claim about what went where
    "call",  # of a function that can be opened
    "check",  # an op's frame, or its bookkeeping, gave values another form
    "map",  # cell by cell, by `formula`
    "read",  # a scalar or a row, made of `picks`
    "test",  # the condition of an `if` or a `while`
    "update",  # one cell or one row is written
    "gather",  # by ids
    "select",  # by a mask, a slice or a list of positions: the entries stay what they were
    "reduce",
    "write",  # by ids, and the last write wins
    "normalise",  # within segments: a softmax or a scan
    "sort",
    "nonzero",
    "cumsum",
    "ravel",
    "unravel",
    "reshape",
    "concatenate",
    "copy",  # the same cells under another name: a copy, a conversion, a view or a container
    "linked",  # any other step whose routes are known
]


@dataclass(frozen=True, eq=False)
class Named:
    """A value under its variable's name or, for part of a line, under that part's text."""

    name: str
    value: Value
    items: tuple["Named", ...] = ()  # of a tuple or a list that is written out

    def __post_init__(self) -> None:
        # A Segments or a Pattern goes by the name of the array that is drawn for it.
        if isinstance(self.value, Ids) and not self.name.endswith("ids"):
            object.__setattr__(self, "name", f"{self.name}.ids")
        elif isinstance(self.value, Coordinates):
            object.__setattr__(self, "name", re.sub(r"\.pattern$", ".indices", self.name))

    @property
    def array(self) -> Array:
        """The value, which must be an array."""
        assert isinstance(self.value, Array)
        return self.value

    @property
    def data(self) -> np.ndarray:
        """The numbers of an array or a scalar."""
        assert isinstance(self.value, Array | ScalarValue)
        return self.value.data

    @property
    def is_literal(self) -> bool:
        """Whether it is a constant that is written out, which no arrow starts at."""
        return not re.search(r"[^\W\d]", self.name)

    def parts(self) -> list["Named"]:
        """Return the arrays and scalars in it. Of a sparse tensor, that is its stored values."""
        if self.items and not isinstance(self.value, Array):
            return [part for item in self.items for part in item.parts()]
        if isinstance(self.value, Group):
            inner = (Named(self.name + at, part) for at, part in self.value.parts.items())
            return [part for named in inner for part in named.parts()]
        if isinstance(self.value, Sparse):
            return [Named(f"{enclosed(self.name)}.{self.value.attribute}", self.value.values)]
        plain = isinstance(self.value, ScalarValue) and np.isscalar(self.value.value)
        return [self] if plain or isinstance(self.value, Array) else []


@dataclass(frozen=True, eq=False)
class Pick:
    """Some cells of an array, as positions in its flattened data."""

    source: Named
    cells: Sequence[int]


@dataclass(frozen=True, eq=False)
class Formula:
    """An operator applied cell by cell, and its value. With no `parts`, just a value."""

    result: Named
    operator: str = ""
    parts: tuple["Formula", ...] = ()
    pick: Pick | None = None  # where a value was read from

    def leaves(self) -> Iterator["Formula"]:
        """Yield the values that go in, from left to right."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()


@dataclass(frozen=True, eq=False)
class Routes:
    """Unit ``origins[k]`` of the source goes to unit ``targets[k]`` of the step's output.

    A unit is `width` cells in a row of the flattened data: one number, or one whole row.
    """

    source: Named
    origins: np.ndarray
    targets: np.ndarray
    width: int = 1
    amounts: np.ndarray | None = None  # what each route carries, if not the source's own cell
    slots: np.ndarray | None = None  # which entry of the step's ids steered each route
    part: int = 0  # of the outputs, as `TracedStep.targets` lists them
    _arrivals: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def source_width(self) -> int:
        """The cells in a unit of the source."""
        return self.width if self.amounts is None else 1

    def into(self, target: int) -> np.ndarray:
        """Return the numbers of the routes that end at one unit, in order."""
        if target not in self._arrivals and len(self._arrivals) < 64:  # a picture needs few
            self._arrivals[target] = np.flatnonzero(self.targets == target)
        if target in self._arrivals:
            return self._arrivals[target]
        order, ends = self._sorted
        return order[slice(*np.searchsorted(ends, [target, target + 1]))]

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.targets, kind="stable")
        return order, self.targets[order]

    def carried(self, routes: np.ndarray | slice) -> np.ndarray:
        """Return the values on some routes, with a row for each route."""
        if self.amounts is not None:
            return self.amounts[routes]
        return self.source.data.reshape(-1, self.width)[self.origins[routes]]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many routes end at each unit, up to the last one that is reached."""
        return np.bincount(self.targets)


@dataclass(frozen=True, eq=False)
class TracedStep:
    """One thing that happened. Which of the later fields are set depends on `kind`."""

    kind: Kind
    inputs: tuple[Named, ...] = ()
    outputs: tuple[Named, ...] = ()
    how: str = ""  # the reduction, the operator, or the name of the function
    ids: tuple[Named, ...] = ()  # what steered the move
    routes: tuple[Routes, ...] = ()
    kept: tuple[Routes, ...] = ()  # the cells that a swap leaves alone, which get no arrows
    formula: Formula | None = None
    before: Array | None = None  # the output, before it was changed in place
    fresh: bool = False  # what `before` holds takes no part in the cells that are reached
    looks_up: bool = False  # the first ids name rows of a table, and the second their segments
    gaps: np.ndarray | None = None  # how many implicit zeros take part in each segment
    reach: int | None = None  # entry k of a scan takes in those before k + reach
    via: tuple[Pick, ...] = ()  # cells that served as indices
    written: Sequence[int] = ()  # cells of the output
    runs: tuple[TracedRun, ...] = ()  # the calls that can be opened
    callee: str = ""  # of a call whose routes are not known, as `identify` gives it
    remark: str = ""
    about: int | None = None  # the unit of the output that the remark is on, if just one
    count: int = 0  # of rounds that were left out
    statement: ast.stmt | None = None
    part: ast.expr | None = None  # of the statement, if the step is about less than all of it
    round: int = 0
    known: dict[int, tuple[Named, ...]] = field(default_factory=dict)  # earlier lines' results

    @property
    def output(self) -> Named:
        """The first output. A move has just one."""
        return self.outputs[0]

    @cached_property
    def targets(self) -> list[Named]:
        """The arrays and scalars in the outputs."""
        return [part for output in self.outputs for part in output.parts()]

    @property
    def picks(self) -> tuple[Pick, ...]:
        """The cells of arrays whose values went into the formula."""
        leaves = self.formula.leaves() if self.formula else ()
        return tuple(leaf.pick for leaf in leaves if leaf.pick)


def enclosed(name: str) -> str:
    """Put a name in brackets, unless an index or an attribute after it applies to all of it."""
    bare, found = name, 1
    while found:
        bare, found = re.subn(r"\([^][()]*\)|\[[^][()]*\]", "′", bare)
    return name if re.fullmatch(r"\w[\w.′]*|′\.[\w.′]+", bare) else f"({name})"


def row_width(array: Array, leading: int = 1) -> int:
    """Return how many cells each entry of the `leading` axes holds."""
    return math.prod(array.data.shape[leading:])
