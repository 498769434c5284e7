"""An expression that has been read, and what to call it in a picture."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_lab.trace.indexing import moved
from sparse_lab.trace.steps import Formula, Named, Pick, TracedStep
from sparse_lab.trace.values import Group, Other, Sparse, Value, arrays_in, same

LONGEST_NAME = 24
_MODULES = re.compile(r"(?<![\w.])(xp|np|sl|jnp|torch|jax\.ops|tf(\.math)?(?!\.sparse))\.|\bxp, ")


@dataclass(frozen=True)
class Term:
    """An expression with its value. `draft` is the step that made it, if not yet told."""

    named: Named
    draft: TracedStep | None = None
    minor: bool = False  # the draft is told only if a variable gets its value
    pick: Pick | None = None  # if it is one cell or one row of an array
    via: tuple[Pick, ...] = ()  # the cells that served as indices on the way
    parts: tuple["Term", ...] = ()  # of a tuple or a list that is written out

    @property
    def value(self) -> Value:
        """What the expression came to."""
        return self.named.value

    @property
    def formula(self) -> Formula:
        """How the value comes about, as far as that is cell by cell and not yet told."""
        computed = self.draft and self.draft.kind in ("map", "read") and self.draft.formula
        return computed if computed and computed.parts else Formula(self.named, pick=self.pick)

    @property
    def read(self) -> tuple[Pick, ...]:
        """Every cell that it was worked out from."""
        return (*(leaf.pick for leaf in self.formula.leaves() if leaf.pick), *self.via)


def name_of(node: ast.AST) -> str:
    """Return a short name for part of a line.

    Examples
    --------
    >>> name_of(ast.parse("xp.exp(shift(xp, v))", mode="eval").body)
    'exp(shift(v))'
    """
    text = _MODULES.sub("", ast.unparse(node))
    if len(text) > LONGEST_NAME and isinstance(node, ast.Call):
        return f"{name_of(node.func)}({'…' * bool(node.args or node.keywords)})"
    return text


def is_data(value: Value) -> bool:
    """Tell whether a value is worth drawing, as a module or a function is not."""
    if isinstance(value, Group):
        return value.keyed or any(map(is_data, value.parts.values()))
    return value.is_data if isinstance(value, Other) else True


def makes_new_values(step: TracedStep, arguments: Sequence[Named]) -> bool:
    """Tell whether a line of the library does more than keep books."""
    made = [a for x in step.outputs for a in arrays_in(x.value) if a.kind == "array"]
    if step.kind in ("check", "values"):
        old = [array for named in (*step.inputs, *arguments) for array in arrays_in(named.value)]
        packs = any(isinstance(x.value, Sparse) for x in step.outputs) and step.kind == "values"
        made = [array for array in made if packs or not any(same(array, o) for o in old)]
    floats = any(
        isinstance(getattr(x.value, "value", 0), float | np.floating) for x in step.outputs
    )
    large = any(getattr(x.value, "is_data", False) for x in step.outputs)
    return bool(made or (step.kind != "check" and (large or (floats and step.inputs))))


def assigned_in(node: ast.AST) -> list[str]:
    """Return the variables that a statement, or a target, assigns to, from left to right."""
    if isinstance(node, ast.Name):
        return [node.id] * isinstance(node.ctx, ast.Store)
    return [name for child in ast.iter_child_nodes(node) for name in assigned_in(child)]


def picked(named: Named, source: Named, cells: Sequence[int] | None, **more: Any) -> Term | None:
    """Return a value as one cell or one row of an array, if it holds what those cells do."""
    if cells is None or named.parts() != [named] or len(cells) != named.data.size:
        return None
    if not moved(source.data, np.array(cells, int), named.data.ravel()):
        return None
    formula = Formula(named, pick=Pick(source, cells))
    draft = TracedStep("read", (), (named,), formula=formula, **more)
    return Term(named, draft, True, formula.pick, draft.via)
