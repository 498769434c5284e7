"""What a function does with an argument's integers, found by calling it with other ones."""

import io
import itertools
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, Literal, NamedTuple

import numpy as np

from sparse_lab.trace.recorder import TracedRun, record
from sparse_lab.trace.source import RECORDER
from sparse_lab.trace.values import arrays_in
from sparse_lab.views.playground.fields import Arguments, Values
from sparse_lab.views.playground.text import leaves, refilled

Role = Literal[
    "size",  # a larger one makes an array or a loop longer, as the largest id does
    "index",  # a larger one is out of range, or a fraction is refused
    "key",  # all that counts is which of them are equal
    "value",
]
LARGEST_SIZE = 2000  # of an id or a size, which decide how much is allocated
MOST_CELLS = 1_000_000  # of a shape
LIMITS = f"ids and sizes go up to {LARGEST_SIZE:,} here, and shapes to {MOST_CELLS:,} cells."
_LARGER, _MOST_LINES = 256, 200_000


class Trials(NamedTuple):
    """Calls of one function, each with one field changed. They print nothing and never raise."""

    fn: Callable[..., Any]
    arguments: Arguments
    values: Values

    def run(self, name: str, numbers: np.ndarray) -> TracedRun:
        """Record a call with these numbers in one field."""
        changed = {**self.values, name: refilled(self.values[name], iter(leaves(numbers)))}
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), _patience():
            try:
                return record(self.fn, *self.arguments.call(changed))[0]
            except (ValueError, TypeError) as error:
                return TracedRun("", error=str(error))

    def role(self, name: str) -> Role:
        """Tell what the numbers in a field are for."""
        if (x := np.array(leaves(self.values[name]))).dtype.kind != "i":
            return "value"
        bump = _LARGER * (np.arange(x.size) == x.argmax())
        usual, larger = self.run(name, x), self.run(name, x + bump)
        if max(_extents(larger)) > max(_extents(usual)) + _LARGER / 2:
            return "size"
        if not usual.error and (larger.error or self.run(name, x + 0.5).error):
            return "index"
        results = (self.run(name, renamed).result for renamed in (x + _LARGER, -_LARGER - 2 * x))
        a, b = ([sorted(map(str, a.data.flat)) for a in arrays_in(r)] or repr(r) for r in results)
        return "key" if a == b else "value"


def too_large(trials: Trials) -> str:
    """Return the name of a field that is used as ids or sizes, and holds more than can be drawn."""
    small = {}
    for name, value in trials.values.items():
        start = trials.arguments.fields[name].start
        sizes, known = ([abs(x) for x in leaves(v) if type(x) is int] for v in (value, start))
        many = type(value) is tuple and math.prod(sizes) > max(MOST_CELLS, math.prod(known))
        if many or max(sizes, default=0) > max([LARGEST_SIZE, *(2 * size for size in known)]):
            clipped = (min(abs(x), 8) if type(x) is int else 0 for x in leaves(value))
            small[name] = refilled(value, clipped)
    for name, value in small.items():
        role = trials._replace(values={**trials.values, **small}).role(name)
        # A loop over `range(n)` may leave no trace of its length.
        if role == "size" or (role == "index" and type(value) is int and name != "seed"):
            return name
    return ""


@contextmanager
def _patience() -> Iterator[None]:
    """Stop a call that runs on and on, as `while n != 1` may with numbers that nobody gave it."""
    lines, before = itertools.count(), sys.gettrace()

    def count(frame: Any, *_: Any) -> Any:
        if next(lines) > _MOST_LINES:
            raise TimeoutError
        return count

    sys.settrace(lambda frame, *_: count if RECORDER in frame.f_code.co_freevars else None)
    try:
        yield
    finally:
        sys.settrace(before)


def _extents(run: TracedRun) -> Iterator[int]:
    """Yield the size of every array, and the length of every long loop."""
    yield sum(event.count for event in run.events)
    for value in [run.result, *(x for event in run.events for x in event.values.values())]:
        yield from (array.data.size for array in arrays_in(value))
        yield math.prod(getattr(value, "shape", ())) + getattr(value, "num_segments", 0)
    for inner in (inner for event in run.events for inner in event.runs.values()):
        yield from _extents(inner)
