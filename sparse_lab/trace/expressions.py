"""Reads one recorded expression from the inside out, and finds the steps in it."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparse_lab.trace import indexing
from sparse_lab.trace.calls import CallReader
from sparse_lab.trace.formulas import OPERATORS, cell_by_cell
from sparse_lab.trace.recorder import Event, Run
from sparse_lab.trace.rewrite import SEALED
from sparse_lab.trace.steps import Formula, Named, Pick, Step
from sparse_lab.trace.terms import Term, assigned_in, is_data, name_of
from sparse_lab.trace.values import Array, Group, Other, Scalar, Value, arrays_in, same


class Expressions:
    """The expressions of one statement. Steps go to `tell` in the order in which they ran."""

    def __init__(
        self,
        event: Event,
        library: bool,
        origins: dict[str, Term],
        tell: Callable[[Step], None],
        steps_of: Callable[[Run], Sequence[Step]],
    ) -> None:
        self.event, self.library, self.origins = event, library, origins
        self.tell, self.steps_of = tell, steps_of

    def use(self, term: Term) -> Named:
        """Tell how a term came about, because a later step needs it."""
        for part in term.parts:
            self.use(part)
        if term.draft and not term.minor:
            self.tell(term.draft)
        return term.named

    def inputs(self, terms: Sequence[Term]) -> tuple[Named, ...]:
        """Return the terms that are worth drawing, with lists of arrays taken apart."""
        found: list[Named] = []
        for term in terms:
            if term.parts and isinstance(term.value, Group) and arrays_in(term.value):
                found += self.inputs(term.parts)
            elif is_data(self.use(term).value) and term.named.name:
                found.append(term.named)
        return tuple(found)

    def term(self, node: ast.expr) -> Term:
        """Read an expression."""
        if isinstance(node, ast.Constant):
            return Term(Named("", Scalar(node.value)))
        if isinstance(node, ast.Starred):
            return self.term(node.value)
        named = Named(name_of(node), self.event.values.get(node, Other("not computed")))
        if isinstance(node, ast.Name):
            origin = self.origins.get(node.id)
            if origin and same(origin.value, named.value):
                return Term(named, picks=origin.picks, via=origin.via)
            return Term(named)
        if isinstance(node, ast.NamedExpr):
            return self.term(node.value)
        if isinstance(node, ast.IfExp):
            taken = node.orelse if node.orelse in self.event.values else node.body
            if taken in self.event.values:
                return self.term(taken)
        if isinstance(node, ast.Tuple | ast.List):
            return Term(named, parts=tuple(map(self.term, node.elts)))
        if isinstance(node, ast.Subscript):
            return self._subscript(node, named)
        if isinstance(node, ast.Call):
            return CallReader(self, node, named).read()
        if isinstance(node, SEALED):
            return Term(named, Step("values", self._mentioned(node), (named,), part=node), True)
        children = [
            child
            for child in ast.iter_child_nodes(node)
            if isinstance(child, ast.Constant) or child in self.event.values
        ]
        terms = [self.term(child) for child in children]  # type: ignore[arg-type]
        if isinstance(node, ast.Attribute):
            self.use(terms[0])
            constant = isinstance(named.value, Scalar) and node.attr in ("inf", "nan", "pi")
            return Term(Named("", named.value) if constant else named)
        symbols = [OPERATORS.get(type(op)) for op in getattr(node, "ops", [getattr(node, "op", 0)])]
        if len(symbols) == 1 and symbols[0] and len(terms) <= 2:
            if isinstance(node, ast.UnaryOp) and not terms[0].named.name:
                return Term(Named("", named.value))  # a negative number
            if found := self.apply(symbols[0], terms, named, node):
                return found
        return self.not_understood(terms, named, node)

    def _mentioned(self, node: ast.expr) -> tuple[Named, ...]:
        names = dict.fromkeys(n.id for n in ast.walk(node) if isinstance(n, ast.Name))
        assigned = set(assigned_in(self.event.node))
        known = [(n, self.event.variables[n]) for n in names if n in self.event.variables]
        return tuple(Named(n, v) for n, v in known if is_data(v) and n not in assigned)

    def apply(
        self,
        operator: str,
        terms: Sequence[Term],
        named: Named,
        node: ast.expr | None,
        runs: tuple[Run, ...] = (),
    ) -> Term | None:
        """Read an operator that works cell by cell, or return None if here it does not."""
        if not cell_by_cell([term.value for term in terms], named.value):
            return None
        formula = Formula(named, operator, tuple(term.formula for term in terms))
        return self.computed(formula, terms, node, runs)

    def computed(
        self, formula: Formula, terms: Sequence[Term], node: ast.expr | None, runs: tuple[Run, ...]
    ) -> Term:
        """Make one step of a formula, and of the formulas among its terms."""
        inputs: tuple[Named, ...] = ()
        for term in terms:
            if term.draft and term.formula is term.draft.formula:
                inputs, runs = inputs + term.draft.inputs, term.draft.runs + runs
            else:
                inputs += self.inputs([term])
        picks = sum((term.picks for term in terms), ())
        via = sum((term.via for term in terms), ())
        is_array = isinstance(formula.result.value, Array)
        draft = Step("map" if is_array else "read", inputs, (formula.result,), formula=formula)
        draft = replace(draft, picks=picks, via=via, runs=runs, part=node)
        return Term(formula.result, draft, not is_array, picks, via)

    def key(self, node: ast.expr) -> tuple[Any, list[Term]]:
        """Return the index between a pair of square brackets, and the terms in it."""
        if isinstance(node, ast.Tuple):
            parts = [self.key(part) for part in node.elts]
            key: Any = tuple(key for key, _ in parts)
            starred = any(isinstance(part, ast.Starred) for part in node.elts)
            return indexing.UNKNOWN if starred else key, [t for _, terms in parts for t in terms]
        if isinstance(node, ast.Slice):
            ends = [end and self.term(end) for end in (node.lower, node.upper, node.step)]
            key = slice(*(end and indexing.as_key(end.value) for end in ends))
            return key, [end for end in ends if end]
        term = self.term(node)
        return indexing.as_key(term.value), [term]

    def ids(self, terms: Sequence[Term]) -> list[Named]:
        """Return the arrays in an index."""
        found = []
        for named in self.inputs(terms):
            parts = named.value.parts if isinstance(named.value, Group) else {"": named.value}
            found += [Named(named.name + at, v) for at, v in parts.items() if isinstance(v, Array)]
        return found

    def _subscript(self, node: ast.Subscript, named: Named) -> Term:
        base = self.term(node.value)
        key, terms = self.key(node.slice)
        via = sum((term.picks + term.via for term in terms), base.via)
        if (cells := indexing.one_place(base.value, key)) is not None:
            pick = Pick(self.use(base), cells)
            if isinstance(node.value, ast.Subscript) and base.draft and base.draft.kind == "read":
                row = base.picks[0]  # as in m[i][j]
                pick = Pick(row.source, tuple(row.cells[c] for c in cells if c < len(row.cells)))
            draft = Step("read", (), (named,), picks=(pick,), via=via, part=node)
            return Term(named, draft, True, (pick,), via)
        if not isinstance(base.value, Array):
            return self.not_understood([base], named, node, minor=True)
        source, ids = self.use(base), self.ids(terms)
        step = indexing.read(source, key, ids, named)
        if step is None:
            return Term(named, Step("values", (source, *ids), (named,), named.name, part=node))
        return Term(named, replace(step, via=via, part=node), minor=not ids)

    def not_understood(
        self, terms: Sequence[Term], named: Named, node: ast.expr, minor: bool = False
    ) -> Term:
        """Read an expression of which only the inputs and the result are known."""
        inputs = self.inputs(terms)
        is_float = isinstance(getattr(named.value, "value", None), float | np.floating)
        made_of_arrays = any(arrays_in(given.value) for given in inputs)
        matters = made_of_arrays and (is_float or _holds_arrays(named.value))
        via = sum((term.picks + term.via for term in terms), ())
        draft = Step("values", inputs, (named,), named.name, via=via, part=node)
        return Term(named, draft, minor or not matters, via=via)


def _holds_arrays(value: Value) -> bool:
    return getattr(value, "is_data", False) or any(a.kind != "list" for a in arrays_in(value))
