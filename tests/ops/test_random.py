"""The random ops: exact counts, repeatable seeds, and fair choices."""

import collections

import numpy as np
import pytest
from scipy.stats import chisquare

import sparse_lab as sl

from ..support import assert_same, call, home


def test_every_row_has_the_exact_count(backend):
    x = home(sl.random.normal((4, 3, 100), 0.29, seed=0, backend=backend))
    assert (np.count_nonzero(x.to_scipy().toarray(), axis=-1) == 29).all()
    assert home(sl.random.normal((2, 5), 1, seed=0, backend=backend)).nnz == 10
    assert home(sl.random.normal((2, 5), 0, seed=0, backend=backend)).nnz == 0


@pytest.mark.parametrize(
    ("shape", "pepper", "nnz", "total"),
    [((8, 12), 0, 48, 24), ((8, 12), -1, 48, 0), ((8, 10), -1, 32, 0)],
)
def test_salt_and_pepper_are_even(backend, shape, pepper, nnz, total):
    x = home(sl.random.salt_pepper(shape, 0.5, 1, pepper, seed=1, backend=backend))
    assert (x.nnz, x.values.sum(), x.values.max()) == (nnz, total, 1)


def test_a_seed_repeats(backend):
    first, again, other = (
        sl.random.normal((3, 50), 0.2, seed=s, backend=backend) for s in (5, 5, 6)
    )
    assert_same(first, again)
    assert home(first).indices.tolist() != home(other).indices.tolist()


def test_every_choice_of_places_is_as_likely(backend):
    x = home(sl.random.normal((30_000, 6), 0.5, 10, 2, seed=0, dtype=np.float64, backend=backend))
    choices = collections.Counter(map(tuple, x.indices[:, 1].reshape(-1, 3).tolist()))
    assert len(choices) == 20
    assert chisquare(list(choices.values())).pvalue > 0.001
    assert (x.values.mean(), x.values.std()) == pytest.approx((10, 2), abs=0.1)


def test_the_remainder_is_spread_at_random(backend):
    x = home(sl.random.mask((900, 4), 1, [1, 10, 100], False, seed=0, backend=backend))
    rows = x.values.reshape(-1, 4)
    extra = collections.Counter((rows.sum(axis=1) - 111).tolist())
    assert set(extra) == {1, 10, 100}
    assert chisquare(list(extra.values())).pvalue > 0.001
    assert chisquare(np.unique(rows[:, 0], return_counts=True)[1]).pvalue > 0.001


def test_dropout_treats_stored_zeros_like_the_rest(backend):
    x = sl.from_dense(np.tile([0.0, 3.0], 2000), ignore_value=-1)
    kept = collections.Counter(home(call(backend, sl.random.dropout, x, 0.25, 0)).values.tolist())
    assert kept == pytest.approx({0: 1500, 4: 1500}, abs=80)
    assert home(call(backend, sl.random.dropout, x, 1, 0)).nnz == 0
