"""The parts that captions are made of: places, values and sums with the numbers filled in."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sparse_lab.trace.folds import agree
from sparse_lab.trace.links import Link, cell_at
from sparse_lab.trace.steps import Formula, Named, Pick, TracedStep, enclosed, row_width
from sparse_lab.trace.values import Array, ScalarValue, Sparse, Value
from sparse_lab.views.draw.sheet import brief
from sparse_lab.views.draw.text import counted, listing, number, short, sizes_of

MOST_TERMS = 5
_SYMBOLS = {"-": "−", "*": "×", "<=": "≤", ">=": "≥", "!=": "≠"}
_ARITHMETIC: dict[str, Any] = {
    **{name: x for name, x in vars(np).items() if isinstance(x, np.ufunc)},
    **{name: getattr(np, name) for name in ("round", "inf", "nan")},
    **dict.fromkeys(["max", "maximum"], lambda *terms: functools.reduce(np.maximum, terms)),
    **dict.fromkeys(["min", "minimum"], lambda *terms: functools.reduce(np.minimum, terms)),
    "int": np.trunc,
    "_n": np.float64,
    "__builtins__": {},
}
_BINDS = {"**": 9, "*": 7, "/": 7, "//": 7, "%": 7, "+": 6, "-": 6}


def place(named: Named, cell: int, width: int = 1) -> str:
    """Name one cell of an array or, given the `width` of a row, the row that starts there."""
    shape, name = named.data.shape, short(named.name)
    if not shape:
        return name
    index = [str(i) for i in np.unravel_index(cell, shape)]
    while len(index) > 1 and 1 < row_width(named.array, len(index) - 1) <= width:
        index.pop()
    if named.array.labels is not None:
        index[0] = brief(ScalarValue(named.array.labels[int(index[0])]))
    return f"{enclosed(name)}[{', '.join(index)}]"


def value(cells: Sequence | np.ndarray) -> str:
    """Write one number, or the start of a row."""
    texts = [short(number(cell), 20) for cell in cells[:4]]
    return texts[0] if len(cells) == 1 else f"[{', '.join(texts + ['…'] * (len(cells) > 4))}]"


def held(named: Named, cells: Sequence[int] | np.ndarray) -> str:
    """Write what some consecutive cells of an array hold."""
    return value(named.data.flat[cells[0] : cells[0] + min(5, len(cells))] if len(cells) else [])


def _is_complex(text: str) -> bool:
    return bool(re.search(r"\dj$", text))


def terms(texts: Sequence[str], total: int, operator: str = "+") -> str:
    """Join the first few of `total` numbers with an operator."""
    first, *rest = (f"({text})" if _is_complex(text) else text for text in texts)
    first = f"({first})" if operator == "**" and first.startswith("−") else first
    rest = [f"({text})" if text.startswith("−") else text for text in rest]
    joint = f" {_SYMBOLS.get(operator, operator)} "
    return joint.join([first, *rest, *["…"] * (total > len(texts))])


def folded(how: str, texts: Sequence[str], total: int) -> str:
    """Write the reduction of `total` numbers, of which `texts` are the first few."""
    if how == "sqrtn":
        return f"({terms(texts, total)}) / sqrt({total})"
    if how == "count" or total == 1:
        return str(total) if how == "count" else texts[0]
    if operator := {"sum": "+", "prod": "*", "sub": "-"}.get(how):
        return terms(texts, total, operator)
    if how == "mean":
        return f"({terms(texts, total)}) / {total}"
    if how == "logsumexp":
        return f"log({terms([f'exp({text})' for text in texts], total)})"
    return f"{how}({', '.join([*texts, *['…'] * (total > len(texts))])})"


def because(read: Iterable[Pick | Link], but: str = "", then: str = ", so ") -> str:
    """Say what the cells that were `read` hold, `but` for the place that the sentence is about."""
    found = {place(x.source, x.cells[0], len(x.cells)): x for x in read if len(x.cells)}
    facts = [f"{name} is {held(x.source, x.cells)}" for name, x in found.items() if name != but]
    return listing(facts[:3]) + then if facts else ""


def some(items: Iterable[object], total: int) -> str:
    """List the first few of `total` things."""
    return listing([item if isinstance(item, str) else number(item) for item in items], total)


def described(x: Value) -> str:
    """Say what a value is, with its numbers if they are few."""
    if isinstance(x, Sparse):
        entries = counted(len(x.values.data), "stored entry", "stored entries")
        return f"a sparse tensor of shape {sizes_of(x.shape)} with {entries}"
    if not isinstance(x, Array) or (x.data.ndim == 1 and len(x.data) <= 10):
        return short(brief(x, 10), 110)
    if x.data.ndim == 1:
        return f"{len(x.data):,} values that start {brief(x, 4)}"
    if x.data.ndim == 2 and not x.labels and 0 < x.data.size <= 9 and x.data.shape[1] <= 4:
        return f"[{', '.join(brief(Array(row)) for row in x.data)}]"
    noun = "a nested list" if x.kind == "list" else "an array"
    return f"{noun} of shape {sizes_of(x.data.shape)}"


def examples(step: TracedStep) -> list[int]:
    """Choose up to two cells of the output to work through: a plain one, then a telling one."""
    result = step.output.data.ravel()[:100_000]
    if not result.size or step.kind in ("reshape", "concatenate", "copy"):
        return []
    if step.kind == "cumsum":  # best where its dtype first fails to hold the sum
        terms = step.inputs[0].data[: result.size]
        whole = result.dtype.kind in "iu" and terms.dtype.kind in "biuf"
        if whole and not (fits := np.isclose(np.cumsum(terms, dtype=float), result)).all():
            return [int(fits.argmin())]
        return [min(result.size - 1, 2)]
    if step.kind != "map":
        return [min(len(step.output.data) - 1, 12) * row_width(step.output.array)]
    if step.formula and step.formula.operator == "where":
        test = step.formula.parts[0].result.data
        result = np.broadcast_to(test, step.output.data.shape).flat[:100_000]
    odd = ~np.isfinite(result) if result.dtype.kind == "f" else np.zeros(1, bool)
    telling = odd if odd.any() and not odd[0] else result != result[0]
    return list(dict.fromkeys([0, int(np.argmax(telling)) or min(1, result.size - 1)]))


def _at(formula: Formula, place: tuple[int, ...] | None) -> np.ndarray:
    data = formula.result.data
    return data.ravel() if place is None else data.ravel()[cell_at(formula.result, place) :][:1]


def filled(formula: Formula, place: tuple[int, ...] | None = None, within: int = 0) -> str:
    """Write a formula with the numbers of one cell. Of a `where`, only the branch that is taken.

    Examples
    --------
    >>> x, one = Formula(Named("x", Array(np.array([5, -2])))), Formula(Named("", ScalarValue(1)))
    >>> filled(Formula(Named("y", Array(np.array([-4, 3]))), "-", (one, x)), place=(1,))
    '1 − (−2)'
    """
    operator, parts = formula.operator, formula.parts
    if not parts:
        text = value(_at(formula, place))
        return f"({text})" if (within and text.startswith("−")) or _is_complex(text) else text
    if operator == "where" and place is not None:
        return filled(parts[1 if _at(parts[0], place)[0] else 2], place, within)
    if operator.isidentifier() and operator not in ("and", "or"):
        # Not every function can be checked, so an argument that wrapped round goes in as it is.
        texts = [(filled(part, place), value(_at(part, place))) for part in parts]
        return f"{operator}({', '.join(x if adds_up(x, held) else held for x, held in texts)})"
    if len(parts) == 1:
        text = _SYMBOLS.get(operator, operator) + filled(parts[0], place, 10)
        return f"({text})" if within > 8 or (within and operator == "not ") else text
    binds = _BINDS.get(operator, 1)
    chained = parts[0].operator == operator and operator in ("&", "|", "and", "or")
    tighter = binds + (binds in (1, 9) and not chained)
    left = filled(parts[0], place, tighter if parts[0].parts or binds == 9 else 0)
    right = filled(parts[1], place, binds + 1 if parts[1].parts or binds > 1 else 0)
    text = f"{left} {_SYMBOLS.get(operator, operator)} {right}"
    return f"({text})" if binds < within else text


def _evaluated(text: str) -> np.ndarray | None:
    """Work out arithmetic as it is written, as a reader would. None if it is anything else."""
    text = text.replace(", …]", "]").replace("∞", "inf").replace("NaN", "nan")
    for python, textbook in _SYMBOLS.items():
        text = text.replace(textbook, python)
    words = set(re.findall(r"(?<![\d.])[^\W\d]\w*", text)) - {"and", "or", "not", "True", "False"}
    if not words <= _ARITHMETIC.keys() or re.search(r"[^\w\s()\[\],+*/%<>=!&|^.-]|\.(?!\d)", text):
        return None
    if not re.search("[&|^]|<<|>>|shift|bitwise|lcm", text):  # floats neither overflow nor raise
        text = re.sub(r"(?<![\w.])\d[\d.]*(e-?\d+)?", r"_n(\g<0>)", text)
    text = text.replace("[", "_n([").replace("]", "])")
    try:
        return np.asarray(eval(text, _ARITHMETIC), float)
    except (ArithmeticError, SyntaxError, TypeError, ValueError):
        return None


def adds_up(working: str, result: str) -> bool:
    """Tell whether a reader who checks the numbers as they are printed finds no fault.

    Examples
    --------
    >>> adds_up("0.333 × 3", "1"), adds_up("200 + 100", "44"), adds_up("1.00 > 1", "True")
    (True, False, False)
    """
    if result in ("True", "False") and re.search(r"(\)|True|False) [+−×] (\(|True|False)", working):
        return False  # to NumPy, True + True is True
    worked, given = _evaluated(working), _evaluated(result)
    if worked is None or given is None:
        return True
    rounded = "." in working + result or "e" in working.replace("True", "").replace("False", "")
    fits = worked.size in (1, given.size)
    return fits and np.allclose(worked.ravel(), given.ravel(), 0.015 if rounded else 1e-12, 0, True)


def equation(
    left: str,
    working: str,
    result: str,
    into: np.ndarray | None = None,
    exact: np.ndarray | None = None,
) -> str:
    """Write ``left = working = result``, without working that adds nothing or does not add up.

    If the array that the result went `into` cannot hold the `exact` value, this says so.
    """
    spread = result.startswith("[") and "[" not in working  # one number fills a row
    if working == result or spread or (into is not None and into.dtype.kind in "SU"):
        return f"{left} = {result}"
    measured = exact is not None  # otherwise it is worked out from digits that are rounded
    if not adds_up(working, result if exact is None else value(exact)):
        exact = _evaluated(working) if exact is None else None
    elif exact is None or into is None or (agree(exact, into) and adds_up(working, result)):
        if result in ("True", "False") and " " in working and not re.match(r"\w+\(.*\)$", working):
            working = f"({working})"
        return f"{left} = {working} = {result}" if len(working) <= 90 else f"{left} = {result}"
    if into is None or into.dtype.kind not in "iu" or exact is None or exact.size > 1:
        return f"{left} = {result}"
    limits, true = np.iinfo(into.dtype), float(exact.ravel()[0])
    fits = limits.min <= true <= limits.max
    kept = float(np.asarray(_evaluated(result), float).flat[0])
    cut = abs(kept) < abs(true) if measured else np.trunc(true) == kept != true
    if (fits and not cut) or not np.isfinite(true):  # integers give 1 // 0 as 0, with no ∞
        return f"{left} = {result}"
    why = "cuts off fractions" if fits else "cannot hold that"
    if working == number(true):
        return f"{left} = {result}, not {working}: {into.dtype} {why}"
    return f"{working} = {number(true)}, but {into.dtype} {why}, so {left} = {result}"
