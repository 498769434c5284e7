"""The calls whose movement of data is known: NumPy's, the primitives and the basic ops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparse_lab.trace import indexing
from sparse_lab.trace.steps import Formula, Named, Routes, Step, row_width
from sparse_lab.trace.values import MOST_CELLS, Array, Group, Scalar

AT = {"add": "sum", "maximum": "max", "minimum": "min", "multiply": "prod"}
AT |= {"logical_or": "any", "logical_and": "all"}
_SEGMENT_KINDS = "sum mean max min prod any all logsumexp argmax argmin"


class _NotUnderstood(Exception):
    """The call has a form whose arrows are not certain."""


@dataclass
class Call:
    """The arguments and the result of one call."""

    callee: str
    positional: Sequence[Named]
    keywords: Mapping[str, Named]
    result: Named

    def get(self, position: int, name: str) -> Named | None:
        """Return an argument, unless it was left out or None."""
        given = self.positional[position:][:1] or [self.keywords.get(name)]  # type: ignore[list-item]
        missing = given[0] is None or getattr(given[0].value, "value", 0) is None
        return None if missing else given[0]

    def array(self, position: int, name: str, rank: int | None = None) -> Named:
        """Return an argument that must be an array, of this rank if one is given."""
        given = self.get(position, name)
        _require(given and isinstance(given.value, Array) and rank in (None, given.data.ndim))
        assert given
        return given

    def scalar(self, position: int, name: str) -> Any:
        """Return the value of a scalar argument, or None."""
        return getattr(getattr(self.get(position, name), "value", None), "value", None)


def _require(condition: Any) -> None:
    if not condition:
        raise _NotUnderstood


def understand(call: Call) -> list[Step]:
    """Return the steps of a call, or none if it is not understood."""
    rule = _RULES.get(call.callee)
    if rule is None or not isinstance(call.result.value, Array):
        return []
    try:
        return rule(call)
    except _NotUnderstood:
        return []


def _by_id(values: Named, ids: Named, result: Named) -> Routes:
    """Route each entry to the row that its id names. An id out of range goes nowhere."""
    flat = ids.data.ravel().astype(np.int64, copy=False)
    origins = np.flatnonzero((flat >= 0) & (flat < len(result.data)))
    width = row_width(values.array, ids.data.ndim)
    _require(width and width == row_width(result.array))
    return Routes(values, origins, flat[origins], width)


def _reduction(how: str, values: Named, ids: Named, result: Named) -> list[Step]:
    return [Step("reduce", (values,), (result,), how, (ids,), (_by_id(values, ids, result),))]


def _segment_op(call: Call) -> list[Step]:
    how = call.callee.removeprefix("sl.segment_")
    return _reduction(how, call.array(0, "values"), call.array(1, "ids"), call.result)


def _reduce(call: Call) -> list[Step]:
    values, how = call.array(1, "values"), call.scalar(0, "kind")
    if values.data.dtype == bool:
        how = {"max": "any", "min": "all"}.get(how, how)
    return _reduction(how, values, call.array(2, "ids"), call.result)


def _count(call: Call) -> list[Step]:
    ids = call.array(0, "ids")
    return _reduction("count", ids, ids, call.result)


def _bincount(call: Call) -> list[Step]:
    if call.get(1, "weights") is None:
        return _count(call)
    return _reduction("sum", call.array(1, "weights"), call.array(0, "x"), call.result)


def _at(call: Call) -> list[Step]:
    index, source = call.get(1, "indices"), call.get(2, "b")
    _require(index and source)
    assert index and source
    parts = index.value.parts if isinstance(index.value, Group) else {"": index.value}
    ids = [Named(index.name + at, part) for at, part in parts.items() if isinstance(part, Array)]
    if len(ids) > 1 and index.name.count(",") == len(ids) - 1:  # written out, as in (rows, cols)
        names = index.name.strip("()").split(", ")
        ids = [replace(part, name=name) for part, name in zip(ids, names, strict=True)]
    key, how = indexing.as_key(index.value), AT[call.callee.removeprefix("at.")]
    step = indexing.write(call.array(0, "a").value, key, ids, source, call.result, how)
    _require(step and step.routes)
    assert step
    return [replace(step, kind="reduce")]


def _scatter(call: Call) -> list[Step]:
    values, ids = call.array(0, "values"), call.array(1, "ids")
    routes = _by_id(values, ids, call.result)
    fill = getattr(call.get(3, "fill"), "value", None)
    before = fill if isinstance(fill, Array) and fill.data.shape == call.result.data.shape else None
    return [Step("write", (values,), (call.result,), "=", (ids,), (routes,), before=before)]


def _gathered(table: Named, ids: Named, result: Named) -> Step:
    table = Named(table.name, table.value if table.array.kind != "other" else Array(table.data))
    step = indexing.read(table, ids.data.astype(np.int64, copy=False), [ids], result)
    _require(step)
    assert step
    return step


def _gather(call: Call) -> list[Step]:
    return [_gathered(call.array(0, "values"), call.array(1, "ids"), call.result)]


def _take(call: Call) -> list[Step]:
    table = call.array(0, "a")
    along_rows = call.scalar(2, "axis") == 0 or table.data.ndim == 1
    _require(along_rows and len(call.positional) <= 3 and "mode" not in call.keywords)
    return [_gathered(table, call.array(1, "indices"), call.result)]


def _gather_reduce(call: Call) -> list[Step]:
    """Tell a fused kernel as the moves that it fuses."""
    table, ids = call.array(1, "table"), call.array(4, "ids")
    steps, entries = [], table
    remark = "The kernel does this on the fly, and never stores these rows."
    if call.get(2, "rows"):
        rows = call.array(2, "rows")
        _require(rows.data.size * row_width(table.array) <= MOST_CELLS)
        entries = Named(f"{table.name}[{rows.name}]", Array(table.data[rows.data]))
        steps.append(replace(_gathered(table, rows, entries), remark=remark))
    if call.get(3, "weights"):
        weights = call.array(3, "weights")
        column = weights.data.reshape(-1, *[1] * (table.data.ndim - 1))
        parts = Formula(entries), Formula(Named(weights.name, Array(column)))
        with np.errstate(all="ignore"):
            entries = Named("weighted", Array(entries.data * column))
        formula = Formula(entries, "*", parts)
        steps.append(Step("map", tuple(formula.leaves()), (entries,), formula=formula))
    return steps + _reduction(call.scalar(0, "kind"), entries, ids, call.result)


def _normalise(call: Call) -> list[Step]:
    values, ids = call.array(0, "values"), call.array(1, "ids")
    _require(values.data.size and not call.scalar(9, "joint"))
    flat = ids.data.ravel().astype(np.int64, copy=False)
    routes = Routes(values, np.arange(flat.size), flat, row_width(values.array, ids.data.ndim))
    how = "log-softmax" if "log" in call.callee else "softmax"
    return [Step("normalise", (values,), (call.result,), how, (ids,), (routes,))]


def _positions(call: Call) -> list[Step]:
    """Explain argsort and nonzero: the result says where each of its cells came from."""
    source, positions = call.array(0, "a", rank=1), call.result.data
    routes = Routes(source, positions, np.arange(positions.size))
    kind: Any = "sort" if call.callee.endswith("argsort") else "nonzero"
    return [Step(kind, (source,), (call.result,), routes=(routes,))]


def _cumsum(call: Call) -> list[Step]:
    return [Step("cumsum", (call.array(0, "a", rank=1),), (call.result,))]


def _repeat(call: Call) -> list[Step]:
    values, counts = call.array(0, "a", rank=1), call.array(1, "repeats", rank=1)
    origins = np.repeat(np.arange(values.data.size), counts.data.astype(np.int64))
    _require(counts.data.size == values.data.size)
    routes = Routes(values, origins, np.arange(origins.size))
    return [Step("gather", (counts, values), (call.result,), "repeat", routes=(routes,))]


def _reshape(call: Call) -> list[Step]:
    source = call.array(0, "a")
    _require("order" not in call.keywords and call.scalar(len(call.positional) - 1, "") != "F")
    cells = np.arange(source.data.size)
    return [Step("reshape", (source,), (call.result,), routes=(Routes(source, cells, cells),))]


def _coordinates(call: Call) -> list[Step]:
    kind: Any = call.callee.removeprefix("xp.")
    sizes = call.get(1, "")
    _require(sizes and indexing.as_key(sizes.value) is not indexing.UNKNOWN)
    assert sizes
    numbers = Named(sizes.name, Scalar(tuple(np.ravel(indexing.as_key(sizes.value)).tolist())))
    return [Step(kind, (call.array(0, ""),), (call.result,), formula=Formula(numbers))]


def _concatenate(call: Call) -> list[Step]:
    parts = [part for part in call.positional if isinstance(part.value, Array)]
    _require(len(parts) == len(call.positional) and not call.scalar(99, "axis"))
    _require(sum(len(part.data) for part in parts) == len(call.result.data))
    routes, start = [], 0
    for part in parts:
        rows = np.arange(len(part.data))
        routes.append(Routes(part, rows, start + rows, row_width(part.array)))
        start += rows.size
    return [Step("concatenate", tuple(parts), (call.result,), routes=tuple(routes))]


_RULES: dict[str, Callable[[Call], list[Step]]] = {
    callee: rule
    for rule, callees in {
        _segment_op: " ".join(f"sl.segment_{kind}" for kind in _SEGMENT_KINDS.split()),
        _reduce: "xp.reduce",
        _count: "xp.count sl.segment_count",
        _bincount: "np.bincount",
        _at: " ".join(f"at.{ufunc}" for ufunc in AT),
        _scatter: "xp.place sl.scatter",
        _gather: "xp.gather sl.gather",
        _take: "np.take method.take",
        _gather_reduce: "xp.gather_reduce",
        _normalise: "sl.segment_softmax sl.segment_log_softmax",
        _positions: "xp.argsort np.argsort method.argsort xp.nonzero np.flatnonzero",
        _cumsum: "xp.cumsum np.cumsum method.cumsum",
        _repeat: "np.repeat method.repeat",
        _reshape: "xp.reshape np.reshape method.reshape np.ravel method.ravel method.flatten",
        _coordinates: "xp.ravel xp.unravel",
        _concatenate: "xp.concatenate np.concatenate",
    }.items()
    for callee in callees.split()
}


def is_known(callee: str) -> bool:
    """Tell whether there is a rule for a function."""
    return callee in _RULES
