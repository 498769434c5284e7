"""Reads one recorded call: as a formula, as a move, as nothing at all, or as values alone."""

import ast
from dataclasses import replace
from typing import Any

from sparse_lab.trace.callees import BOOKKEEPING, HELPER, works_in_place
from sparse_lab.trace.formulas import inlined, is_elementwise
from sparse_lab.trace.links import copied, lineage
from sparse_lab.trace.steps import Kind, Named, TracedStep, enclosed
from sparse_lab.trace.teller import Teller
from sparse_lab.trace.terms import LONGEST_NAME, Term, is_data
from sparse_lab.trace.values import ScalarValue, Sparse, converted, is_one, is_unchanged

_CONVERTS = "asarray array astype copy tolist item int float list stop_gradient constant cast"
_CONVERTS += " convert_to_tensor identity numpy tensor as_tensor from_numpy clone detach"
_CONVERTS += " long double to cpu"
_CONVERSIONS = {BOOKKEEPING, "Segments", *_CONVERTS.split()}
_PLACES = ast.Name | ast.Attribute | ast.Subscript  # what a call can be seen to change


class CallReader:
    """One call, whose arguments are read but not yet told."""

    def __init__(self, teller: Teller, node: ast.Call, named: Named) -> None:
        self.teller, self.node, self.named = teller, node, named
        event, read = teller.event, teller.term
        self.callee, self.runs = event.callees.get(node, ""), event.opened(node)
        owner: Any = node.func.value if isinstance(node.func, ast.Attribute) else None
        is_method = owner in event.values and is_data(event.values[owner])
        self.nodes = [owner] * is_method + node.args
        self.terms: list[Term] = []
        match owner:  # JAX's x.at[…] stands for two arguments
            case ast.Subscript(ast.Attribute(table), key) if self.callee.startswith("jax.at."):
                self.terms = [read(table), self._key(key)]
        self.terms += map(read, self.nodes)
        self.keywords = {str(keyword.arg): read(keyword.value) for keyword in node.keywords}
        self.every = [*self.terms, *self.keywords.values()]
        starred = any(isinstance(argument, ast.Starred) for argument in node.args)
        starred &= self.callee != "SparseTensor.segments"  # whose arguments are all axes
        self.plain = not starred and all(keyword.arg for keyword in node.keywords)

    def _key(self, node: ast.expr) -> Term:
        key, terms = self.teller.key(node, None)
        if not isinstance(node, ast.Tuple | ast.Slice):
            return terms[0]
        return Term(Named("", ScalarValue(key), tuple(x.named for x in terms)), parts=tuple(terms))

    def read(self) -> Term:
        """Return the call as the first of these that it turns out to be."""
        if works_in_place(self.callee):
            place = self.nodes and isinstance(self.nodes[0], _PLACES)
            return (self._in_place() if place else self._move(self.named)) or self._rest()
        if self.node in self.teller.event.disturbed:  # as by out=, so no formula or rule tells all
            return self._rest()
        known = self._no_change() or self._formula() or self._helper() or self._move(self.named)
        return known or self._rest()

    def _formula(self) -> Term | None:
        name = self.callee.rpartition(".")[2]
        if self.terms and name in ("astype", "cast", "long"):
            return self.teller.apply("astype", self.terms[:1], self.named, self.node)
        if self.plain and not self.keywords and is_elementwise(self.callee, len(self.terms)):
            operator = ">" if self.callee == "sl.greater" else name
            return self.teller.apply(operator, self.terms, self.named, self.node)
        return None

    def _no_change(self) -> Term | None:
        """Pass on an argument that comes back as it was, or in another dtype or container."""
        if not self.every or (self.runs and not self.teller.library):
            return None
        term, value, event = self.every[0], self.named.value, self.teller.event
        converts = self.callee.rpartition(".")[2] in _CONVERSIONS
        converts |= self.callee in ("xp.reshape", "xp.broadcast_to")
        if not (converts and converted(term.value, value)):
            for run in self.runs if self.callee == HELPER else ():
                self.teller.steps_of(run)  # which notes the conversions inside it
            kept = (x for x in self.every if x.value is value or is_one(x.value, value))
            if not self.runs or (term := next(kept, None)) is None:  # type: ignore[assignment]
                return None
        named = Named(term.named.name, value)
        # It passes for the original only while that name would find the same cells in both.
        ways = ("labels", "attribute")
        differs = any(getattr(term.value, x, None) != getattr(value, x, None) for x in ways)
        renamed = named.name != term.named.name and self.node is getattr(event.node, "value", None)
        if self.node in event.changed or (not self.teller.library and (differs or renamed)):
            step = copied(self.teller.use(term, moved=True), self.named)
            return Term(self.named, replace(step, part=self.node))
        draft = term.draft and replace(term.draft, outputs=(named,))
        return replace(term, named=named, draft=draft)

    def _helper(self) -> Term | None:
        """Show a library helper's work in place, if it is one formula or one reduction."""
        if not (self.runs and self.callee == HELPER):
            return None
        steps = self.teller.steps_of(self.runs[0])
        work = [step for step in steps if step.kind not in ("start", "return")]
        if formula := inlined(work, [term.formula for term in self.every], self.named):
            return self.teller.computed(formula, self.every, self.node)
        reduces = [x.kind for x in work] == ["reduce"]
        if not (reduces and is_one(work[0].output.value, self.named.value)):
            return None
        given = [self.teller.use(term) for term in self.every]

        def as_given(*inner: Named) -> tuple[Named, ...]:
            return tuple(next((x for x in given if is_one(x.value, y.value)), y) for y in inner)

        step, routes = work[0], work[0].routes[0]
        step = replace(step, inputs=as_given(*step.inputs), ids=as_given(*step.ids), runs=self.runs)
        step = replace(step, routes=(replace(routes, source=as_given(routes.source)[0]),))
        return Term(self.named, replace(step, outputs=(self.named,), part=self.node))

    def _move(self, named: Named) -> Term | None:
        if self.callee in ("sl.gather", "xp.gather") and len(self.terms) == 2:
            short = f"{enclosed(self.terms[0].named.name)}[{self.terms[1].named.name}]"
            named = Named(short, named.value) if len(short) <= LONGEST_NAME else named
        call = self.callee if self.plain else "", self.terms, named, self.node
        return self.teller.by_rule(*call, **self.keywords)

    def _in_place(self) -> Term | None:
        """Tell a move whose result is its first argument, changed."""
        first = self.terms[0]
        after = Named(first.named.name, self.teller.event.changed.get(self.nodes[0], first.value))
        if (term := self._move(after)) and term.draft:
            self.teller.tell(replace(term.draft, part=None))
        return term and Term(after)

    def _rest(self) -> Term:
        library = self.teller.library
        if self.runs and not self.runs[0].library and (step := self._followed()):
            return Term(self.named, step)
        term = self.teller.not_understood(self.every, self.named, self.node)
        assert term.draft
        tidies = library and self.callee == BOOKKEEPING
        if library and isinstance(self.named.value, Sparse) and not (self.runs or tidies):
            return Term(self.named, TracedStep("values", term.draft.inputs, (self.named,)), True)
        kind: Kind = "check" if tidies else "call" if self.runs else "values"
        own = bool(self.runs) and not library  # a learner's call can always be opened
        draft = replace(term.draft, kind=kind, runs=self.runs)
        return replace(term, draft=draft, minor=(term.minor and not own) or tidies)

    def _followed(self) -> TracedStep | None:
        """Explain a call to one of the learner's own functions by following its steps."""
        run = self.runs[0]
        given = dict(zip(run.arguments, self.terms, strict=False)) | self.keywords
        bound = len(given) == len(self.every) and set(given) == set(run.arguments)
        bound = bound and all(is_unchanged(given[n].value, x) for n, x in run.arguments.items())
        if not (self.plain and bound):
            return None
        inner = [part for n, x in run.arguments.items() for part in Named(n, x).parts()]
        outer = [part for n in run.arguments for part in given[n].named.parts()]
        steps = self.teller.steps_of(run)
        # One array may be given for two parameters.
        by_name = {given[name].named.name: x for name, x in run.changed.items()}
        changed = [Named(name, x) for name, x in by_name.items()]
        after = (Named("as changed", x.value) for named in changed for x in named.parts())
        wanted = [*steps[-1].targets, *after]
        inputs = tuple(x.named for x in given.values() if x.named.name and is_data(x.value))
        step = TracedStep("call", inputs, (self.named, *changed), self.named.name, part=self.node)
        routes = lineage(steps, inner, wanted, False) if len(wanted) == len(step.targets) else None
        if not routes or len(inner) != len(outer):
            return None
        for term in self.every:
            self.teller.use(term, moved=True)
        renamed = dict(zip(inner, outer, strict=True))
        routes = [replace(x, source=renamed[x.source]) for x in routes]
        return replace(step, routes=tuple(routes), runs=self.runs)
