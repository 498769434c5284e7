"""Reads a run's statements in order, and keeps track of what each of them changed."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sparse_lab.trace import indexing
from sparse_lab.trace.callees import BOOKKEEPING, works_in_place
from sparse_lab.trace.expressions import Expressions, item_name
from sparse_lab.trace.formulas import OPERATORS
from sparse_lab.trace.links import at_once, copied
from sparse_lab.trace.recorder import MOST_WATCHED, Event, TracedRun
from sparse_lab.trace.sharing import collide, is_copy, is_exact, overlaps_itself, shown_in
from sparse_lab.trace.steps import Kind, Named, Pick, TracedStep
from sparse_lab.trace.terms import Term, assigned_in, is_data, makes_new_values, name_of, picked
from sparse_lab.trace.values import (
    Array,
    Group,
    ScalarValue,
    Sparse,
    Value,
    arrays_in,
    is_unchanged,
    same,
)

IDLE = "This line does not keep the result."


class Statements:
    """Makes the steps of one run. If it is `finished`, its frame still works on what it returns."""

    def __init__(
        self,
        run: TracedRun,
        start: TracedStep,
        finished: bool,
        steps_of: Callable[[TracedRun], Sequence[TracedStep]],
    ) -> None:
        self.run, self.steps, self.finished, self.steps_of = run, [start], finished, steps_of
        self.known: dict[int, tuple[Named, ...]] = {}
        self.origins: dict[str, Term] = {}  # variables that hold a cell or a row of an array
        self.current: dict[str, Value] = dict(run.handed_in or run.arguments)
        self.loops: dict[ast.stmt, Event] = {}
        self.sources: dict[ast.expr | None, Named] = {}  # the arrays that loops go through
        self.spoilt: dict[ast.stmt, set[str]] = {}  # the names written since each loop began

    def read(self) -> list[TracedStep]:
        """Return the steps."""
        run = self.run
        for event in run.events:
            self.event, first = event, len(self.steps)
            self.parts = Expressions(
                event, run.library, self.origins, self.current, self.tell, self.steps_of
            )
            if event.kind == "raised":
                self._raised()
            elif event.kind == "left out":
                self._left_out()
            elif isinstance(event.node, ast.For):
                self._loop(event.node)
            elif not (run.library and _only_checks(event)):
                held = dict(self.origins)
                self._statement(event.node)
                self.steps[first:] = _in_order(self.steps[first:], event, held)
                self._side_effects(self.steps[first:])
                self._forget(first, held)
            self.current |= event.others | event.variables
        if all(event.round <= 1 for event in run.events):  # as good as no loop
            return [replace(step, round=0) for step in self.steps]
        return self.steps

    def tell(self, step: TracedStep) -> None:
        """Add a step of the running statement."""
        self.steps.append(self._placed(step))

    def _placed(self, step: TracedStep) -> TracedStep:
        return replace(step, statement=self.event.node, round=self.event.round, known=self.known)

    def _note(self, results: Sequence[Named]) -> None:
        """Remember a line's results, to be written next to it from now on."""
        shown = tuple({x.name: x for x in results if is_data(x.value)}.values())
        if self.run.library and self.steps[-1].statement is not self.event.node:
            shown = tuple(x for x in shown if type(getattr(x.value, "value", None)) is int)
        self.known = {**self.known, self.event.node.lineno: shown}

    def _statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.If | ast.While):
            self._test(node.test)
        elif isinstance(node, ast.Return) and node.value:
            self._return(node.value)
        elif isinstance(node, ast.Expr):
            self._effect(node.value)
        elif isinstance(node, ast.AugAssign):
            self._augmented(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            first, *others = node.targets if isinstance(node, ast.Assign) else [node.target]
            term = self.parts.term(node.value)
            if others:  # each target gets the value that was worked out once
                term = Term(self.parts.use(term, moved=True))
            self._note([x for target in (first, *others) for x in self._assign(target, term)])

    def _result(self, term: Term, outputs: Sequence[Named], apart: bool = False) -> None:
        """Tell the step that gives variables a value, or its parts if it is taken `apart`."""
        step = term.draft or TracedStep("values", self.parts.inputs(term.parts), callee="literal")
        if not (term.draft or all(x.is_literal for x in term.named.parts())):
            step = copied(self.parts.use(term, moved=True), *outputs)
            alias = isinstance(getattr(self.event.node, "value", 0), ast.Name) and not apart
            step = replace(step, how="alias" * (alias and bool(step.routes)), outputs=())
        fits = len(term.named.parts()) == sum(len(output.parts()) for output in outputs)
        fits &= len({output.name for output in outputs}) == len(outputs)  # unlike ``_, _, n``
        if apart and (_is_dict(term.value) or not fits):  # a dict gives its keys
            step, outputs = _without_routes(step, ()), [*{x.name: x for x in outputs}.values()]
        taken = {x.name for x in outputs}  # as in ``v = f(v)``, where f writes to its argument
        rest = (
            replace(x, name=f"the former {x.name}") if x.name in taken else x
            for x in step.outputs[1:]
        )
        step = replace(step, outputs=(*outputs, *rest), part=None)
        if self.run.library and not (term.draft and makes_new_values(step, self.steps[0].inputs)):
            return
        if any(is_data(output.value) for output in step.outputs):
            self.tell(replace(step, outputs=tuple(x for x in step.outputs if is_data(x.value))))

    def _assign(self, target: ast.expr, term: Term) -> list[Named]:
        if isinstance(target, ast.Subscript):
            return self._store(target, term, "=")
        stored = self.event.values.get(target)
        if isinstance(target, ast.Attribute) and not is_unchanged(stored, term.value):
            self.tell(TracedStep("values", self.parts.inputs([term]), self._changed()))  # a setter
            return []
        if not isinstance(target, ast.Tuple | ast.List):
            output = Named(name_of(target), term.value)
            self._result(term, [output])
            if term.pick and _root(term.pick.source.name) in self.current:
                self.origins[output.name] = Term(output, pick=term.pick, via=term.via)
            return [output]
        items = self._items(target, term)
        if items is None:
            variables = self.event.variables
            outputs = [Named(n, variables[n]) for n in assigned_in(target) if n in variables]
            self._result(term, outputs, apart=True)
            return outputs
        first = len(self.steps)
        outputs = [x for pair in zip(target.elts, items, strict=True) for x in self._assign(*pair)]
        writes = [step for step in self.steps[first:] if step.part is None]
        swaps = any(_read_by(x) & _written_by(writes[:n]) for n, x in enumerate(writes))
        filled = _written_by([x for x in writes if x.before])
        if (clash := collide(writes) or not filled.isdisjoint(assigned_in(target))) or swaps:
            self.steps[first:] = [step for step in self.steps[first:] if step.part is not None]
            self.tell(at_once(writes, plain=not clash))
        return outputs

    def _items(self, target: ast.Tuple | ast.List, term: Term) -> Sequence[Term] | None:
        """Return what each name of an unpacking gets, unless one step can give them all."""
        if _is_dict(term.value) or any(isinstance(item, ast.Starred) for item in target.elts):
            return None
        if term.parts or not isinstance(array := term.value, Array):
            return term.parts if len(term.parts) == len(target.elts) else None
        names, variables = [name_of(item) for item in target.elts], self.event.variables
        if not all(name in variables for name in names) or array.kind == "other":
            return None
        source = self.parts.use(term, moved=True)
        return [_read(Named(name, variables[name]), source, at) for at, name in enumerate(names)]

    def _augmented(self, node: ast.AugAssign) -> None:
        term, operator = self.parts.term(node.value), OPERATORS.get(type(node.op), "@")
        if isinstance(node.target, ast.Subscript):
            self._note(self._store(node.target, term, operator + "="))
        elif node not in self.event.values:  # an attribute: its value is not seen
            self.tell(TracedStep("values", self.parts.inputs([term]), self._changed()))
        else:
            old = self.parts.term(node.target)
            new = Named(old.named.name, self.event.values[node])
            computed = operator != "@" and self.parts.apply(operator, [old, term], new, None)
            term = computed or Term(new, TracedStep("values", self.parts.inputs([old, term])))
            self._result(term, [new])
            self._note([new])

    def _changed(self) -> tuple[Named, ...]:
        """Return the variables and attributes that the statement changed in place."""
        changed = self.event.changed.items()
        places = {name_of(n): x for n, x in changed if isinstance(n, ast.Name | ast.Attribute)}
        return tuple(Named(name, x) for name, x in places.items())

    def _store(self, target: ast.Subscript, term: Term, how: str) -> list[Named]:
        values, node = self.event.values, target.value
        key, terms = self.parts.key(target.slice, values.get(node))
        while isinstance(node, ast.Subscript) and isinstance(values.get(node.value), Array):
            outer, more = self.parts.key(node.slice, values[node.value])  # m[i][j] = ...
            if type(outer) is not int or any(isinstance(x.value, Array) for x in terms):
                break
            node, key, terms = node.value, (outer, *indexing.parts_of(key)), more + terms
        if node not in values or self.run.library and node not in self.event.changed:
            return []
        base = self.parts.term(node)
        before = base.value
        # In ``a[i] = a[j] = 0``, the second target sees what the first write alone did.
        chain = getattr(self.event.node, "targets", [])
        later = chain[chain.index(target) + 1 :] if target in chain else []
        bases = (x.value for x in later if isinstance(x, ast.Subscript) and x.value in values)
        seen = (values[x] for x in bases if ast.dump(x) == ast.dump(node))
        now = next(seen, self.event.changed.get(node, before))
        after = Named(self.parts.use(base, moved=True).name, now)
        # On a row of a list, += joins and *= repeats.
        rank = before.data.ndim if isinstance(before, Array) and before.kind != "array" else 0
        joins = how != "=" and rank > len(indexing.parts_of(key))
        if joins or how == "@=" or overlaps_itself(before):
            key = indexing.UNKNOWN
        cells, step = indexing.one_place(after.value, key), None
        if cells is not None:
            step = self._update(before, after, cells, term, terms, how)
        elif how == "=" and isinstance(after.value, Group) and (item := item_name(after, key)):
            made = after.value.parts.get(item[len(after.name) :])
            if made and made is term.value:
                self._result(term, [Named(item, made)])
                return [after]
        if step is None:
            source, ids = self.parts.use(term, moved=True), self.parts.ids(terms)
            chosen = indexing.selection(before, key)
            step = indexing.write(before, chosen, ids, source, after, how, indexing.leads(key))
            if step is None:
                outputs = self._changed() or (after,) * is_data(after.value)
                step = TracedStep("values", tuple(x for x in (*ids, source) if x.name), outputs)
        owner = values.get(getattr(node, "value", node))
        if isinstance(node, ast.Subscript) and is_copy(after.value, owner):
            name = name_of(node.value)
            step = replace(step, remark=f"But {after.name} is a copy, so {name} does not change.")
        self.tell(step)
        return [after]

    def _update(
        self, before: Value, after: Named, cells: range, term: Term, terms: Sequence[Term], how: str
    ) -> TracedStep | None:
        """Explain a write to one cell or one row."""
        fits = term.named.parts() == [term.named] and term.named.data.size in (1, len(cells))
        if not (fits and isinstance(before, Array)):
            return None
        formula = term.formula
        if not formula.parts:
            self.parts.use(term)
        inputs = [*(leaf.result for leaf in formula.leaves()), *(part.named for part in terms)]
        via = sum((part.read for part in terms), term.via)
        step = TracedStep("update", tuple(x for x in inputs if x.name), (after,), how, via=via)
        stores = (x for x in ast.walk(self.event.node) if isinstance(x, ast.Subscript))
        certain = before.kind == "array" or sum(isinstance(x.ctx, ast.Store) for x in stores) > 1
        if certain or indexing.keeps_the_rest(before, cells, after):
            return replace(step, formula=formula, before=before, written=cells)
        return None

    def _effect(self, node: Any) -> None:
        if self.event.callees.get(node) == "list.append" and isinstance(node.func, ast.Attribute):
            base, term = self.parts.term(node.func.value), self.parts.term(node.args[0])
            after = Named(base.named.name, self.event.changed.get(node.func.value, base.value))
            cells = after.value is not base.value and indexing.one_place(after.value, -1)
            if cells and (step := self._update(base.value, after, cells, term, (), "=")):
                self.tell(step)
                return self._note([after])
        step, outputs = self.parts.term(node).draft, self._changed()
        callee = self.event.callees.get(node)
        is_pure = callee and not (self.run.library or works_in_place(callee))
        if step and step.routes and step.kind == "call":
            made = tuple(x for x in step.outputs if x.parts())
            self.tell(replace(step, outputs=made, part=None))
        elif step and (outputs or step.runs):
            self.tell(_without_routes(step, outputs))
        elif step and step.routes and is_pure:
            self.tell(replace(step, remark=IDLE, about=None))
        self._note(outputs)

    def _side_effects(self, told: Sequence[TracedStep]) -> None:
        """Tell what else the statement changed: views of what it wrote, and all the rest."""
        event = self.event
        done = {x.name for step in told for x in (*step.outputs, *step.targets)}
        changed = {name_of(node): event.values[node] for node in reversed(event.changed)}
        written = [(step, x) for step in told for x in step.targets if self._writes(step, x)]
        # A name that now stands for something else no longer tells where a write went.
        gone = () if isinstance(event.node, ast.AugAssign) else assigned_in(event.node)
        exact = bool(written) and all(is_exact(s) and _root(x.name) not in gone for s, x in written)
        written = [(step, x) for step, x in written if _root(x.name) not in gone]
        done -= {x.name for _, x in written}  # another name may have written to these as well
        now = event.others | event.variables | {x.name: x.value for x in self._changed()}
        unexplained: list[Named] = []
        for name, value in now.items() if not self.run.library else ():
            if name in done or name in assigned_in(event.node):
                continue
            old = Named(name, changed.get(name, self.current.get(name, value)))
            before = {part.name: part.value for part in old.parts()}
            for part in (x for x in Named(name, value).parts() if x.name not in done):
                steps = shown_in(part, before.get(part.name), written)
                is_told = steps or any(x.name == part.name for _, x in written)
                # A view is taken to be written along with its array, unless it is known where.
                alike = same if exact and getattr(part.value, "memory", False) else is_unchanged
                differs = not (is_told or alike(before.get(part.name), part.value))
                if differs or (steps and isinstance(value, Sparse)):
                    unexplained.append(part if isinstance(value, Group) else Named(name, value))
                else:
                    self.steps += map(self._placed, steps)
        if unexplained:
            self.tell(TracedStep("values", (), tuple(unexplained)))

    def _writes(self, step: TracedStep, target: Named) -> bool:
        """Tell whether a step may have written to an object that was there before it."""
        node = self.event.node
        if step.before or step.kind == "call":
            return bool(step.before) or target.name in map(name_of, self.event.changed)
        if isinstance(node, ast.AugAssign) and target.name == name_of(node.target):
            return step.part is None
        acts = isinstance(node, ast.Assign | ast.AugAssign | ast.Expr) and step.part is None
        is_old = target.name in map(name_of, self.event.values) and step.remark != IDLE
        return acts and is_old and step.kind in ("values", "linked")

    def _forget(self, first: int, held: dict[str, Term]) -> None:
        """Stop tracing variables back to arrays that were just written or renamed."""
        steps = [step for step in self.steps[first:] if step.part is None]
        names = _written_by([step for step in steps if step.kind != "test"])
        node: Any = self.event.node
        names.update(assigned_in(getattr(node, "target", getattr(node, "test", node))))
        for spoilt in self.spoilt.values():
            spoilt |= names
        unseen = self.event.changed or self.event.runs or "" in self.event.callees.values()

        def is_stale(pick: Pick) -> bool:
            watched = pick.source.name in self.current and pick.source.data.size <= MOST_WATCHED
            written = names.intersection(re.findall(r"\w+", pick.source.name))
            return bool(written or (unseen and not (watched or self.run.library)))

        for name, term in list(self.origins.items()):
            assert term.pick
            if name in names and held.get(name) is term or is_stale(term.pick):
                del self.origins[name]
                if term.draft and name not in names and self._is_needed(name):  # and is untold
                    self.steps.insert(first, term.draft)
            elif any(map(is_stale, term.via)):
                self.origins[name] = replace(term, via=())

    def _is_needed(self, name: str) -> bool:
        """Tell whether a variable may yet be read."""
        assert self.run.source
        uses = (x for x in ast.walk(self.run.source.tree) if getattr(x, "id", "") == name)
        return any(x.lineno >= self.event.node.lineno for x in uses)  # type: ignore[attr-defined]

    def _test(self, node: ast.expr) -> None:
        if self.run.library and not any(isinstance(x, ast.NamedExpr) for x in ast.walk(node)):
            return
        term = self.parts.term(node)
        step = term.draft or TracedStep("read", formula=term.formula, via=term.via)
        of_arrays = term.read or any(arrays_in(x.value) for x in step.inputs)
        if self.run.library or not term.named.parts() or not isinstance(term.value, ScalarValue):
            self.parts.use(term)
        elif of_arrays or isinstance(self.event.node, ast.If):
            if step.kind != "read":
                self.parts.use(replace(term, minor=not step.routes))
                step = TracedStep("read", step.inputs, runs=step.runs)
            answer = Named(name_of(node), term.value)
            self.tell(replace(step, kind="test", outputs=(answer,), part=None))

    def _return(self, node: ast.expr) -> None:
        term = self.parts.term(node)
        # What a frame still works on is not yet the result.
        result = Named(term.named.name if self.finished else "result", term.value)
        draft, given = term.draft, self.steps[0].inputs
        if draft and (draft.kind == "read" or not term.minor):
            self.tell(replace(draft, outputs=(result, *draft.outputs[1:]), part=None))
            return
        source = self.parts.use(term, moved=True)
        if isinstance(node, ast.Tuple) and source.items and all(x.name for x in source.items):
            self.tell(TracedStep("return", given, source.items))
        else:
            routes = () if draft else copied(source, result).routes
            self.tell(TracedStep("return", given, (result,), routes=routes))

    def _loop(self, node: ast.For) -> None:
        if self.event.kind == "ran":
            self.loops[node], self.spoilt[node] = self.event, set()
            for _, walked in _walked(node.target, node.iter, self.event):
                if walked is not None and isinstance(self.event.values.get(walked), Array):
                    self.sources[walked] = self.parts.use(self.parts.term(walked), moved=True)
            return
        variables, header = self.event.variables, self.loops[node]
        self._note([Named(name, value) for name, value in variables.items()])
        first = len(self.steps)
        self._side_effects([])  # as of a generator
        self._forget(first, dict(self.origins))
        items = dict(_walked(node.target, node.iter, header))
        counters = (x for x in assigned_in(node.target) if x not in items and x in variables)
        unknown = [Named(x, variables[x]) for x in counters if self._was_told(x)]
        for name, walked in items.items():
            if name not in variables or not is_data(variables[name]):
                continue
            named, source = Named(name, variables[name]), self.sources.get(walked)
            if source and (root := _root(source.name)) in self.spoilt[node]:
                # The loop reads its array as it is now, unless the name has gone to another.
                live = isinstance(walked, ast.Name) and root not in assigned_in(node)
                source = Named(root, self.current[root]) if live and root in self.current else None
            term = _read(named, source, self.event.round - 1) if source else Term(named)
            if term.draft and term.pick:
                self.origins[name] = replace(term, draft=self._placed(term.draft))
            else:
                unknown.append(named)
        if unknown and not self.run.library:
            self.tell(TracedStep("read", (), tuple(unknown)))

    def _was_told(self, name: str) -> bool:
        """Tell whether the steps so far give a name a value, other than as a loop's variable."""
        for step in reversed(self.steps):
            if any(x.name == name for x in (step.inputs if step.kind == "start" else step.outputs)):
                return not isinstance(step.statement, ast.For) or bool(step.formula)
        return False

    def _left_out(self) -> None:
        body = self.event.node.body  # type: ignore[attr-defined]
        stored = {name for line in body for name in assigned_in(line)}
        changed = {name_of(n) for event in self.run.events for n in event.changed}
        variables = [Named(n, v) for n, v in self.event.variables.items() if is_data(v)]
        outputs = [x for x in variables if x.name in stored | changed] or variables
        outputs.sort(key=lambda x: isinstance(x.value, ScalarValue))
        self.tell(TracedStep("left out", (), tuple(outputs), count=self.event.count))
        self.known = {}
        self.origins.clear()

    def _raised(self) -> None:
        variables = self.event.variables.items()
        inputs = tuple(Named(name, value) for name, value in variables if is_data(value))
        runs = tuple(run for run in self.event.runs.values() if run.error and run.source)
        self.tell(TracedStep("error", inputs, remark=self.run.error, runs=runs))


def _is_dict(value: Value) -> bool:
    return getattr(value, "keyed", False) or getattr(value, "kind", "") == "dict"


def _only_checks(event: Event) -> bool:
    called = event.callees.get(event.node.value) if isinstance(event.node, ast.Expr) else ""
    return called in (BOOKKEEPING, "xp.require")


def _in_order(steps: Sequence[TracedStep], event: Event, held: dict[str, Term]) -> list[TracedStep]:
    """Sort a statement's steps as they ran, after those that give loop variables their values."""
    early = {(name, x.draft.formula) for name, x in held.items() if x.draft}
    ran: dict[Any, int] = {node: turn for turn, node in enumerate(event.values)}
    told = {(x.kind, x.part or x, *(y.name for y in x.outputs)): x for x in steps}.values()
    turns = {x: -1 for x in told if x.kind == "read" and (x.output.name, x.formula) in early}
    return sorted(told, key=lambda x: turns.get(x, ran.get(x.part, len(ran))))


def _without_routes(step: TracedStep, outputs: tuple[Named, ...]) -> TracedStep:
    kind: Kind = "call" if step.runs else "values"
    called = step.how if step.kind in ("call", "values") else ""
    return TracedStep(kind, step.inputs, outputs, called, runs=step.runs)


def _root(name: str) -> str:
    """Return the variable that a name such as ``groups['a']`` starts with."""
    return re.split(r"\W", name)[0]


def _written_by(steps: Sequence[TracedStep]) -> set[str]:
    return {_root(x.name) for step in steps for x in step.outputs}


def _read_by(step: TracedStep) -> set[str]:
    sources = (*step.inputs, *(x.source for x in step.picks), *step.outputs * bool(step.before))
    return {_root(x.name) for x in sources}


def _read(named: Named, source: Named, at: int) -> Term:
    """Return a variable that got item `at` of an array, as a loop or an unpacking gives it."""
    by_position = getattr(source.value, "labels", 0) is None
    found = by_position and picked(named, source, indexing.one_place(source.value, at))
    return found or Term(named, TracedStep("values", (source,), (named,)))


def _walked(
    target: ast.expr, iterable: ast.expr, event: Event
) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield each loop variable that is not a counter, with what it goes through, if known."""
    callee, elements = event.callees.get(iterable), getattr(target, "elts", [])
    arguments: list[Any] = getattr(iterable, "args", [])
    if callee == "builtins.zip" and len(elements) == len(arguments):
        for element, argument in zip(elements, arguments, strict=True):
            yield from _walked(element, argument, event)
    elif callee == "builtins.enumerate" and len(elements) == 2 and arguments:
        yield from _walked(elements[1], arguments[0], event)
    elif callee == "builtins.reversed":  # which only a range goes through as a counter
        yield from ((name, None) for name, _ in _walked(target, arguments[0], event))
    elif callee != "builtins.range":
        whole = iterable if isinstance(target, ast.Name) else None
        yield from ((name, whole) for name in assigned_in(target))
