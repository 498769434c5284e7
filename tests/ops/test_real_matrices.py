"""Real matrices, passed in as SciPy reads them, give SciPy's answers."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import sparse_lab as sl

from ..support import assert_same

FILES = sorted((Path(__file__).parents[3] / "shared" / "data").glob("*.mtx"))


def read(source):
    if source != "les miserables":
        return scipy.io.mmread(source, spmatrix=False)
    networkx = pytest.importorskip("networkx", reason="networkx is not installed")
    return networkx.to_scipy_sparse_array(networkx.les_miserables_graph())


@pytest.mark.parametrize("source", [*FILES, "les miserables"], ids=lambda s: getattr(s, "name", s))
def test_sums_and_maxima(source, backend):
    matrix = read(source)
    x = matrix if backend == "numpy" else sl.to(matrix, backend)
    for axis in (0, 1):
        assert_same(sl.reduce_sum(x, axis), matrix.sum(axis), tolerance=1e-9)
        if matrix.dtype.kind != "c":
            assert_same(sl.reduce_max(x, axis, implicit_zeros=True), matrix.max(axis).toarray())


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_scipy_layout_goes_in_and_comes_back(layout, family):
    dense = np.array([[0, 2.0, 0], [-3, 0, 4]])
    x = getattr(scipy.sparse, f"{layout}_{family}")(dense)
    assert_same(sl.as_sparse(x).to_scipy().toarray(), dense)
    assert_same(sl.matmul(x, dense.T), dense @ dense.T)
