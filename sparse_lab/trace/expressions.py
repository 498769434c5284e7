"""Reads one recorded expression from the inside out, and finds the steps in it."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sparse_lab.trace import indexing
from sparse_lab.trace.calls import CallReader
from sparse_lab.trace.formulas import OPERATORS
from sparse_lab.trace.links import copied
from sparse_lab.trace.rewrite import SEALED
from sparse_lab.trace.steps import Named, TracedStep
from sparse_lab.trace.teller import Teller
from sparse_lab.trace.terms import Term, assigned_in, is_data, picked
from sparse_lab.trace.values import Array, Group, Ids, Other, ScalarValue, arrays_in, same, suffix


class Expressions(Teller):
    """The expressions of one statement."""

    def term(self, node: Any) -> Term:
        """Read an expression."""
        if isinstance(node, ast.Constant):
            return Term(Named("", ScalarValue(node.value)))
        if isinstance(node, ast.Starred):
            return self.term(node.value)
        named = Named(self.name(node), self.event.values.get(node, Other("not computed")))
        if isinstance(node, ast.Name):
            origin = self.origins.get(node.id)
            known = origin and same(origin.value, named.value)
            return replace(origin, named=named) if origin and known else Term(named)
        if isinstance(node, ast.NamedExpr):
            term, named = self.term(node.value), Named(node.target.id, named.value)
            self.tell(replace(term.draft or copied(term.named, named), outputs=(named,), part=node))
            self.origins.pop(named.name, None)
            self.current[named.name] = named.value
            return Term(named)
        if isinstance(node, ast.Call):
            return self._get(node, named) or CallReader(self, node, named).read()
        if isinstance(node, SEALED):
            step = TracedStep("values", self._mentioned(node), (named,), named.name, part=node)
            return Term(named, step, self.library or not named.parts())
        if node in self.event.disturbed:  # so what was seen to go in is not what did
            return self.not_understood([*map(self.term, self.event.operands(node))], named, node)
        if isinstance(node, ast.Tuple | ast.List | ast.Dict):
            return self._written_out(node, named)
        if isinstance(node, ast.Subscript):
            return self._subscript(node, named)
        seen = self.event.values
        if isinstance(node, ast.IfExp) and isinstance(test := seen.get(node.test), ScalarValue):
            return self.term(node.body if test.value else node.orelse)
        children = ast.iter_child_nodes(node)
        terms = [self.term(x) for x in children if isinstance(x, ast.Constant) or x in seen]
        if isinstance(node, ast.Attribute):
            return self._attribute(terms[0], node, named)
        if isinstance(node, ast.BoolOp) and len(terms) == 1:  # the rest never ran
            return terms[0]
        if isinstance(node, ast.UnaryOp) and not terms[0].named.name:
            return Term(Named("", named.value))  # a negative number
        first, *more = getattr(node, "ops", [getattr(node, "op", 0)])
        found = None
        if type(first) is ast.MatMult:
            found = self.by_rule("method.matmul", terms, named, node)
        if type(first) in OPERATORS and not more and len(terms) <= 2:
            found = self.apply(OPERATORS[type(first)], terms, named, node)
        return found or self.not_understood(terms, named, node)

    def _written_out(self, node: ast.Tuple | ast.List | ast.Dict, named: Named) -> Term:
        items = node.values if isinstance(node, ast.Dict) else node.elts
        parts = tuple(map(self.term, items))
        if None in getattr(node, "keys", ()) or any(isinstance(x, ast.Starred) for x in items):
            return self.not_understood(parts, named, node)
        named = replace(named, items=tuple(part.named for part in parts))
        joins = isinstance(named.value, Array) and not all(x.is_literal for x in named.items)
        joins &= not self.library
        step = indexing.joined(named.items, indexing.in_order(named), named) if joins else None
        if step is None:
            return Term(named, parts=parts)
        for part in parts:
            self.use(part, moved=True)
        return Term(named, replace(step, how="list", part=node))

    def _attribute(self, owner: Term, node: ast.Attribute, named: Named) -> Term:
        derived = node.attr != "ids" and isinstance(named.value, Array)
        of_ids = derived and isinstance(owner.value, Ids)
        rearranges = node.attr in ("T", "real", "imag", "values")
        if of_ids or (rearranges and isinstance(owner.value, Array | ScalarValue)):
            callee = f"{'Segments' if of_ids else 'method'}.{node.attr}"
            found = self.by_rule(callee, [owner], named, node)
            return found or self.not_understood([owner], named, node)
        self.use(owner)
        constant = isinstance(named.value, ScalarValue) and node.attr in ("inf", "nan", "pi")
        return Term(Named("", named.value) if constant else named)

    def _mentioned(self, node: ast.expr) -> tuple[Named, ...]:
        """Return the variables that a comprehension names, as they were before this line."""
        names = dict.fromkeys(n.id for n in ast.walk(node) if isinstance(n, ast.Name))
        known = [Named(name, self.current[name]) for name in names if name in self.current]
        return tuple(x for x in known if is_data(x.value) and x.name not in assigned_in(node))

    def ids(self, terms: Sequence[Term]) -> list[Named]:
        """Return the arrays in an index."""
        parts = (x for named in self.inputs(terms) for x in named.parts())
        return [x for x in parts if isinstance(x.value, Array)]

    def _get(self, node: ast.Call, named: Named) -> Term | None:
        """Read a dict's ``get`` as the item, or as the default."""
        if self.event.callees.get(node) != "dict.get" or len(node.args) != 2:
            return None
        owner = node.func.value  # type: ignore[attr-defined]
        base, (key, terms) = self.event.values.get(owner), self.key(node.args[0], None)
        if not isinstance(base, Array) or not isinstance(key, str | int | float):
            return None
        if (cells := indexing.one_place(base, key)) is None:
            return self.term(node.args[1])
        return self._one_place(self.term(owner), cells, terms, named, node)

    def _one_place(
        self, base: Term, cells: range, terms: Sequence[Term], named: Named, node: ast.expr
    ) -> Term | None:
        via = sum((term.read for term in terms), base.via if base.pick else ())
        if base.pick:  # as in m[i][j]
            within = base.pick.cells[cells.start : cells.stop]
            return picked(named, base.pick.source, within, via=via, part=node)
        return picked(named, self.use(base), cells, via=via, part=node)

    def _subscript(self, node: ast.Subscript, named: Named) -> Term:
        base = self.term(node.value)
        key, terms = self.key(node.slice, base.value)
        cells = indexing.one_place(base.value, key)
        if cells is not None and (found := self._one_place(base, cells, terms, named, node)):
            # If a call in this line changes the array, the read needs its own place in the order.
            overtaken = self.event.disturbed and node.value in self.event.changed
            return Term(named, found.draft) if overtaken else found
        if item := item_name(base.named, key):
            self.use(base)
            return Term(Named(item, named.value))
        if not isinstance(base.value, Array):
            minor = self.library or not arrays_in(named.value)
            return self.not_understood([base, *terms], named, node, minor)
        source, ids = self.use(base, moved=True), self.ids(terms)
        chosen = indexing.selection(base.value, key)
        step = indexing.read(source, chosen, ids, named, indexing.leads(key))
        if step is None:
            step = TracedStep("values", (source, *ids), (named,), named.name)
            return Term(named, replace(step, part=node))
        match key:
            case (slice(start=None, stop=None, step=None), int(column)) if named.data.ndim == 1:
                named.array.axes_of = source.array, (column % source.data.shape[1],)
        return Term(named, replace(step, part=node), minor=self.library and not ids)


def item_name(container: Named, key: Any) -> str:
    """Return the name of one item of a dict, or of a list of arrays: ``groups['a']``."""
    value = container.value
    keyed = getattr(value, "keyed", False) or getattr(value, "labels", None) == ()
    if keyed and isinstance(key, str | int | float):
        return container.name + suffix(key)
    places = list(value.parts) if isinstance(value, Group) and type(key) is int else []
    if places and -len(places) <= key < len(places):
        return container.items[key].name if container.items else container.name + places[key]
    return ""
