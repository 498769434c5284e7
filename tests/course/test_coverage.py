"""The course uses the whole library."""

import ast

import nbformat

from sparse_lab.course.workspace import lesson_files, originals
from tests.course.notebooks import code_cells
from tests.table import CASES


def used_in(source):
    """What of the library this code calls, or hands on to be called, named as in ``CASES``."""
    nodes = list(ast.walk(ast.parse(source)))
    only_shown = {node.value for node in nodes if isinstance(node, ast.Expr)}
    used = [node for node in nodes if isinstance(node, ast.Attribute) and node not in only_shown]
    names = [name for name in map(ast.unparse, used) if name.startswith("sl.")]
    return {name.removeprefix("sl.").removeprefix("recipes.") for name in names}


def test_a_mention_is_not_a_use():
    source = "# sl.add(a, b)\nprint('sl.ones(i)')\nsl.empty\nnp.gcd(sl.explain(sl.recipes.ndtr, x))"
    assert used_in(source) & CASES.keys() == {"ndtr"}


def test_every_op_and_recipe_is_called_in_a_notebook():
    notebooks = [nbformat.read(originals() / path, as_version=4) for path in lesson_files()]
    cells = [cell for notebook in notebooks for cell in code_cells(notebook)]
    used = {name for cell in cells for name in used_in(cell.source)}
    assert sorted(CASES.keys() - used) == []
