"""One table of the calls whose movement of data is known, in this library and in four others.

A rule has the parameters of the functions that it explains. So a call with an argument that its
rule does not name gets no arrows, and neither does one whose result belies them.
"""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from sparse_lab.trace import indexing
from sparse_lab.trace.callees import module
from sparse_lab.trace.folds import bears_out
from sparse_lab.trace.indexing import as_key, replayed
from sparse_lab.trace.steps import Formula, Kind, Named, Routes, TracedStep, enclosed, row_width
from sparse_lab.trace.values import Array, Coordinates, Group, LookedUp, ScalarValue, Sparse

Steps = list[TracedStep]
Given = Named | None  # an argument that may be left out
_RULES: dict[str, Callable[..., Steps]] = {}

# What other frameworks call the reductions, and the parameters of the rules.
_HOW = {"add": "sum", "maximum": "max", "amax": "max", "minimum": "min", "amin": "min"}
_HOW |= {"multiply": "prod", "mul": "prod", "or": "any", "and": "all", "n": "sqrtn"}
_HOW |= dict.fromkeys(["set", "update", "copy", "scatter"], "=") | {"subtract": "sub"}
_FIRST = "a x m ar arr array arrays data input input_tensor params sp_input tensor tensors tup"
_SYNONYMS = dict.fromkeys(_FIRST.split(), "values") | {"dim": "axis", "to_retain": "mask"}
_SYNONYMS |= dict.fromkeys(["index", "indices", "segment_ids"], "ids")
_SYNONYMS |= dict.fromkeys(["src", "source", "value"], "updates")

# Options that reroute nothing: these whatever their value, and those with the value given here.
_HARMLESS = (
    "name dtype num_segments num_bags length minlength drop_invalid empty keepdims keepdim kind"
)
_HARMLESS += " stable sorted return_index return_inverse return_counts out_idx validate_indices"
_HARMLESS += " indices_are_sorted unique_indices sparse_gradient fill_value coalesced distinct"
_HARMLESS += " bad_indices_policy"
_USUAL = {"axis": 0, "direction": "ASCENDING"}
_USUAL |= dict.fromkeys(["joint", "descending", "exclusive", "reverse"], False)

_FOLDS, _UFUNCS = "sum mean max min prod", "add maximum minimum multiply logical_or logical_and"
_LIBRARY = ("sl.", "xp.", "Segments.")


class _NotUnderstood(Exception):
    """The call has a form whose arrows are not certain."""


@dataclass
class SeenCall:
    """The arguments and the result of one call. A method's first argument is its object."""

    callee: str
    positional: Sequence[Named]
    keywords: Mapping[str, Named]
    result: Named

    @property
    def name(self) -> str:
        """The function's own name, without the underscore of PyTorch's in-place methods."""
        return self.callee.rpartition(".")[2].rstrip("_")

    @property
    def how(self) -> str:
        """The reduction that the name ends in."""
        word = self.name.rpartition("_")[2]
        return _HOW.get(word, word)

    def step(self, kind: Kind, inputs: Sequence[Named], *routes: Routes, **more: Any) -> TracedStep:
        """Return a step that ends in the result."""
        return TracedStep(kind, tuple(inputs), (self.result,), routes=routes, **more)


def _require(condition: Any) -> Any:
    if not condition:
        raise _NotUnderstood
    return condition


def _option(given: Given, default: Any = None) -> Any:
    return default if given is None else as_key(given.value)


def _explains(pattern: str, words: str = "") -> Callable[[Any], Any]:
    """Enter a rule for some callees, with each of the `words` in place of the braces.

    A name with no family stands for that function, or method, in any of the other frameworks.
    """

    def enter(rule: Any) -> Any:
        callees = " ".join(map(pattern.format, words.split() or [""]))
        _RULES.update(dict.fromkeys(callees.split(), rule))
        return rule

    return enter


def _rule(callee: str) -> Callable[..., Steps] | None:
    foreign = callee.startswith(("np.", "jnp.", "jax.", "tf.", "torch.", "method.", "builtins."))
    name = callee.rpartition(".")[2].rstrip("_") if foreign and ".at." not in callee else ""
    return _RULES.get(callee) or _RULES.get(name)


def is_known(callee: str) -> bool:
    """Tell whether there is a rule for a function."""
    return _rule(callee) is not None


