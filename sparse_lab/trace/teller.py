"""Makes steps of the terms of one statement, and tells those that a later step needs."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparse_lab.trace import indexing, moves
from sparse_lab.trace.formulas import cell_by_cell
from sparse_lab.trace.links import BLANK
from sparse_lab.trace.recorder import Event, TracedRun
from sparse_lab.trace.steps import Formula, Named, TracedStep
from sparse_lab.trace.terms import Term, is_data, name_of
from sparse_lab.trace.values import Array, Group, LookedUp, Value, arrays_in


@dataclass
class Teller:
    """Steps go to `tell` in the order in which they ran."""

    event: Event
    library: bool
    origins: dict[str, Term]
    current: dict[str, Value]  # the variables, before this statement
    tell: Callable[[TracedStep], None]
    steps_of: Callable[[TracedRun], Sequence[TracedStep]]
    names: dict[str, list[str]] = field(default_factory=dict)  # the texts behind each short name

    def term(self, node: ast.expr) -> Term:
        """Read an expression."""
        raise NotImplementedError

    def key(self, node: ast.expr, base: Value | None) -> tuple[Any, list[Term]]:
        """Return the index between a pair of square brackets, and the terms in it."""
        if isinstance(node, ast.Tuple):
            parts = [self.key(part, base) for part in node.elts]
            key: Any = tuple(key for key, _ in parts)
            starred = any(isinstance(part, ast.Starred) for part in node.elts)
            return indexing.UNKNOWN if starred else key, [t for _, terms in parts for t in terms]
        if isinstance(node, ast.Slice):
            ends = [end and self.term(end) for end in (node.lower, node.upper, node.step)]
            key = slice(*(end and indexing.as_key(end.value) for end in ends))
            return key, [end for end in ends if end]
        term = self.term(node)
        return indexing.as_key(term.value, getattr(base, "home", "numpy")), [term]

    def name(self, node: ast.expr) -> str:
        """Return a short name for part of the line, which no other part of it has."""
        name, text = name_of(node), ast.unparse(node)
        texts = self.names.setdefault(name, [])
        # The same call may give two different answers, as a random one does, and so may a read
        # before and after a call that writes.
        calls = not self.library and any(isinstance(x, ast.Call) for x in ast.walk(node))
        reread = isinstance(node, ast.Subscript) and bool(self.event.disturbed)
        text += str(id(node)) * (calls or reread)
        texts += [] if text in texts else [text]
        return name + "′" * texts.index(text)

    def use(self, term: Term, moved: bool = False) -> Named:
        """Tell how a term came about, because a later step needs it.

        If it is `moved`, arrows will start at it, so in a learner's code some must lead to it.
        """
        for part in term.parts:
            self.use(part, moved)
        read = term.draft and term.draft.kind != "values" and moved and not self.library
        if term.draft and (read or not term.minor):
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

    def by_rule(
        self, callee: str, terms: Sequence[Term], named: Named, node: ast.expr, /, **keywords: Term
    ) -> Term | None:
        """Read a call, an operator or an attribute as a move, if its rule understands it."""
        options = {name: term.named for name, term in keywords.items()}
        steps = moves.understand(moves.SeenCall(callee, [x.named for x in terms], options, named))
        if not steps:
            return None
        sources = {routes.source for step in steps for routes in step.routes}
        for term in (*terms, *keywords.values()):
            self.use(term, moved=not sources.isdisjoint(term.named.parts()))
        *earlier, last = (replace(step, part=node) for step in steps)
        for step in earlier:
            self.tell(step)
        last = replace(last, runs=self.event.opened(node), callee=last.callee or callee)
        return Term(named, last, self.library and last.kind == "reshape")

    def apply(
        self, operator: str, terms: Sequence[Term], named: Named, node: ast.expr | None
    ) -> Term | None:
        """Read an operator that works cell by cell, or return None if here it does not."""
        if isinstance(named.value, LookedUp) and isinstance(terms[-1].value, Array):
            rows = Term(self.use(terms[0]))  # these take one weight for each row
            terms = [rows, Term(moves.per_row(self.use(terms[-1]), named))]
        if not cell_by_cell([term.value for term in terms], named.value):
            return None
        formula = Formula(named, operator, tuple(term.formula for term in terms))
        return self.computed(formula, terms, node)

    def computed(self, formula: Formula, terms: Sequence[Term], node: ast.expr | None) -> Term:
        """Make one step of a formula, and of the formulas among its terms."""
        inputs: tuple[Named, ...] = ()
        runs = self.event.opened(node)
        for term in terms:
            if term.draft and term.formula is term.draft.formula:
                inputs, runs = inputs + term.draft.inputs, term.draft.runs + runs
            else:
                inputs += self.inputs([term])
        via = sum((term.via for term in terms), ())
        is_array = isinstance(formula.result.value, Array)
        draft = TracedStep("read", inputs, (formula.result,), formula=formula, via=via, runs=runs)
        draft = replace(draft, kind="map" if is_array else "read", part=node)
        return Term(formula.result, draft, not is_array, via=via)

    def not_understood(
        self, terms: Sequence[Term], named: Named, node: ast.expr, minor: bool = False
    ) -> Term:
        """Read an expression of which only the inputs and the result are known."""
        inputs, callee = self.inputs(terms), self.event.callees.get(node, "")
        has_a_start = callee.endswith("range") and terms[1:]
        if has_a_start and not all(x.named.is_literal for x in terms[::2]):
            callee = ""  # its values are made of its start and its step, so it is not blank
        if self.library:
            is_float = isinstance(getattr(named.value, "value", None), float | np.floating)
            dense = any(array.kind != "list" for array in arrays_in(named.value))
            made = is_float or dense or getattr(named.value, "is_data", False)
            matters = made and any(arrays_in(x.value) for x in inputs)
        else:
            matters = bool(inputs and named.parts()) and callee.rpartition(".")[2] not in BLANK
        draft = TracedStep("values", inputs, (named,), named.name, callee=callee, part=node)
        return Term(named, draft, minor or not matters)
