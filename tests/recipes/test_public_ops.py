"""Recipes stand on the public ops: they use nothing else, take `Segments`, and copy no rows."""

import ast
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import recipes as r
from sparse_lab.backends.interface import Arrays

from ..cases import data, ints
from ..support import assert_same, home

# What may come from below the public names, beside every function of core/ called check_*.
IMPORTS = {
    "backends": {"backend_of", "dtypes", "using", "using_home_of", "xp"},
    "backends.interface": {"Array", "Function", "Shape", "Size"},
    "core.checks": {"ANYTHING", "INTEGERS", "REALS", "common_dtype", "per_row"},
    "core.limits": {"INT64"},
    "core.op": {"bookkeeping", "op", "recipe"},
    "core.tensor": {"is_sparse"},
}
INTERNAL_ATTRIBUTES = {"pattern", "holding", "unchecked", "found", "keep", "knows", "on"}


def trespasses(source):
    """Every name in `source` that a recipe may not use."""
    found = []
    for statement in ast.parse(source).body:
        is_marked = "bookkeeping" in map(ast.unparse, getattr(statement, "decorator_list", []))
        is_frame = "body" in [n.arg for n in ast.walk(statement) if isinstance(n, ast.arg)]
        checking = ("require", "known") if is_marked or is_frame else ()
        of_xp = {*Arrays.__annotations__, "vector", *checking}
        if getattr(statement, "name", "").startswith("check_") and not is_marked:
            found.append(statement.name)
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                found += [a.name for a in node.names if a.name.startswith("sparse_lab.")]
            elif isinstance(node, ast.ImportFrom):
                module = node.module or ""
                if node.level > 1 or module.startswith("sparse_lab"):
                    checks = ("check_",) if module.startswith("core.") else ()
                    names = [a.name for a in node.names if not a.name.startswith(checks)]
                    found += [name for name in names if name not in IMPORTS.get(module, ())]
            elif isinstance(node, ast.Attribute) and not may_read(node, of_xp):
                found.append(node.attr)
    return found


def may_read(node, of_xp):
    owner, name = ast.unparse(node.value), node.attr
    if owner == "xp" or owner.startswith("backend_of("):
        return name in of_xp
    if owner == "sl":
        return name[0] != "_" and callable(vars(sl).get(name))
    is_private = name.startswith("_") and not name.endswith("__") and owner != "self"
    return not is_private and name not in INTERNAL_ATTRIBUTES


@pytest.mark.parametrize("path", sorted(Path(r.__file__).parent.glob("*.py")), ids=lambda p: p.name)
def test_a_recipe_uses_public_ops_alone(path):
    assert trespasses(path.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from ..ops.segments import truth", "truth"),
        ("from ..core.tensor import check_sparse, trusted", "trusted"),
        ("from sparse_lab.core.pattern import Pattern", "Pattern"),
        ("xp.gather(x, ids)", "gather"),
        ("sl.ops.segments", "ops"),
        ("x.pattern", "pattern"),
        ("def idea(x): xp.require(x, '')", "require"),
        ("def check_it(x): pass", "check_it"),
    ],
)
def test_a_trespass_is_noticed(source, name):
    assert trespasses(source) == [name]


def mean_gradient(ids, x):
    accumulator = r.GradientAccumulator()
    accumulator.add(x, ids, step=0)
    return accumulator.take()


TABLE = data([1, 2, 4])
BY_IDS = {
    "attention": lambda ids, x: r.attention(x[:, None], x[:, None], groups=ids)[0],
    "confusion_matrix labels": lambda ids, x: r.confusion_matrix(ids, x > 0.5, 2, weights=x),
    "confusion_matrix predictions": lambda ids, x: r.confusion_matrix(x > 0.5, ids, 3),
    "precision_recall_counts": lambda ids, x: r.precision_recall_counts(ids, x, num_thresholds=3),
    "shortlist": lambda ids, x: r.shortlist(x, ids, 3),
    "rejection_sample": lambda ids, x: r.rejection_sample(ids, [0, 1], seed=0),
    "prune_invalid": lambda ids, x: tuple(home(kept).values for kept in r.prune_invalid(ids, x)),
    "lars_step": lambda ids, x: r.lars_step(TABLE, x, ids=ids),
    "lamb_step": lambda ids, x: r.lamb_step(TABLE, x, 0, 0, 1, ids=ids),
    "radam_step": lambda ids, x: r.radam_step(TABLE, x, 0, 0, 1, ids=ids),
    "GradientAccumulator": mean_gradient,
}


@pytest.mark.parametrize("padding", [[], [-1, 2]], ids=["plain", "padded"])
@pytest.mark.parametrize("name", BY_IDS)
def test_segments_give_what_their_ids_do(name, padding, backend):
    ids, x = ints([1, 0, 1, 0]), data([0.25, 0.75, 0.625, 0.125])
    segments = sl.Segments(sl.to(ints([*ids, *padding]), backend), 2, drop_invalid=bool(padding))
    padded = sl.to(data([*x, *[1] * len(padding)]), backend)
    assert_same(BY_IDS[name](segments, padded), BY_IDS[name](ids, x))


@pytest.mark.parametrize("padding", [-1, 0])
def test_the_padding_of_segments_is_no_word(padding, backend):
    words = sl.Segments(sl.to(ints([[1, 2, 9], [-5, 3, 3]]), backend), 3, drop_invalid=True)
    assert home(r.bag_of_words(TABLE, words, padding=padding)).tolist() == [3, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows, pairs: r.neighbor_max(rows, pairs),
        lambda rows, pairs: r.neighbor_max(rows[None], sl.from_dense(pairs[None]), empty=-1),
        lambda rows, pairs: r.attention(pairs[None], rows[None], sentinel=0.0),
        lambda rows, pairs: r.bag_of_words(rows, pairs, count_padding=True, default_id=0),
    ],
)
def test_rows_that_are_reduced_are_never_copied_out(call):
    rows, pairs = np.ones((100, 1000)), np.ones((100, 100), int)
    call(rows, pairs)  # loading the kernels takes memory too
    tracemalloc.start()
    try:
        call(rows, pairs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 15 * rows.nbytes  # a row for each pair would take 100 times as much
