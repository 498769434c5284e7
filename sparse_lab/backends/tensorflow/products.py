"""Products whose steps are too many to keep for the gradient."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.saved_model import save_context

from .. import dtypes, get, using, xp
from ..common import Backend
from ..interface import Array, Function, Rows
from .arrays import choose, is_inexact, under_xla
from .by_id import FEW, self_contained

MOST_GATHERED = 1 << 18
"""How many numbers `sampled_matmul` gathers from an operand at a time."""


@self_contained
def trilinear(rule: Function, factors: dict[int, Array], given: Any, result: Array = None) -> Array:
    """`Primitives.trilinear`."""
    (i, x), (j, y) = factors.items()

    def plainly(factors: dict[int, Array]) -> Array:
        with using(get("tensorflow")):
            return rule(3 - sum(factors), factors, *given)

    def with_gradient(x: Array, y: Array) -> tuple[Array, Function]:
        z = plainly({i: tf.stop_gradient(x), j: tf.stop_gradient(y)}) if result is None else result

        def gradient(slope: Array) -> list[Array]:
            slope = tf.ensure_shape(slope, z.shape)
            others = [{3 - i - j: slope, k: tf.math.conj(it)} for k, it in ((j, y), (i, x))]
            if save_context.in_save_context():  # a SavedModel holds no gradient of a gradient
                return [plainly(two) for two in others]
            return [trilinear(rule, two, given) for two in others]

        return z, gradient

    x, y = tf.convert_to_tensor(x), tf.convert_to_tensor(y)
    return tf.custom_gradient(with_gradient)(x, y) if is_inexact(x) else with_gradient(x, y)[0]


def sampled_matmul(
    backend: Any, body: Function, a: Array, rows: Any, b: Array, columns: Any
) -> Any:
    few = xp.known(rows.size < FEW) or xp.known(rows.size * xp.shape(a)[1] <= MOST_GATHERED)
    if few or under_xla():
        return body(a, rows, b, columns)
    a, picks = backend._rows_in_use(a, rows.ids) if backend.is_variable(a) else (a, rows.ids)
    heights = xp.shape(a)[0], xp.shape(b)[0]
    return trilinear(_over_cells, {0: a, 1: b}, ((picks, columns.ids), heights))


def _over_cells(wanted: int, factors: dict[int, Array], ids: Any, heights: Any) -> Array:
    """Each cell joins a row of `a` (0), a row of `b` (1) and a number (2)."""
    table = factors[min(factors)]
    (size,), width, dtype = xp.shape(ids[0]), xp.shape(table)[1], xp.dtype(table)
    turns = size * width // MOST_GATHERED + 1

    def at_once(ids: Any) -> Array:
        rows = (x[:, None] if i == 2 else tf.gather(x, ids[i]) for i, x in factors.items())
        terms = tf.multiply(*(xp.astype(x, dtypes.widest(dtype)) for x in rows))
        if wanted == 2:
            return xp.astype(xp.sum(terms, 1), dtype)
        return xp.astype(tf.math.unsorted_segment_sum(terms, ids[wanted], heights[wanted]), dtype)

    def in_turns() -> Array:
        each = -(-size // turns)  # all alike, so that XLA can still compile the graph later
        padding = xp.full((turns * each - size,), 0, np.int64)
        pieces = [xp.reshape(tf.concat([x, padding], 0), (turns, each)) for x in ids]
        dots = tf.map_fn(at_once, pieces, fn_output_signature=table.dtype, parallel_iterations=1)
        return xp.reshape(tf.reshape(dots, [-1])[:size], (size,))

    def as_bags() -> Array:
        own, picks = (Backend.group(ids[i], heights[i]) for i in (wanted, 1 - wanted))
        return own.sum(Rows(table, picks, factors[2]))

    return choose(turns == 1, lambda: at_once(ids), in_turns if wanted == 2 else as_bags)
