"""Calls a function on a framework's tape, and pins every float tensor that it computes."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_lab.backends import backend_of, get, using
from sparse_lab.backends.interface import Rows
from sparse_lab.core.checks import per_row
from sparse_lab.core.segments import Segments
from sparse_lab.core.tensor import SparseTensor, as_sparse, is_sparse, to, trusted
from sparse_lab.ops.indexing import gather
from sparse_lab.trace.gradient.tape import Pin, Tape
from sparse_lab.trace.recorder import Event, TracedRun, record
from sparse_lab.trace.terms import name_of


@dataclass(eq=False)
class Sighting:
    """A tensor under one name, at one place in the source. For a sparse one, its stored values."""

    name: str
    pin: Pin
    value: np.ndarray
    cells: np.ndarray | None = None  # the coordinates, if it is sparse
    event: Event | None = None
    node: Any = None


class Forward:
    """One call. `first` is its first argument, and `last` its result, if that is a tensor."""

    def __init__(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.tape = tape = _tape_for(fn, [*args, *kwargs.values()])
        self.sightings: dict[TracedRun, list[Sighting]] = defaultdict(list)
        self._xp, self._given = get(tape.framework.lower()), args[0]
        self._named: dict[TracedRun, dict[str, tuple[Pin, Any]]] = defaultdict(dict)
        self._events: dict[TracedRun, Event] = {}  # the latest of each run
        self._stored: set[Segments] = set()
        with tape.recording:
            self.first, x = self._sight("", self._watched(args[0], [*args[1:], *kwargs.values()]))
            x = to(x, self._xp.name) if is_sparse(x) else x  # as the framework's own kind
            self.run, self.output, self.error = record(fn, (x, *args[1:]), kwargs, self._tap)
            self.first.name = next(iter(self.run.arguments)) + self.first.name
            parts = self.output if isinstance(self.output, tuple) else (self.output,)
            parts = tuple(as_sparse(x) if is_sparse(x) else x for x in parts)
            floats = [part for part in parts if tape.is_float(_values_of(part))]
            self.last = self._sight("result", floats[0])[0] if floats else None

    def gradient(self, upstream: np.ndarray) -> Any:
        """Return that of the first argument, in its form and on its back end, or None."""
        found = self.last and self.tape.pull(self.last.pin, upstream, [self.first.pin])
        if not found:
            return None
        gradient: Any = found[self.first.pin]
        if self.first.cells is not None:
            gradient = to(as_sparse(self._given), "numpy").with_values(gradient)
        return to(gradient, backend_of(self._given).name)

    def _watched(self, given: Any, others: list[Any]) -> Any:
        """Move the first argument over as floats. Lists and integers take the usual float32."""
        x = to(given, self._xp.name)
        x = as_sparse(x) if is_sparse(x) else x
        dtype = self._xp.dtype(values := _values_of(x))
        if dtype.kind in "bcOSTU":
            raise TypeError(
                "The gradient is for the first argument, which must hold real numbers, but its "
                f"dtype is {dtype}. For another argument, write a function that takes it first."
            )
        if dtype.kind in "iu" or not hasattr(given, "dtype"):
            floats = map(self._xp.dtype, filter(self.tape.is_float, map(_values_of, others)))
            values = self._xp.astype(values, next(floats, np.dtype(np.float32)))
        values = self.tape.watch(values)
        return x.with_values(values) if is_sparse(x) else values

    def _sight(self, name: str, x: Any, *place: Any) -> tuple[Sighting, Any]:
        """Pin a dense or a sparse tensor. Return it too, as the program must go on with it."""
        pin, values = self.tape.pin(_values_of(x))
        copy = np.array(self._xp.to_numpy(values))
        if _values_of(x) is x:
            return Sighting(name, pin, copy, None, *place), values
        x = trusted(x.pattern, values) if type(x) is SparseTensor else x.with_values(values)
        return Sighting(f"{name}.values", pin, copy, to(x.indices, "numpy"), *place), x

    def _tap(self, run: TracedRun, event: Event, node: Any, x: Any, part: str = "") -> Any:
        named, earlier = self._named[run], self._events.get(run, event)
        self._events[run] = event
        # Did the statement before change any in place, perhaps through a view?
        for name, (pin, tensor) in named.items() if earlier is not event else ():
            if (now := self.tape.pin(tensor)[0]) != pin:
                self.sightings[run].append(self._sight(name, tensor, earlier, earlier.node)[0])
                named[name] = now, tensor
        several = type(x) is tuple or type(x).__module__ == "torch.return_types"
        if several and isinstance(node, ast.Call | ast.Name) and not part:
            return type(x)([self._tap(run, event, node, y, f"[{n}]") for n, y in enumerate(x)])
        if type(x) is Rows and (self.tape.is_float(x.table) or self.tape.is_float(x.weights)):
            x = self._store(x)
            return x._replace(table=self._tap(run, event, node, x.table, part))
        if self.tape.is_float(_values_of(x)):
            seen, x = self._sight(label(event, node) + part, x, event, node)
            self.sightings[run].append(seen)
            if isinstance(node, ast.Name):
                named[seen.name] = seen.pin, _values_of(x)
        return x

    def _store(self, x: Rows) -> Rows:
        """Store rows that a kernel would only read on the fly, so that they can have a gradient."""
        rows, picks, xp = x.table, x.picks, self._xp
        if picks not in self._stored:
            rows, valid = gather(to(rows, xp.name), picks), to(picks.valid, "numpy")
            own = np.where(valid, np.arange(valid.size), -1)
            picks = Segments(to(own, xp.name), own.size, drop_invalid=picks.padded)
            self._stored.add(picks)
        if x.weights is not None:
            weights = to(x.weights, xp.name)
            with using(xp):
                dtype = xp.dtype(rows if self.tape.is_float(rows) else weights)
                rows = xp.astype(rows, dtype) * per_row(xp.astype(weights, dtype), rows)
        return Rows(rows, picks)


def label(event: Event, node: Any) -> str:
    """Return the name that the value of `node` gets, or else the text of `node`."""
    statement: Any = event.node
    if statement is node:
        node = node.target
    elif getattr(statement, "value", None) is node and not isinstance(node, ast.Name):
        if isinstance(statement, ast.Return):
            return "result"
        if isinstance(target := getattr(statement, "targets", [None])[0], ast.Name):
            return target.id
        method: Any = getattr(node, "func", None)
        if getattr(method, "attr", "").endswith("_"):  # PyTorch's way to say "in place"
            node = method.value
    return name_of(node)


def _values_of(x: Any) -> Any:
    # The tracer also sees a SparseTensor that is still being built, and has no values yet.
    return getattr(x, "values", x) if type(x).__name__ == "SparseTensor" else x


def _tape_for(fn: Callable[..., Any], arguments: list[Any]) -> Tape:
    """Choose the framework of the arguments. For host data: PyTorch if `fn` names it."""
    names = inspect.getclosurevars(fn) if inspect.isfunction(fn) else ({}, {})
    used = [fn, *names[0].values(), *names[1].values()]
    packages = {getattr(inspect.getmodule(x), "__name__", "").partition(".")[0] for x in used}
    home = backend_of(*arguments).name
    if home == "pytorch" or (home != "tensorflow" and "torch" in packages):
        from sparse_lab.trace.gradient.pytorch import PyTorchTape

        return PyTorchTape()
    from sparse_lab.trace.gradient.tensorflow import TensorFlowTape

    return TensorFlowTape()
