"""One step of a function, of its backward pass or of a kernel: source, caption and picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

from sparse_lab.trace.links import Cell
from sparse_lab.trace.steps import TracedStep
from sparse_lab.views.draw.blocks import Block
from sparse_lab.views.draw.canvas import MARGIN, Canvas, caption_lines
from sparse_lab.views.draw.listing import Listing

_Panel = TypeVar("_Panel", bound="Panel")


@dataclass(eq=False, repr=False)
class Panel:
    """A step. `arrows` are the cells that it joins, and `inside` the ways to open it, by label."""

    caption: str
    scene: Block
    listing: Listing
    data: TracedStep = TracedStep("start")  # where it is in the source
    alarm: bool = False
    arrows: list[tuple[Cell, Cell]] = field(default_factory=list)
    inside: dict[str, Callable[[], Sequence["Panel"]]] = field(default_factory=dict)
    room: Callable[[], tuple[int, float]] = field(init=False)  # see `series`

    @cached_property
    def svg(self) -> str:
        """The picture, with the source and the caption."""
        return self._draw(self.scene, *self.room())

    @property
    def still(self) -> str:
        """The picture without the blank space that taller steps need."""
        return self._draw(self.scene)

    def _draw(self, scene: Block, rows: int = 1, height: float = 0) -> str:
        canvas = Canvas()
        self.listing.draw(canvas, 6, self.data)
        top = canvas.caption(6 + self.listing.height, self.caption, rows, self.alarm) + 10
        scene.draw(canvas, MARGIN, top)
        return canvas.svg(top + max(scene.height, height - self.listing.height) + 8, self.caption)

    def __repr__(self) -> str:
        return f"<{self.caption}>"

    def _repr_svg_(self) -> str:
        return self.still


def series(panels: list[_Panel]) -> list[_Panel]:
    """Give each panel the room of the longest caption and the tallest picture, to hold still."""

    @cache
    def room() -> tuple[int, float]:
        rows = max(len(caption_lines(panel.caption)) for panel in panels)
        return rows, max(panel.listing.height + panel.scene.height for panel in panels)

    for panel in panels:
        panel.room = room
    return panels
