"""One or two sentences for each step, with the actual numbers."""

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparse_lab.trace.folds import agree, fold
from sparse_lab.trace.links import cell_at
from sparse_lab.trace.moves import is_known
from sparse_lab.trace.reader import is_finished, renamed, worker_of
from sparse_lab.trace.recorder import TracedRun
from sparse_lab.trace.steps import Formula, Named, TracedStep, row_width
from sparse_lab.trace.values import Array, Group, Sparse, Value, arrays_in, is_one, same
from sparse_lab.views.draw.sheet import brief, flattened
from sparse_lab.views.draw.text import axis_names, counted, listing, number, short, sizes_of
from sparse_lab.views.steps import phrases
from sparse_lab.views.steps.move_captions import Move
from sparse_lab.views.steps.phrases import because, described, equation, filled, place
from sparse_lab.views.steps.substeps import Substep
from sparse_lab.views.steps.tones import Tones

_MOVES = {"gather": Move.gather, "select": Move.gather, "reduce": Move.reduce}
_MOVES |= {"write": Move.write, "normalise": Move.normalise, "linked": Move.linked}


@np.errstate(all="ignore")  # checking a sum must not warn of what is in it
def caption(substep: Substep, run: TracedRun, tones: Tones) -> str:
    """Say what happens in a substep."""
    step, unit = substep.step, substep.focus
    if step.kind in ("start", "return"):
        text = _start(step, run) if step.kind == "start" else _return(step, run)
    elif step.kind in _MOVES and unit is not None:
        move = Move(substep, unit, tones)
        text = _MOVES[step.kind](move) + move.stray_ids()
    elif step.kind == "call" and unit is not None:
        text = f"{_values(step)} {Move(substep, unit, tones).linked()}"
    elif step.kind in _MOVES or (step.kind in _BY_EXAMPLE and not step.output.data.size):
        dropped = step.kind == "gather" and step.output.data.size > 0  # and yet it has no focus
        lead = "No id is in range, so nothing is fetched. " * dropped
        text = f"{lead}Now {_listed(step.outputs)}."
    else:
        text = (_BY_EXAMPLE | _OTHERS).get(step.kind, _values)(step)
    if step.remark and step.kind != "error" and step.about in (None, unit):
        text = f"{step.remark} {text}" if step.kind == "linked" else f"{text} {step.remark}"
    in_loop = step.round and step.kind not in ("left out", "error")
    return f"Round {step.round}: {text}" if in_loop else text


def _listed(results: Sequence[Named], named: bool = True) -> str:
    parts = flattened(((x.name, x.value) for x in results), keep_keys=not named)
    texts = [f"{short(n)} is {described(v)}" if named else described(v) for n, v in parts[:3]]
    return listing(texts, len(parts))


def _start(step: TracedStep, run: TracedRun) -> str:
    """Describe the arguments. This is the still that must not give away the result."""
    parts = []
    for name, x in flattened((given.name, given.value) for given in step.inputs):
        if isinstance(x, Sparse):
            parts.append(f"{name} ({described(x).removeprefix('a ')})")
        elif isinstance(x, Array):
            size = f"shape {sizes_of(x.data.shape)}"
            parts.append(f"{name} ({counted(len(x.data), 'value') if x.data.ndim == 1 else size})")
        else:
            parts.append(f"{name} = {short(brief(x))}")
    text = f"{run.name} starts with {listing(parts[:5], len(parts)) or 'no data'}."
    worker = worker_of(run)
    if worker.source is None:
        opaque = " Its source cannot be traced, so only what goes in and comes out is shown."
        return text if is_known(run.callee) else text + opaque
    if worker is not run:
        return f"{text} It hands the work to {worker.name}, shown here."
    return f"{text} In these lines, {listing(names)}." if (names := _new_names(run)) else text


def _new_names(run: TracedRun) -> list[str]:
    """Say what the parameters of an op's body stand for, where the caller knows other names."""
    pairs = [x for x in renamed(run).items() if is_one(run.arguments[x[0]], run.handed_in[x[1]])]
    names = [f"{old} goes by the name {new}" for old, new in pairs if old != new]
    made = {name: x for name, x in run.handed_in.items() if name not in run.arguments}
    settings = {name: x for name, x in made.items() if isinstance(x, Group) and not arrays_in(x)}
    return names + [f"{name} is {brief(x)}" for name, x in settings.items()]


def _return(step: TracedStep, run: TracedRun) -> str:
    text = f"{run.name} returns {_listed(step.outputs, named=False)}."
    if changed := [x.name for x in step.inputs if _differs(x, run.changed.get(x.name, x.value))]:
        text += f" It changed {listing(changed)} in place: the picture shows what was passed in."
    if run.library and run.source and not run.events:
        return f"This input needs none of these lines: {text}"
    return "Last, the result gets the form that was asked for: " * is_finished(run) + text


