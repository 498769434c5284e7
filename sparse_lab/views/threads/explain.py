"""`explain_threads`: a CUDA kernel, one memory access at a time, in an order that you choose."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from sparse_lab.simulator import orders
from sparse_lab.simulator.memory import Step
from sparse_lab.simulator.races import races
from sparse_lab.simulator.scalars import KIND_OF, as_numpy
from sparse_lab.simulator.scheduler import Launch, Order, Run
from sparse_lab.views.draw.stepper import Stepper
from sparse_lab.views.draw.text import counted, digits_for
from sparse_lab.views.panel import Panel
from sparse_lab.views.threads.fetch import on_host
from sparse_lab.views.threads.picture import Lanes, panels
from sparse_lab.views.threads.story import Story, differences, outcome
from sparse_lab.views.threads.warp import Rows, WarpStory

if TYPE_CHECKING:
    import ipywidgets

MOST_THREADS = 32
MOST_APART = 16  # threads that get a line each. More are drawn as a warp.
MOST_ELEMENTS = 10_000
MOST_ORDERS = 2_000  # that `outcomes` goes through
FEW_ORDERS = 200  # that the search for a race goes through, before it settles for hostile ones
MAX_LINES = 10_000
BUTTONS = {order.capitalize(): order for order in ("one at a time", "lockstep", "random")}
BUTTONS["Lose an update"] = "race"


def explain_threads(
    kernel: Any,
    *args: Any,
    threads: Any = None,
    blocks: Any = 1,
    order: str | Sequence[int] = "lockstep",
    seed: int = 0,
) -> ThreadStepper:
    """Step through a CUDA kernel one memory access at a time. No GPU is needed.

    Parameters
    ----------
    kernel : function
        With or without ``@cuda.jit``. Its own source is what runs.
    *args
        The kernel's arguments. It works on copies, so they stay unchanged.
    threads, blocks : int or tuple of int
        As in ``kernel[blocks, threads]``, and 32 threads at most in all. By default there is a
        thread for each entry of the first array. More than 16, or any that shuffle or vote, are
        drawn as a warp, with a step for each thing that its lanes do together.
    order : str or sequence of int
        ``"lockstep"``, ``"one at a time"``, ``"random"``, or ``"race"`` for one that goes wrong
        if one can be found. Or the threads to take the first turns, such as ``[0, 1, 1, 0]``.
    seed : int
        Of the random orders.

    Returns
    -------
    ThreadStepper
        A widget, with ``.result``, ``.order``, ``.steps``, ``.outcomes()`` and ``.save(path)``.

    Examples
    --------
    >>> from numba import cuda
    >>> def add(values, out):
    ...     out[0] += values[cuda.grid(1)]
    >>> explain_threads(add, [2, 3], [0], order="one at a time").result["out"]
    array([5])
    >>> picture = explain_threads(add, [2, 3], [0], order=[0, 1, 0, 1])
    >>> picture.steps[-1].caption
    'out[0] ends as 3 and should be 5. No error is raised: try another order.'
    >>> picture.outcomes()
    {'out = [5]': 2, 'out = [3]': 2, 'out = [2]': 2}
    """
    launched = partial(Launch, kernel, tuple(on_host(args)), blocks)
    launch = launched(1 if threads is None else threads, MAX_LINES)
    if threads is None:
        entries = next((len(x) for x in launch.arguments.values() if np.ndim(x)), 1)
        threads = min(max(1, -(-entries // launch.blocks.volume)), MOST_THREADS + 1)
        launch = launched(threads, MAX_LINES)
    if launch.size > MOST_THREADS:
        raise ValueError(
            f"explain_threads draws at most {MOST_THREADS} threads, and this launch has more. "
            "Take a few entries of the input, or pass threads=4: two are enough for a race."
        )
    if sum(map(np.size, launch.arguments.values())) > MOST_ELEMENTS:
        raise ValueError(
            f"explain_threads takes at most {MOST_ELEMENTS:,} numbers: pass a slice of the input"
        )
    return ThreadStepper(launch, order, seed)


def _keep_variables(step: Step, frame: FrameType) -> None:
    numbers = {name: x for name, x in frame.f_locals.items() if type(x) in KIND_OF}
    step.variables = {name: as_numpy(x) for name, x in numbers.items()}


class ThreadStepper(Stepper):
    """A stepper over one order of a kernel's threads, with buttons that choose another.

    `result` holds the kernel's arrays at the end, by name, and `order` the thread that takes each
    turn. `error` is what stopped this order early, such as an index out of bounds.
    """

    def __init__(self, launch: Launch, order: str | Sequence[int], seed: int) -> None:
        meets = {step.kind for step in launch.run(orders.lockstep).steps if not step.cell}
        self._launch, self._warp = launch, launch.size > MOST_APART or bool(meets - {"barrier"})
        # What a warp reads together is worth seeing, even where the order cannot matter.
        self._quiet = frozenset() if self._warp else orders.never_written(launch)
        self._seeds = itertools.count(seed)
        self.buttons: dict[str, ipywidgets.Button] = {}
        blocks, threads = launch.blocks.volume, launch.threads.volume
        size = f"{counted(blocks, 'block')} of {counted(threads, 'thread')}"
        title = f"{launch.function.__name__}, on {size}"
        super().__init__(self._tell(*self._order(order)), title)

    @property
    def ready(self) -> Sequence[int]:
        """The threads that could take the turn after the step on show."""
        turn = self._turns[self.index]
        more = self.index < len(self.steps) - 1 and turn < len(self._ready)
        return self._ready[turn] if more else ()

    def move(self, thread: int) -> None:
        """Keep the turns up to the step on show, and give the next one to `thread`."""
        kept = self._turns[self.index]
        steps = self._tell(orders.given([*self.order[:kept], thread]))
        self.update(steps, index=next((at for at, n in enumerate(self._turns) if n > kept), -1))

    def play(self, order: str | Sequence[int]) -> None:
        """Run a whole order, named as for `explain_threads`, and show how it ends."""
        self.update(self._tell(*self._order(order)), index=-1)

    def outcomes(self) -> dict[str, int]:
        """Run every possible order, and count how many give each result."""
        runs = self._every_run(MOST_ORDERS)
        if runs is None:
            raise ValueError(f"there are more than {MOST_ORDERS:,} orders: use fewer threads")
        ends = [np.stack([run.arrays[name].ravel() for run in runs]) for name in runs[0].arrays]
        varying = [(end, at) for end in ends for at in np.flatnonzero((end != end[0]).any(axis=0))]
        digits = digits_for(end[:, at] for end, at in varying)
        most = max([100, *(int(at) + 1 for _, at in varying)])
        return dict(Counter(outcome(run, digits, most) for run in runs).most_common())

    def _every_run(self, most: int) -> list[Run] | None:
        runs, budget = [], 25 * most  # of steps: a few long runs cost as much as many short ones
        for run in orders.every_run(self._launch, self._quiet):
            runs.append(run)
            budget -= len(run.steps)
            if len(runs) > most or budget < 0:
                return None
        return runs

    def _order(self, order: str | Sequence[int]) -> tuple[Order, str]:
        """The order of this name, and a remark for its last caption."""
        if not isinstance(order, str):
            return orders.given(list(order)), ""
        if order not in BUTTONS.values():
            names = ", ".join(map(repr, BUTTONS.values()))
            raise ValueError(f"order is one of {names} or a list of threads, not {order!r}")
        if order == "race":
            return self._find_race()
        if order == "random":
            return orders.at_random(next(self._seeds)), ""
        return self._lockstep() if order == "lockstep" else orders.one_at_a_time, ""

    def _lockstep(self) -> Order:
        if not self._warp:
            return orders.lockstep
        together = orders.AsAWarp()
        return orders.given(self._launch.run(together, note=together.note).order, orders.lockstep)

    def _find_race(self) -> tuple[Order, str]:
        every = self._every_run(FEW_ORDERS)
        runs = [*orders.hostile_runs(self._launch, self._quiet), *(every or [])]
        bad = [run for run in runs if run.error or differences(run, runs[0])]
        losing = (r for r in bad if any(x.stale_read is not None for x in races(r.steps)))
        if bad:
            return orders.given(next(losing, bad[0]).order), ""
        tried = (
            f"Of {counted(len(every), 'possible order')},"
            if every
            else f"There are too many orders to try them all. Of {len(runs)} hostile ones,"
        )
        return self._lockstep(), f"{tried} none loses an update or changes the result."

    def _tell(self, order: Order, remark: str = "") -> list[Panel]:
        could_move: list[tuple[int, ...]] = []

        def noting(ready: Sequence[int], steps: Sequence[Step]) -> int:
            could_move.append(tuple(ready))
            return order(ready, steps)

        run = self._launch.run(noting, self._quiet, _keep_variables)
        story = (WarpStory if self._warp else Story)(self._launch, run, self._quiet, remark)
        self.result, self.order, self.error = run.arrays, run.order, run.error
        self._ready = could_move
        self._turns = [sum(bool(x.cell) for x in story.steps[: m.done]) for m in story.moments]
        return panels(story, Rows(story) if self._warp else Lanes(story))

    @property
    def widget(self) -> ipywidgets.VBox:
        """The stepper, with the buttons above it."""
        box = super().widget
        if not self.buttons:
            movers = {f"thread {n}": partial(self._click, n) for n in range(self._launch.size)}
            whole = {text: partial(self.play, order) for text, order in BUTTONS.items()}
            whole["Start over"] = partial(setattr, self, "index", 0)
            rows = self._row("Who goes next?", movers), self._row("A whole order:", whole)
            box.children = [*box.children[:-1], *rows, box.children[-1]]
            self.controls.observe(self._enable, ["index", "placed"])
            self._enable()
        return box

    def _row(self, label: str, actions: Mapping[str, Callable[[], None]]) -> ipywidgets.HBox:
        import ipywidgets

        row = [ipywidgets.Label(label, layout={"width": "106px"})]
        for text, action in actions.items():
            short = text.removeprefix("thread ") if self._launch.size > MOST_APART else text
            self.buttons[text] = ipywidgets.Button(description=short, tooltip=text)
            self.buttons[text].on_click(lambda _, action=action: action())
            row.append(self.buttons[text])
        return ipywidgets.HBox(row, layout={"flex_flow": "row wrap"}).add_class("sl-bar")

    def _click(self, thread: int) -> None:
        if thread in self.ready:  # a quick second click can arrive before its button is disabled
            self.move(thread)

    def _enable(self, _: Any = None) -> None:
        for thread in range(self._launch.size):
            self.buttons[f"thread {thread}"].disabled = thread not in self.ready

    def close(self) -> None:
        """Remove the widget from the notebook and free its memory."""
        super().close()
        self.buttons = {}
