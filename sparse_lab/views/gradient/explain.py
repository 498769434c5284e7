"""`explain_gradient`: the picture of `explain`, backwards, with a framework's own gradients."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from sparse_lab.core.tensor import as_sparse, is_sparse, to
from sparse_lab.trace.gradient.backward import MOST_STEPS, Backward, Operation
from sparse_lab.trace.gradient.forward import Forward, Sighting
from sparse_lab.trace.reader import worker_of
from sparse_lab.trace.steps import Named, TracedStep
from sparse_lab.trace.terms import name_of
from sparse_lab.trace.values import Array
from sparse_lab.views.draw.listing import Listing
from sparse_lab.views.draw.text import counted, listing, number, short
from sparse_lab.views.gradient.captions import Narrator, cell_names, subject
from sparse_lab.views.gradient.picture import GradientScene, arrows_of, setting
from sparse_lab.views.panel import Panel, series
from sparse_lab.views.steps.explain import CallStepper, call_title
from sparse_lab.views.steps.phrases import described
from sparse_lab.views.steps.storyboard import Storyboard


def explain_gradient(
    fn: Callable[..., Any], /, *args: Any, upstream: Any = None, **kwargs: Any
) -> "GradientExplanation":
    """Call ``fn(*args, **kwargs)`` on a tape, and follow the gradient back to `args[0]`.

    Parameters
    ----------
    fn : callable
        An op, a recipe, or a function of your own that uses them, TensorFlow or PyTorch. If it
        returns a tuple, the first float tensor in it counts.
    *args, **kwargs
        Its arguments. The first, dense or sparse, is moved to the framework: PyTorch if `fn` or
        an argument comes from it, else TensorFlow. A list or integers become float32.
    upstream : array that broadcasts to the result's values, optional
        The gradient that arrives at the result. By default ones, which is that of its sum.

    Returns
    -------
    GradientExplanation
        A widget, with ``.steps`` and ``.save("page.html")``. ``.result`` is the gradient, and
        ``.output`` is what `fn` returned.

    Examples
    --------
    >>> backwards = explain_gradient(sl.segment_max, [4.0, 1.0, 4.0], [0, 0, 0])
    >>> backwards.result
    array([0.5, 0. , 0.5], dtype=float32)
    >>> backwards.steps[1].caption[:60]
    'values[0] and values[2] tie for the maximum, 4, so they shar'
    """
    if not callable(fn) or not args:
        raise TypeError(
            "explain_gradient takes a function, then the argument to find the gradient for, by "
            "position, then any others: explain_gradient(f, x), not explain_gradient(f(x))."
        )
    return GradientExplanation(Forward(fn, args, kwargs), upstream)


class GradientExplanation(CallStepper):
    """The steps of one backward pass. `explain_gradient` makes it.

    Attributes
    ----------
    result
        The gradient, shaped like the first argument and on its back end, or None if none arrives.
    output
        What the function returned, on the framework.
    error : Exception or None
        What the function raised, or the framework when it had no gradient for an op.
    """

    def __init__(self, forward: Forward, upstream: Any) -> None:
        self._result, self.output, self.error = None, forward.output, forward.error
        first, last, title = forward.first, forward.last, f"gradient of {call_title(forward.run)}"
        if self.error:  # there is nothing to go back through, so show the way to the error
            super().__init__(Storyboard(forward.run).slides, title)
            return
        seed = _seed(upstream, last.value) if last else np.ones(0)
        try:
            self._result = forward.gradient(seed)
        except (LookupError, RuntimeError) as error:
            self.error = error
        backward = Backward(forward, worker_of(forward.run), [first], last, seed)
        self.operations, summed = backward.operations[:MOST_STEPS], upstream is None
        scene = partial(GradientScene, *setting(self.operations, first, last or first))
        source = Listing(backward.run.source)
        steps = _operations(backward, scene, source)
        if last:
            steps.insert(0, Panel(_start(last, summed), scene().tensor(last, seed), source))
        if self._result is None:
            text, line = _no_gradient(backward, self.error)
            steps.append(Panel(text, scene().tensor(first, None), source, line, alarm=True))
        else:
            gradient = backward.gradients[first.pin]
            text = _end(first, gradient, self.operations)
            if summed and not gradient.any() and _weights_help(forward):
                text += " The sum of the result has no slope here."
                text += " Try weights on it, with upstream=."
            steps.append(Panel(text + _unseen(backward), scene().tensor(first, gradient), source))
        super().__init__(series(steps), title, _most_telling(steps, self.operations))


def _seed(upstream: Any, result: np.ndarray) -> np.ndarray:
    given = as_sparse(upstream).values if is_sparse(upstream) else upstream
    given = to(1 if given is None else given, "numpy")
    try:
        return np.broadcast_to(given, result.shape).astype(result.dtype)
    except ValueError:
        raise ValueError(
            f"upstream needs a number for each value of the result, whose values have shape "
            f"{result.shape}, but it has shape {given.shape} and dtype {given.dtype}."
        ) from None


def _line(x: Sighting) -> TracedStep:
    return TracedStep("values", statement=x.event and x.event.node, part=x.node)  # type: ignore[arg-type]


def _text(x: Sighting) -> str:
    return short(name_of(x.node) if x.node else x.name)


def _operations(
    backward: Backward, scene: Callable[[], GradientScene], source: Listing
) -> list[Panel]:
    steps = []
    known: dict[int, tuple[Named, ...]] = {}
    for at, operation in enumerate(backward.operations[:MOST_STEPS]):
        told, result = Narrator(operation).narration(), operation.result
        picture, line = scene().operation(operation, told), replace(_line(result), known=known)
        alarm = bool(operation.origin and operation.origin.harmful)
        steps.append(Panel(told.text, picture, source, line, alarm, arrows_of(operation)))
        if operation.run:
            label = f"Inside {short(operation.run.name, 20)}"
            steps[-1].inside[label] = cache(partial(_inside, backward, at))
        if result.event and result.name.isidentifier():
            gradient = Named(f"grad {result.name}", Array(np.atleast_1d(operation.gradient)))
            known = {result.event.node.lineno: (gradient,), **known}
    return steps


def _inside(outer: Backward, at: int) -> list[Panel]:
    call, *rest = outer.onward[at:]
    assert call.run
    firsts, last = [x.seen for x in call.inputs], replace(call.result, event=None, node=None)
    backward = Backward(outer.forward, worker_of(call.run), firsts, last, call.gradient, rest)
    scene = partial(GradientScene, *setting(backward.operations[:MOST_STEPS], last))
    source = Listing(backward.run.source)
    text = f"This gradient arrives at the result of {call.run.name}.{_unseen(backward)}"
    arriving = Panel(text, scene().tensor(last, call.gradient), source)
    return series(_operations(backward, scene, source) or [arriving])


def _start(result: Sighting, summed: bool) -> str:
    meaning = "From here back, “grad” says how fast {} changes as a cell grows."
    if not summed:
        return "The gradient that you passed starts at the result. " + meaning.format("the loss")
    if result.value.size == 1:
        return "The gradient starts at the result, as 1. " + meaning.format("the result")
    start = "The gradient starts at the result, as 1 in every cell: the slope of their sum. "
    return start + meaning.format("that sum")


def _end(first: Sighting, gradient: np.ndarray, operations: list[Operation]) -> str:
    text = f"The gradient of {first.name} is {described(Array(np.atleast_1d(gradient)))}"
    text += "." if first.cells is None else ". Missing cells have none."
    if (spoilt := np.flatnonzero(~np.isfinite(gradient))).size:
        trouble = listing(dict.fromkeys(map(number, np.abs(gradient.flat[spoilt]))))
        harmful = (x for x in operations if x.origin and x.origin.harmful)
        starts = list(dict.fromkeys(_text(x.result) for x in harmful))
        text += f" One step of training would spoil {cell_names(first, *spoilt)} with the {trouble}"
        return text + f", which started in {listing(starts[:3], len(starts))}" * bool(starts) + "."
    return text


def _weights_help(forward: Forward) -> bool:
    """Try unequal weights on the result. They are powers of two, so they add no rounding."""
    first, last = forward.first, forward.last
    assert last
    weights = _seed(2.0 ** (np.arange(last.value.size) % 7).reshape(last.value.shape), last.value)
    return bool(forward.tape.pull(last.pin, weights, [first.pin])[first.pin].any())


def _unseen(backward: Backward) -> str:
    rounds = sum(event.count for event in backward.run.events)
    parts = [(rounds, "later round"), (len(backward.operations[MOST_STEPS:]), "earlier operation")]
    missed = listing(counted(count, noun) for count, noun in parts if count)
    return f" Counted in, but not shown: {missed}." if missed else ""


def _no_gradient(backward: Backward, error: Exception | None) -> tuple[str, TracedStep]:
    stop = backward.broken if error else backward.latest
    if stop and stop.event and not error:  # it stops at what takes the last tied tensor
        users = (x for x in stop.event.values if x is not stop.node and stop.node in ast.walk(x))
        stop = replace(stop, node=next(users, stop.node))
    text = f"No gradient reaches {backward.forward.first.name}."
    text += f" It stops at {_text(stop)}." if stop and stop.node else ""
    text += f" {backward.forward.tape.framework} "
    if error:
        text += f"raises {type(error).__name__}: {short(str(error), 200)}"
    else:
        text += "follows only its own ops on floats that have a gradient, and not NumPy, "
        text += "integers, comparisons, stop_gradient or detach."
    return text, _line(stop) if stop else TracedStep("start")


def _most_telling(steps: Sequence[Panel], operations: list[Operation]) -> int:
    """Choose the still: trouble, else the first line where values meet, else the first line."""
    links = {at: subject(operation).links for at, operation in enumerate(operations, 1)}
    meetings = [at for at, x in links.items() if x is not None and {*x.sum(0), *x.sum(1)} != {1}]
    alarms = [at for at, step in enumerate(steps) if step.alarm]
    return [*alarms, *meetings[-1:], len(operations) or -1][0]
