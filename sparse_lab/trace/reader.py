"""Turns the recorded statements of a run into the steps that are worth a picture."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from sparse_lab.trace import moves
from sparse_lab.trace.callees import HELPER
from sparse_lab.trace.links import lineage
from sparse_lab.trace.recorder import TracedRun
from sparse_lab.trace.statements import Statements
from sparse_lab.trace.steps import Named, Routes, TracedStep
from sparse_lab.trace.terms import is_data, makes_new_values
from sparse_lab.trace.values import Value, arrays_in, converted, is_one, is_unchanged, rounds_to

MOST_STEPS = 150

_STEPS: WeakKeyDictionary[TracedRun, list[TracedStep]] = WeakKeyDictionary()


def worker_of(run: TracedRun) -> TracedRun:
    """Follow bodies that only call the function that does the work. The steps point into that.

    One of the library's may first choose which function that is.
    """
    *tests, last = [event.node for event in run.events] or [ast.Pass()]
    if not (run.source and isinstance(last, ast.Return) and last.value):
        return run
    inner = run.events[-1].runs.get(last.value)
    if not (inner and inner.source) or moves.is_known(inner.callee):
        return run
    chooses = inner.callee == HELPER and run.library and all(isinstance(x, ast.If) for x in tests)
    work = ast.Call | ast.BinOp | ast.Subscript | ast.Compare
    only_calls = sum(isinstance(node, work) for node in ast.walk(last)) == 1
    shared = () if run.library else run.arguments.keys() & inner.arguments
    alike = all(is_unchanged(run.arguments[n], inner.arguments[n]) for n in shared)  # by name
    hands_over = (chooses or len(run.source.body) == 1) and only_calls and alike
    return worker_of(inner) if hands_over else run


def steps_of(run: TracedRun) -> list[TracedStep]:
    """Return the steps of a run, from its arguments to its result or its error.

    Examples
    --------
    >>> import sparse_lab as sl
    >>> from sparse_lab.trace.recorder import record
    >>> run, _, _ = record(sl.segment_sum, ([1, 2, 3], [0, 1, 0]), {})
    >>> [step.kind for step in steps_of(run)]
    ['start', 'reduce', 'return']
    """
    if run in _STEPS:
        return _STEPS[run]
    start = TracedStep("start", tuple(x for x in _named(run.arguments) if is_data(x.value)))
    for old, new in renamed(run).items():
        converted(run.arguments[old], run.handed_in[new])
    steps = Statements(worker_of(run), start, is_finished(run), steps_of).read()
    if run.handed_out and run.result:
        converted(run.handed_out, run.result)
    # The arrays that an op's frame made for its body get a step.
    checks = (TracedStep("check", outputs=(x,)) for x in _named(run.handed_in))
    if made := tuple(x.output for x in checks if makes_new_values(x, start.inputs)):
        steps.insert(1, TracedStep("check", start.inputs, made))
    last = steps[-1]
    returns = last.kind == "return" or isinstance(last.statement, ast.Return)
    # What a `return` line changes on the side is told after its result.
    returns &= run.library or last.kind == "return" or any(x.name == "result" for x in last.outputs)
    if run.error and last.kind != "error":
        steps.append(TracedStep("error", start.inputs, remark=run.error))
    elif run.result and (run.library or not returns):
        # An op ends on the caller's arguments beside the result that the caller gets.
        whole = [] if _shows_result(steps, run) else _as_one_step(run, softmax=not run.source)
        end = TracedStep("return", start.inputs, (Named("result", run.result),), known=last.known)
        if last.kind == "return" and steps.pop().outputs and not is_finished(run):
            end = replace(end, outputs=last.outputs, routes=() if whole else last.routes)
        steps += [*whole, replace(end, statement=last.statement if returns else None)]
    steps[:-1] = [x for x in steps[:-1] if x.kind != "return"]  # a `finally` ran after those
    if len(steps) > MOST_STEPS:
        gap = TracedStep("left out", how="steps", count=len(steps) - MOST_STEPS + 1)
        steps[MOST_STEPS - 4 : -3] = [gap]
    return _STEPS.setdefault(run, steps)


def _named(values: dict[str, Value]) -> list[Named]:
    return [Named(name, value) for name, value in values.items()]


def renamed(run: TracedRun) -> dict[str, str]:
    """Pair the arguments of an op with the parameters of its body: by name, or else in order."""
    given = [name for name, x in run.arguments.items() if arrays_in(x)]
    taken = [name for name, x in run.handed_in.items() if arrays_in(x)]
    gone, new = ([name for name in a if name not in b] for a, b in ((given, taken), (taken, given)))
    return {name: name for name in given if name in taken} | dict(zip(gone, new, strict=False))


def _shows_result(steps: Sequence[TracedStep], run: TracedRun) -> bool:
    """Tell whether the arrows of some step lead to the very result that the caller gets."""
    moving = (x for x in steps if x.kind in ("reduce", "write", "gather", "select", "linked"))
    return any(is_one(step.output.value, run.result) for step in moving)


def _as_one_step(run: TracedRun, softmax: bool = False) -> list[TracedStep]:
    """Explain a whole call by the rule for its function, if there is one."""
    if not run.result or run.changed or run.callee.startswith(("method.", "jax.at.", "Segments.")):
        return []
    given = {name: Named(name, value) for name, value in run.arguments.items()}
    keywords = {name: given.pop(name) for name in run.keywords if name in given}
    call = moves.SeenCall(run.callee, [*given.values()], keywords, Named("result", run.result))
    return [step for step in moves.understand(call) if softmax or step.kind != "normalise"]


def origins_of(run: TracedRun) -> Sequence[Routes]:
    """Return routes from the arguments of a run to its result, or none if they are not known."""
    steps, whole = steps_of(run), _as_one_step(run)
    if len(whole) == 1:
        return whole[0].routes
    return lineage(steps, steps[0].inputs, steps[-1].targets, run.library) or ()


def is_finished(run: TracedRun) -> bool:
    """Tell whether an op's frame made something else of what its body returned."""
    made, given = arrays_in(run.handed_out), arrays_in(run.result)
    return bool(made) and (len(made) != len(given) or not all(map(rounds_to, made, given)))
