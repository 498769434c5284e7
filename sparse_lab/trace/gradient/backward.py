"""Goes back through one call, an operation at a time, with the framework's own gradients.

An operation is whatever made a tensor. Its inputs are not read off the source: they are the
earlier tensors that a gradient reaches when it is sent back from that one.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparse_lab.trace.gradient.forward import Forward, Sighting, label
from sparse_lab.trace.gradient.tape import Pin
from sparse_lab.trace.recorder import TracedRun
from sparse_lab.trace.steps import Named
from sparse_lab.trace.values import Array, Ids

MOST_STEPS = 80
MOST_PROBES = 64  # cells of one operation's result, whose slopes are all measured
_GATHERS = {"gather", "spread", "look", "take", "select"}
_BY_IDS = {"segment", "scatter", "place", "index"}


@dataclass(eq=False)
class Operand:
    """An input of one operation. Masks and the columns of matrices go by its flattened cells."""

    seen: Sighting
    share: np.ndarray = field(init=False)  # of its gradient: what this operation sends back
    before: np.ndarray | None = None  # what later lines have sent back already
    so_far: np.ndarray = field(init=False)
    whole: np.ndarray = field(init=False)  # its gradient in the end
    complete: bool = True
    only_use: bool = False  # nothing else in the call so much as looks at it
    slopes: np.ndarray | None = None  # [cell of the result, cell of this], if they were measured
    links: np.ndarray | None = None  # the pairs that took part, though their slope may be 0
    cell_by_cell: bool = False
    by_ids: bool = False  # each entry went to the row that its id names
    fresh: Any = False  # the cells that get NaN or ∞ even if none arrives


@dataclass(eq=False)
class Origin:
    """A cell at which a NaN or an ∞ starts. It is `harmful` if that gets to the first argument."""

    given: Operand
    cell: int
    harmful: bool


@dataclass(eq=False)
class Operation:
    """One operator or call that the gradient passes on its way back."""

    result: Sighting
    inputs: list[Operand]
    constants: list[Named]  # arrays that get no gradient, such as ids and conditions
    words: set[str]  # of the function's name and options. They only suggest what to say.
    run: TracedRun | None  # the call, if it can be opened
    gradient: np.ndarray = field(init=False)  # of the result
    origin: Origin | None = None

    @property
    def gathers(self) -> bool:
        """Whether it picks entries by their positions."""
        return bool(self.words & _GATHERS)

    @property
    def ids(self) -> np.ndarray | None:
        """The ids that it reduces, writes or normalises by."""
        whole = (x.data.ravel() for x in self.constants if x.data.dtype.kind in "iu")
        return next(whole, None) if self.words & _BY_IDS and not self.gathers else None


class Backward:
    """The operations between some tensors and `last`, last first.

    For an opened call, `rest` are the operations that the gradient meets after it.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        forward: Forward,
        run: TracedRun,
        firsts: Sequence[Sighting],
        last: Sighting | None,
        upstream: np.ndarray,
        rest: Sequence[Operation] = (),
    ) -> None:
        self.forward, self.run, self._pull = forward, run, forward.tape.pull
        self.latest: Sighting | None = None  # the last one that depends on `firsts`
        self._same: dict[Pin, Pin] = {}  # the tensor that each one merely passes on
        self._broken: list[Sighting] = []  # the framework has no gradient for what made them
        self._reads: Counter[Pin] = Counter()
        forwards = list(self._find(firsts, [*forward.sightings[run], *filter(None, [last])]))
        self.gradients = {self._same.get(last.pin, last.pin): upstream} if last else {}
        self.operations = list(self._go_back(forwards))
        self.broken = next((x for x in self._broken[::-1] if x.pin in self.gradients), None)
        self.onward = [*self.operations, *rest]
        uses = [given for operation in self.operations for given in operation.inputs]
        last_use = {given.seen.pin: given for given in uses}
        hidden = ast.comprehension | ast.Lambda | ast.FunctionDef  # what they read is not seen
        body = run.source.body if run.source else ()
        sealed = any(isinstance(node, hidden) for line in body for node in ast.walk(line))
        for given in uses:
            pin = given.seen.pin
            given.whole, given.complete = self.gradients[pin], last_use[pin] is given
            alone = given.complete and given.before is None
            given.only_use = alone and not sealed and self._reads[pin] <= 1
        for at, operation in enumerate(self.operations[:MOST_STEPS]):
            operation.origin = self._origin(operation, self.onward[at + 1 :])

    def _find(self, firsts: Sequence[Sighting], seen: list[Sighting]) -> Iterator[Operation]:
        """Yield an operation for each new tensor that depends on earlier ones."""
        known = {x.pin: x for x in firsts}  # each under the name that it had last
        tied: set[Any] = set()
        for x in seen:
            is_name = isinstance(x.node, ast.Name | ast.Attribute)
            if (pin := self._same.get(x.pin, x.pin)) not in known:
                probe = 1 + np.arange(x.value.size).reshape(x.value.shape) % 199
                try:
                    sent = self._pull(pin, probe.astype(x.value.dtype), known)
                except (LookupError, RuntimeError):
                    self._broken.append(x)
                    known[pin] = x
                    continue
                if not sent:
                    continue
                operation = _operation(x, [known[source] for source in sent], tied)
                (source, share), *others = sent.items()
                alike = np.array_equal(share, probe) and _close(known[source].value, x.value)
                if alike and not others and self._only_tidies(operation):
                    pin = self._same[x.pin] = source
                else:
                    known[pin] = x
                    yield operation
            if is_name:
                known[pin] = replace(x, pin=pin)
                self._reads[pin] += 1
            tied.add((x.event, x.node))
            self.latest = x if x.event else self.latest

    def _only_tidies(self, operation: Operation) -> bool:
        """Tell whether an operation that changed nothing, either way, is not worth a step."""
        node, telling = operation.result.node, operation.words & {*_GATHERS, *_BY_IDS, "where"}
        if isinstance(node, ast.Call):
            return self.run.library and not telling
        return node is None or isinstance(node, ast.Name | ast.Attribute)

    def _go_back(self, forwards: list[Operation]) -> Iterator[Operation]:
        """Send each result's gradient to the inputs, where it is added to what they have."""
        bulks: dict[Pin, Any] = {}  # what each gradient would be if no terms of it cancelled
        reached = (x for x in forwards[::-1] if x.result.pin in self.gradients)
        for count, operation in enumerate(reached):
            operation.gradient = arriving = self.gradients[operation.result.pin]
            arriving = np.maximum(bulks.get(operation.result.pin, 0), np.abs(arriving))
            if count < MOST_STEPS:
                self._measure(operation)
            shares, own = self._send(operation, operation.gradient), self._send_only(operation)
            for given, share, unprovoked in zip(operation.inputs, shares, own, strict=True):
                pin, bulk = given.seen.pin, np.abs(share)
                if given.slopes is not None:
                    bulk = (arriving.ravel() @ np.abs(given.slopes)).reshape(bulk.shape)
                bulks[pin] = bulks.get(pin, 0) + bulk
                given.fresh = unprovoked & ~np.isfinite(share).ravel()
                given.share, given.before = _without_noise(share, bulk), self.gradients.get(pin)
                total = share if given.before is None else given.before + share
                given.so_far = self.gradients[pin] = _without_noise(total, bulks[pin])
            yield operation

    def _send(self, operation: Operation, gradient: np.ndarray) -> list[np.ndarray]:
        """Return what each input would get of a gradient."""
        pins, result = [given.seen.pin for given in operation.inputs], operation.result
        seed = gradient.reshape(result.value.shape).astype(result.value.dtype)
        sent = self._pull(result.pin, seed, pins)
        return [sent.get(x.seen.pin, np.zeros_like(x.seen.value)) for x in operation.inputs]

    def _send_only(self, operation: Operation, kept: Any = False) -> list[np.ndarray]:
        """Return the cells that get NaN or ∞ when only the `kept` cells of the result send one."""
        arriving = operation.gradient.ravel()
        sent = self._send(operation, np.where(np.isfinite(arriving) | kept, arriving, 1))
        return [~np.isfinite(share).ravel() for share in sent]

    def _measure(self, operation: Operation) -> None:
        """Find the slopes by sending back a gradient of 1 from one cell at a time."""
        result, ids = operation.result.value, operation.ids
        size = result.size
        if not 0 < size <= MOST_PROBES or any(x.seen.value.size > 4096 for x in operation.inputs):
            return
        sent = [self._send(operation, seed) for seed in [np.ones(size), *np.eye(size)]]
        for given, (whole, *rows) in zip(operation.inputs, zip(*sent, strict=True), strict=True):
            slopes = np.array(rows, float).reshape(size, whole.size)
            # The zeros in a probe turn an infinite slope into NaN, in cells that it has no part in.
            slopes[np.isnan(slopes) & (np.isnan(slopes).sum(axis=0) >= size - 1) & (size > 1)] = 0
            links, own = slopes != 0, np.eye(size, whole.size, dtype=bool)
            routes = None if ids is None else _routes(ids, whole, result)
            likely = links.any() or "segment" in operation.words
            if routes is not None and likely and (routes >= links).all():
                links, given.by_ids = routes, True
            elif whole.shape == result.shape and not operation.gathers and (own >= links).all():
                slopes, given.cell_by_cell = np.diag(whole.ravel()), True
                # A cell that was written over took no part, unlike one whose slope happens to be 0.
                links = slopes != 0 if operation.words & {"scatter", "fill", "copy", "put"} else own
            given.slopes, given.links = slopes, links

    def _origin(self, operation: Operation, later: Sequence[Operation]) -> Origin | None:
        """Find a NaN or an ∞ that starts here: one that does harm, if any does."""
        starts = [(x, cells) for x in operation.inputs if (cells := np.flatnonzero(x.fresh)).size]
        for given, cells in starts:
            if self._gets_through(given, cells, later):
                while cells.size > 1:
                    half, other = np.array_split(cells, 2)
                    cells = half if self._gets_through(given, half, later) else other
                return Origin(given, int(cells[0]), harmful=True)
        return next((Origin(x, int(cells[0]), harmful=False) for x, cells in starts), None)

    def _gets_through(self, start: Operand, cells: np.ndarray, later: Sequence[Operation]) -> bool:
        """Follow the NaN or ∞ of these cells, and no other, as far as the first argument."""
        spoilt: dict[Pin, Any] = {start.seen.pin: np.isin(np.arange(start.fresh.size), cells)}
        for operation in later:
            if np.any(kept := spoilt.pop(operation.result.pin, False)):
                for x, bad in zip(operation.inputs, self._send_only(operation, kept), strict=True):
                    passed_on = bad if x.links is None else bad & (~x.fresh | kept @ x.links)
                    spoilt[x.seen.pin] = spoilt.get(x.seen.pin, False) | passed_on
        return bool(np.any(spoilt.get(self.forward.first.pin, False)))