def _differs(given: Named, after: Value) -> bool:
    """A write of equal values is no change."""
    old, new = (flattened([(given.name, x)]) for x in (given.value, after))
    return len(old) != len(new) or any(
        a[0] != b[0] or not same(a[1], b[1]) for a, b in zip(old, new, strict=True)
    )


def _values(step: TracedStep) -> str:
    """Say what came out, for a step of which no more is known."""
    call, gives = short(step.how, 60), _listed(step.outputs, named=step.part is None)
    if step.kind == "check":
        lead = "Bookkeeping brings the data"
        lead = lead if step.statement else "The arguments are checked, and brought"
        return f"{lead} into the form that the next lines need: {_listed(step.outputs)}."
    if not step.outputs:
        return f"{call or 'This line'} runs."
    if step.runs and (summary := step.runs[0].summary.replace("`", "").rstrip(".")):
        lead = f"{step.runs[0].name}: “{short(summary, 110)}.”"
        return f"{lead} {'Now' if step.part is None else 'Here it gives'} {gives}."
    if step.part is not None and len(step.outputs) == 1:
        return f"{call or short(step.output.name)} gives {gives}."
    if call in ("", step.output.name):
        return f"Now {_listed(step.outputs)}."
    line: Any = step.statement  # in ``(i,) = f(x)``, i is only a part of f(x)
    apart = hasattr(getattr(line, "targets", [0])[0], "elts") and not hasattr(line.value, "elts")
    if len(step.outputs) == 1 and not (apart or isinstance(line, ast.Expr)):
        return f"{short(step.output.name)} = {call}, which is {_listed(step.outputs, named=False)}."
    return f"After {call}, {_listed(step.outputs)}."


def _map(step: TracedStep) -> str:
    formula, output, sums = step.formula, step.output, []
    assert formula
    for cell in phrases.examples(step):
        at = tuple(map(int, np.unravel_index(cell, output.data.shape)))
        working, result = filled(formula, at), phrases.held(output, [cell])
        worked = equation(place(output, cell), working, result, output.data)
        if step.part is not None:  # the output has no name but the formula itself
            equals = " is " if result in ("True", "False") else " = "
            useful = working != result and len(working) <= 90 and phrases.adds_up(working, result)
            worked = f"{(working + equals) * useful}{result} at {list(at)}"
        test = formula.parts[0]
        if formula.operator == "where" and (working == result or not step.runs):
            worked += _reason(test, at)
        sums.append(worked)
    return f"Cell by cell: {'; '.join(sums)}{'; and so on' * (output.data.size > len(sums))}."


def _reason(test: Formula, at: tuple[int, ...]) -> str:
    """Say why a `where` takes one of its branches at some place."""
    given, cell = test.result, cell_at(test.result, at)
    asked = filled(test, at) if test.parts else given.name and place(given, cell)
    return f", as {said}" if (said := _verdict(asked, given.data.flat[cell], 50)) else ""


def _verdict(asked: str, answer: object, most: int) -> str:
    """Write "3 > 2 is True", if that is short and a reader who checks it would agree."""
    plain = isinstance(answer, np.bool_) and 0 < len(asked) <= most
    return f"{asked} is {answer}" if plain and phrases.adds_up(asked, str(answer)) else ""


def _read(step: TracedStep) -> str:
    if step.formula is None:
        return _values(step)
    name, result = short(step.output.name), described(step.output.value)
    working = filled(step.formula) if step.formula.parts else result
    worked = equation(name, working, result, step.output.data)
    return f"{because(step.via + step.picks, name)}{worked}."


def _test(step: TracedStep) -> str:
    holds = bool(step.output.data)
    asked = filled(step.formula) if step.formula and step.formula.parts else step.output.name
    verdict = _verdict(asked, step.output.data.flat[0], 80)
    verdict = verdict or f"The condition {'holds' if holds else 'does not hold'}"
    then = "block runs" if holds else "block is skipped"
    if isinstance(step.statement, ast.While):
        then = "loop goes on" if holds else "loop ends"
    return f"{because(step.picks, then='. ')}{verdict}, so the {then}."


def _update(step: TracedStep) -> str:
    output, cells = step.output, step.written
    assert step.formula and step.before
    if not cells:
        return f"That row of {output.name} has no cells."
    name, result = place(output, cells[0], len(cells)), phrases.held(output, cells)
    working = filled(step.formula, within=10 if step.how == "**=" else 8 * (step.how != "="))
    old = phrases.held(Named("", step.before), cells) if cells[-1] < step.before.data.size else ""
    if step.how != "=":
        working = phrases.terms([old, working], 2, step.how[:-1]) if old else result
    note = f" It was {old}." if step.how == "=" and old not in ("", result) else ""
    note = " The key is new." if not old and output.array.labels else note
    worked = equation(name, working, result, output.data)
    return f"{because(step.via + step.picks, name)}{worked}.{note}"


