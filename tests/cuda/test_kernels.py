"""What can be known of the CUDA back end with no GPU."""

import ast
import importlib
import inspect
import os
from types import SimpleNamespace

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends
from sparse_lab.backends import base, cuda, dtypes
from sparse_lab.backends.simulator import SimArray

from ..support import NUMBERS


def needed(module):
    if os.environ.get("SPARSE_LAB_REQUIRE_PTX"):
        return importlib.import_module(module)
    return pytest.importorskip(module, reason=f"{module} comes with the gpu extra")


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_launch_compiles_to_ptx(dtype, monkeypatch):
    """The kernels and argument types are those that the back end really launches."""
    needed("numba_cuda")
    import numba.cuda

    # A device function asks the driver which GPU to compile for.
    ampere = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: ampere)
    launches = set()

    def record(kernel, blocks, *args):
        types = (numba.typeof(x.get() if isinstance(x, SimArray) else x) for x in args)
        launches.add((kernel, tuple(types)))

    xp = backends.get("cuda-sim")
    monkeypatch.setattr(xp, "launch", record)
    table = sl.to(np.ones((2, 2), dtype), "cuda-sim")
    ids, narrow_ids = (sl.to(np.array([0, 1], width), "cuda-sim") for width in ("int64", "int32"))
    ordered = table.dtype.kind != "c"
    for kind in ("sum", "prod", *(["max", "min"] if ordered else [])):
        xp.reduce(kind, table, ids, 2)
    xp.reduce("sum", table, narrow_ids, 2, dtypes.widest(dtypes.inexact(table.dtype)))
    xp.gather_reduce("sum", table, ids, table[0], narrow_ids, 2)
    xp.gather_reduce("max" if ordered else "sum", table, narrow_ids, None, ids, 2)

    if dtype in ("float32", "float64"):
        sl.reduce_max(sl.to(sl.from_dense(np.ones((2, 2, 2), dtype)), "cuda-sim"), 1)
        xp.spread("shift", table, table[0], ids, table)
        xp.spread("share", table, table[0], narrow_ids, table)

    assert len(launches) >= 4
    for kernel, types in launches:
        ptx, _ = numba.cuda.compile_ptx(kernel, types, cc=(8, 0))
        assert ".entry" in ptx
        assert ("atom." in ptx or "red." in ptx) == kernel.__qualname__.startswith("reduce_runs")


def test_cupy_has_every_function_that_the_back_end_calls():
    cupy = needed("cupy")
    tree = ast.parse(inspect.getsource(base) + inspect.getsource(cuda))
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    called = {node.attr for node in attributes if ast.unparse(node.value) == "self.lib"}
    assert "argsort" in called
    assert [name for name in called | set(base.NAMESPACE) if not hasattr(cupy, name)] == []


def test_with_no_gpu_nothing_falls_back_in_silence():
    try:
        x = sl.to([1.0], "cuda")
    except RuntimeError as error:
        assert "cuda-sim" in str(error)
    else:
        assert hasattr(x, "__cuda_array_interface__")


def test_the_simulator_is_as_strict_as_a_gpu():
    x = sl.to([1.0, 2.0], "cuda-sim")
    with pytest.raises(TypeError, match="Fetch it"):
        np.asarray(x)
    with pytest.raises(TypeError, match="A host array met a device array"):
        x + np.ones(2)


def test_checking_ids_takes_one_read_back(monkeypatch):
    xp, reads = backends.get("cuda-sim"), []
    monkeypatch.setattr(xp, "to_numpy", lambda x: reads.append(x) or x.get())
    monkeypatch.setattr(SimArray, "__bool__", lambda x: reads.append(x) or bool(x.get()))
    values, ids = sl.to([1.0, 2.0], "cuda-sim"), sl.to([1, 0], "cuda-sim")
    for op in (sl.gather, sl.segment_sum, sl.segment_softmax, sl.segment_argmax):
        op(values, ids)
    sl.embedding_bag(values, ids, ids, combine="mean")
    sl.rowwise_segment_sum(values, ids, 2)
    sl.segment_mean(values, ids, 2)
    sl.embedding_bag(values, ids, ids, 2)
    assert len(reads) == 8
