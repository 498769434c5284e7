"""What the package offers, and what importing it costs."""

import inspect
import subprocess
import sys

import pytest

import sparse_lab as sl

from ..table import CASES

PUBLIC = {
    **{name: f for name, f in vars(sl).items() if inspect.isfunction(f) and name[0] != "_"},
    **{f"random.{name}": getattr(sl.random, name) for name in sl.random.__all__},
    **{name: getattr(sl.recipes, name) for name in sl.recipes.__all__},
}
FRAME = {"to", "as_sparse"}  # every case passes through these


def test_every_public_name_has_a_case():
    assert set(PUBLIC) - FRAME == set(CASES)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_has_parameters_and_an_example(name):
    text = inspect.getdoc(PUBLIC[name])
    assert "Parameters\n----------" in text
    assert "Examples\n--------\n>>> " in text


def test_small_work_loads_no_framework():
    code = (
        "import sys, sparse_lab as sl;"
        "sl.reduce_max(sl.from_dense([[1.0, 2.0]]), 1); sl.recipes.gcd(12, 18);"
        "print(*{'tensorflow', 'cupy', 'ipywidgets', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
