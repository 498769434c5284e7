"""Optimizer steps, the schedule and the accumulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparse_lab as sl
from sparse_lab import recipes

from ..cases import data, ints
from ..support import assert_same

STEPS = [
    (recipes.lars_step, (0,)),
    (recipes.lamb_step, (0, 0, 1)),
    (recipes.radam_step, (0, 0, 9)),
]
WEIGHTS, ROWS, IDS = (
    data([[1, 2], [3, 4], [5, 6]]),
    data([[1, 2], [3, -4], [-5, 6]]),
    ints([2, 0, 2]),
)

# The weights after steps 5, 6 and 20 of torch.optim.RAdam([w], lr=0.1, betas=(0.9, beta2),
# weight_decay=decay) in PyTorch 2.13.0, with a float64 w and the start and gradients below.
PYTORCH = {
    (0.999, 0): [
        [0.4913751639152797, 0.08000486218917091, 0.43123404336902516],
        [0.48987657354251335, 0.08169540745988962, 0.43135070892155286],
        [0.443489700963825, 0.0958790834325716, 0.4295656500351983],
    ],
    (0.9, 0.1): [
        [0.45288665718702237, 0.12506883958151965, 0.40730179986868126],
        [0.4372606275912938, 0.14282493207129843, 0.40706694731703913],
        [0.038253945204449025, 0.1776912095959031, 0.34855613073916225],
    ],
}


# Step 5 has a rho just under 5, which float32 arithmetic gets wrong.
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-6)])
@pytest.mark.parametrize(("beta2", "decay"), PYTORCH)
def test_radam_equals_pytorch(beta2, decay, dtype, tolerance):
    weights, m, v, path = np.array([1, -2, 0.5], dtype), 0, 0, {}
    for t in range(1, 21):
        gradient = weights * np.array([1, 3, 0], dtype) + t % 3 - 1
        weights, m, v = recipes.radam_step(
            weights, gradient, m, v, t, learning_rate=0.1, beta2=beta2, weight_decay=decay
        )
        path[t] = weights
    assert weights.dtype == dtype
    assert_allclose([path[5], path[6], path[20]], PYTORCH[beta2, decay], atol=tolerance, rtol=0)


def test_lamb_equals_keras(tf):
    weights, m, v = WEIGHTS.astype(np.float32), 0, 0
    variable, optimizer = tf.keras.Variable(weights), tf.keras.optimizers.Lamb(0.1, epsilon=1e-6)
    for t in range(1, 6):
        gradient = np.sin(t * ROWS).astype(np.float32)
        optimizer.apply([tf.constant(gradient)], [variable])
        weights, m, v = recipes.lamb_step(weights, gradient, m, v, t, learning_rate=0.1)
    assert_allclose(weights, variable.numpy(), rtol=1e-5)


def test_lars_moves_by_its_trust_whatever_the_gradient_s_size():
    for size in (1e-20, 1, 1e20):
        weights, _ = recipes.lars_step(WEIGHTS, ROWS * size, trust=0.02)
        assert_allclose(np.linalg.norm(weights - WEIGHTS), 0.02 * np.linalg.norm(WEIGHTS))


@pytest.mark.parametrize(("step", "state"), STEPS)
def test_repeated_ids_give_the_dense_step(run, step, state):
    dense = run(step, WEIGHTS, data([[3, -4], [0, 0], [-4, 8]]), *state)
    assert_same(run(step, WEIGHTS, ROWS, *state, ids=IDS), dense)


@pytest.mark.parametrize(("step", "state"), STEPS)
def test_zeros_leave_no_ratio_to_trust(run, step, state):
    assert (np.sign(run(step, WEIGHTS * 0, ROWS, *state)[0]) == -np.sign(ROWS)).all()
    assert_same(run(step, WEIGHTS, ROWS * 0, *state)[0], WEIGHTS)


@pytest.mark.parametrize(("step", "state"), STEPS)
def test_a_tape_s_slices_and_a_scheduled_rate_in_one_graph(tf, step, state):
    table = tf.Variable(WEIGHTS)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)])
    def train(ids, t):
        with tf.GradientTape() as tape:
            loss = sl.gather(table, ids) * ROWS
        rate = recipes.linear_schedule(t, 1.0, 10)
        given = (*state[:2], t)[: len(state)]
        return step(table, tape.gradient(loss, table), *given, learning_rate=rate)

    expected = step(WEIGHTS, ROWS, *(*state[:2], 7)[: len(state)], ids=IDS, learning_rate=0.3)
    assert_same(train(IDS, 7), expected)


def test_float16_weights_keep_their_state_in_float32():
    weights, _, v = recipes.lamb_step(np.float16([1]), np.float16([1e-3]), 0, 0, 1)
    assert (weights.dtype, v.dtype) == (np.float16, np.float32)
    assert_allclose(v, [1e-9], rtol=1e-2)


def test_the_rate_stops_at_its_floor_as_in_keras(tf):
    steps = [0, 3, 10, 11, 10**6]
    expected = tf.keras.optimizers.schedules.PolynomialDecay(0.5, 10, 0.01)(steps)
    assert_allclose(recipes.linear_schedule(steps, 0.5, 10, floor=0.01), expected, rtol=1e-6)
    assert recipes.linear_schedule(10**6, 0.5, 10, floor=0.01) == 0.01


def test_stale_and_bad_gradients_leave_the_mean_alone(backend):
    accumulator, rows = recipes.GradientAccumulator(), sl.to(ROWS, backend)
    assert accumulator.add(rows, IDS, step=0)
    accumulator.take()
    assert not accumulator.add(rows, IDS, step=0)
    with pytest.raises(ValueError, match="no gradients yet"):
        accumulator.take()
    assert accumulator.add(rows, IDS, step=1)
    with pytest.raises(ValueError, match="Step 2 has not begun"):
        accumulator.add(rows, IDS, step=2)
    with pytest.raises(ValueError, match=r"shape \(2,\), but each of these has shape \(\)"):
        accumulator.add(rows[:, 0], IDS, step=1)
    assert accumulator.add(rows[:0], IDS[:0], step=1)
    assert_same(accumulator.take(), (data([[-2, 4], [1.5, -2]]), ints([2, 0])))


def test_the_accumulator_adds_in_float64(tf):
    accumulator = recipes.GradientAccumulator()
    for value in (2.0**25, 1, -(2.0**25), 1):
        accumulator.add(tf.IndexedSlices(tf.constant([value], tf.float32), [4]), step=0)
    assert_same(accumulator.take(), (np.float32([0.5]), ints([4])), exact_dtype=True)
