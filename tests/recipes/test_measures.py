"""Streams, metrics, ratios, distributions and special functions."""

import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import sparse_lab as sl
from sparse_lab import recipes

from ..cases import data, ints
from ..support import assert_on, assert_same, home
from . import oracle

INF, NAN = np.inf, np.nan
randoms = st.integers(0, 2**32).map(np.random.default_rng)


def test_running_extremes_of_a_wide_stream(fast_backend):
    width = 202_498
    batches = [
        sl.SparseTensor([[0, 0], [1, width - 1]], [-3.0, 2], (10**9, width)),
        sl.empty((0, width)),
        sl.SparseTensor([[0, 0], [0, 7]], [-5.0, 0], (1, width)),
    ]
    result = recipes.running_min_max((sl.to(x, fast_backend) for x in batches), empty=NAN)
    assert_on(result, fast_backend)
    expected = np.full((2, width), NAN)
    expected[:, [0, 7, -1]] = [[-5, 0, 2], [-3, 0, 2]]  # starting from zeros gives no -3
    assert_array_equal([home(x) for x in result], expected)


def test_nan_stays_in_its_column_whenever_it_arrives(run):
    batches = [sl.from_dense(data([row])) for row in ([NAN, 1, 1, -INF], [2, NAN, 3, 0])]
    lowest, highest = run(recipes.running_min_max, batches, empty=7)
    assert_array_equal([lowest, highest], [[NAN, NAN, 1, -INF], [NAN, NAN, 3, -INF]])


def test_an_error_in_the_stream_is_not_its_end():
    def batches():
        yield sl.from_dense([[1.0]])
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        recipes.running_max(batches())


def test_old_batches_are_let_go():
    alive = weakref.WeakSet()

    def batches():
        for i in range(1, 20):
            assert len(alive) <= 2
            alive.add(batch := sl.from_dense([[i]]))
            yield batch

    assert recipes.running_max(batches()).tolist() == [19]


def test_running_max_reads_a_dataset(tf):
    x = tf.sparse.from_dense([[-1.0, 0, 0], [-2, 5, 0], [0, 6, 0]])
    assert_same(recipes.running_max(tf.data.Dataset.from_tensor_slices(x).batch(2)), [-1, 6, -INF])


def test_a_perfect_prediction_scores_1_despite_an_absent_class(run):
    matrix = run(recipes.confusion_matrix, ints([0, 2, 2]), ints([0, 2, 2]), 3)
    for metric in (recipes.mean_iou, recipes.dice, recipes.recall, recipes.accuracy):
        assert run(metric, matrix) == 1
        assert run(metric, matrix * 0) == 0


def test_narrow_labels_do_not_overflow(run):
    labels = np.array([199], np.uint8)
    assert run(recipes.confusion_matrix, labels, labels, 200)[199, 199] == 1


@settings(max_examples=10)
@given(randoms)
def test_metrics_match_scikit_learn(sklearn, random):
    from sklearn import metrics

    labels, predictions = random.integers(0, 6, (2, 8))
    matrix = recipes.confusion_matrix(labels, predictions, 6)
    assert_same(matrix, metrics.confusion_matrix(labels, predictions, labels=range(6)))
    macro = {"y_true": labels, "y_pred": predictions, "average": "macro"}
    assert_allclose(recipes.mean_iou(matrix), metrics.jaccard_score(**macro))
    assert_allclose(recipes.dice(matrix), metrics.f1_score(**macro))
    assert_allclose(recipes.recall(matrix), metrics.recall_score(**macro, labels=np.unique(labels)))
    assert_allclose(recipes.accuracy(matrix), metrics.accuracy_score(labels, predictions))


def test_a_binary_head_adds_up_to_1(run):
    probabilities, classes = run(recipes.predict_classes, data([[2], [0], [-800], [INF]]))
    assert_allclose(probabilities, special.expit([[-2, 2], [0, 0], [800, -800], [-INF, INF]]))
    assert classes.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_score_at_a_threshold_reaches_it(dtype):
    scores = (np.arange(201) / 200).astype(dtype)
    found = recipes.precision_recall_counts(np.ones(201, bool), scores)[0]
    assert found.tolist() == list(range(201, 0, -1))


def test_counts_match_keras(tf):
    labels, scores = np.random.default_rng(0).random((2, 3, 50)).astype(np.float32)
    counts = None
    for truth, batch in zip(labels < 0.4, scores, strict=True):
        counts = recipes.precision_recall_counts(truth, batch, counts)
    names = ("TruePositives", "FalsePositives", "FalseNegatives", "TrueNegatives")
    metrics = [getattr(tf.keras.metrics, name)([i / 200 for i in range(201)]) for name in names]
    assert_array_equal(counts, [metric(labels < 0.4, scores) for metric in metrics])


