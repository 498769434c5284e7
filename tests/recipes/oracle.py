"""What each recipe means, in dense NumPy, SciPy and plain loops. None of it calls an op."""

import itertools
import math

import numpy as np
from scipy import optimize, special, stats

import sparse_lab as sl


def wide(x):
    return np.asarray(x, np.float64)


def stored(x):
    """{cell: value}: a sparse tensor's entries with repeats added, or every cell of an array."""
    if not isinstance(x, sl.SparseTensor):
        return dict(np.ndenumerate(x))
    cells = {}
    for cell, value in zip(map(tuple, x.indices.tolist()), x.values.tolist(), strict=True):
        cells[cell] = cells.get(cell, 0) + value
    return cells


def dense(x, fill=0.0):
    out = np.full(x.shape, fill)
    for cell, value in stored(x).items():
        out[cell] = value
    return out


def bag_of_words(table, ids, weights=None, padding=-1, default_id=None, count_padding=False):
    table, out = wide(table), np.zeros((ids.shape[0], *table.shape[1:]))
    for document in range(len(out)):
        entries = [
            (word, 1.0 if weights is None else float(stored(weights)[cell]))
            for cell, word in stored(ids).items()
            if cell[0] == document and (count_padding or word != padding)
        ]
        if default_id is not None and all(word == padding for word, _ in entries):
            out[document] = table[default_id]
        elif total := sum(weight for _, weight in entries):
            out[document] = sum(table[word] * w for word, w in entries if word >= 0) / total
    return out


def prune_invalid(ids, weights):
    cells = [c for c, word in stored(ids).items() if word >= 0 and stored(weights)[c] > 0]
    return tuple(
        sl.SparseTensor(cells, [stored(x)[c] for c in cells], x.shape) for x in (ids, weights)
    )


def glm_loss(x, y, family, l1, coefficients, intercept):
    score = dense(x) @ coefficients + intercept
    partition = {"linear": score**2 / 2, "logistic": np.logaddexp(0, score)}
    losses = (np.exp(score) if family == "poisson" else partition[family]) - wide(y) * score
    return losses.mean() + l1 * np.abs(coefficients).sum()


def fit_glm(x, y, family="linear", l1=0.0):
    """A smooth problem for SciPy: each coefficient is a positive part less a negative part."""
    n = x.shape[1]

    def loss(p):
        return glm_loss(x, y, family, 0, p[:n] - p[n:-1], p[-1]) + l1 * p[:-1].sum()

    bounds = [(0, None)] * (2 * n) + [(None, None)]
    options = {"ftol": 1e-15, "gtol": 1e-10}
    p = optimize.minimize(
        loss, np.zeros(2 * n + 1), jac="3-point", bounds=bounds, options=options
    ).x
    return p[:n] - p[n:-1], p[-1]


def neighbor_max(features, adjacency, empty=0):
    mask = dense(adjacency)[..., None] != 0
    peaks = np.where(mask, wide(features)[..., None, :, :], -np.inf).max(-2)
    return np.where(mask.any(-2), peaks, empty).astype(features.dtype)


def add_top_edges(scores, adjacency, k, per_node=False):
    rows = wide(scores).reshape(-1, scores.shape[-1] if per_node else math.prod(scores.shape[-2:]))
    edges = (dense(adjacency) != 0).reshape(rows.shape)
    for row, flags in zip(rows, edges, strict=True):
        flags[[i for i in np.argsort(-row, kind="stable")[:k] if row[i] > -np.inf]] = True
    cells = np.argwhere(edges.reshape(scores.shape))
    return sl.SparseTensor(cells, np.ones(len(cells), bool), scores.shape)


def attention(
    scores, values, lengths=None, exclude_self=False, sentinel=None, groups=None, num_groups=None
):
    groups = np.arange(len(scores)) if groups is None else groups
    n = num_groups or groups.max() + 1
    output, weights = np.zeros((n, *scores.shape[1:-1], *values.shape[2:])), np.zeros(scores.shape)
    for group, *query in np.ndindex(n, *scores.shape[1:-1]):
        cells = [
            (passage, *query, key)
            for passage in np.flatnonzero(groups == group)
            for key in range(scores.shape[-1] if lengths is None else lengths[passage])
            if not (exclude_self and [key] == query)
        ]
        extra = [] if sentinel is None else [wide(sentinel)[(group, *query)[: np.ndim(sentinel)]]]
        shares = special.softmax(wide([scores[cell] for cell in cells] + extra)) if cells else []
        for cell, share in zip(cells, shares, strict=False):
            weights[cell] = share
            output[(group, *query)] += share * wide(values[cell[0], cell[-1]])
    return output, weights


