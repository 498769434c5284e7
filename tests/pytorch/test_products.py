"""The product of sparse matrices keeps no pairs, and still has all its gradients."""

import numpy as np
import pytest
import torch

import sparse_lab as sl
from sparse_lab import backends
from sparse_lab.backends.cpu.backend import kernels
from sparse_lab.ops import products

from ..products import cells, peaks
from .test_gradients import check, tensor


@pytest.fixture(autouse=True)
def few_pairs_at_a_time(monkeypatch):
    monkeypatch.setattr(products, "MOST_PAIRS", 5)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("shapes", [((4, 5), (5, 3)), ((2, 3, 2), (2, 4)), ((3, 2), (2, 2, 3))])
def test_gradients_and_theirs(shapes, dtype):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    places = [cells(rng, 12, shape) for shape in shapes]

    def multiply(*data):
        return sl.matmul(*map(sl.SparseTensor, places, data, shapes)).values()

    check(multiply, [torch.randn(12, dtype=dtype, requires_grad=True) for _ in shapes])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_adds_up_in_float64_and_skips_missing_cells(dtype):
    u, v = tensor([0, 2], dtype), tensor([2**30, 1, -(2**30), np.nan], dtype)
    a = sl.SparseTensor([[0, 0], [1, 2]], u, (2, 3))
    b = sl.SparseTensor([[0, 0], [0, 1], [0, 2], [1, 1]], v, (3, 3))
    values = sl.matmul(a, b).values()
    assert values.dtype == dtype and values.tolist() == [0, 0, 0]
    assert [x.tolist() for x in torch.autograd.grad(values.sum(), [u, v])] == [[1, 0], [0] * 4]


def test_the_forward_pass_is_the_cpus_kernel(monkeypatch):
    rows, calls = kernels("rows"), []
    monkeypatch.setattr(backends.get("numpy"), "large", 100)
    monkeypatch.setattr(rows, "product", lambda *x, run=rows.product: calls.append(x) or run(*x))
    x = torch.arange(1.0, 37).reshape(6, 6).double().requires_grad_()
    assert sl.matmul(x.to_sparse(), x.T.to_sparse()).to_dense().equal(x @ x.T) and len(calls) == 1


def test_memory_follows_the_result():
    found = peaks("pytorch")
    assert max(found.values()) < 25, found
