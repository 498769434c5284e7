"""Inputs that break naive code, each made by a small change to a playground's own input."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sparse_lab.trace.reader import steps_of
from sparse_lab.trace.recorder import TracedRun
from sparse_lab.views.draw.text import listing, number
from sparse_lab.views.playground.fields import Values
from sparse_lab.views.playground.roles import Trials
from sparse_lab.views.playground.text import leaves

_ORDER = ["an empty segment", "a tie", "a repeat", "NaN", "huge values"]


class Preset(NamedTuple):
    """New values for some fields. `note` says what changed, and never what comes of it."""

    changes: dict[str, Any]
    note: str


Offers = Iterator[tuple[str, Preset]]  # each under the label of its button


def presets(trials: Trials, axis: Any) -> dict[str, Preset]:
    """Return the presets that suit the first input. A sparse one is reduced along `axis`."""
    arrays = {name: np.asarray(x) for name, x in trials.values.items() if _is_numbers(x)}
    grid = next(iter(trials.arguments.grids.values()), None)
    if grid and set(grid.fields) <= set(arrays):
        cells, name = grid.fields
        # Entries that a reduction along `axis` brings together agree on the axes that are kept.
        rank, reduced = len(grid.shape), set(leaves(axis))
        kept = [a for a in range(rank) if axis is not None and not {a, a - rank} & reduced]
        segments = np.unique(arrays[cells][:, kept], axis=0, return_inverse=True)[1].ravel()
        found = dict(_of_cells(cells, name, arrays, segments))
    else:
        roles = {name: trials.role(name) for name, x in arrays.items() if x.dtype != bool}
        values = [name for name, role in roles.items() if role == "value"]
        keys = [name for name, role in roles.items() if role == "key"]
        ids = ["", *keys, *(name for name in roles if name not in values + keys)][-1]
        name = [*sorted(values, key=lambda name: arrays[name].dtype.kind != "f"), ""][0]
        segments = arrays.get(ids, np.zeros(0, int))
        offers = _of_ids(ids, segments, not _only_fetches(trials.run(ids, segments))) if ids else ()
        # Lengths and offsets are sizes too, but they cannot be swapped as ids can.
        found = {label: x for label, x in offers if not trials.run(ids, x.changes[ids]).error}
    if name and arrays[name].dtype.kind in "iuf":
        found.update(_of_values(name, arrays[name], segments))
    return {label: found[label] for label in _ORDER if label in found}


def _is_numbers(x: Any) -> bool:
    with suppress(ValueError):  # rows of different lengths
        numeric = isinstance(x, np.ndarray | list) and np.array(x).dtype.kind in "biuf"
        return numeric and np.size(x) > 0
    return False


def _only_fetches(run: TracedRun) -> bool:
    """Tell whether a call reads by ids and puts nothing in place by them: it has no segments."""
    steps = steps_of(run)
    steered = {step.kind for step in steps if step.ids or step.via}
    return steered in ({"gather"}, {"read"}) and all(step.kind != "call" for step in steps)


def _of_cells(cells: str, name: str, arrays: Values, segments: np.ndarray) -> Offers:
    indices, values = arrays[cells], arrays[name]
    stays = segments != segments[0]
    gone = [str(tuple(at)) for at in indices[~stays].tolist()]
    note = f"Switched off: {listing(gone[:6], len(gone))}."
    yield "an empty segment", Preset({cells: indices[stays], name: values[stays]}, note)
    again = [*range(len(values)), 0]
    note = f"The cell {tuple(indices[0].tolist())} is stored twice."
    yield "a repeat", Preset({cells: indices[again], name: values[again]}, note)


def _of_ids(name: str, ids: np.ndarray, has_segments: bool) -> Offers:
    used = np.unique(ids[ids >= 0])
    if has_segments and len(used) > 1:  # the largest id stays: it may decide the result's size
        note = f"In {name}, every {used[0]} became {used[1]}, so no {used[0]} is left."
        yield "an empty segment", Preset({name: np.where(ids == used[0], used[1], ids)}, note)
    others = np.flatnonzero((ids != ids.flat[0]) & (ids != ids.max()))
    for position in (others if others.size else np.flatnonzero(ids != ids.flat[0]))[:1]:
        note = f"In {name}, position {position} now repeats the {ids.flat[0]} of position 0."
        yield "a repeat", Preset({name: _with(ids, position, ids.flat[0])}, note)


def _of_values(name: str, values: np.ndarray, segments: np.ndarray) -> Offers:
    # The cells that meet in the largest segment, or else all of them.
    cells: Any = np.arange(values.size).reshape(values.shape)
    ids, sizes = np.unique(segments, return_counts=True)
    if sizes.max(initial=0) > 1 and segments.shape == values.shape[: segments.ndim]:
        cells = cells[segments == ids[sizes.argmax()]].reshape(sizes.max(), -1)[:, 0]
    if len(cells := cells.ravel()) > 1:
        second, first = cells[np.argsort(values.flat[cells], kind="stable")[-2:]]
        top, (a, b) = values.flat[first], sorted((first, second))
        note = f"{name} holds {number(top)} twice, at positions {a} and {b}."
        yield "a tie", Preset({name: _with(values, second, top)}, note)
    floats = values if values.dtype.kind == "f" else values.astype(float)
    note = f"In {name}, position {cells[0]} is now NaN: not a number."
    yield "NaN", Preset({name: _with(floats, cells[0], np.nan)}, note)
    note = f"Everything in {name} is larger by 1000, and exp(1000) is too large for any float."
    yield "huge values", Preset({name: floats + 1000}, note)


def _with(array: np.ndarray, cell: Any, value: Any) -> np.ndarray:
    changed = array.copy()
    changed.flat[cell] = value
    return changed
