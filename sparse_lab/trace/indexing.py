"""Finds where cells go by doing the same thing to markers: arrays whose cells hold their positions.

The framework that ran the real thing is asked, so every kind of key and every quirk is its own.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparse_lab.trace.callees import module
from sparse_lab.trace.steps import Kind, Named, Routes, TracedStep, row_width
from sparse_lab.trace.values import Array, Group, ScalarValue, Value, equal, same

UNKNOWN = object()
_FIRST = 2**20  # the marker of cell 0, so that no fill is taken for a marker


def as_key(value: Value | None, home: str = "numpy") -> Any:
    """Return the index or the option that a recorded value was, or `UNKNOWN`."""
    if isinstance(value, ScalarValue):
        return value.value.item() if isinstance(value.value, np.generic) else value.value
    if isinstance(value, Array) and value.kind == "list":
        return value.data.tolist()
    if isinstance(value, Array) and value.kind != "dict":
        ambiguous = home == "torch" and value.data.dtype == np.uint8  # ids here, a mask there
        return UNKNOWN if ambiguous else _on(home, value.data)
    if isinstance(value, Group) and not value.keyed:
        parts = tuple(as_key(part, home) for part in value.parts.values())
        return UNKNOWN if any(part is UNKNOWN for part in parts) else parts
    return UNKNOWN


def _on(home: str, data: np.ndarray) -> Any:
    if home == "numpy":
        return data
    name = {"torch": "tensor", "tf": "constant", "jax": "asarray"}[home]
    return getattr(module("jnp" if home == "jax" else home), name)(data)


def replayed(sources: Sequence[Array], home: str, do: Callable[..., Any]) -> np.ndarray | None:
    """Return the position that each cell of ``do(*sources)`` comes from, or −1 for a fill.

    Positions are counted through all the sources. None means that the replay did not work.
    """
    ends = np.cumsum([_FIRST, *(x.data.size for x in sources)])
    markers = (np.arange(*ends[n : n + 2]).reshape(x.data.shape) for n, x in enumerate(sources))
    try:
        with warnings.catch_warnings(action="ignore"):
            found = np.asarray(do(*(_on(home, x) for x in markers))).astype(np.int64, copy=False)
    except Exception:  # whatever a framework raises: it only means that there are no arrows
        return None
    return np.where((found >= _FIRST) & (found < ends[-1]), found - _FIRST, -1)


def parts_of(key: Any) -> tuple[Any, ...]:
    """Return an index as a tuple, with a part for each axis that it names."""
    return key if isinstance(key, tuple) else (key,)


def one_place(base: Value | None, key: Any) -> range | None:
    """Return the cells of ``base[key]``, if that is one cell or one row."""
    if not isinstance(base, Array) or base.kind == "other":  # a Series may go by its labels
        return None
    if base.labels is not None:
        labels = enumerate(base.labels if isinstance(key, str | int | float | tuple) else ())
        key = next((at for at, label in labels if _is_key(label, key)), UNKNOWN)
    parts, shape = parts_of(key), base.data.shape
    while parts and isinstance(parts[-1], slice) and parts[-1] == slice(None):
        parts = parts[:-1]
    if not 0 < len(parts) <= len(shape) or any(type(part) is not int for part in parts):
        return None
    if not all(-size <= at < size for at, size in zip(parts, shape, strict=False)):
        return None
    width = row_width(base, len(parts))
    first = int(np.ravel_multi_index(parts, shape[: len(parts)], mode="wrap")) * width
    return range(first, first + width)


def _is_key(label: Any, key: Any) -> bool:
    return isinstance(label, tuple) == isinstance(key, tuple) and bool(label == key)


def selection(base: Value | None, key: Any) -> np.ndarray | None:
    """Return the flat position of each cell of ``base[key]``, or None if that is not certain."""
    if not isinstance(base, Array) or base.kind not in ("array", "list"):
        return None
    return replayed([base], base.home, lambda markers: markers[key])


def leads(key: Any) -> bool:
    """Tell whether a key picks whole rows."""
    return all(x is ... or (isinstance(x, slice) and x == slice(None)) for x in parts_of(key)[1:])


def _units(
    cells: np.ndarray, base: Array, by_rows: bool, ids: Sequence[Named], callee: str
) -> tuple[np.ndarray, int]:
    """Turn positions into rows and their width, if the index chose whole rows."""
    width, row = row_width(base), base.data.shape[1:]
    if by_rows and width > 1 and cells.shape[1:][-len(row) :] == row:
        rows = cells.reshape(-1, width)
        numbers = [x for x in ids if x.data.dtype != bool]
        first = rows[:, :1]
        whole = rows == np.where(first < 0, -1, first // width * width + np.arange(width))
        if whole.all() and _steer(numbers, len(rows), callee):
            return rows[:, 0] // width, width
    return cells.ravel(), 1


def _steer(ids: Sequence[Named], count: int, callee: str) -> bool:
    """Tell whether entry k of each array of ids chose unit k of a selection of `count` units."""
    axes = slice(-1 if callee.endswith("_nd") else None)
    return all(x.data.dtype != bool and np.prod(x.data.shape[axes]) == count for x in ids)


def read(
    base: Named,
    cells: np.ndarray | None,
    ids: Sequence[Named],
    result: Named,
    by_rows: bool,
    callee: str = "",
) -> TracedStep | None:
    """Explain a result whose cells are these `cells` of `base`, if it is."""
    if cells is None or result.parts() != [result] or cells.shape != result.data.shape:
        return None
    if not moved(base.data, cells, result.data):
        return None
    units, width = _units(cells, base.array, by_rows, ids, callee)
    targets = np.flatnonzero(units >= 0)
    slots = targets if ids and _steer(ids, units.size, callee) else None
    routes = (Routes(base, units[targets], targets, width, slots=slots),)
    whole = not ids and np.array_equal(cells.ravel(), np.arange(base.data.size))
    how = "ids" if any(x.data.dtype != bool for x in ids) else "mask" if ids else "slice"
    kind: Kind = "gather" if how == "ids" else "select"
    if whole or not isinstance(result.value, Array):
        kind = "linked" if not whole else "copy" if cells.shape == base.data.shape else "reshape"
    return TracedStep(kind, (base,), (result,), how, tuple(ids), routes, callee=callee)


def in_order(named: Named) -> np.ndarray:
    """Return the position of each cell of a value."""
    return np.arange(named.data.size).reshape(named.data.shape)


def moved(values: np.ndarray, cells: np.ndarray, result: np.ndarray) -> bool:
    """Check that a real result holds these `cells` of some values, wherever one is named."""
    arrived = cells >= 0
    fetched, real = values.ravel()[cells[arrived]], result[arrived]
    if values.dtype.kind in "biuf" and result.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            return equal(fetched.astype(result.dtype, copy=False), real)
    return same(Array(fetched), Array(real)) or fetched.tolist() == real.tolist()


def keeps_the_rest(before: Array, written: Any, after: Named) -> bool:
    """Check that no other cell changed, as one does where the rows of a list are one list."""
    kept = np.arange(after.data.size)
    kept[before.data.size :] = kept[written] = -1
    return before.data.size <= kept.size and moved(before.data, kept, after.data.ravel())


def joined(sources: Sequence[Named], cells: np.ndarray | None, result: Named) -> TracedStep | None:
    """Explain a result whose cells are these `cells`, counted through all the sources, if it is."""
    if cells is None or cells.shape != result.data.shape or any(x.parts() != [x] for x in sources):
        return None
    routes, start, flat = [], 0, cells.ravel()
    for source in sources:
        targets = np.flatnonzero((flat >= start) & (flat < start + source.data.size))
        routes.append(Routes(source, flat[targets] - start, targets))
        start += source.data.size
    real = result.data.ravel()
    arrived = (moved(x.source.data, x.origins, real[x.targets]) for x in routes)
    if start != flat.size or not all(arrived):
        return None
    how = "end to end" if np.array_equal(flat, np.arange(flat.size)) else ""
    return TracedStep("concatenate", tuple(sources), (result,), how, routes=tuple(routes))


def write(
    before: Value | None,
    cells: np.ndarray | None,
    ids: Sequence[Named],
    source: Named,
    after: Named,
    how: str,
    by_rows: bool,
    callee: str = "",
    corner: tuple[slice, ...] = (),  # the part of the source that is read
) -> TracedStep | None:
    """Explain `source` going to these `cells`, by ``=``, by ``+=`` and its kin, or by a "sum"."""
    if cells is None or not (isinstance(before, Array) and isinstance(after.value, Array)):
        return None
    if source.parts() != [source] or before.data.shape != after.data.shape:
        return None
    numbers = in_order(source)[corner] if source.data.ndim else in_order(source)
    try:
        origins = np.broadcast_to(numbers, np.broadcast_shapes(numbers.shape, cells.shape))
        origins = origins.reshape(cells.shape)
    except ValueError:
        return None
    last = np.full(before.data.size, -1)
    last[cells[cells >= 0]] = origins[cells >= 0]
    arrived = how != "=" or moved(source.data, last, after.data.ravel())
    if not (arrived and keeps_the_rest(before, last >= 0, after)):
        return None
    one_each = source.data.size == cells.size and isinstance(source.value, Array)
    units, width = _units(cells, before, by_rows and (one_each or not source.name), ids, callee)
    slots = np.flatnonzero(units >= 0)
    steered = slots if ids and _steer(ids, units.size, callee) else None
    if source.name or isinstance(source.value, Array):
        origins = origins.ravel()[::width][slots] // width
        routes = Routes(source, origins, units[slots], width, slots=steered)
    else:  # one constant for all: as in a count, each id of a list sends it once
        amounts = np.broadcast_to(source.data, (slots.size, width))
        if steered is not None and all(x.data.shape == (units.size,) for x in ids):
            routes = Routes(ids[-1], slots, units[slots], width, amounts, steered)
        else:
            routes = Routes(source, slots * 0, units[slots], width, amounts)
    kind: Kind = "write" if how.endswith("=") else "reduce"
    return TracedStep(
        kind, (source,), (after,), how, tuple(ids), (routes,), before=before, callee=callee
    )