@np.errstate(all="ignore")
def understand(call: SeenCall) -> Steps:
    """Return the steps of a call, or none if it is not understood."""
    # A rule that trips over an argument has no claim to make.
    with contextlib.suppress(_NotUnderstood, ValueError, TypeError, IndexError, AssertionError):
        rule = _require(call.result.parts() and _rule(call.callee))
        packing, call = _packed(call)
        steps = _apply(rule, call)
        # Whatever can be worked out again is, in case an option gave the call another meaning.
        moves = (x for x in steps if x.kind in ("reduce", "write") and x.gaps is None)
        exact = call.callee.startswith(("at.", "Segments.", "xp.")) or "_arg" in call.name
        return packing + steps if steps and (exact or all(map(bears_out, moves))) else []
    return []


def _packed(call: SeenCall) -> tuple[Steps, SeenCall]:
    """Make one array of each list of tensors, as TensorFlow does before it moves values by ids."""
    steps: Steps = []

    def stacked(x: Any) -> Any:
        if isinstance(x, Group):
            return np.array([*map(stacked, x.parts.values())])
        return _require(isinstance(x, Array | ScalarValue) and x).data

    def pack(given: Named) -> Named:
        if not (isinstance(given.value, Group) and given.parts()):
            return given
        whole = Named(given.name, Array(stacked(given.value)))
        steps.append(_require(indexing.joined(given.parts(), indexing.in_order(whole), whole)))
        return whole

    if re.match(r"tf\..*(gather|scatter_nd|segment_)", call.callee):
        keywords = {name: pack(x) for name, x in call.keywords.items()}
        call = replace(call, positional=[*map(pack, call.positional)], keywords=keywords)
    return steps, call


def _apply(rule: Callable[..., Steps], call: SeenCall) -> Steps:
    """Call a rule with the arguments of a call. An unknown one raises a TypeError."""
    # NumPy hands a call on a Series or a masked array over to that class, which has other rules.
    converts = call.callee.startswith(_LIBRARY) or call.name in ("bincount", "unique")
    every = (part for x in (*call.positional, *call.keywords.values()) for part in x.parts())
    kinds = {x.value.kind for x in every if isinstance(x.value, Array)}
    _require(kinds <= {"array", "list", "other" if converts else "array"})
    parameters, options = inspect.signature(rule).parameters, {}
    for name, given in call.keywords.items():
        name = name if name in parameters else _SYNONYMS.get(name, name)
        value = given.value.value if isinstance(given.value, ScalarValue) else given
        idle = name in _HARMLESS.split() or value == _USUAL.get(name)
        if value is not None and (name in parameters or not idle):
            options[name] = given
    passed = (None if getattr(x.value, "value", 0) is None else x for x in call.positional)
    return rule(call, *passed, **options)


# Calls that only move cells are replayed on markers, with all of their options.


def _replayed(call: SeenCall, sources: Sequence[Named], listed: Given = None) -> np.ndarray | None:
    family, _, name = call.callee.rpartition(".")
    if family == "xp":  # a back end's reshape, and its join with no axis, keep the order
        _require(name == "reshape" or not (call.positional[1:] or call.keywords))
        return indexing.in_order(call.result)
    home = {"np": "numpy", "jnp": "jax", "method": sources[0].array.home}.get(family, family)
    texts = [getattr(x.value, "value", 0) for x in (*call.positional, *call.keywords.values())]
    _require("out" not in call.keywords and "K" not in texts and "A" not in texts)  # memory's order

    def do(*markers: Any) -> Any:
        known = dict(zip([*sources, listed], [*markers, list(markers)], strict=True))
        args = [known[x] if x in known else as_key(x.value, home) for x in call.positional]
        options = {n: known.get(x, as_key(x.value, home)) for n, x in call.keywords.items()}
        found = getattr(args.pop(0) if family == "method" else module(family), name)
        found = found if name == "T" else found(*args, **options)
        pieces = isinstance(found, list | tuple)
        return np.concatenate([np.asarray(x).ravel() for x in found]) if pieces else found

    return replayed([x.array for x in sources], home, do)


@_explains("reshape view ravel flatten squeeze unsqueeze expand_dims transpose permute swapaxes T")
@_explains("flip reverse roll tile broadcast_to expand delete diag diagonal triu tril")
@_explains("repeat_interleave xp.reshape")
def _rearrange(call: SeenCall, values: Named, *_: Given, **__: Named) -> Steps:
    cells = _replayed(call, [values])
    step = _require(indexing.read(values, cells, (), call.result, True, call.callee))
    return [replace(step, how=call.name) if step.kind == "select" else step]


