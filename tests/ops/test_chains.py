"""Each op takes what any other leaves behind, and no result shares memory with the caller's."""

import math
import os
import pickle

import numpy as np
import scipy.sparse

import sparse_lab as sl
from sparse_lab import backends

from ..support import NUMBERS, assert_keeps_its_promises
from .chains import Dense, chain

EXAMPLES = int(os.environ.get("SPARSE_LAB_EXAMPLES", 30))
THOROUGH = bool(os.environ.get("SPARSE_LAB_THOROUGH"))
ALSO_ON_KERNELS = True


def assert_is(actual, expected):
    assert_keeps_its_promises(actual)
    actual = sl.to(actual, "numpy")
    if type(expected) is Dense:
        written = Dense(np.zeros(actual.shape, actual.dtype), np.zeros(actual.shape, bool))
        cells = actual.indices @ (np.array(written.stored.strides, int))
        np.add.at(written.values.reshape(-1), cells, actual.values)
        written.stored.reshape(-1)[cells] = True
        np.testing.assert_array_equal(written.stored, expected.stored, strict=True)
        actual, expected = written.values, expected.values
    np.testing.assert_array_equal(actual, expected, strict=True)


def spoil(x):
    """Overwrite what the caller owns."""
    if scipy.sparse.issparse(x):
        for part in (x.data, *(x.coords if x.format == "coo" else (x.indices, x.indptr))):
            spoil(part)
    elif type(x) is np.ndarray and x.flags.writeable:
        x[...] = 0


def run(backend, first, steps):
    """Results are looked at only in the end, because a look changes what a tensor keeps."""
    x = first if backend == "numpy" else sl.to(first, backend)
    results = []
    for step in steps:
        try:
            results.append(x := step.function(x, *step.others))
        except Exception as error:
            error.add_note(f"in step {len(results)} of {[step.name for step in steps]}")
            raise
    for given in (first, *(other for step in steps for other in step.others)):
        spoil(given)
    for number, (result, step) in enumerate(zip(results, steps, strict=True)):
        try:
            assert_is(result, step.expected)
        except AssertionError as error:
            error.add_note(f"in step {number} of {[step.name for step in steps]}")
            raise
    if backend == "numpy":
        assert_is(pickle.loads(pickle.dumps(x)), steps[-1].expected)


def test_chains_of_ops_match_dense_numpy(backend):
    on_kernels = backends.get("numpy").large == 1  # which compile anew for each dtype
    dtypes = ["float64"] if on_kernels and not THOROUGH else NUMBERS
    share = {"numpy": 1 if on_kernels else 8, "pytorch": 2}.get(backend, 0.1)
    for seed in range(math.ceil(EXAMPLES * share)):
        run(backend, *chain(seed, dtypes))