def _copy(step: TracedStep) -> str:
    given, made = short(step.inputs[0].name), short(step.output.name)
    if len(step.outputs) > 1 or not isinstance(step.output.value, Array) or given == made:
        return f"Now {_listed(step.outputs)}."
    if step.how == "alias":
        return f"{made} is another name for {given}: nothing is copied."
    return f"{made} gets the values of {given}: {described(step.output.value)}."


def _sort(step: TracedStep) -> str:
    keys, order = step.inputs[0], step.output
    ends = (f"{at}, which holds {number(keys.data[at])}" for at in order.data[[0, -1]])
    return (
        f"{short(order.name)} lists the positions of {short(keys.name)} from smallest to largest: "
        f"first {', and last '.join(ends)}. No value has moved yet."
    )


def _nonzero(step: TracedStep) -> str:
    mask, found = step.inputs[0], step.output.data
    truth = "True" if mask.data.dtype == bool else "not zero"
    return (
        f"{short(mask.name)} is {truth} at {found.size:,} of {mask.data.size:,} positions: "
        f"{phrases.some(found[:5], found.size)}. Gathering by this list leaves the rest out."
    )


def _cumsum(step: TracedStep) -> str:
    source, output, (cell,) = step.inputs[0].data, step.output, phrases.examples(step)
    few = cell < phrases.MOST_TERMS
    terms = source[: cell + 1] if few else [output.data[cell - 1], source[cell]]
    working = phrases.terms([number(x * 1) for x in terms], len(terms))
    worked = equation(place(output, cell), working, phrases.held(output, [cell]), output.data)
    counts = ", in which True counts 1" * (source.dtype == bool and output.data.dtype != bool)
    fits = agree(fold("sum", source[:, None]), output.data[-1:])
    total = f" The last one, {number(output.data[-1])}, is the total."
    return f"A running sum{counts}: {worked}.{total * fits}"


def _ravel(step: TracedStep) -> str:
    assert step.formula
    strides, output = step.formula.result.data.tolist(), step.output
    used = {axis: f" × {stride}" * (stride != 1) for axis, stride in enumerate(strides) if stride}
    if not used:
        return f"No axis is kept, so every entry gets the same number: {output.name} is all 0."
    (entry,) = phrases.examples(step)
    names, at = axis_names(len(strides)), tuple(step.inputs[0].data[entry].tolist())
    rule = " + ".join(f"{names[axis]}{times}" for axis, times in used.items())
    working = " + ".join(f"{at[axis]}{times}" for axis, times in used.items())
    worked = equation(place(output, entry), working, phrases.held(output, [entry]))
    return f"Each entry gets one number, its {rule}: the one at {at} gets {worked}."


def _unravel(step: TracedStep) -> str:
    assert step.formula
    shape, output = tuple(step.formula.result.data.tolist()), step.output
    entry = phrases.examples(step)[0] // row_width(output.array)
    rule = f"Counting cells of shape {sizes_of(shape)} row by row turns positions into coordinates"
    return f"{rule}: position {step.inputs[0].data[entry]} is {tuple(output.data[entry].tolist())}."


def _reshape(step: TracedStep) -> str:
    old, new = step.inputs[0].data, step.output.data
    same = f"{short(step.output.name)} has the same {counted(new.size, 'value')} in the same order"
    return f"{same}, in shape {new.shape} instead of {old.shape}."


def _concatenate(step: TracedStep) -> str:
    how = step.how if step.how == "end to end" and step.output.data.ndim == 1 else "together"
    return f"The parts are put {how}: {_listed(step.outputs)}."


def _left_out(step: TracedStep) -> str:
    if step.how == "steps":
        return f"Left out: the next {step.count:,} steps. The last ones follow."
    rounds = f"{counted(step.count, 'more round')} of this loop, which has {step.round:,} in all"
    return f"Left out: {rounds}. Afterwards {_listed(step.outputs) or 'it ends'}."


def _error(step: TracedStep) -> str:
    return f"{'This line' if step.statement else 'The call'} raises {short(step.remark, 300)}"


# The captions of these kinds work through some cells of the output, so there must be some.
_BY_EXAMPLE = {"map": _map, "sort": _sort, "nonzero": _nonzero, "cumsum": _cumsum}
_BY_EXAMPLE |= {"ravel": _ravel, "unravel": _unravel}
_OTHERS = {"read": _read, "test": _test, "update": _update, "copy": _copy, "error": _error}
_OTHERS |= {"reshape": _reshape, "concatenate": _concatenate, "left out": _left_out}
