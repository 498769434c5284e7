"""Bags of words, regressions, graphs, attention and experts."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparse_lab as sl
from sparse_lab import recipes

from ..cases import data, ints
from ..support import assert_same
from . import oracle

randoms = st.integers(0, 2**32).map(np.random.default_rng)
TABLE = data([[8, 8], [2, 0], [0, 4]])


def test_padding_counts_only_on_request(run):
    ids = ints([[1, 2, 0, 0], [0, 0, 0, 0]])
    assert run(recipes.bag_of_words, TABLE, ids, padding=0).tolist() == [[1, 2], [0, 0]]
    counted = run(recipes.bag_of_words, TABLE, ids, padding=0, count_padding=True)
    assert_allclose(counted, TABLE[ids].mean(1))


def test_empty_documents_first_and_last_get_the_default_row(run):
    ids = sl.from_ragged([[], [0, 1], []])
    assert run(recipes.bag_of_words, TABLE, ids, default_id=2).tolist() == [[0, 4], [5, 4], [0, 4]]


def test_ids_and_weights_pair_up_in_any_order(run):
    ids = sl.SparseTensor([[1, 0], [0, 1], [0, 0]], [0, 2, 1], (2, 2))
    weights = sl.SparseTensor([[0, 1], [0, 0], [1, 0], [0, 1]], [1.0, 1, 5, 2], (2, 2))
    assert run(recipes.bag_of_words, TABLE, ids, weights=weights).tolist() == [[0.5, 3], [8, 8]]


@given(randoms)
def test_pruned_bags_match_the_oracle(random):
    ids, weights = random.integers(-2, 3, (4, 3)), random.integers(-1, 3, (4, 3)) / 2
    valid = (ids >= 0) & (weights > 0)
    pruned, kept = recipes.prune_invalid(ids, weights)
    actual = recipes.bag_of_words(TABLE, pruned, weights=kept, default_id=1)
    assert_same(actual, oracle.bag_of_words(TABLE, np.where(valid, ids, -1), weights, default_id=1))


def test_bags_match_tensorflow_and_keep_the_gradient_sparse(tf):
    table = tf.Variable(TABLE)
    ids = tf.SparseTensor([[0, 0], [0, 1], [0, 2], [1, 0]], ints([0, 1, -1, 2]), (3, 3))
    weights = ids.with_values(data([1, 3, 5, -1]))
    with tf.GradientTape() as tape:
        pruned, kept = recipes.prune_invalid(ids, weights)
        actual = recipes.bag_of_words(table, pruned, weights=kept, default_id=2)
    assert_same(actual, tf.nn.safe_embedding_lookup_sparse(table, ids, weights, default_id=2))
    assert isinstance(tape.gradient(actual, table), tf.IndexedSlices)


def regression(family):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 8)) * (random.random((200, 8)) < 0.3)
    score = x @ [1, -1, 0.5, 0, 0, 0, 0, 0] + 0.5
    if family == "poisson":
        return x, random.poisson(np.exp(score))
    noisy = score + random.logistic(size=200)
    return x, noisy > 0 if family == "logistic" else noisy


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_glm_agrees_with_scikit_learn_sparse_and_dense(family, sklearn):
    from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor

    tight = {"tol": 1e-10, "max_iter": 10_000}
    saga = {"solver": "saga", "l1_ratio": 1, "random_state": 0}
    l1, model = {
        "linear": (0.05, Lasso(0.05, **tight)),
        "logistic": (0.02, LogisticRegression(C=1 / (0.02 * 200), **saga, **tight)),
        "poisson": (0, PoissonRegressor(alpha=0, **tight)),  # it has no L1 penalty
    }[family]
    x, y = regression(family)
    model.fit(x, y)
    for design in (x, scipy.sparse.csr_array(x)):
        coefficients, intercept = recipes.fit_glm(design, y, family, l1=l1)
        assert_allclose(coefficients, model.coef_.ravel(), atol=1e-5)
        assert_allclose(intercept, model.intercept_, atol=1e-5)
        assert (coefficients == 0).tolist() == (model.coef_.ravel() == 0).tolist()


def test_penalised_poisson_agrees_with_scipy():
    x, y = regression("poisson")
    fit = recipes.fit_glm(sl.from_dense(x), y, "poisson", l1=0.1)
    assert_same(fit, oracle.fit_glm(x, y, "poisson", 0.1), tolerance=1e-5)
    assert 0 < np.count_nonzero(fit[0]) < 8


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_glm_takes_columns_in_any_units(unit):
    x, y = regression("linear")
    x = x * np.logspace(-4, 3, 8) + [0, 0, 0, 0, 0, 0, 2024, 4000]
    expected = np.linalg.lstsq(np.c_[x, np.ones(200)], y * unit)[0]
    coefficients, intercept = recipes.fit_glm(np.c_[x, np.full(200, 0.1), np.zeros(200)], y * unit)
    assert_allclose([*coefficients, intercept], [*expected[:-1], 0, 0, expected[-1]], rtol=1e-4)


def test_glm_survives_huge_counts_a_constant_y_and_separable_classes():
    x = data([[0], [1], [2], [3]])
    assert_allclose(recipes.fit_glm(x, np.exp(5 * x[:, 0] + 9), "poisson")[0], [5], rtol=1e-4)
    for family in ("linear", "logistic", "poisson"):
        assert_allclose(recipes.fit_glm(x[:3], [0.1] * 3, family)[0], [0], atol=1e-9)
    slope, intercept = recipes.fit_glm(x, [0, 0, 1, 1], "logistic")
    assert (x @ slope + intercept > 0).tolist() == [False, False, True, True]


def test_glm_never_fills_a_wide_design():
    rows = np.arange(20_000)
    x = sl.ones(np.c_[rows, rows % 2 * 49_999], (20_000, 50_000))  # 8 GB if dense
    coefficients, intercept = recipes.fit_glm(x, rows % 2 * 3.0)
    assert_allclose(coefficients[[0, -1]] + intercept, [0, 3], atol=1e-5)


def test_negative_features_isolated_nodes_and_stored_false(run):
    edges = sl.SparseTensor([[0, 1], [0, 1], [0, 0], [1, 2]], [True, True, False, True], (3, 3))
    features = data([[9], [-5], [-np.inf]])
    assert run(recipes.neighbor_max, features, edges).tolist() == [[-5], [-np.inf], [0]]


@given(randoms, st.sampled_from([(), (2,), (2, 1), (0,)]), st.booleans())
def test_graphs_match_the_oracle(random, batch, per_node):
    mask, features = random.random((*batch, 3, 4)) < 0.3, random.normal(size=(*batch, 4, 2))
    assert_same(recipes.neighbor_max(features, mask), oracle.neighbor_max(features, mask))
    scores = random.choice([-np.inf, -1, 0, 2], mask.shape)
    actual = recipes.add_top_edges(scores, mask, 3, per_node=per_node)
    assert_same(actual, oracle.add_top_edges(scores, mask, 3, per_node))


def test_rank_3_scores_are_normalised_along_their_keys(run):
    _, weights = run(recipes.attention, np.zeros((2, 3, 4)), np.ones((2, 4, 1)))
    assert_allclose(weights, np.full((2, 3, 4), 0.25))


def test_masked_keys_take_no_part(run):
    junk = data([[1, np.nan], [np.inf, np.nan]])
    output, weights = run(recipes.attention, junk, junk, lengths=ints([1, 0]))
    assert (output.tolist(), weights.tolist()) == ([1, 0], [[1, 0], [0, 0]])


@given(randoms, st.booleans(), st.sampled_from([None, (), (3,), (3, 4)]))
def test_attention_matches_the_oracle(random, exclude_self, sentinel):
    arrays = random.normal(size=(3, 4, 4)) * 300, random.normal(size=(3, 4, 2))
    options = {
        "lengths": random.integers(0, 5, 3),
        "exclude_self": exclude_self,
        "sentinel": None if sentinel is None else random.normal(size=sentinel) * 300,
        "groups": random.integers(0, 3, 3),
        "num_groups": 3,
    }
    assert_same(recipes.attention(*arrays, **options), oracle.attention(*arrays, **options))


def test_attention_matches_keras(tf):
    queries, keys = np.random.default_rng(0).normal(size=(2, 2, 3, 4)).astype(np.float32)
    mask = [None, tf.sequence_mask([3, 2])]
    expected = tf.keras.layers.Attention()([queries, keys], mask, return_attention_scores=True)
    actual = recipes.attention(queries @ keys.mT, keys, lengths=[3, 2])
    assert_same(actual, expected, tolerance=1e-5)


def test_gates_scale_the_first_axis_of_rank_3_outputs(run):
    # Every axis has length 2, so the wrong one would broadcast without complaint.
    combined = run(recipes.combine, np.ones((2, 2, 2)), data([[2, 0], [0, 5]]))
    assert combined.tolist() == [[[2, 2], [2, 2]], [[5, 5], [5, 5]]]


@given(randoms, st.sampled_from([None, 0, 1, 2, 9]), st.integers(0, 5), st.booleans())
def test_experts_match_the_oracle(random, capacity, tokens, gated):
    x, gates = random.normal(size=(tokens, 2, 2)), random.integers(0, 3, (tokens, 3)) / 2
    inputs, counts = recipes.dispatch(x, gates, capacity)
    assert_same((inputs, counts), oracle.dispatch(x, gates, capacity))
    actual = recipes.combine(inputs + 1, gates, capacity, gated=gated)
    assert_same(actual, oracle.combine(inputs + 1, gates, capacity, gated))
