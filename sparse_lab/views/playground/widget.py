"""`playground`: `explain`, with an input that can be edited and a result that can be guessed."""

import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import sparse_lab as sl
from sparse_lab.trace.snapshots import Snapshots
from sparse_lab.trace.values import same
from sparse_lab.views.draw.stepper import Stepper
from sparse_lab.views.playground.fields import Arguments, Values
from sparse_lab.views.playground.guess import mark, question
from sparse_lab.views.playground.presets import Preset, presets
from sparse_lab.views.playground.roles import LIMITS, Trials, too_large
from sparse_lab.views.playground.text import write
from sparse_lab.views.steps.explain import Explanation, explain
from sparse_lab.views.steps.phrases import described

if TYPE_CHECKING:
    import ipywidgets

_KINDS = ["sum", "mean", "max", "min", "prod", "any", "all", "logsumexp"]
# Ops that take the same arguments, so that one can stand in for another.
_FAMILIES = [
    {kind: getattr(sl, f"segment_{kind}") for kind in [*_KINDS, "argmax", "argmin"]},
    {kind: getattr(sl, f"reduce_{kind}") for kind in [*_KINDS, "count"]},
    {kind: getattr(sl, f"segment_{kind}") for kind in ["softmax", "log_softmax"]},
    {kind: getattr(sl, kind) for kind in ["softmax", "log_softmax"]},
    {kind: getattr(sl, kind) for kind in ["add", "maximum", "minimum"]},
]
_CHOICES = {
    (sl.reduce_sparse, "kind"): [*_KINDS, "count"],
    (sl.embedding_bag, "combine"): ["sum", "mean", "sqrtn", "max"],
}
START_OVER = "Start over"


def playground(
    fn: Callable[..., Any], /, *args: Any, predict: bool = False, **kwargs: Any
) -> "Playground":
    """Step through a function, as `explain` does, and change its input on the spot.

    Parameters
    ----------
    fn : function
        An op, a recipe or your own.
    *args, **kwargs
        Its arguments. Those of up to 200 values can be edited, and `fn` gets copies of them.
    predict : bool
        Hide the result until it has been guessed. The still then shows only the question.

    Returns
    -------
    Playground
        A widget, with ``.result``, ``.steps``, ``.message`` and ``.save(path)``, and a method
        for each control.

    Examples
    --------
    >>> play = playground(sl.segment_sum, [1, 2, 3], [0, 1, 0])
    >>> play.edit(ids="2 2 0")
    >>> play.result
    array([3, 0, 3])
    >>> play.edit(values="1, two, 3")
    >>> play.message[:30], play.result
    ('values: “two” is not a number.', array([3, 0, 3]))
    """
    if not callable(fn):
        raise TypeError(
            f"playground takes a function and then its arguments, but got a {type(fn).__name__}. "
            "Write playground(f, x), not playground(f(x))."
        )
    return Playground(fn, args, kwargs, predict)


