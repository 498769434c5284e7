"""Plays any list of steps: live in a notebook, as a still, or as a saved page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparse_lab.views.draw.page import Playable, openers, page, recording
from sparse_lab.views.draw.text import counted

if TYPE_CHECKING:
    import ipywidgets

    from sparse_lab.views.draw.controls import Controls

RECORDING = "application/vnd.sparse-lab.recording"  # the JupyterLab extension plays it


class Stepper:
    """A player of pictures that were drawn ahead, so that stepping needs no kernel.

    `steps` have a ``.caption`` and an ``.svg``. `still` is the one for readers who have no player.

    Examples
    --------
    >>> from sparse_lab.views.draw.page import Picture
    >>> stepper = Stepper([Picture("Before.", "<svg/>"), Picture("After.", "<svg/>")], "A change")
    >>> stepper.index = -1
    >>> stepper.current.caption
    'After.'
    """

    title: str

    def __init__(self, steps: Sequence[Playable], title: str = "", still: int = -1) -> None:
        self.still = still
        self._controls: Controls | None = None
        self.update(steps, title)

    @property
    def index(self) -> int:
        """Where the slider is, from 0. Set it to move the slider."""
        return self._controls.index if self._controls else self._index

    @index.setter
    def index(self, index: int) -> None:
        self._index = _position(index, self._path[-1][1])
        if self._controls:
            self._controls.go(self._index)

    @property
    def current(self) -> Any:
        """The step on show, which may be inside an opened call."""
        return self._path[-1][1][self.index]

    @property
    def svg(self) -> str:
        """The still."""
        return self.steps[self.still].svg

    @property
    def controls(self) -> "Controls":
        """The live player, made when first asked for."""
        if self._controls is None:
            from sparse_lab.views.draw.controls import Controls  # saving a page needs no ipywidgets

            self._controls = Controls(self.open, self.back)
            self._play(self._index)
        return self._controls

    @property
    def widget(self) -> "ipywidgets.VBox":
        """The stepper as one widget, to put inside another."""
        return self.controls.box

    def update(self, steps: Sequence[Playable], title: str | None = None, index: int = 0) -> None:
        """Play other steps in the same widget, starting at `index`."""
        if not steps:
            raise ValueError("a stepper needs at least one step, and was given none")
        index = _position(index, steps)
        self.steps, self.title = steps, self.title if title is None else title
        self._path = [(self.title, steps, 0)]  # of each open call: label, steps, and its own step
        self._play(index)

    def open(self, label: str, index: int | None = None) -> None:
        """Look inside a step, by default the current one, as its button with this label does."""
        steps = self._path[-1][1]
        index = _position(self.index if index is None else index, steps)
        if label not in (ways := openers(steps[index])):
            raise ValueError(f"step {index} has no button {label!r}, only {list(ways)}")
        self._path.append((label, ways[label](), index))
        self._play(0)

    def back(self) -> None:
        """Return to the step that was opened."""
        if len(self._path) > 1:
            self._play(self._path.pop()[2])

    def _play(self, index: int) -> None:
        self._index = index
        if self._controls:
            title, opened = " › ".join(label for label, _, _ in self._path), len(self._path) > 1
            self._controls.go(index, recording(self._path[-1][1], title, opened=opened))

    def _to_save(self) -> tuple[Sequence[Playable], str, int]:
        """Return the steps, title and still that a saved page or notebook holds."""
        return self.steps, self.title, self.still

    def html(self) -> str:
        """Return the page that `save` writes."""
        return page(*self._to_save()[:2])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that steps with no kernel and no network."""
        file = Path(path).expanduser()
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"save writes a web page, so {file.name!r} should end in .html")
        file.write_text(self.html(), encoding="utf-8")

    def close(self) -> None:
        """Remove the widget from the notebook and free its memory."""
        if self._controls:
            self._controls.close()
            self._controls = None

    def __repr__(self) -> str:
        return f"<{self.title or 'stepper'}: {counted(len(self.steps), 'step')}>"

    def _repr_mimebundle_(self, **_: Any) -> Any:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        data = {"text/plain": repr(self), "image/svg+xml": self.svg}
        data[RECORDING] = recording(*self._to_save())
        bundle = {**data, "application/vnd.jupyter.widget-view+json": view}
        for_colab = (self.controls.player._repr_mimebundle_() or ({}, {}))[1]
        return (bundle, for_colab) if for_colab else bundle


def _position(index: int, steps: Sequence[Playable]) -> int:
    if not -len(steps) <= index < len(steps):
        raise IndexError(f"there is no step {index}: they run from 0 to {len(steps) - 1}")
    return index % len(steps)
