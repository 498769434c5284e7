"""How a write shows in the other arrays that lie in the same memory."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sparse_lab.trace.links import is_followed
from sparse_lab.trace.steps import Named, Routes, TracedStep
from sparse_lab.trace.values import Array, ScalarValue, Value, addresses, is_unchanged, same

MOST_SHARED = 100_000  # cells of an array, for its views to be matched with it


def is_copy(value: Value, owner: Value | None) -> bool:
    """Tell whether an array that was indexed out of another shares no memory with it."""
    if not (isinstance(value, Array) and isinstance(owner, Array)) or owner.data.size > MOST_SHARED:
        return False
    if not (value.memory and owner.memory and value.data.size):
        return False
    cells = addresses(owner)
    return not cells.min() <= value.memory[0] < cells.max() + owner.data.itemsize


def overlaps_itself(value: Value) -> bool:
    """Tell whether two cells of an array may be one, as they are after broadcasting."""
    if not (isinstance(value, Array) and value.memory):
        return False
    reach = 0
    for stride, size in sorted(zip(map(abs, value.memory[1:]), value.data.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def shown_in(
    other: Named, before: Value | None, writes: Sequence[tuple[TracedStep, Named]]
) -> list[TracedStep]:
    """Return a step for each write under another name that is the last to some cell of `other`."""
    writes = [(step, x) for step, x in writes if _comparable(x.value, other.value)]
    if all(x.name == other.name for _, x in writes) or not isinstance(before, type(other.value)):
        return []
    steps, taken = [], np.zeros(0, int)
    for step, written in reversed(writes):
        origins, targets = _overlap(_cells_written(step, written), written.value, other.value)
        last, taken = ~np.isin(targets, taken), np.union1d(taken, targets)
        shows = is_exact(step) or not is_unchanged(before, other.value)
        if last.any() and shows and written.name != other.name:
            steps.append(_shown(step, Routes(written, origins[last], targets[last]), other, before))
    return [step for step in steps if not is_followed(step)][:1] or steps[::-1]


def collide(steps: Sequence[TracedStep]) -> bool:
    """Tell whether two steps write to one cell under different names."""
    writes = [(x.output, _cells_written(x, x.output)) for x in steps if x.before]
    return any(
        np.isin(_overlap(here, a.value, b.value)[1], there).any()
        for (a, here), (b, there) in combinations(writes, 2)
        if a.name != b.name and _comparable(a.value, b.value)
    )


def is_exact(step: TracedStep) -> bool:
    """Tell whether it is known which cells a step wrote."""
    return bool(step.before or step.formula or step.kept or (step.kind == "call" and step.routes))


def _cells_written(step: TracedStep, output: Named) -> np.ndarray:
    if step.kind == "update":
        return np.array(step.written, int)
    if step.kind == "call" and step.routes:
        return np.flatnonzero(~_left_alone(step, output))
    if step.before is None:
        kept = [x.targets for x in step.kept if x.source.name == output.name]
        return np.setdiff1d(np.arange(output.data.size), kept)
    routes = step.routes[0]
    return np.unique(routes.targets[:, None] * routes.width + np.arange(routes.width))


def _left_alone(call: TracedStep, output: Named) -> np.ndarray:
    """Tell which cells of a helper's argument hold what they did, and come from nowhere else."""
    alone, others = np.zeros((2, output.data.size), bool)
    for routes in (x for x in call.routes if call.targets[x.part] is output):
        own = (routes.origins == routes.targets) & (routes.source.name == output.name)
        old, new = routes.source.data.flat[routes.origins], output.data.flat[routes.targets]
        own &= (old == new) | (old != old) & (new != new)
        alone[routes.targets[own]], others[routes.targets[~own]] = True, True
    return alone & ~others


def _comparable(a: Value, b: Value) -> bool:
    """Tell whether the cells of two values can be matched by where they lie."""
    assert isinstance(a, Array | ScalarValue) and isinstance(b, Array | ScalarValue)
    if max(a.data.size, b.data.size) > MOST_SHARED:
        return False
    is_one_array = a is b and isinstance(a, Array)
    return is_one_array or bool(a.memory and b.memory and a.data.dtype == b.data.dtype)


def _overlap(cells: np.ndarray, a: Value, b: Value) -> tuple[np.ndarray, np.ndarray]:
    """Return those of some cells of `a` that are cells of `b`, and their places in `b`."""
    assert isinstance(a, Array | ScalarValue) and isinstance(b, Array | ScalarValue)
    if a is b:
        return cells, cells
    here, there = addresses(a)[cells], addresses(b)
    targets, order = np.flatnonzero(np.isin(there, here)), np.argsort(here)
    return cells[order[np.searchsorted(here, there[targets], sorter=order)]], targets


def _shown(step: TracedStep, routes: Routes, other: Named, before: Value | None) -> TracedStep:
    written = routes.source
    link = "are two names for one object" if written.value is other.value else "share their memory"
    remark = f"{other.name} and {written.name} {link}, so the write shows in both."
    if not is_followed(step):  # so which cells it wrote is not known, and perhaps not which array
        certain = len(step.targets) == 1 and not same(before, other.value)
        return TracedStep("values", (), (other,), remark=remark if certain else "")
    old = before if isinstance(before, Array) else None
    return TracedStep(
        "linked", (written,), (other,), "=", routes=(routes,), before=old, remark=remark
    )
