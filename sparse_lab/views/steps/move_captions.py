"""What to say about a step with routes: what arrives at the unit in focus, and what comes of it."""

import math

import numpy as np

from sparse_lab.trace import folds
from sparse_lab.trace.links import links
from sparse_lab.trace.steps import enclosed
from sparse_lab.trace.values import Sparse, is_one
from sparse_lab.views.draw.text import axis_names, counted, number, short
from sparse_lab.views.steps import phrases
from sparse_lab.views.steps.phrases import MOST_TERMS, equation, held, place, some, value
from sparse_lab.views.steps.substeps import Substep, unit_count
from sparse_lab.views.steps.tones import Tones, axes_of

# For each reduction: its noun, what its entries do, and what an empty segment starts from.
_REDUCTIONS = {
    "sum": ("sum", "they add up", 0),
    "prod": ("product", "they multiply", 1),
    "max": ("maximum", "the largest wins", -math.inf),
    "min": ("minimum", "the smallest wins", math.inf),
    "mean": ("mean", "they are averaged", None),
    "sub": ("difference", "they are subtracted", None),
    "sqrtn": ("sum", "their sum is divided by the root of their number", None),
    "count": ("count", "", None),
    "any": ("“any”", "one true value is enough", False),
    "all": ("“all”", "every one must be true", True),
    "logsumexp": ("logsumexp", "their exponentials add up", -math.inf),
    "argmax": ("argmax", "the largest", None),
    "argmin": ("argmin", "the smallest", None),
}