def queues(gates, capacity):
    routes = stored(gates) if isinstance(gates, sl.SparseTensor) else np.argwhere(gates).tolist()
    return [
        sorted(t for t, e in routes if e == expert)[:capacity] for expert in range(gates.shape[1])
    ]


def dispatch(x, gates, capacity=None):
    lines = queues(gates, capacity)
    inputs = x[list(itertools.chain(*lines))]
    if capacity is not None:
        inputs = np.zeros((len(lines), capacity, *x.shape[1:]), x.dtype)
        for buffer, line in zip(inputs, lines, strict=True):
            buffer[: len(line)] = x[line]
    return inputs, np.array([len(line) for line in lines])


def combine(outputs, gates, capacity=None, gated=True):
    out = np.zeros((gates.shape[0], *outputs.shape[1 if capacity is None else 2 :]))
    rows = iter(outputs)
    for expert, line in enumerate(queues(gates, capacity)):
        for slot, token in enumerate(line):
            row = next(rows) if capacity is None else outputs[expert, slot]
            out[token] += wide(row) * (dense(gates)[token, expert] if gated else 1)
    return out


def running_min_max(batches, implicit_zeros=False, empty=None):
    whole = np.concatenate([dense(x, 0.0 if implicit_zeros else np.nan) for x in batches])
    results = np.fmin.reduce(whole, initial=np.inf), np.fmax.reduce(whole, initial=-np.inf)
    return tuple(
        x if empty is None else np.where(np.isnan(whole).all(0), empty, x) for x in results
    )


def running_max(batches, **options):
    return running_min_max(batches, **options)[1]


def confusion_matrix(labels, predictions, n, weights=None):
    matrix = np.zeros((n, n))
    np.add.at(matrix, (labels, predictions), 1 if weights is None else wide(weights))
    return matrix


def class_score(misses, false_alarms):
    """A score of the form tp / (tp + misses * fn + false_alarms * fp)."""

    def score(matrix, per_class=False):
        matrix = wide(matrix)
        tp = np.diag(matrix)
        totals = tp + misses * (matrix.sum(1) - tp) + false_alarms * (matrix.sum(0) - tp)
        scores = np.array([a / b if b else 0 for a, b in zip(tp, totals, strict=True)])
        return scores if per_class else scores[totals > 0].mean()

    return score


mean_iou, dice, recall = class_score(1, 1), class_score(0.5, 0.5), class_score(1, 0)


def accuracy(matrix):
    return np.trace(wide(matrix)) / wide(matrix).sum()


def predict_classes(logits):
    if logits.shape[-1] == 1:
        return special.expit(wide(logits) * [-1, 1]), (logits[..., 0] > 0).astype(int)
    return special.softmax(wide(logits), -1), logits.argmax(-1)


def precision_recall_counts(labels, scores, counts=0, num_thresholds=201):
    thresholds = np.array([i / (num_thresholds - 1) for i in range(num_thresholds)], scores.dtype)
    said, true = scores.reshape(-1, 1) >= thresholds, labels.reshape(-1, 1) == 1
    return counts + np.sum([said & true, said & ~true, ~said & true, ~said & ~true], axis=1)


def box_overlap(boxes, reference):
    """For whole-number corners: count the unit squares."""

    def squares(box):
        x0, y0, x1, y1 = map(int, box)
        return set(itertools.product(range(x0, x1), range(y0, y1)))

    return wide([len(squares(b) & squares(reference)) / (len(squares(b)) or 1) for b in boxes])


def inverse_max_dcg(labels, topn=None):
    best = [
        sum(
            (2**label - 1) / math.log2(rank + 2)
            for rank, label in enumerate(sorted(row)[::-1][:topn])
        )
        for row in wide(labels).tolist()
    ]
    return wide([1 / gain if gain else 0 for gain in best])


def gini_impurity(counts):
    return wide([1 - (row @ row) / row.sum() ** 2 if row.any() else 0 for row in wide(counts)])


def dirichlet_mode(alpha):
    return wide(
        [
            (row - 1) / (row.sum() - len(row)) if row.min() >= 1 < row.max() else row * np.nan
            for row in wide(alpha)
        ]
    )


