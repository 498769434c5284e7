"""The paths for large input give the CPU's results: on a GPU, or else small and simulated."""

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab import backends

from ..benchmarks.call import Call
from ..benchmarks.races import RACES
from ..support import REALS, leaves, sample

RANDOM = ("segment_sample", "random.dropout")


def arrays(result):
    for leaf in leaves(result):
        leaf = sl.to(leaf, "numpy")
        if isinstance(leaf, sl.SparseTensor):
            yield from (sl.coalesce(leaf).indices, sl.coalesce(leaf).values)
        else:
            yield leaf


def pytest_generate_tests(metafunc):
    if "race" not in metafunc.fixturenames:
        return
    races = [race for race in RACES if race.on_gpu and race.op not in RANDOM]
    chosen = races if metafunc.config.getoption("--gpu") else sample(races, 20, seed=0)
    metafunc.parametrize("race", chosen, ids=lambda race: race.name)


@pytest.fixture
def device(request, monkeypatch):
    name = "cuda" if request.config.getoption("--gpu") else "cuda-sim"
    monkeypatch.setattr(backends.get(name), "large", 0)
    return name


def assert_agrees(call, device):
    there, expected = call.ours(device), list(arrays(call.ours()()))
    for _ in range(2):  # the second time, segments and patterns have learnt more
        for found, wanted in zip(arrays(there()), expected, strict=True):
            if wanted.dtype.kind == "f":
                slack = max(1e-5, 2 * np.finfo(wanted.dtype).eps)
                np.testing.assert_allclose(
                    found, wanted, slack, slack, err_msg=call.op, strict=True
                )
            else:
                np.testing.assert_array_equal(found, wanted, call.op, strict=True)


def test_a_row_of_the_race(race, device):
    assert_agrees(race.call(seed=1, scale=1 if device == "cuda" else 4e-4), device)


@pytest.mark.parametrize("dtype", REALS)
def test_the_ends_of_a_dtype_keep_their_order_and_their_ties(dtype, device):
    random, kind = np.random.default_rng(0), np.dtype(dtype).kind
    if kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        ends = [-np.inf, np.inf, np.nan, -np.nan, -0.0, 0.0, tiny, -tiny, np.finfo(dtype).min, 1]
    else:
        ends = [0, 1] if kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2]
    x = np.array(ends, dtype)[random.integers(0, len(ends), 24)]
    calls = [Call("unique", (x,)), Call("top_k", (x.reshape(4, 6), 3))]
    for ids in (random.integers(0, 8, 24), np.arange(24) // 21):  # short segments, and a long one
        calls += [Call(f"segment_{op}", (x, ids)) for op in ("rank", "argmax", "argmin", "cummin")]
        calls += [Call("segment_top_k", (x, ids), {"k": 4, "largest": it}) for it in (False, True)]
    pair = [
        sl.SparseTensor(random.permutation(18)[:12, None], half, [18]) for half in np.split(x, 2)
    ]
    calls += [Call(op, tuple(pair)) for op in ("maximum", "minimum", "put", "multiply")]
    for call in calls:
        assert_agrees(call, device)


def test_a_product_stores_the_cells_that_cancel_and_those_that_underflow(device):
    a = sl.SparseTensor([[0, 0], [0, 1], [1, 2]], [1.0, -1, -1e-200], (3, 3))
    b = sl.SparseTensor([[0, 0], [1, 0], [2, 1]], [2.0, 2, 1e-200], (3, 2))
    assert sl.matmul(a, b).nnz == 2
    assert_agrees(Call("matmul", (a, b)), device)