@_explains("take take_along_axis take_along_dim gather gather_nd index_select boolean_mask")
@_explains("masked_select embedding_lookup")
def _take(call: SeenCall, values: Named, *others: Given, **options: Named) -> Steps:
    ids = [x for x in (*others, *options.values()) if x and isinstance(x.value, Array)]
    if not (ids := [x for x in ids if x is not options.get("axis")]):
        return _rearrange(call, values)
    _require(("mask" in call.name) == (ids[0].data.dtype == bool))  # whatever they are cast to
    by_rows = "along" not in call.name and not {"axis", "batch_dims"} & set(options)
    by_rows &= not any(_option(x) for x in others if x not in ids)  # an axis without its name
    by_rows &= (values.array.home, call.name) != ("torch", "gather")
    cells = _replayed(call, [values])
    return [_require(indexing.read(values, cells, ids, call.result, by_rows, call.callee))]


@_explains("concatenate concat cat stack hstack vstack column_stack xp.concatenate")
def _join(call: SeenCall, values: Named, axis: Given = None) -> Steps:
    if not isinstance(values.value, Group):
        return _rearrange(call, values)
    parts = values.parts()
    return [_require(indexing.joined(parts, _replayed(call, parts, values), call.result))]


@_explains("np.append")
def _append(call: SeenCall, arr: Named, values: Named, axis: Given = None) -> Steps:
    return [_require(indexing.joined([arr, values], _replayed(call, [arr, values]), call.result))]


@_explains("split array_split hsplit vsplit tensor_split chunk unbind unstack")
def _split(call: SeenCall, values: Named, *_: Given, **__: Named) -> Steps:
    cells: Any = _replayed(call, [values])
    routes = []
    for part, piece in enumerate(call.result.parts()):
        own, cells = cells[: piece.data.size].reshape(piece.data.shape), cells[piece.data.size :]
        step = _require(indexing.read(values, own, (), piece, False))
        routes.append(replace(step.routes[0], part=part))
    remark = f"{values.name} is cut into pieces."
    return [call.step("linked", (values,), *routes, how="split", remark=remark)]


@_explains("repeat")
def _repeat(call: SeenCall, values: Named, repeats: Named, *_: Given, axis: Given = None) -> Steps:
    tiles = values.array.home == "torch"
    if tiles or values.data.ndim != 1 or repeats.data.shape != values.data.shape:
        return _rearrange(call, values)
    origins = np.repeat(np.arange(values.data.size), repeats.data.astype(np.int64))
    _require(origins.size == call.result.data.size)
    routes = Routes(values, origins, np.arange(origins.size))
    return [call.step("gather", (repeats, values), routes, how="repeat")]


@_explains("np.sort builtins.sorted")
def _sort(call: SeenCall, values: Named, axis: Given = None) -> Steps:
    order = np.argsort(_vector(values).data, kind="stable")
    step = _require(indexing.read(values, order, (), call.result, False))
    return [replace(step, kind="select", how="sort")]


def _vector(given: Named) -> Named:
    return _require(given.array.data.ndim == 1 and given)


# A scatter goes to the cells that the gather with the same ids would read.


@_explains("at.{}", f"{_UFUNCS} subtract")
@_explains("jax.at.{}", "get set add subtract multiply mul max min")
def _at(
    call: SeenCall,
    table: Named,
    key: Named,
    values: Given = None,
    mode: Given = None,
    wrap_negative_indices: Given = None,
) -> Steps:
    """Explain ``np.add.at(x, key, v)``, and JAX's ``x.at[key].add(v)`` and ``.get()``."""
    home, ids = table.array.home, [x for x in key.parts() if isinstance(x.value, Array)]
    index, stray = as_key(key.value, home), _option(mode)
    _require(isinstance(stray, str | None))
    stray = stray if call.name == "get" or stray == "clip" else "drop"  # as JAX's scatters do
    how = {"mode": stray, "wrap_negative_indices": _option(wrap_negative_indices, True)}
    cells = replayed(
        [table.array], home, lambda x: x.at[index].get(**how) if home == "jax" else x[index]
    )
    by_rows = indexing.leads(index)
    if call.name == "get":
        return [_require(indexing.read(table, cells, ids, call.result, by_rows))]
    step = indexing.write(table.value, cells, ids, _require(values), call.result, call.how, by_rows)
    return _onto(call, step, table)


@_explains("index_put")
def _index_put(
    call: SeenCall, input: Named, ids: Named, values: Named, accumulate: Given = None
) -> Steps:
    return _at(replace(call, callee="add" if _option(accumulate) else "set"), input, ids, values)


@_explains("method.copy_")
def _copy_into(call: SeenCall, values: Named, updates: Named) -> Steps:
    return _at(call, values, Named("", ScalarValue(...)), updates)