def beta_mode(a, b):
    return dirichlet_mode(np.stack(np.broadcast_arrays(a, b), -1))[:, 0]


def student_t_mean(df, loc=0.0):
    return np.where(df > 1, stats.t.mean(wide(df), wide(loc)), np.nan)  # SciPy says inf there


def student_t_variance(df, scale=1.0):
    return stats.t.var(wide(df), scale=wide(scale))


def ndtr(x):
    return special.ndtr(wide(x))


def softplus_inverse(x):
    return wide([math.log(math.expm1(value)) for value in x.tolist()])


def magnitude_mask(weights, sparsity, previous=None, decay=0.9):
    sizes = np.abs(wide(weights))
    order = np.argsort(-sizes, axis=None, kind="stable")
    pruned = order[sizes.size - math.floor(sparsity * sizes.size + 0.5) :]
    threshold = sizes.flat[pruned].max(initial=0)
    if previous is not None:
        threshold = decay * previous + (1 - decay) * threshold
        return sizes > threshold, threshold
    return ~np.isin(np.arange(sizes.size), pruned).reshape(sizes.shape), threshold


def shortlist(scores, ids, k, previous=((), ())):
    best = {}
    for score, item in zip([*previous[0], *scores], [*previous[1], *ids], strict=True):
        best[item] = max(score, best.get(item, score))
    items = sorted(best, key=best.get, reverse=True)[:k]
    return np.array([best[item] for item in items], scores.dtype), np.array(items, np.int64)


def tril_ids(n):
    ids = np.zeros((n, n), np.int64)
    ids[np.tril_indices(n)] = range(1, n * (n + 1) // 2 + 1)
    return ids.ravel()


def gcd(a, b):
    return np.vectorize(math.gcd)(a, b)


def collatz_steps(starts):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    return np.array([steps(n) for n in starts.tolist()])


def matrix_power(a, p):
    a = a.astype({"f": float, "c": complex}.get(a.dtype.kind, int))
    return np.array([np.linalg.matrix_power(x, power) for x, power in zip(a, p, strict=True)])


def whole_gradient(weights, gradient, ids):
    if ids is None:
        return wide(gradient)
    total = np.zeros(weights.shape)
    np.add.at(total, ids, wide(gradient))
    return total


def lars_step(
    weights, gradient, velocity=0, ids=None, learning_rate=1.0, trust=0.001, weight_decay=0
):
    w, g = wide(weights), whole_gradient(weights, gradient, ids)
    local = trust / (np.linalg.norm(g) / np.linalg.norm(w) + weight_decay)
    velocity = 0.9 * wide(velocity) + learning_rate * local * (g + weight_decay * w)
    return w - velocity, velocity


def moments(g, m, v, t):
    m, v = 0.9 * wide(m) + 0.1 * g, 0.999 * wide(v) + 0.001 * g**2
    return m, v, m / (1 - 0.9**t), v / (1 - 0.999**t)


def lamb_step(weights, gradient, m, v, step, ids=None, learning_rate=0.001, weight_decay=0):
    w = wide(weights)
    m, v, m_hat, v_hat = moments(whole_gradient(w, gradient, ids), m, v, step)
    update = m_hat / (np.sqrt(v_hat) + 1e-6) + weight_decay * w
    return w - learning_rate * update * np.linalg.norm(w) / np.linalg.norm(update), m, v


def radam_step(weights, gradient, m, v, step, ids=None, learning_rate=0.001):
    w = wide(weights)
    m, v, update, _ = moments(whole_gradient(w, gradient, ids), m, v, step)
    rho = 1999 - 2 * step / (0.999**-step - 1)
    if rho > 5:
        variance = (rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho) * (1 - 0.999**step)
        update = update * math.sqrt(variance) / (np.sqrt(v) + 1e-8)
    return w - learning_rate * update, m, v


def linear_schedule(step, peak, total_steps, warmup_steps, floor):
    return np.interp(wide(step), [0, warmup_steps, total_steps], [0, peak, floor])


def mean_gradient(gradients):
    totals = {}
    for rows, ids in gradients:
        for row, i in zip(wide(rows), ids.tolist(), strict=True):
            totals[i] = totals.get(i, 0) + row / len(gradients)
    return wide(list(totals.values())), np.array(list(totals))
