"""The tests that every back end shares, the table of cases among them, run on this one."""

import importlib
import inspect
import os

import pytest

MODULES = ["ops.test_table", "ops.test_rules", "ops.test_segments", "ops.test_bad_input"]
MODULES += ["ops.test_properties", "ops.test_random", "ops.test_order", "ops.test_array"]
MODULES += ["ops.test_chains", "recipes.test_public_ops"]
pytestmark = pytest.mark.parametrize("backend", ["pytorch"], indirect=True)


def is_for_every_backend(test):
    chosen = [mark.args[0] for mark in getattr(test, "pytestmark", []) if mark.args]
    return "backend" in inspect.signature(test).parameters and "backend" not in chosen


for module in MODULES:
    for name, shared in vars(importlib.import_module(f"tests.{module}")).items():
        if name.startswith("test_") and is_for_every_backend(shared):
            globals()[name] = shared
if not os.environ.get("SPARSE_LAB_THOROUGH"):  # it takes a process of its own, and many seconds
    del globals()["test_no_spoiled_argument_crashes_hangs_or_gets_an_obscure_error"]
