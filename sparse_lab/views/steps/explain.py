"""`explain`: run a function for real, then step through what it did."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

from sparse_lab.trace.recorder import TracedRun, record
from sparse_lab.trace.values import Group, Other, ScalarValue, arrays_in, is_one
from sparse_lab.views.draw.sheet import brief
from sparse_lab.views.draw.stepper import Stepper
from sparse_lab.views.draw.text import short
from sparse_lab.views.steps.scenes import has_arrows
from sparse_lab.views.steps.storyboard import Slide, Storyboard
from sparse_lab.views.steps.substeps import SEGMENT_KINDS, unit_count


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Explanation":
    """Call ``fn(*args, **kwargs)`` once, and show what it did, step by step.

    Parameters
    ----------
    fn : callable
        An op, a recipe, or a function of your own that uses them, NumPy or Python loops.
    *args, **kwargs
        Its arguments, on any back end.

    Returns
    -------
    Explanation
        A widget in a notebook. It has ``.result``, ``.steps`` and ``.save("page.html")``.
        If `fn` raises, the steps lead up to that line, and ``.result`` raises the error again.

    Examples
    --------
    >>> import sparse_lab as sl
    >>> explanation = explain(sl.segment_sum, [5, 1, 3], [0, 1, 0])
    >>> explanation.result
    array([8, 1])
    >>> explanation.steps[1].caption
    'Positions 0 and 2 have id 0, so they add up: result[0] = 5 + 3 = 8.'
    """
    if not callable(fn):
        raise TypeError(
            "explain takes a function and then its arguments, but was given "
            f"a {type(fn).__name__}. Write explain(f, x), not explain(f(x))."
        )
    return Explanation(*record(fn, args, kwargs))


class CallStepper(Stepper):
    """The steps of one call, forwards or backwards. Each has a `still` beside its `svg`."""

    error: Exception | None
    _result: Any

    @property
    def result(self) -> Any:
        """What the function returned, or the gradient. After an error, this raises it again."""
        if self.error is not None:
            raise self.error
        return self._result

    @property
    def svg(self) -> str:
        """The still, for readers who cannot run the widget."""
        return self.steps[self.still].still

    def hide_result(self) -> Self:
        """Leave only the first step in the still, for a cell that asks the reader to predict.

        Examples
        --------
        >>> import sparse_lab as sl
        >>> "777" in explain(sl.segment_sum, [700, 77], [0, 0]).hide_result().svg
        False
        """
        self.still = 0
        return self


class Explanation(CallStepper):
    """The steps of one call. `explain` makes it.

    Attributes
    ----------
    error : Exception or None
        What the function raised.
    """

    def __init__(self, run: TracedRun, result: Any, error: Exception | None) -> None:
        self._run, self._result, self.error = run, result, error
        self._segment: int | None = None
        self._graph = False
        slides = Storyboard(run).slides
        super().__init__(slides, call_title(run), still=_most_telling(slides))

    def follow(self, segment: int) -> "Explanation":
        """Make every reduction's picture and caption about one segment.

        Examples
        --------
        >>> import sparse_lab as sl
        >>> explain(sl.segment_count, [0, 1, 1] * 1000).follow(0).steps[1].caption
        'Positions 0, 3, 6, 9, 12 and 995 more have id 0, so result[0] = 1000.'
        """
        segment = operator.index(segment)
        counts = [unit_count(x.data) for x in self.steps if x.data.kind in SEGMENT_KINDS]
        if segment < 0 or (counts and segment >= max(counts)):
            count = max(counts, default=0)
            raise ValueError(f"There is no segment {segment}: this call has {count:,}, from 0.")
        return self._redrawn(segment, self._graph)

    def as_graph(self) -> "Explanation":
        """Draw a gather by sender and a reduction by receiver on their graph, beside the arrays.

        Examples
        --------
        >>> import numpy as np, sparse_lab as sl
        >>> def hear(x, senders, receivers):
        ...     return sl.segment_sum(x[senders], receivers, len(x))
        >>> "node 2" in explain(hear, np.array([5, 6, 7]), [1, 2], [0, 0]).as_graph().svg
        True
        """
        return self._redrawn(self._segment, True)

    def _redrawn(self, segment: int | None, graph: bool) -> "Explanation":
        slides = Storyboard(self._run, segment, graph=graph).slides
        self._segment, self._graph = segment, graph
        self.update(slides)
        self.still = self.still and _most_telling(slides)
        return self


def call_title(run: TracedRun) -> str:
    """Write the call, with arrays by their names and small values as they are."""
    parts = []
    for name, value in run.arguments.items():
        small = isinstance(value, ScalarValue | Group) and not arrays_in(value)
        small |= isinstance(value, Other) and not value.is_data and " " not in value.text
        parts.append(f"{name}={short(brief(value), 24)}" if small else name)
    return f"{run.name}({', '.join(parts)})"


def _most_telling(slides: Sequence[Slide]) -> int:
    """Choose the still: where values meet, best on their way into the result. An error wins."""
    end = slides[-1].data

    def worth(at: int) -> tuple[int, ...]:
        step, focus = slides[at].data, slides[at].focus
        meet = len(step.routes[0].into(focus)) if step.routes and focus is not None else 0
        final = any(is_one(x.value, y.value) for x in step.targets for y in end.targets[:1])
        arrows = has_arrows(step) and not (step.kind == "select" and step.part)
        works = not isinstance(step.statement, ast.If | ast.While)  # a test only steers
        moves = arrows and not (step.kind == "linked" and not step.targets[0].data.ndim)
        first = next(n for n, x in enumerate(slides) if x.data is step)
        reduces = step.kind in ("reduce", "write")
        kinds = reduces, moves, arrows, step.kind == "map"
        return works, moves and final, *kinds, first, meet, -at

    best = max(range(len(slides)), key=worth)
    return len(slides) - 1 if end.kind == "error" else _before_unsorting(slides, best)


def _before_unsorting(slides: Sequence[Slide], chosen: int) -> int:
    """Return the step that worked out the values, if the chosen one only puts each in its cell."""
    step = slides[chosen].data
    sizes = step.routes[0].sizes if step.kind == "write" and step.routes else None
    if sizes is None or sizes.shape != step.output.data.shape or (sizes != 1).any():
        return chosen
    moved = step.routes[0].source
    for at in reversed(range(chosen)):
        earlier = slides[at].data
        if any(is_one(x.value, moved.value) for x in earlier.targets):
            if earlier.kind == "map":
                return at
            moved = earlier.routes[0].source if earlier.routes else moved
    return chosen