class Move:
    """One unit of a step's output, and the routes into it. A public method tells a kind of step."""

    def __init__(self, substep: Substep, unit: int, tones: Tones) -> None:
        self._substep, self._unit, self._tones = substep, unit, tones
        self._step = step = substep.step
        self._routes = routes = step.routes[0]
        self._members = routes.into(unit) if substep.route is None else np.array([substep.route])
        cells = slice(unit * routes.width, (unit + 1) * routes.width)
        self._row = step.targets[0].data.flat[cells]
        self._old = step.before.data.flat[cells] if step.before else None
        self._name = place(step.targets[0], cells.start, routes.width) if self._row.size else ""
        self._result = value(self._row)
        self._by_one_array = len(step.ids) == 1 and not step.callee.endswith("_nd")  # of ids

    def reduce(self) -> str:
        """Explain one segment of a reduction."""
        step, name, total = self._step, self._name, len(self._members)
        if self._substep.route is not None:
            return self._one_entry()
        if about_tensor := self._of_tensor():
            return about_tensor
        lead, plain = self._arrive(), f"{name} = {self._result}"
        if step.gaps is not None and step.gaps[self._unit]:
            zeros = counted(int(step.gaps[self._unit]), "implicit zero")
            return f"{lead}. With {zeros}, {plain}."
        if not total and step.before is not None:
            return f"{lead}, so {name} stays {self._result}."
        if not total:
            return f"{lead}, so segment {self._unit} is empty: {name} = {self._empty()}."
        if step.how == "count":
            return f"{lead}, so {plain}."
        texts, (_, joins, start), remark = self._carried(), _REDUCTIONS[step.how], ""
        won = self._routes.carried(self._members) if step.how.startswith("arg") else self._row
        if step.how.endswith(("max", "min")) and (won != won).any():
            joins += " (a NaN beats every number)"
        if step.how.startswith("arg"):
            return f"{lead}. Of {some(texts, total)}, {joins} is first met at {plain}."
        if self._old is not None and step.fresh:
            remark = f" The {value(self._old)} that was there takes no part."
        elif self._old is not None and not (self._old == start).all():
            texts, total = [value(self._old), *texts], total + 1
            remark = f" The {value(self._old)} that was already there takes part."
        exact = folds.fold(step.how, folds.members(step, self._unit, self._members))
        working = phrases.folded(step.how, texts, total)
        worked = equation(name, working, self._result, self._row, exact)
        if total == 1:
            return f"{lead}, and no other entry does, so {worked}.{remark}"
        return f"{lead}, so {f'{joins}: ' * (len(self._members) > 1)}{worked}.{remark}"

    def write(self) -> str:
        """Explain a scatter, and above all what happens when an id repeats."""
        step, routes, lead, count = self._step, self._routes, self._arrive(), len(self._members)
        if not count:
            return f"{lead}, so {self._name} holds {self._result}."
        working = value(routes.carried(self._members[-1:])[0])
        if step.how != "=" and self._old is not None:
            working = phrases.terms([value(self._old), working], 2, step.how[:-1])
        outcome = equation(self._name, working, self._result, self._row)
        if count == 1:
            spare = unit_count(step) - int(np.count_nonzero(routes.sizes))
            rest = "what was there stays" if step.before is not None else "the fill remains"
            others = f" In the {counted(spare, 'place')} that nothing goes to, {rest}."
            return f"{lead}, so {outcome}.{others * (spare > 0)}"
        alike = routes.amounts is not None or not np.ptp(routes.origins[self._members])
        if step.how == "=" and alike:
            return f"{lead}, with the same value each time: {outcome}."
        lost = some(self._carried()[: count - 1], count - 1)
        why = "the last write wins" if step.how == "=" else f"{step.how} reads once and writes once"
        return f"{lead}, but {why}: {outcome}. The {lost} {'is' if count == 2 else 'are'} lost."

    def gather(self) -> str:
        """Explain a read by ids, by a mask or by a slice."""
        step, routes, route = self._step, self._routes, self._members[0]
        origin, width = int(routes.origins[route]), routes.width
        copied = f"{place(routes.source, origin * width, width)} = {self._result}"
        if step.how == "repeat" and step.kind == "gather":
            counts, times = short(step.inputs[0].name), counted(step.inputs[0].data[origin], "time")
            return f"Each value comes as often as {counts} says: {copied} comes {times}."
        units = self._unit, int(routes.targets[np.argmax(routes.origins == origin)])
        steering, first = ([x for x in links(step, at * width) if x.role == "id"] for at in units)
        nameless = step.part is not None and unit_count(step) == len(step.output.data)
        example = f"position {self._unit} gets" if nameless else f"{self._name} ="
        text = f"{self._taking()}: {phrases.because(steering)}{example} {copied}."
        ids = [[x.source.data.flat[x.cells].tolist() for x in way] for way in (steering, first)]
        repeated = steering and units[0] != units[1] and ids[0] == ids[1]  # unlike -1 and the last
        repeated = repeated and not self._tones.goes_back(step)
        return text + " An id that repeats gets another copy." * bool(repeated and not step.remark)

    def normalise(self) -> str:
        """Explain a softmax within one segment."""
        rule, total = f"Each segment gets a {self._step.how} of its own.", len(self._members)
        if not total:
            return f"{rule} No entry has id {self._unit}."
        texts, rows = self._carried(), self._step.output.data.reshape(-1, self._routes.width)
        after = some(map(value, rows[self._members[: len(texts)]]), total)
        return f"{rule} {self._arrive()}: {some(texts, total)} become{'s' * (total == 1)} {after}."

    def linked(self) -> str:
        """Explain any other step, by the arrows into one cell."""
        step, name, result, width = self._step, self._name, self._result, self._routes.width
        found = [x for x in links(step, self._unit * width) if x.role == "value" and x.cells.size]
        total = sum(x.cells.size for x in found)
        cells = [(x.source, at) for x in found for at in x.cells[:MOST_TERMS].tolist()][:MOST_TERMS]
        if step.how == "dot" and len(found) == 2:
            a, b = ([held(x.source, [cell]) for cell in x.cells[:4]] for x in found)
            products = [phrases.terms(pair, 2, "*") for pair in zip(a, b, strict=True)]
            worked = equation(name, phrases.terms(products, total // 2), result, self._row)
            return f"Pairs are multiplied, and added up: {worked}."
        if step.how in _REDUCTIONS and len(step.routes) == 1 and total and step.gaps is None:
            exact = folds.fold(step.how, found[0].source.data.reshape(-1, 1)[found[0].cells])
            working = phrases.folded(step.how, [held(x, [cell]) for x, cell in cells], total)
            worked = equation(name, working, result, self._row, exact)
            return f"From {counted(total, 'value')} of {short(found[0].source.name)}: {worked}."
        # Two routes may start at one cell, and a constant has no cell to name.
        named = (x for x in found if x.source.name)
        own = {(x.source.name, at): x.source for x in named for at in x.cells.tolist()}
        first = [place(own[at], at[1], width) for at in list(own)[:MOST_TERMS]]
        places = some(dict.fromkeys(first), len(own) - len(first) + len(set(first)))
        return f"{name} is {result}" + (f", and comes from {places}." if own else ".")

    def stray_ids(self) -> str:
        """Say what became of ids that do not simply name their place."""
        step, routes = self._step, self._routes
        steered = self._by_one_array and step.kind in ("gather", "reduce", "write")
        if not steered or routes.slots is None or not step.output.data.ndim:
            return ""
        pulls, ids = step.kind == "gather", step.ids[0].data.ravel()
        named, indexed = (routes.origins, routes.source) if pulls else (routes.targets, step.output)
        own, size = routes.into(self._unit)[:100], len(indexed.data)
        if step.kind != "reduce":  # one caption speaks for all the ids
            strays = (ids[routes.slots] >= size) | (ids[routes.slots] < -size)
            own = np.concatenate([own[strays[own]], np.flatnonzero(strays)[:1], own])
        by_rows = indexed.data.size == size * routes.width
        for given, at in zip(ids[routes.slots[own]].tolist(), named[own].tolist(), strict=True):
            if by_rows and given < 0 and given + size == at:
                return f" The id {number(given)} counts from the end, and wraps round to {at}."
            if by_rows and not 0 <= given < size:
                return f" The id {number(given)} is out of range, and {at} is used in its place."
        if not (skipped := len(ids) - len(routes.slots)):
            return ""
        if step.callee.startswith(("sl.", "Segments.", "xp.")):
            return " Padding fetches nothing." * pulls
        return f" {counted(skipped, 'id is', 'ids are')} out of range, and skipped with no error."

    def _carried(self) -> list[str]:
        """Write the first few values that arrive."""
        first = self._members[: MOST_TERMS if self._routes.width == 1 else 3]
        return [value(row) for row in self._routes.carried(first)]

    def _arrive(self) -> str:
        """Say which entries go to the unit: "Positions 1 and 4 have id 1"."""
        step, routes, count = self._step, self._routes, len(self._members)
        source, width, origins = routes.source, routes.source_width, routes.origins[self._members]
        times = ""
        if count > 1 and (origins == origins[0]).all():
            origins, count, times = origins[:1], 1, f" {count:,} times"
        if not count or source.data.ndim < 1 + (width > 1):  # it is one value, or one row
            who, count = (source.name or "The constant") if count else "No entry", 1
        elif source.data.size > len(source.data) * width:
            who = some((place(source, at * width, width) for at in origins[:MOST_TERMS]), count)
        else:
            who = f"{'Row' if width > 1 else 'Position'}{'s' * (count > 1)} "
            who += some(origins[:MOST_TERMS], count) + f" of {short(source.name)}" * step.looks_up
        whole = step.kind == "normalise" or step.output.data.shape[:1] == (unit_count(step),)
        by_id = whole and self._by_one_array and np.array_equal(routes.slots, routes.origins)  # type: ignore[arg-type]
        if not (by_id and (step.ids[0].data.flat[origins] == self._unit).all()):
            return f"{who} {'go' if count > 1 else 'goes'} to {self._name}{times}"
        ids = step.ids[0].name.removesuffix(".ids")  # worth naming, if it says what they are
        telling = ids.isidentifier() and "id" not in ids and ids != "segments"
        return f"{who} {'have' if count > 1 else 'has'} id {self._unit}" + f" in {ids}" * telling

    def _empty(self) -> str:
        """Write an empty segment's result, and why it is that."""
        (noun, _, start), row = _REDUCTIONS[self._step.how], self._row
        if row.dtype.kind == "f" and (abs(row) == np.finfo(row.dtype).max).all():
            return f"the {'lowest' if row[0] < 0 else 'highest'} finite {row.dtype}"
        if self._step.how in ("max", "min") and row.dtype.kind in "iu":
            start = np.iinfo(row.dtype).min if self._step.how == "max" else np.iinfo(row.dtype).max
        explained = start is not None and bool((row == start).all())
        return self._result + f", the value that every {noun} starts from" * explained

    def _one_entry(self) -> str:
        """Explain one entry of a reduction that is followed an entry at a time."""
        how, earlier, name, lead = self._step.how, self._substep.earlier, self._name, self._arrive()
        new, now = self._carried()[0], value(self._substep.so_far[self._unit])
        if how == "count":
            return f"{lead}, so {name} goes up to {now}."
        if earlier is None:
            return f"{lead}, and its {new} is the first to arrive: {name} = {now}."
        if how in ("mean", "sqrtn", "argmax", "argmin"):
            return f"{lead}. With its {new}, the {how} so far is {name} = {now}."
        working = phrases.folded(how, [value(earlier), new], 2)
        return f"{lead}, so its {new} joins in: {equation(name, working, now)}."

    def _of_tensor(self) -> str:
        """Explain a segment that is a row, a column or another line through a sparse tensor."""
        step, unit, source, count = self._step, self._unit, self._routes.source, len(self._members)
        tensor = self._tones.tensor_of(source.value)
        if not tensor or not isinstance(x := tensor.value, Sparse) or step.before is not None:
            return ""
        of_values = step.how == "count" or is_one(x.values, source.value)
        if (axes := axes_of(step, x)) is None or not of_values or step.how.startswith("arg"):
            return ""
        at = dict(zip(axes, np.unravel_index(unit, [x.shape[a] for a in axes]), strict=True))
        index = ", ".join(str(at.get(axis, ":")) for axis in range(len(x.shape)))
        line = f"{enclosed(tensor.name)}[{index}]"
        if len(x.shape) == 2 and len(axes) == 1:
            line = f"{axis_names(2)[axes[0]].capitalize()} {unit}"
        stored = some(self._carried(), count) or "nothing"
        stored = counted(count, "entry", "entries") if count and step.how == "count" else stored
        outcome = f"so its {_REDUCTIONS[step.how][0]} is {self._result}."
        if step.gaps is not None and step.gaps[unit]:
            zeros = counted(int(step.gaps[unit]), "gap counts as a zero", "gaps count as zeros")
            return f"{line} stores {stored}, and its {zeros}, {outcome}"
        if not count:
            return f"{line} stores nothing: it is empty, and gets {self._empty()}."
        gaps = math.prod(x.shape) // unit_count(step)
        gaps -= len(np.unique(x.indices.data[self._members], axis=0))
        missing = f" Its {'gap is' if gaps == 1 else f'{gaps:,} gaps are'} missing, not zero."
        matters = gaps > 0 and step.how not in ("sum", "any", "count")
        return f"{line} stores {stored}, {outcome}{missing * matters}"

    def _taking(self) -> str:
        """Say what a read does as a whole."""
        step, routes, tones = self._step, self._routes, self._tones
        thing = "row" if routes.width > 1 else "value"
        taken, total = len(routes.origins), routes.source.data.size // routes.width
        if tones.goes_back(step) and not tones.reorders(step):
            own = any(is_one(routes.source.value, x.output.value) for x in tones.reductions)
            return f"Each entry fetches the {'result' if own else 'value'} of its own segment"
        # An order that was clipped fetches some value twice.
        if not tones.reorders(step) or (
            step.kind == "gather" and np.bincount(routes.origins).max() > 1
        ):
            return f"Each id fetches the {thing} that it points at"
        if step.how == "slice" and (column := step.output.array.axes_of):
            return f"This is column {column[1][0]} of {short(routes.source.name)}"
        reordered = (routes.origins != routes.targets).any()
        if taken < total or (step.how in ("mask", "slice") and not reordered):
            who = {"mask": "The mask", "slice": "The slice"}.get(step.how, "This")
            return f"{who} keeps {taken:,} of the {counted(total, thing)}"
        if step.kind == "gather" and reordered:
            return f"The {thing}s are put in a new order"
        moved = "copied" if taken > total else "moved"
        return f"The {thing}s are {'sorted' if step.how == 'sort' else f'only {moved}'}"
