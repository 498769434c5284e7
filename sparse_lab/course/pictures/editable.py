"""Puts a picture of a lesson's own under a playground's form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from sparse_lab.simulator import KernelError
from sparse_lab.views.draw.canvas import MARGIN, Canvas
from sparse_lab.views.playground.presets import Preset
from sparse_lab.views.playground.widget import Playground

RIGHT = 748  # where drawings end: beyond about this, a notebook in a small window has to scroll


@dataclass(frozen=True)
class Slide:
    """A step. ``paint(canvas)`` draws all but the caption, and returns the y below that."""

    caption: str
    paint: Callable[[Canvas], float]
    data = SimpleNamespace(outputs=())  # it is no traced step, so an edit lands on the last slide

    @cached_property
    def svg(self) -> str:
        canvas = Canvas()
        bottom = canvas.caption(self.paint(canvas) + 10, self.caption, lines=2)
        return canvas.svg(bottom + MARGIN, self.caption)

    @property
    def still(self) -> str:
        return self.svg

    def retold(self, caption: str) -> "Slide":
        return replace(self, caption=caption)


@dataclass(frozen=True)
class Slides:
    """What one input comes to. The first slide must not give ``result`` away: it may be guessed."""

    title: str
    steps: Sequence[Slide]
    result: Any
    still: int = -1
    asks: str = ""  # the question that `result` answers, if `title` is a plain heading
    error = None

    @property
    def svg(self) -> str:
        return self.steps[self.still].svg


class Editable(Playground):
    """Plays ``draw(**fields)``, which returns `Slides` or raises ValueError to refuse an input.

    ``tries`` has a button's label for each set of changes to the fields.

    Examples
    --------
    >>> def draw(n):
    ...     return Slides("twice(n)", [Slide(f"Twice {n}.", lambda canvas: 0)], 2 * n)
    >>> picture = Editable(draw, {"n": 2}, tries={"none": {"n": 0}})
    >>> picture.preset("none")
    >>> picture.result, picture.current.caption
    (0, 'Twice 0.')
    """

    def __init__(
        self,
        draw: Callable[..., Slides],
        fields: Mapping[str, Any],
        tries: Mapping[str, dict[str, Any]] | None = None,
        predict: bool = False,
    ) -> None:
        def with_these_fields(**edited: Any) -> Slides:
            try:
                return draw(**edited)
            except KernelError as error:
                # The form has one line for this, and the kernel's source is on show already.
                raise ValueError(str(error).splitlines()[0]) from None

        self._tries = tries or {}
        super().__init__(with_these_fields, (), dict(fields), predict)
        self.index = 0

    def _presets(self) -> dict[str, Preset]:
        start = self.arguments.start
        return {name: Preset({**start, **new}, "") for name, new in self._tries.items()}

    def _explain(self, fn: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        return fn(**self.arguments.call(values)[1])
