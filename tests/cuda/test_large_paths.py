"""The race's rows give the CPU's results: on a GPU at full size, or else small and simulated."""

import numpy as np

import sparse_lab as sl
from sparse_lab import backends

from ..benchmarks.races import RACES
from ..support import leaves, sample

RANDOM = ("segment_sample", "random.dropout")


def arrays(result):
    for leaf in leaves(result):
        leaf = sl.to(leaf, "numpy")
        if isinstance(leaf, sl.SparseTensor):
            yield from (sl.coalesce(leaf).indices, sl.coalesce(leaf).values)
        else:
            yield leaf


def pytest_generate_tests(metafunc):
    races = [race for race in RACES if race.on_gpu and race.op not in RANDOM]
    chosen = races if metafunc.config.getoption("--gpu") else sample(races, 20, seed=0)
    metafunc.parametrize("race", chosen, ids=lambda race: race.name)


def test_a_row_of_the_race_agrees_with_the_cpu(race, request, monkeypatch):
    backend, scale = ("cuda", 1) if request.config.getoption("--gpu") else ("cuda-sim", 4e-4)
    monkeypatch.setattr(backends.get(backend), "large", 0)
    call = race.call(seed=1, scale=scale)
    there, expected = call.ours(backend), list(arrays(call.ours()()))
    for _ in range(2):  # the second time, segments and patterns have learnt more
        for found, wanted in zip(arrays(there()), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(found, wanted, strict=True)
