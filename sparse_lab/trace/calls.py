"""Reads one recorded call: as a formula, as a move, as nothing at all, or as values alone."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sparse_lab.trace import moves
from sparse_lab.trace.formulas import inlined, is_elementwise
from sparse_lab.trace.recorder import is_check
from sparse_lab.trace.steps import Kind, Named, Step
from sparse_lab.trace.terms import LONGEST_NAME, Term, is_data, name_of
from sparse_lab.trace.values import Array, Scalar, Sparse, Value, same

if TYPE_CHECKING:
    from sparse_lab.trace.expressions import Expressions

_CONVERSIONS = {
    *("np.asarray", "np.array", "method.astype", "method.copy", "method.tolist", "method.item"),
    *("builtins.int", "builtins.float", "sl.to", "helper.to", "helper.as_given"),
    *("xp.astype", "xp.asarray", "xp.copy", "xp.stop_gradient"),
}
_TIDYING = ("helper.", "xp.reshape", "xp.broadcast_to", "sl.coalesce")  # often change nothing
_PACKING = ("helper.trusted", "helper.per_row")


class CallReader:
    """One call, whose arguments are read but not yet told."""

    def __init__(self, reader: "Expressions", node: ast.Call, named: Named) -> None:
        self.reader, self.node, self.named = reader, node, named
        event = reader.event
        self.callee, run = event.callees.get(node, ""), event.runs.get(node)
        self.runs = (run,) if run and run.source else ()
        self.terms = [reader.term(argument) for argument in node.args]
        self.keywords = {str(keyword.arg): reader.term(keyword.value) for keyword in node.keywords}
        if isinstance(node.func, ast.Attribute) and not self.callee.startswith("xp."):
            receiver = node.func.value
            if receiver in event.values and is_data(event.values[receiver]):
                self.terms.insert(0, reader.term(receiver))
        self.every = [*self.terms, *self.keywords.values()]
        starred = any(isinstance(argument, ast.Starred) for argument in node.args)
        self.plain = not starred and all(keyword.arg for keyword in node.keywords)

    def read(self) -> Term:
        """Return the call as the first of these that it turns out to be."""
        return (
            self._formula() or self._no_change() or self._helper() or self._move() or self._rest()
        )

    def _formula(self) -> Term | None:
        if self.plain and not self.keywords and is_elementwise(self.callee, len(self.terms)):
            operator = ">" if self.callee == "sl.greater" else self.callee.partition(".")[2]
            return self.reader.apply(operator, self.terms, self.named, self.node, self.runs)
        return None

    def _no_change(self) -> Term | None:
        converts = self.callee in _CONVERSIONS
        if converts or (self.reader.library and self.callee.startswith(_TIDYING)):
            for term in self.every:
                if same(term.value, self.named.value) or (
                    converts and _rounds(term.value, self.named.value)
                ):
                    named = Named(term.named.name, self.named.value)
                    draft = term.draft and replace(term.draft, outputs=(named,))
                    return replace(term, named=named, draft=draft)
        return None

    def _helper(self) -> Term | None:
        """Show a library helper's work in place, if it is one formula or one reduction."""
        if not (self.runs and self.callee.startswith("helper.")):
            return None
        steps = self.reader.steps_of(self.runs[0])
        work = [step for step in steps if step.kind not in ("start", "return")]
        if formula := inlined(work, [term.formula for term in self.every], self.named):
            return self.reader.computed(formula, self.every, self.node, self.runs)
        if (
            len(work) != 1
            or work[0].kind != "reduce"
            or not same(work[0].output.value, self.named.value)
        ):
            return None
        given = [self.reader.use(term) for term in self.every]

        def as_given(inner: Named) -> Named:
            return next((x for x in given if x.value is inner.value), inner)

        step, routes = work[0], work[0].routes[0]
        step = replace(
            step, inputs=tuple(map(as_given, step.inputs)), ids=tuple(map(as_given, step.ids))
        )
        step = replace(step, routes=(replace(routes, source=as_given(routes.source)),))
        return Term(
            self.named, replace(step, outputs=(self.named,), runs=self.runs, part=self.node)
        )

    def _move(self) -> Term | None:
        if not (self.plain and moves.is_known(self.callee)):
            return None
        terms, named = self.terms, self.named
        if self.callee.startswith("at."):  # the result is the first argument, changed
            after = self.reader.event.changed.get(self.node.args[0], terms[0].value)
            named = Named(terms[0].named.name, after)
        if self.callee.endswith("concatenate") and len(terms) == 1 and terms[0].parts:
            terms = list(terms[0].parts)
        positional = [self.reader.use(term) for term in terms]
        keywords = {name: self.reader.use(term) for name, term in self.keywords.items()}
        if self.callee.endswith(".gather") and len(terms) == 2:
            short = f"{positional[0].name}[{positional[1].name}]"
            named = Named(short if len(short) <= LONGEST_NAME else "gather(…)", named.value)
        steps = moves.understand(moves.Call(self.callee, positional, keywords, named))
        if not steps:
            given = [x for x in [*positional, *keywords.values()] if x.name and is_data(x.value)]
            return Term(named, self._values(given, named))
        for step in steps[:-1]:
            self.reader.tell(replace(step, part=self.node))
        last = replace(steps[-1], runs=self.runs, part=self.node)
        return Term(named, last, minor=last.kind == "reshape")

    def _rest(self) -> Term:
        term = self.reader.not_understood(self.every, self.named, self.node)
        assert term.draft
        inputs = term.draft.inputs
        builds = isinstance(self.named.value, Sparse) and not self.callee.startswith(
            ("sl.", "helper.")
        )
        if self.callee in _PACKING or (builds and self.reader.library):
            return Term(self.named, Step("values", inputs, (self.named,)), minor=True)
        draft = replace(self._values(inputs, self.named), via=term.via)
        own = bool(self.runs) and not self.reader.library  # a learner's call can always be opened
        return replace(term, draft=draft, minor=(term.minor and not own) or draft.kind == "check")

    def _values(self, inputs: Sequence[Named], result: Named) -> Step:
        kind: Kind = "check" if is_check(self.callee) else "call" if self.runs else "values"
        return Step(
            kind, tuple(inputs), (result,), name_of(self.node), runs=self.runs, part=self.node
        )


def _rounds(before: Value, after: Value) -> bool:
    """Tell whether a conversion changed no more than digits that no picture shows."""
    if type(before) is not type(after) or not isinstance(before, Array | Scalar):
        return False
    a, b = Named("", before).data, Named("", after).data
    numbers = a.dtype.kind in "iuf" and b.dtype.kind in "iuf" and a.shape == b.shape
    return numbers and np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True)
