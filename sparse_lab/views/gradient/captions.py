"""What to say about each operation of a backward pass, with its own numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparse_lab.trace.gradient.backward import Operand, Operation, Origin
from sparse_lab.trace.gradient.forward import Sighting
from sparse_lab.trace.steps import enclosed
from sparse_lab.views.draw.text import listing, number, short
from sparse_lab.views.steps.phrases import MOST_TERMS, adds_up, terms


class Narration(NamedTuple):
    """A caption, and the cells of one input and of the result that it speaks of."""

    text: str
    cells: Sequence[int] = ()
    results: Sequence[int] = ()


def cell_names(x: Sighting, *cells: int) -> str:
    """Name some cells, as in ``x[1, 0]``, ``x.values[3]`` or ``(a / b)[2]``."""
    places = [", ".join(map(str, np.unravel_index(cell, x.value.shape))) for cell in cells[:3]]
    return listing([f"{indexable(x)}[{at}]" if at else x.name for at in places], len(cells))


def indexable(x: Sighting) -> str:
    """Return a name, with brackets round it if it is an expression with an operator."""
    bare = x.name.removeprefix("new ")
    return short(x.name) if enclosed(bare) == bare else f"({short(x.name)})"


def subject(operation: Operation) -> Operand:
    """Choose the input to speak of: the one that holds trouble, else the one that moves."""
    if operation.origin:
        return operation.origin.given
    finite = [np.isfinite([x.share, x.seen.value]).all() for x in operation.inputs]
    return min(zip(finite, operation.inputs, strict=True), key=lambda x: (x[0], not x[1].by_ids))[1]


def _joined(joint: str, *values: float) -> str:
    return terms(list(map(number, values)), len(values), joint)


def _worked(working: str, result: str) -> str:
    return f"{working} = {result}" if adds_up(working, result) else result


def _cells(mask: Any) -> list[int]:
    return np.flatnonzero(mask).tolist()


class Narrator:
    """Speaks of one input. Each sentence is used only if the measured numbers bear it out."""

    def __init__(self, operation: Operation) -> None:
        given = subject(operation)
        self.operation, self.given, self.words = operation, given, operation.words
        self.arriving, self.share = operation.gradient.ravel(), given.share.ravel()
        self.values, self.outputs = given.seen.value.ravel(), operation.result.value.ravel()
        self.links, self.slopes = np.asarray(given.links), np.asarray(given.slopes)
        self._source = partial(cell_names, given.seen)
        self._result = partial(cell_names, operation.result)
        self.extreme = next((f"{x}imum" for x in ("max", "min") if x in self.words), "")

    @np.errstate(all="ignore")
    def narration(self) -> Narration:
        """Return the caption."""
        if self.operation.origin:
            return self._origin(self.operation.origin)
        told = self._rule()
        return told._replace(text=told.text + self._postscript(told.cells))

    def _gets(self, cell: int) -> str:
        """Say what a cell gets, with the working if that is short and comes out right."""
        results, gets = _cells(self.links[:, cell]), number(self.share[cell])
        products = [_joined("×", self.arriving[r], self.slopes[r, cell]) for r in results]
        worked = 0 < len(products) <= MOST_TERMS and self._adds_up([cell])
        total = _worked(terms(products, len(products)), gets) if worked else gets
        return f"{self._source(cell)} gets {total}"

    def _adds_up(self, cells: list[int]) -> bool:
        parts = np.where(self.links, self.arriving[:, None] * self.slopes, 0)[:, cells]
        noise = 1e-5 * np.nan_to_num(np.abs(parts).sum(axis=0), posinf=0)
        return np.allclose(parts.sum(axis=0), self.share[cells], 2e-3, noise, equal_nan=True)

    def _origin(self, origin: Origin) -> Narration:
        cell, run, results = origin.cell, self.operation.run, []
        trouble = number(abs(self.share[cell]))
        text = f"{'The' if origin.harmful else 'A harmless'} {trouble} starts here"
        if self.given.cell_by_cell and not np.isfinite(self.slopes[cell, cell]):
            results = [cell]
            text += f". At {self._result(cell)} the gradient is {number(self.arriving[cell])} and "
            text += f"the slope is {number(self.slopes[cell, cell])}, so {self._gets(cell)}."
        else:
            text += f": {self._source(cell)}, which is {number(self.values[cell])}, gets "
            text += f"{number(self.share[cell])}."
        if not origin.harmful:
            text += " It is dropped on the way, and never reaches the input."
        elif run:
            text += f" Open {run.name} to find the line."
        elif results and self.arriving[cell] == 0:
            text += " A gradient of 0 cannot cancel it: guard this operation's input too."
        return Narration(text, [cell], results)

    def _postscript(self, cells: Sequence[int]) -> str:
        before, so_far = self.given.before, self.given.so_far.ravel()
        if nans := _cells(np.isnan(self.share)):
            how = "NaN is passed on to" if np.isnan(self.arriving).any() else "∞ turns into NaN at"
            return f" The {how} {self._source(*nans)}."
        if before is None:
            return ""
        for cell in [*_cells(np.isnan(so_far) & ~np.isnan(before).ravel()), *cells][:1]:
            parts = float(before.flat[cell]), float(self.share[cell])
            if parts[0] and np.isclose(sum(parts), so_far[cell], 1e-3, equal_nan=True):
                text = f" {self._source(cell)} was used elsewhere too, and gradients add up: "
                return f"{text}{_worked(_joined('+', *parts), number(so_far[cell]))}."
        return ""

    def _rule(self) -> Narration:
        if not self.links.any():
            result, source = self.operation.result.name, self.given.seen.name
            text = f"The gradient of {result} goes back to {source}"
            return Narration(text + ("." if self.share.any() else ", and every cell gets 0."))
        results, cells = np.nonzero(self.slopes)
        copies = (self.slopes[results, cells] == 1).all() and len(set(results)) == len(results)
        copies &= np.allclose(self.outputs[results], self.values[cells], 1e-6, 0, equal_nan=True)
        if self.given.cell_by_cell:
            return self._choice() if "where" in self.words and copies else self._cell_by_cell()
        writes = self.words & {"scatter", "place"} and not self.words & {"add", "reduce"}
        if copies and not self.extreme and (writes or not self.given.by_ids):
            return self._overwritten() or self._gather()
        return (self.links.sum(axis=0).max() == 1 and self._reduction()) or self._chain_rule()

    def _choice(self) -> Narration:
        text = "where sends each gradient to the branch that it took."
        untaken = np.flatnonzero(np.diag(self.slopes) == 0)
        if not untaken.size:
            return Narration(f"{text} Here that is {self.given.seen.name}, in every cell.")
        cell = int(untaken[np.argmin(np.isfinite(self.values[untaken]))])
        text += f" {self._source(cell)}, which is {number(self.values[cell])}, was not taken"
        return Narration(f"{text}, so it gets {number(self.share[cell])}.", [cell], [cell])

    def _cell_by_cell(self) -> Narration:
        slopes = np.diag(self.slopes)
        for cell in _cells(~np.isfinite(slopes) & (self.share == 0))[:1]:
            text = f"The slope at {self._source(cell)} is {number(slopes[cell])}, but this op's "
            text += "own rule answers a gradient of 0 with 0. Most ops would give NaN."
            return Narration(text, [cell], [cell])
        telling = 2 * ~np.isfinite(self.share) + (self.share != 0) * (1 + (slopes != 1) / 2)
        cell = int(np.argmax(telling * ~np.isnan(self.arriving)))
        text = "Cell by cell, the gradient is multiplied by the slope"
        inputs = self.operation.inputs  # the step draws arrows to them all
        if (slopes == 1).all() and all(np.isin(np.asarray(x.slopes), (0, 1)).all() for x in inputs):
            text = "The slope is 1, so the gradient passes unchanged"
        return Narration(f"{text}: {self._gets(cell)}.", [cell], [cell])

    def _gather(self) -> Narration:
        reads = self.links.sum(axis=0)
        travels = self.links.argmax(axis=0) != np.arange(reads.size)
        cell = int(np.argmax(4 * reads + (reads > 0) * (2 * (self.share != 0) + travels)))
        results, gets = _cells(self.links[:, cell]), number(self.share[cell])
        source, copy = self._source(cell), self._result(results[0])
        if len(results) == 1:
            text = f"Each gradient goes back to where its value came from: {source} gets {gets}"
            text += "." if copy == source else f" from {copy}."
            text += " It was read, but 0 comes back." * bool(self.share[cell] == 0)
        else:
            total = _worked(_joined("+", *self.arriving[results]), gets)
            total = total if len(results) <= MOST_TERMS else f"{gets} in all"
            lead = "a gather is a segment sum" if self.operation.gathers else "copies add up"
            times = "twice" if len(results) == 2 else f"{len(results)} times"
            text = f"Backwards, {lead}: {source} was read {times}, so it gets {total}."
        for unread in _cells(reads == 0)[: self.operation.gathers and self.given.only_use]:
            text += f" {self._source(unread)} was never read, so it gets 0."
        return Narration(text, [cell], results)

    def _overwritten(self) -> Narration | None:
        for lost in _cells(self.links.any(axis=0) & ~self.slopes.any(axis=0))[:1]:
            target = int(self.links[:, lost].argmax())
            if (winner := int(self.slopes[target].argmax())) > lost:
                text = (
                    f"The last write wins, and it alone gets the gradient: {self._source(winner)} "
                    f"gets {number(self.share[winner])} from {self._result(target)}, and "
                    f"{self._source(lost)}, which it overwrote, gets {number(self.share[lost])}."
                )
                return Narration(text, [winner, lost], [target])
            return self._chain_rule()
        return None

    def _reduction(self) -> Narration | None:
        moved, product = self.slopes != 0, "prod" in self.words
        telling = self.links.sum(axis=1) + 100 * (self.arriving != 0) * self.links.any(axis=1)
        telling += 1000 * (moved.sum(axis=1) > 1) * bool(self.extreme)  # a tie
        telling += 1000 * (self.links @ (self.values == 0)) * product
        target = int(telling.argmax())
        members, cells = _cells(self.links[target]), _cells(moved[target])
        if not cells or not self._adds_up(members):
            return None
        slopes, count, first = self.slopes[target, cells], len(cells), cells[0]
        result, arriving = self._result(target), number(self.arriving[target])
        sources, value = self._source(*cells), self.values[first]
        each = f"{arriving} / {count} = {number(self.share[first])}"
        even, mean = np.allclose(slopes, 1 / count, 2e-3), self.values[cells].mean()
        others = self.values[[member for member in members if member != first]]
        if product and 0 < len(others) < MOST_TERMS and np.isclose(others.prod(), slopes[0], 2e-3):
            factors = _joined("×", self.arriving[target], *others)
            text = "In a product, an entry's slope is the product of the others: "
            text += f"{self._source(first)} gets {factors} = {number(self.share[first])}."
            text += " The others have its 0 as a factor." * bool(value == 0)
            cells = [first]
        elif self.extreme and even and (self.values[cells] == self.outputs[target]).all():
            text = f"{sources} tie for the {self.extreme}, {number(value)}, so they share the "
            text += f"gradient of {result}: {each} each."
            if count == 1:
                text = f"{sources} is the {self.extreme}, {number(value)}, so it alone gets the "
                text += f"gradient of {result}, {arriving}."
            text += " The others get 0." * (count < len(members))
        elif (slopes == 1).all() and self._is_sum(target, cells):
            lead = "a segment sum is a gather" if self.given.by_ids else "a sum hands out copies"
            text = f"Backwards, {lead}: {sources} went into {result}, so "
            text += f"{'each' if count > 1 else 'it'} gets its gradient, {arriving}."
        elif even and "add" not in self.words and np.isclose(mean, self.outputs[target], 2e-3):
            text = f"A mean splits its gradient evenly: {sources} went into {result}, so each "
            text += f"gets {each}."
        else:
            return None
        return Narration(text, cells, [target])

    def _is_sum(self, target: int, cells: list[int]) -> bool:
        by_name = self.words & {"sum", "add"} and (self.given.by_ids or len(cells) > 1)
        is_total = len(cells) > 1 and np.isclose(self.values[cells].sum(), self.outputs[target])
        return bool(by_name or is_total and not self.words & {"prod", "max", "min"})

    def _chain_rule(self) -> Narration:
        reach = (self.slopes != 0).sum(axis=0)
        telling = (reach > 0) * (1 + (self.share != 0) * 2 + (reach > 1))
        cell = int(np.argmax(telling + self.links.any(axis=0)))
        results = _cells(self.links[:, cell])
        # A framework may hand a gradient to an entry that was overwritten, and went into nothing.
        text = f"Gradient × slope comes back from {self._result(*results)}: {self._gets(cell)}."
        return Narration(text, [cell], results)
