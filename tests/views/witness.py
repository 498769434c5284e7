"""Judges an explanation from outside: it reruns the function, and does the captions' sums."""

import copy
import functools
import itertools
import linecache
import re
from collections import defaultdict

import numpy as np

import sparse_lab as sl
from sparse_lab.trace.links import named_cell
from sparse_lab.trace.steps import Named


def in_a_cell(source, name="f", **more):
    """Define a function as a notebook does: its source is in `linecache` and in no file."""
    filename, namespace = f"<cell {hash(source)}>", {"np": np, "sl": sl, "__name__": "__main__"}
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace := namespace | more)
    return namespace[name]


def led_to(explanation, name, shape):
    """For each cell of the result, the cells of one argument that the arrows lead to it from."""
    state = {(name, at): {at} for at in np.ndindex(shape)}
    for step in {step.data: step for step in explanation.steps}.values():
        arriving = defaultdict(set)
        for start, end in step.arrows:
            arriving[end] |= state.get(start, set())
        in_place = step.data.before is not None and len(step.data.routes) < 2
        if not in_place and (step.data.kind != "return" or step.arrows):
            names = {output.name for output in step.data.targets}
            kept = {named_cell(x.source, at) for x in step.data.kept for at in x.targets}
            state = {at: old for at, old in state.items() if at[0] not in names or at in kept}
        for end, new in arriving.items():
            state[end] = new | state.get(end, set()) if in_place and step.data.how != "=" else new
    result = explanation.steps[-1].data.targets[0]
    return {at: state.get((result.name, at), set()) for at in np.ndindex(result.data.shape)}


def moved_by(fn, arguments, name):
    """For each cell of the result, the cells of one argument that change it when nudged."""
    plain = np.asarray(fn(**copy.deepcopy(arguments)))
    found = {at: set() for at in np.ndindex(plain.shape)}
    for cell in np.ndindex(np.shape(arguments[name])):
        nudged = copy.deepcopy(arguments)
        values = np.array(nudged[name])
        values[cell] += 1 if values.dtype.kind == "i" else 2**-7
        nudged[name] = values.tolist() if isinstance(nudged[name], list) else values
        for at in np.argwhere(np.asarray(fn(**nudged)) != plain):
            found[tuple(at)].add(cell)
    return found


def check_arrows(fn, arguments, names, exactly=True):
    """Whatever a nudge changes, arrows lead to. If `exactly`, they lead nowhere else."""
    explanation = sl.explain(fn, **copy.deepcopy(arguments))
    np.testing.assert_array_equal(explanation.result, fn(**copy.deepcopy(arguments)))
    for name in names:
        drawn = led_to(explanation, name, np.shape(arguments[name]))
        for at, true in moved_by(fn, arguments, name).items():
            assert true == drawn[at] if exactly else true <= drawn[at], (name, at, true, drawn[at])
    return explanation


FUNCTIONS = {f.__name__: f for f in (np.exp, np.log, np.sqrt, np.tanh, np.floor, np.isnan)}
FUNCTIONS |= {f.__name__: f for f in (np.absolute, np.clip, np.square, np.add, np.negative)}
FUNCTIONS |= {f.__name__: f for f in (np.power, np.float_power, np.left_shift)} | {"abs": abs}
for names, ufunc in (("max maximum", np.maximum), ("min minimum", np.minimum)):
    FUNCTIONS |= dict.fromkeys(names.split(), lambda *xs, f=ufunc: functools.reduce(f, xs))
NUMBER = r"\d++(?:\.\d++)?(?:e−?\d++)?|∞|NaN|True|False"  # ++ stops backtracking
TOKEN = rf"@\d+@|{NUMBER}|(?:{'|'.join(FUNCTIONS)})(?=\()|\*\*|//|==|[−+×/%<>≤≥≠&|~()\[\], ]"
SIDE = rf"(?:{TOKEN})+"
START = r"(?:^|(?<=[:;.,] )|(?<=so )|(?<=and )|(?<=as )|(?<=gets )|(?<=name = ))"
SPELLING = {"−": "-", "×": "*", "≤": "<=", "≥": ">=", "≠": "!=", "∞": "np.inf", "NaN": "np.nan"}
SPELLING |= {"True": "np.True_", "False": "np.False_"}


def _candidates(side, cells):
    """What one side of an equation may stand for: a named cell may be read before or after."""
    side = side.strip(" ,")
    if named := re.fullmatch(r"@(\d+)@", side):
        return cells[int(named[1])]
    for typeset, python in SPELLING.items():
        side = side.replace(typeset, python)
    side = side.replace("[", "np.array([").replace("]", "])")
    try:
        with np.errstate(all="ignore"):
            value = eval(side, {"np": np, **FUNCTIONS})
    except (SyntaxError, TypeError, ZeroDivisionError, ValueError):
        return []
    return [] if isinstance(value, tuple) or callable(value) else [value]


def claims(slide):
    """Yield the two sides of each "=" and "is" in a caption, as the values that they may have."""
    step, cells, text = slide.data, [], re.sub("“.*”", "", slide.caption)
    values = [*step.inputs, *step.ids, *step.outputs, *(x.source for x in step.picks + step.via)]
    values += [x.source for x in step.routes]
    values += [Named(step.output.name, step.before)] if step.before else []
    arrays = defaultdict(list)
    keyed = {x.name for x in values if getattr(x.value, "labels", None) is not None}
    for part in (part for named in values for part in named.parts()):
        if part.data.dtype.kind in "biuf":
            arrays[part.name].append(part.data)

    def look_up(match, name):
        index = tuple(map(int, match[1].split(", ")))
        fitting = [
            x
            for x in arrays[name]
            if len(index) <= x.ndim and all(np.less(index, x.shape[: len(index)]))
        ]
        assert fitting, f"there is no {match[0]}: {slide.caption}"
        cells.append([x[index].ravel() for x in fitting])
        return f"@{len(cells) - 1}@"

    for name in sorted(filter(None, arrays.keys() - keyed), key=len, reverse=True):
        if any(x.ndim for x in arrays[name]):
            pattern = rf"(?<![\w.])(?:{re.escape(name)}|\({re.escape(name)}\))\[(\d+(?:, \d+)*)\]"
            text = re.sub(pattern, functools.partial(look_up, name=name), text)
    for name in sorted({x.name for x in values} | {step.how}, key=len, reverse=True):
        if re.search("[a-z]", name) and not name.isidentifier():
            text = text.replace(name, "name")
    text = re.sub(r"Round \d+: |\S*\w\[[^]]*\]|\b(?:id|Id|at) (?:−?\d+|\[[^]]*\])", "name", text)
    for chain in re.findall(
        rf"{START}({SIDE}(?:(?:=| is ){SIDE})+)(?![\w…])",
        text,
    ):
        sides = [_candidates(side, cells) for side in re.split("(?<![=])=(?!=)| is ", chain)]
        yield from (pair for pair in itertools.pairwise(sides) if all(pair))


def holds(lefts, rights):
    pairs = ((np.ravel(a) * 1.0, np.ravel(b) * 1.0) for a in lefts for b in rights)
    fitting = ((a, b) for a, b in pairs if a.size in (1, b.size) or b.size == 1)
    return any(np.allclose(a, b, rtol=0.02, atol=6e-5, equal_nan=True) for a, b in fitting)


def check_captions(steps):
    """Do every sum in every caption, and return how many there were."""
    found = [
        (step.caption, pair)
        for step in steps
        if " so far " not in step.caption
        for pair in claims(step)
    ]
    for caption, pair in found:
        assert holds(*pair), (caption, pair)
    return len(found)