def _onto(call: SeenCall, made: TracedStep | None, table: Named, **more: Any) -> Steps:
    """Unless a scatter changes its table in place, the table's cells are carried over as well."""
    step = replace(_require(made), **more)
    if table.name == call.result.name:
        return [step]
    routes = step.routes[0]
    kept = np.arange(table.data.size // routes.width)
    if step.how == "=" or step.fresh:
        kept = np.setdiff1d(kept, routes.targets)
    return [replace(step, routes=(routes, Routes(table, kept, kept, routes.width)))]


@_explains("tensor_scatter_nd_{}", "update add sub max min")
def _scatter_nd_onto(call: SeenCall, values: Named, ids: Named, updates: Named) -> Steps:
    read = partial(module("tf").gather_nd, indices=ids.array.data, bad_indices_policy="IGNORE")
    cells = replayed([values.array], "tf", read)
    step = indexing.write(values.value, cells, [ids], updates, call.result, call.how, True, "_nd")
    return _onto(call, step, values)


@_explains("scatter_nd")
def _scatter_nd(call: SeenCall, ids: Named, updates: Named, shape: Named) -> Steps:
    zeros = Named(call.result.name, Array(np.zeros_like(call.result.data)))
    (step,) = _scatter_nd_onto(replace(call, callee="add"), zeros, ids, updates)
    return [replace(step, before=None)]


@_explains("index_add index_copy index_reduce scatter scatter_add scatter_reduce")
def _torch_scatter(
    call: SeenCall,
    values: Named,
    axis: Named,
    ids: Named,
    updates: Named,
    reduce: Given = None,
    include_self: Given = None,
    alpha: Given = None,
) -> Steps:
    if alpha and (factor := _option(alpha)) != 1:
        name = f"{enclosed(alpha.name) if alpha.name else factor} * {enclosed(updates.name)}"
        scaled = Named(name, Array(updates.array.data * factor))
        formula = Formula(scaled, "*", (Formula(alpha), Formula(updates)))
        scaling = TracedStep("map", (updates,), (scaled,), formula=formula)
        return [scaling, *_torch_scatter(call, values, axis, ids, scaled)]
    whole, along = call.name.startswith("index"), (_option(axis), as_key(ids.array, "torch"))
    read = methodcaller("index_select" if whole else "gather", *along)
    cells = replayed([values.array], "torch", read)
    how = _HOW.get(word := _option(reduce, call.how), word)
    corner = () if whole else tuple(map(slice, ids.data.shape))  # all of src that PyTorch reads
    by_rows = whole and _option(axis) == 0
    step = indexing.write(
        values.value, cells, [ids], updates, call.result, how, by_rows, "", corner
    )
    return _onto(call, step, values, fresh=not _option(include_self, True))


# Reductions and gathers by ids.


def _steered(source: Named, reads: Given, writes: Given, result: Named) -> Routes:
    """Route row ``reads[k]`` to row ``writes[k]``. Without such ids, that is row k.

    An id out of range goes nowhere.
    """
    sides: list[Any] = [
        x and x.array.data.ravel().astype(np.int64, copy=False) for x in (reads, writes)
    ]
    valid = np.ravel(True if reads else getattr(source.value, "fetched", True))
    for ids, rows in zip(sides, (source, result), strict=True):
        valid = valid if ids is None else valid & (ids >= 0) & (ids < len(rows.array.data))
    width, slots = row_width(source.array if reads else result.array), np.flatnonzero(valid)
    _require(width and (reads or source.array.data.size == valid.size * width))
    _require(result.data.size == (len(result.data) if writes else valid.size) * width)
    kept = slice(None) if slots.size == valid.size else slots  # which spares a copy
    origins, targets = (slots if ids is None else ids[kept] for ids in sides)
    return Routes(source, origins, targets, width, slots=slots)


def _reduction(how: str, values: Named, ids: Named, result: Named, *limits: Any) -> Steps:
    """Reduce by ids, which the framework may first clip to some `limits`."""
    used = Named(ids.name, Array(ids.array.data.clip(*limits))) if limits else ids
    routes = _steered(values, None, used, result)
    return [TracedStep("reduce", (values,), (result,), how, (ids,), (routes,))]


@_explains("sl.segment_{}", f"{_FOLDS} any all logsumexp argmax argmin")
@_explains("segment_{0} unsorted_segment_{0}", f"{_FOLDS} sqrt_n")
def _segment_op(
    call: SeenCall, values: Named, ids: Named, n: Given = None, *, mode: Given = None
) -> Steps:
    _require(_option(mode) in (None, "clip", "drop", "fill", "promise_in_bounds"))
    limits = (0, len(call.result.array.data) - 1) if _option(mode) == "clip" else ()
    return _reduction(call.how, values, ids, call.result, *limits)


@_explains("Segments.counts sl.segment_count")
def _count(call: SeenCall, ids: Named, size: Given = None) -> Steps:
    return _reduction("count", ids, ids, call.result)


@_explains("bincount")
def _bincount(call: SeenCall, values: Named, weights: Given = None, size: Given = None) -> Steps:
    limits = (0, None) if call.callee.startswith("j") else ()  # JAX counts negative ids as 0
    return _reduction(
        "sum" if weights else "count", weights or values, values, call.result, *limits
    )


@_explains("Segments.reduce")
def _reduce(call: SeenCall, ids: Named, kind: Named, *others: Any, **options: Any) -> Steps:
    return _fold(replace(call, callee=_option(kind)), ids, *others, **options)


@_explains("Segments.{}", "sum max min prod")
def _fold(call: SeenCall, ids: Named, values: Named, divide_by: Given = None) -> Steps:
    """Tell a sum and a division apart, though the kernel does both and keeps no totals."""
    result, logical = call.result, {"max": "any", "min": "all"} if values.data.dtype == bool else {}
    if divide_by is None:
        return _reduction(logical.get(call.how, call.how), values, ids, result)
    _require(call.how == "sum")
    routes = _steered(values, None, ids, result)
    totals = np.zeros((len(result.data), routes.width), np.result_type(result.data, np.float64))
    np.add.at(totals, routes.targets, routes.carried(slice(None)))
    total = Named("total", Array(totals.reshape(result.data.shape)))
    below = Formula(per_row(divide_by, result))
    formula = Formula(result, "/", (Formula(total), below))
    if not divide_by.data.all():
        zero = Formula(Named("", ScalarValue(0)))
        usable = Formula(Named("", Array(below.result.data != 0)), "!=", (below, zero))
        formula = Formula(result, "where", (usable, formula, zero))
    summed = TracedStep("reduce", (values,), (total,), "sum", (ids,), (routes,))
    return [summed, call.step("map", (total, below.result), formula=formula)]


def per_row(vector: Named, rows: Named) -> Named:
    """Return one number for each row in a shape that broadcasts along those rows."""
    more = rows.data.ndim - vector.data.ndim
    column = Array(vector.data.reshape(vector.data.shape + (1,) * more))
    return Named(vector.name, column if more or vector.array.kind != "array" else vector.value)


@_explains("sl.embedding_bag")
def _bag(
    call: SeenCall,
    table: Named,
    ids: Named,
    bags: Given = None,
    size: Given = None,
    weights: Given = None,
    combine: Given = None,
) -> Steps:
    """Route row ``ids[k]`` of a table to bag ``bags[k]``, and weight k to all of that bag."""
    routes = _steered(table, ids, _require(bags), call.result)
    how = _option(combine, "sum" if call.name == "embedding_bag" else call.how)
    step = call.step("reduce", (table,), routes, how=how, ids=(ids, bags), looks_up=True)
    if weights is None:
        return [step]
    slots: Any = routes.slots
    amounts = weights.array.data.reshape(-1, 1)[slots]
    weighing = Routes(weights, slots, routes.targets, routes.width, amounts)
    return [replace(step, kind="linked", inputs=(weights, table), routes=(routes, weighing))]


@_explains("tf.sparse.segment_{}", "sum mean sqrt_n")
def _sparse_segment_op(
    call: SeenCall, values: Named, ids: Named, segment_ids: Named, size: Given = None
) -> Steps:
    return _bag(call, values, ids, segment_ids)


@_explains("embedding_lookup_sparse")
def _lookup_sparse(
    call: SeenCall, values: Named, sp_ids: Named, sp_weights: Given = None, combiner: Given = None
) -> Steps:
    (words, x), weights = _stored(sp_ids), sp_weights and _stored(sp_weights)[0]
    bags = Named(words.name.replace(".values", ".indices[:, 0]"), Array(x.indices.data[:, 0]))
    return _bag(replace(call, callee="mean"), values, words, bags, None, weights, combiner)


@_explains("xp.place sl.scatter")
def _scatter(call: SeenCall, values: Named, ids: Named, size: Named, fill: Given = None) -> Steps:
    routes = _steered(values, None, ids, call.result)
    step = call.step("write", (values,), routes, how="=", ids=(ids,))
    if fill is None or not isinstance(fill.value, Array):
        return [step]
    _require(fill.data.shape == call.result.data.shape)
    return _onto(call, step, fill, before=fill.value)


@_explains("xp.gather sl.gather Pattern.take")
def _gather(call: SeenCall, values: Named, ids: Named, *flags: Given) -> Steps:
    lazy = isinstance(call.result.value, LookedUp)
    remark = "The kernel does this on the fly, and never stores these rows." * lazy
    routes = _steered(values, ids, None, call.result)
    return [call.step("gather", (values,), routes, how="ids", ids=(ids,), remark=remark)]


@_explains("Segments.spread Segments.look_up")
def _spread(call: SeenCall, ids: Named, table: Given = None, results: Given = None) -> Steps:
    return _gather(call, _require(table or results), ids)


@_explains("Segments.from_lengths")
def _from_lengths(call: SeenCall, lengths: Named) -> Steps:
    """Explain lengths as the segments' numbers, each repeated as often as it is long."""
    return _repeat(call, Named("segment", Array(np.arange(len(_vector(lengths).data)))), lengths)


@_explains("Segments.from_offsets")
def _from_offsets(call: SeenCall, offsets: Named) -> Steps:
    ends = Named(f"{enclosed(offsets.name)}[1:]", Array(offsets.data[1:]))
    starts = Named(f"{enclosed(offsets.name)}[:-1]", Array(offsets.data[:-1]))
    lengths = Named("lengths", Array(ends.data - starts.data))
    formula = Formula(lengths, "-", (Formula(ends), Formula(starts)))
    difference = TracedStep("map", (ends, starts), (lengths,), formula=formula)
    return [difference, *_from_lengths(call, lengths)]


@_explains("sl.segment_softmax sl.segment_log_softmax")
def _normalise(call: SeenCall, values: Named, ids: Named, num_segments: Given = None) -> Steps:
    flat, entries = ids.array.data.ravel().astype(np.int64, copy=False), np.arange(ids.data.size)
    limit = _option(num_segments, getattr(ids.value, "num_segments", np.inf))
    _require(values.data.size and ((flat >= 0) & (flat < limit)).all())
    routes = Routes(values, entries, flat, row_width(values.array, ids.data.ndim), slots=entries)
    how = "log-softmax" if "log" in call.callee else "softmax"
    return [call.step("normalise", (values,), routes, how=how, ids=(ids,))]


@_explains("sl.segment_cum{}", "sum prod max min")
def _scan(call: SeenCall, *given: Any, exclusive: Given = None, **named: Any) -> Steps:
    (step,) = _normalise(call, *given, **named)
    kind, own = call.name.removeprefix("segment_cum"), not _option(exclusive)
    noun = {"prod": "product", "max": "maximum", "min": "minimum"}.get(kind, kind)
    remark = "An entry's own value is left out." * (not own)
    return [replace(step, how=f"running {noun}", reach=int(own), remark=remark)]


# Along axes.


@_explains("reduceat.{}", _UFUNCS)
def _reduceat(call: SeenCall, values: Named, ids: Named, axis: Given = None) -> Steps:
    """Each start reduces up to the next. One that is not below the next gives its own value."""
    starts, along = _vector(ids).data, _option(axis, 0)
    sizes = np.maximum(np.diff(starts, append=values.data.shape[along]), 1)
    targets = np.repeat(np.arange(sizes.size), sizes)
    origins = np.arange(targets.size) + (starts - np.cumsum(sizes) + sizes)[targets]
    routes = Routes(values, origins, targets, row_width(values.array))
    if along % values.data.ndim:
        sides = (values, origins), (call.result, targets)
        origins, targets = (indexing.in_order(x).take(at, along).ravel() for x, at in sides)
        routes = Routes(values, origins, targets)
    step = call.step("reduce", (ids, values), routes, how=call.how)
    quirk = "Segment {} is not empty: a start that is not below the next gives its own value."
    for at in np.flatnonzero(starts[1:] <= starts[:-1])[:1].tolist():
        cells = row_width(call.result.array, along % values.data.ndim + 1)
        step = replace(step, remark=quirk.format(at), about=at * cells // max(1, routes.width))
    return [step]


def _axes(axis: Given, rank: int) -> list[int]:
    return [int(at) % rank for at in np.ravel(_option(axis, range(rank)))]


@_explains("{0} reduce_{0} amax amin", f"{_FOLDS} any all")
def _along_axes(call: SeenCall, values: Named, axis: Given = None, flag: Given = None) -> Steps:
    builtin = call.callee.startswith("builtins")  # whose second argument is no axis
    _require(axis is None or not (builtin or getattr(axis.value, "kind", "") == "array"))
    _require(not builtin or call.how == "sum" or _vector(values))  # it compares whole rows
    gone = [0] if builtin else _axes(axis, values.array.data.ndim)
    shape = [1 if at in gone else size for at, size in enumerate(values.array.data.shape)]
    targets = np.broadcast_to(np.arange(call.result.data.size).reshape(shape), values.data.shape)
    routes = Routes(values, np.arange(targets.size), targets.ravel())
    step = call.step("linked", (values,), routes, how=call.how)
    return [_require(bears_out(step) and step)]


@_explains("matmul dot")
def _matmul(call: SeenCall, a: Named, b: Named) -> Steps:
    rows, inner, columns = a.data.size // max(1, len(b.data)), len(b.data), row_width(b.array)
    _require(max(a.array.data.ndim, b.data.ndim) <= 2)
    _require(rows * inner * columns <= 10**5 and rows * columns == call.result.data.size)
    i, k, j = np.indices((rows, inner, columns)).reshape(3, -1)
    routes = Routes(a, i * inner + k, i * columns + j), Routes(b, k * columns + j, i * columns + j)
    return [call.step("linked", (a, b), *routes, how="dot")]


@_explains("argsort xp.argsort Segments.order xp.nonzero flatnonzero")
def _positions(call: SeenCall, values: Named, axis: Given = None) -> Steps:
    """Explain argsort and nonzero: the result says where each of its cells came from."""
    routes = Routes(_vector(values), call.result.array.data, np.arange(call.result.data.size))
    sorts, keys = not call.name.endswith("nonzero"), values.data[routes.origins]
    _require(not (sorts and (keys[1:] < keys[:-1]).any()))  # padding goes last, whatever its id
    return [call.step("sort" if sorts else "nonzero", (values,), routes)]


@_explains("cumsum xp.cumsum")
def _cumsum(call: SeenCall, values: Named, axis: Given = None) -> Steps:
    return [call.step("cumsum", (_vector(values),))]


@_explains("unique unique_with_counts sl.unique")
def _unique(call: SeenCall, values: Named, *flags: Given, axis: Given = None) -> Steps:
    """Route each key to its distinct value, and to the other results that are asked for by name."""
    remark = "Equal keys share one place."
    if axis and values.array.data.ndim > 1:  # the keys are rows
        places = np.unique(values.data, axis=0, return_inverse=True)[1].ravel()
        found = call.result.parts()[0].array.data
        _require(_option(axis) == 0 and np.array_equal(found[places], values.data))
        rows = Routes(values, np.arange(places.size), places, row_width(values.array))
        return [call.step("linked", (values,), rows, how="unique", remark=remark)]
    keys, distinct = values.array.data.ravel(), _vector(call.result.parts()[0]).data
    order = np.argsort(distinct)
    places = order[np.minimum(np.searchsorted(distinct, keys, sorter=order), order.size - 1)]
    _require(indexing.moved(distinct, places, keys) and (distinct != distinct).sum() < 2)  # NaN
    each, first = np.arange(keys.size), np.unique(places, return_index=True)[1]
    ends = {"index": (first, places[first]), "inverse": (each, each), "counts": (each, places)}
    asked = [x for x in ends if not flags and _option(call.keywords.get(f"return_{x}"))]
    asked = ["inverse", "counts"] if call.callee.startswith("tf.") else asked
    parts = zip(call.result.parts(), [(each, places), *map(ends.__getitem__, asked)], strict=False)
    routes = (Routes(values, *pair, part=part) for part, (_, pair) in enumerate(parts))
    return [call.step("linked", (values,), *routes, how="unique", remark=remark)]


# Sparse tensors.


def _stored(given: Named) -> tuple[Named, Sparse]:
    """Return the stored values of an argument that must be sparse, and the tensor."""
    return _require(isinstance(given.value, Sparse) and (given.parts()[0], given.value))


def _strides(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    """Return what each coordinate counts for, where the cells along some axes are numbered."""
    strides, cells = [0] * len(shape), 1
    for axis in reversed(axes):
        strides[axis], cells = cells, cells * shape[axis]
    _require(cells < 2**63)
    return tuple(strides)


def _numbered(indices: Array, strides: Any) -> np.ndarray:
    terms = (indices.data[:, at] * np.int64(stride) for at, stride in enumerate(strides) if stride)
    return sum(terms, np.zeros(len(indices.data), np.int64))


def _cells(x: Sparse) -> np.ndarray:
    return _numbered(x.indices, _strides(x.shape, range(len(x.shape))))


@_explains("sl.reduce_{}", f"{_FOLDS} any all count logsumexp")
@_explains("tf.sparse.reduce_sum tf.sparse.reduce_max")
def _sparse_reduction(
    call: SeenCall,
    values: Named,
    axis: Given = None,
    keepdims: Given = None,
    *,
    implicit_zeros: Given = None,
) -> Steps:
    values, x = _stored(values)
    gone, entries = _axes(axis, len(x.shape)), np.arange(len(values.data))
    kept = tuple(at for at in range(len(x.shape)) if at not in gone)
    ids = Named(
        "ids", Array(_numbered(x.indices, _strides(x.shape, kept)), axes_of=(x.indices, kept))
    )
    # Repeated cells are added up first. Numbers that wrap round can only seem to repeat.
    keys = _numbered(x.indices, np.cumprod([1, *x.shape[:0:-1]])[::-1])
    _require((call.how == "sum" and not _option(implicit_zeros)) or np.diff(np.sort(keys)).all())
    routes = Routes(values, entries, ids.data, slots=entries)
    step = call.step("reduce", (values,), routes, how=call.how, ids=(ids,))
    if _option(implicit_zeros):
        length = np.prod([x.shape[at] for at in gone], dtype=float)
        step = replace(step, gaps=length - np.bincount(ids.data, minlength=call.result.data.size))
    _require(not isinstance(call.result.value, Sparse))
    return [step if isinstance(call.result.value, Array) else replace(step, kind="linked", ids=())]


def _by_cell(call: SeenCall, given: Sequence[Named], **more: Any) -> Steps:
    """Route each stored value to the cell with its coordinates. Later tensors replace earlier."""
    taken, routes = np.zeros(0, np.int64), []
    for named in reversed(given):
        x, source = named.value, named.parts()[0]
        cells = _cells(x) if isinstance(x, Sparse) else np.arange(source.data.size)
        origins = np.flatnonzero(~np.isin(cells, taken))
        taken, targets = np.concatenate([taken, cells]), cells[origins]
        if isinstance(call.result.value, Sparse):
            order = np.argsort(stored := _cells(call.result.value))
            targets = order[np.searchsorted(stored, targets, sorter=order)]
        routes.append(Routes(source, origins, targets))
    return [call.step("linked", given, *routes, **more)]


@_explains("sl.to_dense to_dense")
def _to_dense(
    call: SeenCall, values: Named, fill: Given = None, default_value: Given = None
) -> Steps:
    (step,) = _by_cell(call, [values], remark="Each entry goes to its coordinates.")
    reached, fill = step.routes[0].sizes, fill or default_value
    _require(_stored(values) and (call.callee == "sl.to_dense" or reached.max(initial=0) < 2))
    if fill is None or fill.is_literal:
        return [step]
    gaps = np.setdiff1d(np.arange(call.result.data.size), step.routes[0].targets)
    _require(not fill.data.ndim)
    filling = Routes(fill, gaps * 0, gaps)
    return [replace(step, inputs=(values, fill), routes=(*step.routes, filling))]


@_explains("sl.put")
def _put(call: SeenCall, target: Named, updates: Named) -> Steps:
    remark = "An update replaces what its cell held, and other cells stay."
    before = target.value if isinstance(target.value, Array) else None
    return _by_cell(call, [target, updates], remark=remark, before=before)


@_explains("sl.coalesce")
def _coalesce(call: SeenCall, values: Named) -> Steps:
    given, left = _stored(values)[0].data, _stored(call.result)[0].data
    how = "sum" if given.dtype.kind in "iufc" and left.size < given.size else ""
    return _by_cell(call, [values], how=how, remark="Each cell gets one entry, in row-major order.")


@_explains("sl.retain retain")
def _retain(call: SeenCall, values: Named, mask: Named) -> Steps:
    kept = np.flatnonzero(_vector(mask).data)
    routes = Routes(_stored(values)[0], kept, np.arange(kept.size), slots=kept)
    remark = f"The mask keeps {kept.size:,} of {mask.data.size:,} entries, each at its coordinates."
    return [call.step("linked", (values,), routes, ids=(mask,), remark=remark)]


@_explains("SparseTensor.segments Pattern.by Pattern.groups Pattern.keys")
def _ravel(call: SeenCall, owner: Named, *given: Given) -> Steps:
    """Explain ids that number some axes of a sparse tensor in row-major order."""
    x = _require(isinstance(owner.value, Sparse | Coordinates) and owner.value)
    name = f"{enclosed(owner.name)}.indices"
    indices = Named(name, x.indices) if isinstance(x, Sparse) else owner
    axes = [int(axis) for some in given for axis in np.ravel(_option(some))]
    axes = list(range(len(x.shape))) if call.name == "keys" and not given else axes
    strides = _strides(x.shape, axes)
    # Where there are too many cells to number, the ids are ranks instead.
    _require(np.array_equal(_numbered(indices.array, strides), call.result.data))
    call.result.array.axes_of = indices.array, tuple(axes)
    formula = Formula(Named("strides", ScalarValue(strides)))
    return [call.step("ravel", (indices,), formula=formula)]


@_explains("Pattern.at")
def _unravel(call: SeenCall, positions: Named, shape: Named, flag: Given = None) -> Steps:
    formula = Formula(Named("shape", ScalarValue(_require(getattr(call.result.value, "shape", 0)))))
    return [call.step("unravel", (_vector(positions),), formula=formula)]
