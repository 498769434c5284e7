"""The ipywidgets that edit a playground's input. They hold no state of their own."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np

from sparse_lab.views.draw.canvas import as_text
from sparse_lab.views.draw.text import number
from sparse_lab.views.playground.fields import Field, Grid

_STYLE = """
.sl-form {margin:2px 12px 6px; padding:8px 10px 4px; border-radius:6px; gap:3px;
  background:#8b949e21; color:var(--jp-ui-font-color0, inherit); --alarm:#b3261e; --good:#0b6b35}
:is([data-jp-theme-light=false],.vscode-dark) .sl-form {--alarm:#ffa198; --good:#6fdd8b}
.sl-form .widget-box, .sl-form.widget-box {overflow:visible}
.sl-form .sl-row {flex-wrap:wrap; align-items:center; gap:3px 6px}
.sl-form .sl-row > * {margin:0; width:auto; flex:none}
.sl-form .sl-options {column-gap:18px}
.sl-form .widget-label, .sl-form .widget-label-basic {color:inherit}
.sl-form .widget-inline-hbox .widget-label {width:auto; max-width:260px}
.sl-form :is(.sl-field .widget-label, .sl-field .widget-label-basic, input, .sl-cell)
  {font:12.5px/28px Menlo,Consolas,'DejaVu Sans Mono',monospace}
.sl-form .sl-wide {width:auto; margin:0}
.sl-form .sl-row > .sl-wide {flex:1}
.sl-form :is(.sl-wide, .sl-options > :first-child) > .widget-label
  {min-width:92px; text-align:right; margin-right:8px}
.sl-form .sl-row > .sl-lead {min-width:92px; justify-content:flex-end; margin-right:2px}
.sl-form .sl-sparse > .sl-lead {margin-right:-6px}
.sl-form .sl-short input {width:84px; flex:none}
.sl-form .widget-dropdown select {width:auto; min-width:84px; flex:none;
  appearance:auto; background-image:none; padding-right:4px}
.sl-form :is(input[type=text], select) {border:1px solid #8b949e; border-radius:5px}
.sl-form .sl-bad input[type=text] {border:2px solid var(--alarm)}
.sl-form button.widget-button {background:none; color:inherit; border:1px solid #8b949e;
  border-radius:6px; box-shadow:none}
.sl-form button.widget-button:hover {background-color:#8b949e33}
.sl-form button.widget-button:focus-visible {outline:2px solid #0969da}
.sl-form .sl-row > .sl-last {margin-left:auto}
.sl-form .sl-sparse {column-gap:14px; margin-bottom:4px}
.sl-form .sl-row > .sl-stored {flex:1 1 330px; gap:3px}
.sl-form .sl-grid {gap:3px}
.sl-form .sl-grid button.sl-cell {width:40px; margin:0; padding:0; border-style:dashed}
.sl-form .sl-grid button.sl-on {border:1px solid; background:#8b949e40; font-weight:700}
.sl-message {min-height:20px; margin:3px 0 2px 100px; font-size:13px; overflow-wrap:anywhere}
.sl-message.error, .sl-message.wrong {color:var(--alarm)}
.sl-message.right {color:var(--good); font-weight:700}
"""


def _row(children: list[Any]) -> widgets.HBox:
    return widgets.HBox(children).add_class("sl-row")


def _switch(widget: Any, name: str, on: bool) -> None:
    (widget.add_class if on else widget.remove_class)(name)


class Form:
    """Fields, a grid for each sparse argument, presets, the guess and a line for messages."""

    def __init__(self, playground: Any) -> None:  # a `Playground`, which imports this module
        self._playground, self._writing = playground, False
        arguments = playground.arguments
        self.fields = {name: self._field(field) for name, field in arguments.fields.items()}
        self.cells: dict[tuple[str, tuple[int, ...]], widgets.Button] = {}
        self.buttons: dict[str, widgets.Button] = {}
        family = widgets.Dropdown(description="reduction", options=list(playground.reductions))
        self.reduction = self._watched(family.add_class("sl-field"), playground.choose)
        box = widgets.Checkbox(description="Predict first", indent=False).add_class("sl-last")
        self.predict = self._watched(box, partial(setattr, playground, "predict"))
        self.guess = widgets.Text(description="Your guess").add_class("sl-wide")
        # On Enter only: a click elsewhere must not hand in half a guess.
        self.guess.on_msg(self._check)
        answers = [self._button("Check", self._check), self._button("Show me", playground.reveal)]
        self._guessing = _row([self.guess, *answers])
        self.message = widgets.HTML()

        rows = [self._sparse(grid) for grid in arguments.grids.values()]
        in_grids = {name for grid in arguments.grids.values() for name in grid.fields}
        rest = [widget for name, widget in self.fields.items() if name not in in_grids]
        rows += [widget for widget in rest if "sl-wide" in widget._dom_classes]
        options = [widget for widget in rest if widget not in rows]
        self.reduction.layout.display = None if playground.reductions else "none"
        options.insert(0 if playground.reductions else len(options), self.reduction)
        tries = [self._button(x, partial(playground.preset, x)) for x in playground.presets]
        trying = _row([widgets.Label("Try").add_class("sl-lead"), *tries, self.predict])
        rows += [_row(options).add_class("sl-options"), trying, self._guessing]
        style = widgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"})
        self.box = widgets.VBox([*rows, self.message, style]).add_class("sl-form")

    def _check(self, *_: Any) -> None:
        if self._playground.asking:
            self._playground.guess(self.guess.value)

    def _watched(self, widget: Any, action: Callable[[Any], Any]) -> Any:
        widget.observe(lambda change: self._writing or action(change.new), "value")
        return widget

    def _button(self, text: str, action: Callable[[], Any]) -> widgets.Button:
        self.buttons[text] = widgets.Button(description=text)
        self.buttons[text].on_click(lambda _: action())
        return self.buttons[text]

    def _field(self, field: Field) -> Any:
        name = field.name
        if self._playground.choices(name):
            widget = widgets.Dropdown(description=name)
        elif isinstance(field.start, bool):
            widget = widgets.Checkbox(description=name, indent=False)
        else:
            widget = widgets.Text(description=name, continuous_update=False)
            widget.add_class("sl-wide" if field.is_array else "sl-short")
        edit = self._playground.edit
        return self._watched(widget.add_class("sl-field"), lambda x: edit({name: str(x)}))

    def _sparse(self, grid: Grid) -> widgets.Widget:
        stored = widgets.VBox([self.fields[name] for name in grid.fields]).add_class("sl-stored")
        shape = grid.shape
        if not grid.clickable:
            return _row([stored])
        slices = []
        for leading in np.ndindex(shape[:-2]):
            places = itertools.product(*([at] for at in leading), *map(range, shape[-2:]))
            buttons = [self._cell(grid.name, place) for place in places]
            layout = {"grid_template_columns": f"repeat({shape[-1]}, 40px)"}
            slices.append(widgets.GridBox(buttons, layout=layout).add_class("sl-grid"))
        name = widgets.Label(grid.name).add_class("sl-lead")
        return _row([name, *slices, stored]).add_class("sl-sparse")

    def _cell(self, name: str, place: tuple[int, ...]) -> widgets.Button:
        # A hundred buttons with a layout and a style each would be three hundred widgets.
        first = next(iter(self.cells.values()), None)
        shared = {"layout": first.layout, "style": first.style} if first else {}
        button = self.cells[name, place] = widgets.Button(**shared)
        button.on_click(lambda _: self._playground.toggle(place, name))
        return button.add_class("sl-cell")

    def refresh(self) -> None:
        """Make the widgets show the playground's state, without that counting as an edit."""
        self._writing = True
        try:
            self._write()
        finally:
            self._writing = False

    def _write(self) -> None:
        playground = self._playground
        for name, widget in self.fields.items():
            text = playground.texts[name]
            if isinstance(widget, widgets.Dropdown):
                options = tuple(dict.fromkeys([*playground.choices(name), text]))
                if options != widget.options:
                    widget.options = options
            widget.value = text == "True" if isinstance(widget, widgets.Checkbox) else text
            _switch(widget, "sl-bad", name == playground.faulty)
        chosen = (kind for kind, fn in playground.reductions.items() if fn is playground.fn)
        self.reduction.value = next(chosen, None)
        entries = {name: playground.entries(name) for name in playground.arguments.grids}
        for (name, place), button in self.cells.items():
            text = "+".join(number(x) for at, x in entries[name] if at == place).replace("+−", "−")
            state = f"{text}: click to remove it" if text else "missing: click to store a value"
            button.description = (text if len(text) <= 5 else text[:4] + "…") or "·"
            button.tooltip = f"{name}{list(place)} is {state}"
            _switch(button, "sl-on", bool(text))
        self.predict.value = playground.predict
        self._guessing.layout.display = None if playground.predict else "none"
        self.guess.value = playground.guessed
        for control in self._guessing.children:
            control.disabled = not playground.asking
        mood, message = playground.mood, as_text(playground.message)
        self.message.value = f'<div class="sl-message {mood}" role="status">{message}</div>'