def test_71_large_batches_are_counted_exactly():
    labels, scores = np.ones((32, 512, 256), bool), np.full((32, 512, 256), 0.5, np.float32)
    labels[0, 0, 0] = False  # odd counts are what float32 cannot hold
    counts = None
    for _ in range(71):
        counts = recipes.precision_recall_counts(labels, scores, counts)
    assert counts.sum(0).tolist() == [297_795_584] * 201
    assert counts[:, 100].tolist() == [297_795_584 - 71, 71, 0, 0]


def test_ratios(run):
    assert run(recipes.box_overlap, data([1, 1, 1, 3]), data([0, 0, 5, 5])) == 0
    assert run(recipes.inverse_max_dcg, ints([3, 2, 0])) == pytest.approx(0.11245, abs=5e-6)
    assert run(recipes.inverse_max_dcg, ints([0, 2, 3]), topn=1) == pytest.approx(1 / 7)
    assert run(recipes.gini_impurity, ints([[2, 2], [0, 0]])).tolist() == [0.5, 0]


@pytest.mark.parametrize("dtype", ["uint16", "float16"])
def test_box_areas_do_not_overflow_or_wrap(run, dtype):
    boxes = np.array([[0, 0, 1000, 1000], [0, 0, 9, 9]], dtype)
    reference = np.array([500, 0, 2000, 2000], dtype)
    assert run(recipes.box_overlap, boxes, reference).tolist() == [0.5, 0]


@given(randoms, st.sampled_from([None, 1, 3, 9]))
def test_inverse_max_dcg_matches_scikit_learn(sklearn, random, topn):
    from sklearn.metrics import dcg_score

    labels = np.append(random.integers(0, 4, 5), 1)
    best = dcg_score([2**labels - 1], [labels], k=topn)
    assert_allclose(recipes.inverse_max_dcg(labels, topn), 1 / best)


def test_gini_matches_a_scikit_learn_tree(sklearn):
    from sklearn.tree import DecisionTreeClassifier

    x, y = np.random.default_rng(0).integers(0, 4, (2, 40))
    tree = DecisionTreeClassifier().fit(x[:, None], y).tree_
    counts = tree.value[:, 0] * tree.n_node_samples[:, None]
    assert_allclose(recipes.gini_impurity(counts), tree.impurity)


def test_statistics_that_may_not_exist(run):
    modes = run(recipes.beta_mode, data([2, 1, 1, 0.5, NAN]), data([5, 3, 1, 3, 2]))
    assert_allclose(modes, [0.2, 0, NAN, NAN, NAN])
    assert_array_equal(run(recipes.dirichlet_mode, data([0.5, 3, 5])), [NAN] * 3)
    variances = run(recipes.student_t_variance, data([5, 2, 1.5, 1, INF]), 2)
    assert_allclose(variances, [20 / 3, INF, INF, NAN, 4])
    assert_array_equal(run(recipes.student_t_mean, data([1.5, 1]), 3), [3, NAN])
    assert run(recipes.student_t_variance, data(1.5), strict=True) == INF


@pytest.mark.parametrize(("a", "b"), [(2, 5), (1.1, 1.3), (40, 3), (1, 3), (3, 1)])
def test_modes_are_where_scipy_s_density_peaks(a, b):
    peak = optimize.minimize_scalar(lambda x: -stats.beta.pdf(x, a, b), bounds=(0, 1)).x
    assert_allclose(recipes.beta_mode(a, b), peak, atol=1e-4)
    assert_allclose(recipes.dirichlet_mode([a, b]), [peak, 1 - peak], atol=1e-4)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-7), ("float64", 1e-12)])
def test_pieces_are_accurate_at_both_ends(run, dtype, rtol):
    x = np.array([-INF, -12, -10, -1e-9, 0, 3, 40, INF, NAN], dtype)
    assert_allclose(run(recipes.ndtr, x), special.ndtr(x.astype(float)), rtol)
    x = np.array([1e-30, 1e-10, 0.5, 1, 1.001, 50, 700], dtype)
    assert_allclose(run(recipes.softplus_inverse, x), oracle.softplus_inverse(x), rtol)
    ends = np.array([0, 1e30, INF, NAN], dtype)
    assert_array_equal(run(recipes.softplus_inverse, ends), [-INF, *ends[1:]])


def test_famous_values():
    assert_allclose(recipes.ndtr(-10), 7.62e-24, rtol=1e-4)
    assert_allclose(recipes.softplus_inverse(1e-10), -23.026, atol=5e-4)