class Playground(Stepper):
    """A stepper under a form, with a method for each control. Bad edits go to `message`."""

    _form: Any = None  # a `Form`, once one is shown

    def __init__(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], predict: bool
    ) -> None:
        self.arguments = Arguments(fn, args, kwargs)
        self.reductions = next((family for family in _FAMILIES if fn in family.values()), {})
        self._first, self.fn, self._predict = fn, fn, predict
        self._switched_off: dict[tuple[str, tuple[int, ...]], Any] = {}
        self._values: Values = self.arguments.start  # as of the picture on show
        self.texts = {name: write(value) for name, value in self._values.items()}
        self.presets = [*self._presets(), START_OVER]
        self.message = self.mood = self.faulty = self.guessed = ""
        self.asking = self._unread = False
        self._drawn = self._explain(fn, self._values)
        self._landing = _landing(self._drawn, self._drawn)
        super().__init__(self._drawn.steps, self._drawn.title)
        self._show()

    @property
    def result(self) -> Any:
        """What the function returned for the last good input."""
        return self._drawn.result

    @property
    def svg(self) -> str:
        """The still. In predict mode it is the question, even after a guess."""
        return question(self._drawn).svg if self._predict else self._drawn.svg

    @property
    def predict(self) -> bool:
        """Whether each new result is hidden until it has been guessed."""
        return self._predict

    @predict.setter
    def predict(self, on: bool) -> None:
        self._predict = on
        self._show()
        if self._unread:  # so that the question is about what the fields hold
            self._try()

    def choices(self, name: str) -> list[str]:
        """Return the texts to choose from for a field, or none if it is typed."""
        if name != "axis" or self.arguments.fields[name].is_array:
            return [write(kind) for kind in _CHOICES.get((self._first, name), [])]
        ranks = [len(grid.shape) for grid in self.arguments.grids.values()]
        ranks += [x.ndim for x in self._values.values() if isinstance(x, np.ndarray)]
        if not ranks or ranks[0] > 4:
            return []
        axes = range(ranks[0])
        several = [each for n in axes[2:] for each in itertools.combinations(axes, n)]
        return [write(axis) for axis in [*axes, *several, None]]

    def edit(self, changes: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Put text, or values, in some fields, as in ``edit(ids="0 1 0")``."""
        changes = {**(changes or {}), **named}
        if unknown := [name for name in changes if name not in self.texts]:
            raise KeyError(f"There is no field {unknown[0]!r}. There are {', '.join(self.texts)}.")
        self.texts |= {name: x if isinstance(x, str) else write(x) for name, x in changes.items()}
        self._try()

    def choose(self, reduction: str) -> None:
        """Switch to another op of the same family, such as ``"max"``."""
        self.fn = self.reductions[reduction]
        self._try()

    def preset(self, label: str) -> None:
        """Go back to the first input, and make the change that one of `presets` stands for."""
        start = self.arguments.start
        if label == START_OVER:
            self.fn, changes, note = self._first, start, ""
        else:
            changes, note = self._presets()[label]
            arrays = {name: x for name, x in start.items() if self.arguments.fields[name].is_array}
            changes = arrays | changes
        self.texts |= {name: write(x) for name, x in changes.items()}
        self._try(note)

    def entries(self, name: str) -> list[tuple[tuple[int, ...], Any]]:
        """Return each stored cell of a sparse argument, with its value."""
        tensor = self.arguments.grids[name].tensor(self._values)
        return list(zip(map(tuple, tensor.indices.tolist()), tensor.values, strict=True))

    def toggle(self, cell: tuple[int, ...], name: str | None = None) -> None:
        """Switch a cell of a sparse argument off, or on: with its old value, or else a new one."""
        grid = self.arguments.grids[name or next(iter(self.arguments.grids))]
        entries, values = self.entries(grid.name), self._values[grid.fields[1]]
        if old := [value for at, value in entries if at == cell]:
            self._switched_off[grid.name, cell] = old[0]
            entries = [entry for entry in entries if entry[0] != cell]
        else:
            value = self._switched_off.get((grid.name, cell), _new_value(values))
            position = next((n for n, (at, _) in enumerate(entries) if at > cell), len(entries))
            entries.insert(position, (cell, value))
        self.edit({field: [e[part] for e in entries] for part, field in enumerate(grid.fields)})

    def guess(self, text: str) -> bool:
        """Hold a guess against the result, and reveal it. Return whether the guess is right."""
        self.guessed = text = text if isinstance(text, str) else write(text)
        try:
            if self._unread:
                raise ValueError("mend the input first: the picture is of an earlier one.")
            right, verdict = mark(self._drawn, text)
        except ValueError as error:
            self._say(f"Your guess: {error}", "error")
            return False
        self.reveal(verdict, "right" if right else "wrong")
        return right

    def reveal(self, message: str = "", mood: str = "") -> None:
        """Show the result, with a hint unless there is a `message`."""
        self.asking = False
        drawn = self._drawn
        outcome = "an error" if drawn.error else described(Snapshots().take(drawn.result))
        title = drawn.title if getattr(drawn, "asks", "") else f"{drawn.title} → {outcome}"
        self.update(drawn.steps, title, self._landing)
        self._say(message or self._hint(), mood)

    @property
    def form(self) -> Any:
        """The live fields and buttons, made when first asked for."""
        if self._form is None:
            from sparse_lab.views.playground.form import Form  # a still needs no ipywidgets

            self._form, box = Form(self), self.controls.box
            box.children = [self._form.box, *box.children]
            self._form.refresh()
        return self._form

    @property
    def widget(self) -> "ipywidgets.VBox":
        """The form above the stepper, as one widget."""
        return self.form and super().widget

    def close(self) -> None:
        """Remove the widget from the notebook and free its memory."""
        super().close()
        self._form = None

    def _presets(self) -> dict[str, Preset]:
        trials = Trials(self._first, self.arguments, self.arguments.start)
        return presets(trials, self._values.get("axis", -1))

    def _explain(self, fn: Callable[..., Any], values: Values) -> Explanation:
        args, kwargs = self.arguments.call(values)
        return explain(fn, *args, **kwargs)

    def _try(self, note: str = "") -> None:
        """Run what the fields hold now. If that fails, the last good picture stays."""
        values = {}
        try:
            for self.faulty, field in self.arguments.fields.items():  # noqa: B020
                text = self.texts[field.name]
                untouched = text == write(field.start)
                values[field.name] = field.start if untouched else field.parse(text)
            self.faulty = too_large(Trials(self.fn, self.arguments, values))
            if self.faulty:
                raise ValueError(f"{self.faulty}: {LIMITS}")
            drawn = self._explain(self.fn, values)
            raised = not self._predict and drawn.error  # there, an error is one more answer
            problem = raised and f"{type(raised).__name__}: {raised}"
        except (ValueError, TypeError) as error:
            problem = str(error)
        self._unread = bool(problem)
        if problem:
            self._say(f"{problem[:400].rstrip('.')}. The picture is unchanged.", "error")
        else:
            self._landing = _landing(drawn, self._drawn)
            self._values, self._drawn = values, drawn
            self._show(note)

    def _hint(self) -> str:
        if self._drawn.error:
            return f"This input raises {type(self._drawn.error).__name__}: the last step says why."
        hint = "Change a value and press Enter"
        clickable = any(grid.clickable for grid in self.arguments.grids.values())
        hint += ", or click a cell to switch it on or off." if clickable else "."
        fixed = ", ".join(self.arguments.fixed)
        return hint + (f" Too large to edit, or not data: {fixed}." if fixed else "")

    def _show(self, note: str = "") -> None:
        self.guessed = ""
        if not self._predict:
            self.reveal(note)
            return
        self.asking = True
        self.update([question(self._drawn)], self._drawn.title)
        self._say(note or "Type what you expect, and press Enter.")

    def _say(self, message: str, mood: str = "") -> None:
        self.message, self.mood = message, mood
        if self._form:
            self._form.refresh()

    def _to_save(self) -> tuple[list[Any], str, int]:
        """In predict mode, what is saved opens on the question."""
        asked = [question(self._drawn)] if self._predict else []
        return [*asked, *self._drawn.steps], self._drawn.title, 0 if asked else self._drawn.still

    def __repr__(self) -> str:
        return f"<playground: {self._drawn.title}>"


def _landing(new: Explanation, old: Explanation) -> int:
    """Choose the step to show: of those that make the result, the one with news, or the last."""
    move, last = new.steps[new.still].data, new.steps[-1].data
    if not (move.outputs and last.outputs and same(move.output.value, last.output.value)):
        return -1
    told = {step.caption for step in old.steps}
    news = [at for at, s in enumerate(new.steps) if s.data is move and s.caption not in told]
    return news[0] if 0 < len(news) <= 2 else new.still


def _new_value(values: np.ndarray) -> Any:
    """Return a value that is easy to spot among `values`."""
    if values.dtype.kind in "bUSTO":
        return True if values.dtype == bool else "new"
    return next(n for n in itertools.count(1) if n not in np.abs(values))
