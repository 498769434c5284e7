"""Functions as learners write them, each with arguments to call it with."""

import math

import numpy as np

import sparse_lab as sl

VALUES, IDS = np.array([2.0, 1, 3, -4, 6, 5]), np.array([0, 1, 0, 3, 1, 3])
ROWS = np.array([[1.0, 2], [3, -4], [5, 6], [-7, 8], [0, 1], [2, 2]])
CALLS = {}


def called_with(*args):
    def add(fn):
        CALLS[fn.__name__] = fn, args
        return fn

    return add


@called_with(VALUES, IDS)
def fancy_add(values, ids):
    out = np.zeros(4)
    out[ids] += values
    return out


@called_with(VALUES, IDS)
def add_at(values, ids):
    out = np.zeros(4)
    np.add.at(out, ids, values)
    return out


@called_with(-VALUES, IDS)
def max_from_zeros(values, ids):
    out = np.zeros(4)
    np.maximum.at(out, ids, values)
    return out


@called_with(VALUES, IDS)
def centred(values, ids):
    mean = np.bincount(ids, weights=values) / np.maximum(np.bincount(ids), 1)
    return values - mean[ids]


@called_with(VALUES, IDS)
def indexed_loop(values, ids):
    out = np.zeros(4)
    for i in range(len(ids)):
        out[ids[i]] += values[i]
    return out


@called_with(VALUES.tolist(), IDS.tolist())
def loop_over_lists(values, ids):
    best = [-math.inf] * 4
    for value, segment in zip(values, ids, strict=True):
        if value > best[segment]:
            best[segment] = value
    return best


@called_with(ROWS, IDS)
def loop_over_rows(rows, ids):
    out = np.zeros((4, 2))
    for i, segment in enumerate(ids):
        out[segment] += rows[i]
    return out


@called_with([3, 1, 4], ["a", "b", "a"])
def with_a_dict(values, keys):
    totals = {}
    for value, key in zip(values, keys, strict=True):
        totals[key] = totals.get(key, 0) + value
    return totals


@called_with(VALUES, IDS)
def loop_over_segments(values, ids):
    out = np.zeros(4)
    for segment in range(4):
        out[segment] = values[ids == segment].sum()
    return out


@called_with(VALUES, IDS)
def softmax(scores, ids):
    peak = sl.segment_max(scores, ids, 4)
    weights = np.exp(scores - sl.gather(peak, ids))
    total = sl.segment_sum(weights, ids, 4)
    return weights / sl.gather(total, ids)


@called_with(np.array([0, 2, 2, 0]), np.array([1, 0, 0, 2]), np.array([5.0, 1, 2, 7]))
def densify(rows, columns, values):
    dense = np.zeros((3, 3))
    np.add.at(dense, (rows, columns), values)
    return dense[rows, columns]


@called_with(VALUES, IDS)
def to_csr(values, ids):
    order = np.argsort(ids, kind="stable")
    lengths = np.bincount(ids)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    again = np.repeat(np.arange(4), lengths)
    return values[order], offsets, again


@called_with(VALUES)
def masks(x):
    y = x.copy()
    y[y < 0] = 0
    y.sort()
    return y[y > 2]


@called_with(np.arange(12.0).reshape(3, 2, 2), np.array([1, 0, 1]))
def rank_three(blocks, ids):
    return sl.segment_sum(blocks, ids)[ids]


@called_with(VALUES, IDS)
def with_segments(values, ids):
    segments = sl.Segments(ids, 4)
    mean = segments.sum(values, divide_by=segments.counts)
    centred = values - segments.spread(mean)
    return segments.reduce("max", centred), values[segments.order]


@called_with(ROWS, np.array([5, 0, 5]), np.array([0, 2, 2, 3]), np.array([2.0, -1, 3]))
def product_by_hand(table, columns, offsets, weights):
    rows = sl.Segments.from_offsets(offsets)
    return rows.sum(sl.Segments(columns, 6).look_up(table) * weights)


@called_with(VALUES, IDS)
def out_of_range(values, ids):
    doubled = 2 * values
    out = np.zeros(3)
    out[ids] = doubled
    return out
