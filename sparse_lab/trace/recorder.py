"""Runs a function, and records the values that each of its statements saw and made."""

import ast
import functools
import inspect
import math
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CellType, FunctionType, MethodType
from typing import Any

from sparse_lab.backends import xp
from sparse_lab.core.op import with_body
from sparse_lab.trace.callees import BOOKKEEPING, identify, in_library, is_op, works_in_place
from sparse_lab.trace.rewrite import rewrite
from sparse_lab.trace.snapshots import Snapshots
from sparse_lab.trace.source import RECORDER, Source, source_of
from sparse_lab.trace.values import Other, Value, can_change, is_unchanged

# Past these limits the function goes on unrecorded, at nearly its own speed.
MOST_ROUNDS = 32  # of one loop
MOST_EVENTS = 120  # in one call, before its loops go quiet
MOST_CALLS = 200
MOST_DEPTH = 6
MOST_WATCHED = 1000  # cells of a variable that a statement does not name, yet may change
MOST_WORK = 250_000_000  # see Snapshots.work
_ASSIGNS = ("method.assign", "method.scatter_update")  # of a tf.Variable
_PLACES = ast.Name | ast.Attribute | ast.Subscript | ast.Call  # whose objects others may reach


@dataclass(eq=False)
class Event:
    """One statement that ran. For an `if`, a `while` or a `for`, its first line."""

    node: ast.stmt
    round: int = 0  # of the innermost loop, from 1
    values: dict[ast.AST, Value] = field(default_factory=dict)  # of each expression
    changed: dict[ast.AST, Value] = field(default_factory=dict)  # in place, by the statement
    variables: dict[str, Value] = field(default_factory=dict)  # that it names, afterwards
    others: dict[str, Value] = field(default_factory=dict)  # the small ones that it does not
    disturbed: set[ast.AST] = field(default_factory=set)  # an operand changed while they ran
    callees: dict[ast.AST, str] = field(default_factory=dict)
    runs: dict[ast.AST, "TracedRun"] = field(default_factory=dict)
    kind: str = "ran"  # or "round": a loop began one; "left out": it ran on; "raised"
    count: int = 0  # of rounds that were left out

    def opened(self, node: Any) -> tuple["TracedRun", ...]:
        """Return the run of a call, if it can be looked into."""
        return (run,) if (run := self.runs.get(node)) and run.source else ()

    def operands(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the expressions that go directly into `node`, with tuples taken apart."""
        for child in ast.iter_child_nodes(node):
            whole = child in self.values and not isinstance(child, ast.Tuple)
            yield from [child] if whole or isinstance(child, ast.Constant) else self.operands(child)


@dataclass(eq=False)
class TracedRun:
    """One call of a function.

    The events of an op are those of its body. Its frame runs unrecorded, between `arguments` and
    `handed_in`, and between `handed_out` and `result`.
    """

    name: str
    source: Source | None = None
    library: bool = False
    callee: str = ""
    summary: str = ""  # the first paragraph of its docstring
    arguments: dict[str, Value] = field(default_factory=dict)  # those given, by parameter
    keywords: tuple[str, ...] = ()  # those of them that were given by name
    events: list[Event] = field(default_factory=list)
    result: Value | None = None
    error: str = ""
    changed: dict[str, Value] = field(default_factory=dict)  # the arguments that it changed
    handed_in: dict[str, Value] = field(default_factory=dict)
    handed_out: Value | None = None


Tap = Callable[[TracedRun, Event, ast.AST, Any], Any]


def record(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], tap: Tap | None = None
) -> tuple[TracedRun, Any, Exception | None]:
    """Call `fn`, and return what happened, what it returned and what it raised.

    A `tap` is given the value of each expression, and the program goes on with what it returns.

    Examples
    --------
    >>> import numpy as np, sparse_lab as sl
    >>> run, result, error = record(sl.gather, (np.array([5, 7]), [1, 1]), {})
    >>> run.name, list(run.arguments), result, error
    ('gather', ['values', 'ids'], array([7, 7]), None)
    """
    while isinstance(fn, functools.partial):
        args, kwargs = (*fn.args, *args), {**fn.keywords, **kwargs}
        fn = fn.func
    run, call = _Watcher(fn, tap).watch(fn, depth=0)
    try:
        return run, call(*args, **kwargs), None
    except Exception as error:
        return run, None, error


def _function(fn: Any) -> FunctionType | None:
    """Return the Python function whose body runs when `fn` is called."""
    inner = fn.__wrapped__ if is_op(fn) else fn.__func__ if isinstance(fn, MethodType) else fn
    return inner if isinstance(inner, FunctionType) else None


def _summary(fn: Any) -> str:
    """Return how a docstring starts, unless it was generated, as that of `jax.vmap(f)` is."""
    code = getattr(inspect.unwrap(fn), "__code__", None)
    written = in_library(fn) or (code and fn.__doc__ in code.co_consts)
    return " ".join(str(written and fn.__doc__ or "").strip().split("\n\n")[0].split())


class _Watcher:
    """What all the calls under one `record` share."""

    def __init__(self, root: Any, tap: Tap | None) -> None:
        self.tap = tap
        self.snapshots = Snapshots()
        self.calls = 0
        self._modules = {"__main__", getattr(_function(root), "__module__", "__main__")}

    def opens(self, fn: Any, depth: int) -> bool:
        """Tell whether to look inside a call: the library's and the learner's own, for a while."""
        body = _function(fn)
        spent = depth > MOST_DEPTH or self.calls > MOST_CALLS or self.snapshots.work > MOST_WORK
        if body is None or spent:
            return False
        if isinstance(fn, MethodType) and body.__module__.startswith("sparse_lab.core"):
            return False  # the methods of Segments and the like are moves in their own right
        if in_library(body):
            return identify(fn) != BOOKKEEPING
        return body.__module__ in self._modules

    def watch(self, fn: Any, depth: int) -> tuple[TracedRun, Callable[..., Any]]:
        """Return an empty run, and a stand-in for `fn` that fills it."""
        self.calls += 1
        body = _function(fn) if in_library(fn) or not identify(fn) else None  # not NumPy's insides
        name = getattr(fn, "__name__", type(fn).__name__).strip("<>")
        run = TracedRun(name, source_of(body) if body else None, in_library(fn), identify(fn))
        run.summary = _summary(fn) if body else ""
        recorder = _Recorder(self, run, run.source, depth) if run.source else None
        target = recorded = recorder.function_like(body) if recorder and body else fn

        def between_frame_and_body(*args: Any, **kwargs: Any) -> Any:
            run.handed_in = self._named(body, args, kwargs)
            result = recorded(*args, **kwargs)
            run.handed_out = self.snapshots.take(result)
            return result

        if recorder and isinstance(fn, MethodType):
            target = MethodType(recorded, fn.__self__)
        elif recorder and is_op(fn):
            target = with_body(fn, between_frame_and_body)

        def call(*args: Any, **kwargs: Any) -> Any:
            run.arguments, run.keywords = self._named(fn, args, kwargs), tuple(kwargs)
            try:
                result = target(*args, **kwargs)
            except Exception as error:
                run.error = f"{type(error).__name__}: {error}".removesuffix(": ")
                if recorder:
                    recorder.raised(error)
                raise
            run.result = self.snapshots.take(result)
            for name, after in ({} if run.library else self._named(fn, args, kwargs)).items():
                if not is_unchanged(run.arguments[name], after):
                    run.changed[name] = after
            return result

        return run, call

    def _named(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Value]:
        """Copy the arguments of a call, under the names of their parameters."""
        try:
            bound = inspect.signature(fn).bind(*args, **kwargs)
            own = [x.name for x in bound.signature.parameters.values() if x.kind != x.VAR_KEYWORD]
            given = {name: x for name, x in bound.arguments.items() if name in own}
        except (TypeError, ValueError):  # the call itself will say what is wrong
            given = {f"argument {n}": x for n, x in enumerate(args, 1)}
        return {name: self.snapshots.take(x) for name, x in (given | kwargs).items()}


def _is_small(x: Any) -> bool:
    shape: Any = (len(x),) if isinstance(x, list | dict | tuple) else getattr(x, "shape", None)
    if hasattr(shape, "as_list") and hasattr(x, "assign"):  # of TensorFlow's, only variables change
        shape = tuple(shape)
    known = isinstance(shape, tuple) and all(type(size) is int for size in shape)
    return isinstance(x, int | float) or (known and math.prod(shape or ()) <= MOST_WATCHED)


@dataclass
class _Loop:
    node: ast.stmt
    rounds: int = 0
    recorded: int | None = None  # how many rounds were, if this loop switched the recorder off


class _Recorder:
    """What rewritten code reports to. Its methods return what they are given."""

    locals = locals  # under a name that the function cannot shadow

    def __init__(self, watcher: _Watcher, run: TracedRun, source: Source, depth: int) -> None:
        self.on = True
        self._watcher, self._run, self._depth = watcher, run, depth
        self._take = watcher.snapshots.take
        self._code, self._nodes = rewrite(source)
        self._event = Event(source.tree)
        self._objects: dict[ast.AST, Any] = {}
        self._loops: list[_Loop] = []

    def function_like(self, fn: FunctionType) -> Any:
        """Return the rewritten function, with the globals, closure and defaults of `fn`."""
        cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
        cells[RECORDER] = CellType(self)
        closure = tuple(cells[name] for name in self._code.co_freevars)
        new = FunctionType(self._code, fn.__globals__, fn.__name__, fn.__defaults__, closure)
        new.__kwdefaults__ = fn.__kwdefaults__
        return new

    def begin(self, number: int) -> bool:
        self._event = Event(self._nodes[number], self._round())  # type: ignore[arg-type]
        self._objects = {}
        return True

    def see(self, number: int, x: Any) -> Any:
        node, event = self._nodes[number], self._event
        if isinstance(node, ast.Call) and not event.opened(node):  # or its own lines will tell
            self._note_writes(self._written_by(node, x))
        elif isinstance(node, ast.AugAssign):
            self._note_writes([x])
        if event.callees and self._changed(event.operands(node)):  # as a call may have
            event.disturbed.add(node)
        self._objects[node], event.values[node] = x, self._take(x)
        return self._watcher.tap(self._run, event, node, x) if self._watcher.tap else x

    def _note_writes(self, objects: Iterable[Any]) -> None:
        for x in () if self._run.library else objects:
            self._watcher.snapshots.note_write(x)

    def _changed(self, nodes: Iterable[ast.AST]) -> dict[ast.AST, Value]:
        """Return new copies of those objects that have changed since they were seen."""
        places = (x for x in nodes if isinstance(x, _PLACES) and x in self._objects)
        now = {} if self._run.library else {x: self._take(self._objects[x]) for x in places}
        return {x: new for x, new in now.items() if not is_unchanged(self._event.values[x], new)}

    def callee(self, number: int, fn: Any) -> Any:
        node: Any = self._nodes[number]
        on_backend = self._objects.get(getattr(node.func, "value", node)) is xp
        self._event.callees[node] = f"xp.{node.func.attr}" if on_backend else identify(fn)
        if self._watcher.opens(fn, self._depth + 1):
            self._event.runs[node], fn = self._watcher.watch(fn, self._depth + 1)
        return fn

    def ended(self, x: Any) -> Any:
        self.end({})
        return x

    def end(self, variables: Mapping[str, Any]) -> None:
        for node in (x for x in ast.walk(self._event.node) if isinstance(x, ast.Attribute)):
            if isinstance(node.ctx, ast.Store) and node.value in self._objects:
                stored = inspect.getattr_static(self._objects[node.value], node.attr, Ellipsis)
                self._event.values[node] = self._take(stored)  # a property is not run for this
                self._note_writes([stored] * isinstance(self._event.node, ast.AugAssign))
        self._note_writes(self._stored_into())
        self._event.changed, self._objects = self._changed(self._objects), {}
        self._add(self._event, self._event.node, variables)

    def _stored_into(self) -> Iterator[Any]:
        """Yield what the targets of a statement index. In ``x.flat[0] = 1``, that is x."""
        for node in ast.walk(self._event.node):
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                base: Any = node.value
                while isinstance(self._event.values.get(base), Other) and hasattr(base, "value"):
                    base = base.value
                yield from [self._objects[base]] if base in self._objects else []

    def _written_by(self, node: ast.Call, result: Any) -> Iterator[Any]:
        """Yield what a call that is not opened may have written to."""
        event, seen = self._event, self._objects
        callee = event.callees.get(node, "")
        for_effect = result is None and not callee.startswith("dict.")
        if not (for_effect or works_in_place(callee) or callee.startswith(_ASSIGNS)):
            later = node.args[1:] if callee.startswith(("ufunc.", "np.", "method.")) else []
            yield from (seen.get(x.value) for x in node.keywords if x.arg == "out")
            yield from (x for x in map(seen.get, later) if x is result)
        elif callee != "builtins.print":
            given = [seen[x] for x in event.operands(node) if can_change(event.values.get(x))]
            yield from given[:1] if callee else given  # a known function writes to its first

    def _add(self, event: Event, naming: ast.AST, variables: Mapping[str, Any]) -> None:
        nodes = ast.walk(naming) if variables else ()
        names = dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name))
        event.variables = {name: self._take(variables[name]) for name in names if name in variables}
        for name, x in variables.items() if not self._run.library else ():
            if name not in names and _is_small(x):
                event.others[name] = self._take(x)
        self._run.events.append(event)

    def _round(self) -> int:
        return self._loops[-1].rounds if self._loops else 0

    def enter(self, number: int) -> None:
        self._loops.append(_Loop(self._nodes[number]))  # type: ignore[arg-type]

    def again(self) -> bool:
        loop = self._loops[-1]
        loop.rounds += 1
        if self.on:
            heavy = self._watcher.snapshots.work > MOST_WORK and loop.rounds > 1
            if heavy or loop.rounds > MOST_ROUNDS or len(self._run.events) > MOST_EVENTS:
                self.on, loop.recorded = False, loop.rounds - 1
        return self.on

    def round(self, variables: Mapping[str, Any]) -> None:
        node = self._loops[-1].node
        if isinstance(node, ast.For):
            self._add(Event(node, self._round(), kind="round"), node.target, variables)

    def leave(self, variables: Mapping[str, Any]) -> None:
        loop = self._loops.pop()
        if loop.recorded is not None:
            self.on = True
            unseen = loop.rounds - loop.recorded
            event = Event(loop.node, loop.rounds, kind="left out", count=unseen)
            self._add(event, loop.node, variables)

    def raised(self, error: Exception) -> None:
        """Record the statement that raised, with what it had computed until then."""
        frames = (x for x in traceback.walk_tb(error.__traceback__) if x[0].f_code is self._code)
        frame, line = next(frames, (None, 0))
        if not (frame and self._run.source):
            return
        statements = [n for n in ast.walk(self._run.source.tree) if isinstance(n, ast.stmt)]
        around = [n for n in statements[1:] if n.lineno <= line <= (n.end_lineno or 0)]
        node = around[-1] if around else statements[-1]
        running = self._event.node is node and self._event not in self._run.events
        event = self._event if running else Event(node)
        event.kind = "raised"
        self._add(event, getattr(node, "test", getattr(node, "iter", node)), frame.f_locals)
