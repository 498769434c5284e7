"""The CPU's paths that depend on a layout or a size, as tensors reach them."""

import numpy as np
import pytest
import torch

import sparse_lab as sl

from ..ops import test_size_thresholds as shared

scales = shared.scales
test_compressed_matrices = shared.test_compressed_matrices
test_entries_by_segment = shared.test_entries_by_segment
test_variances_and_medians_of_rows = shared.test_variances_and_medians_of_rows
test_bad_ids_and_coordinates_are_named = shared.test_bad_ids_and_coordinates_are_named
test_batched_products = shared.test_batched_products


@pytest.fixture
def home_backend():
    return "pytorch"


def test_two_derivatives_of_a_product_with_implicit_zeros(scales):
    for rng, scale in scales:
        cells = np.argwhere(rng.random((6 * scale, 3)) < 0.8)
        values = torch.tensor(rng.choice([0.0, 0.5, -2, 3], len(cells)), requires_grad=True)
        x = sl.SparseTensor(cells, values, (6 * scale, 3))
        dense = values.new_zeros(x.shape).index_put(tuple(torch.tensor(cells.T)), values)
        found = []
        for y in (sl.reduce_prod(x, 1, implicit_zeros=True), dense.prod(1)):
            (slope,) = torch.autograd.grad(y.sin().sum(), values, create_graph=True)
            found.append((y, slope, *torch.autograd.grad(slope.sin().sum(), values)))
        torch.testing.assert_close(*found)