def _operation(result: Sighting, inputs: list[Sighting], tied: set[Any]) -> Operation:
    """Add what the source has to say: the function's name, and its other arguments."""
    event, node, names = result.event, result.node, [x.name for x in inputs]
    for at, x in enumerate(inputs):
        if names.count(x.name) > 1:  # made by one line, in several rounds
            inputs[at] = replace(x, name=f"{x.name} #{names[: at + 1].count(x.name)}")
    if result.name in names:  # as in x = f(x)
        result = replace(result, name=f"new {result.name}")
    if event is None:
        return Operation(result, list(map(Operand, inputs)), [], set(), None)
    parts = [part for part in event.operands(node) if (event, part) not in tied]
    arrays = [part for part in parts if isinstance(event.values.get(part), Array)]
    constants = [Named(label(event, part), event.values[part]) for part in arrays]
    run = event.runs.get(node)
    name = {ast.Subscript: "gather", ast.Assign: "scatter"}.get(type(node), "")
    if isinstance(node, ast.Call) and not (run and not run.library):
        options = [getattr(event.values.get(part, part), "value", "") for part in parts]
        called = run.name if run else ast.unparse(node.func).rpartition(".")[2]
        name = "_".join([called, *(x for x in options if isinstance(x, str))])
        name += "_segment" * any(isinstance(x.value, Ids) for x in constants)
    words = set(re.sub("a(max|min)", r"\1", name).split("_"))
    opens = run if run and run.source else None
    return Operation(result, list(map(Operand, inputs)), constants, words, opens)


def _routes(ids: np.ndarray, values: np.ndarray, result: np.ndarray) -> np.ndarray | None:
    """Return the links of a move that takes each entry to the row that its id names."""
    width = np.atleast_1d(result)[0].size
    rows = np.arange(result.size // width)[:, None] == ids
    return np.kron(rows, np.eye(width, dtype=bool)) if ids.size * width == values.size else None


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-6, 0, equal_nan=True)


def _without_noise(gradient: np.ndarray, bulk: Any) -> np.ndarray:
    """Write 0 where terms cancel but for rounding, which differs from one CPU to the next."""
    noise = 8 * float(np.spacing(gradient.dtype.type(1))) * np.nan_to_num(bulk, posinf=0)
    return np.where(np.abs(gradient) < noise, 0, gradient)
