"""Times every op and recipe at a small size, a large one and ten times that."""

import importlib
import re
from functools import partial

import numpy as np

import sparse_lab as sl

from ..support import each
from ..table import CASES
from . import measure


def arguments(m, rng):
    """For each op and recipe, arguments with about `m` elements."""
    n, side = m // 10, round(m**0.5)

    def floats(*shape):
        return rng.random(shape, np.float32) + 0.5

    def below(limit, *shape):
        return rng.integers(0, limit, shape)

    def sparse(*shape):
        indices = np.stack([below(size, m) for size in shape], axis=1)
        return sl.coalesce(sl.SparseTensor(indices, floats(m), shape))

    values, ids, lengths = floats(m), below(n, m), below(20, n)
    rows, row_ids, table = floats(n, 10), below(n, n), floats(n, 10)
    x, y, gates, square = sparse(n, n), sparse(n, n), sparse(n, 50), floats(side, side)
    ragged, order = [floats(side) for _ in range(side)], [np.arange(side)] * side
    shuffled = sl.SparseTensor(rng.permutation(x.indices), x.values, x.shape)
    table_of = {
        "gather": (values, ids),
        "scatter rowwise_segment_sum": (values, ids, n),
        "segment_count segment_sample offsets_from_ids": (ids, n),
        "ids_from_lengths": (lengths,),
        "ids_from_offsets": (np.cumsum([0, *lengths]),),
        "sort_by_segment": (values, ids),
        "unique find_duplicates": (ids,),
        "deduplicate": (rows, row_ids),
        "mask_rows": (rows, row_ids, row_ids[::2]),
        "embedding_bag": (table, ids, np.sort(ids), n),
        "from_dense mean_iou dice recall accuracy": (square,),
        "to_dense": (sparse(n, 50),),
        "empty": ((m, m),),
        "ones": (x.indices, x.shape),
        "column_ids transpose softmax log_softmax": (x,),
        "coalesce": (shuffled,),
        "from_ragged": (ragged,),
        "merge": (order, ragged, side),
        "bucketize": (rows, [0.75, 1, 1.25]),
        "retain": (x, x.values > 1),
        "fill_empty_rows": (x, 1),
        "put add maximum minimum multiply": (x, y),
        "take": (x, row_ids),
        "reshape": (x, (-1, 10)),
        "concat": ([x, y], 1),
        "matmul neighbor_max": (x, table),
        "sampled_matmul": (table, table.T, x),
        "reduce_sparse": (x, "max", 0),
        "top_k inverse_max_dcg": (square, 3),
        "random.normal random.mask random.salt_pepper": ((n, n), 10 / n),
        "random.dropout": (x, 0.5),
        "safe_divide safe_mean greater student_t_mean student_t_variance": (values * 3, values),
        "beta_mode": (values * 3, values * 4),
        "assert_greater": (values, 0),
        "where": (values > 1, values, 0),
        "bag_of_words": (table, below(n, n, 10)),
        "prune_invalid": (below(n, n, 10) - 1, rows),
        "fit_glm": (gates, floats(n)),
        "add_top_edges": (square, square > 1.4, 5),
        "attention": (square, square),
        "dispatch": (floats(n, 2), gates),
        "combine": (floats(gates.nnz, 2), gates),
        "running_max running_min_max": ([x, y],),
        "confusion_matrix": (ids % 10, ids % 7, 10),
        "predict_classes gini_impurity": (rows,),
        "dirichlet_mode": (rows * 3,),
        "precision_recall_counts": (ids % 2, values - 0.5),
        "box_overlap": (floats(m // 4, 4) + [0, 0, 1, 1], np.float32([1, 1, 2, 2])),
        "ndtr softplus_inverse": (values,),
        "magnitude_mask": (values, 0.5),
        "shortlist": (values, ids, 10),
        "rejection_sample": (ids % 2, np.array([0.3, 0.7])),
        "tril_ids": (side,),
        "gcd": (ids, ids[::-1].copy()),
        "collatz_steps": (ids[:n] % 100 + 1,),
        "matrix_power": (floats(m // 4, 2, 2), ids[: m // 4] % 8),
        "lars_step": (values, values),
        "lamb_step radam_step": (values, values, values, values, 7),
        "linear_schedule": (values, 1.0, 10),
        "GradientAccumulator": ([(rows, row_ids)] * 4,),
    }
    found = {name: args for names, args in table_of.items() for name in names.split()}
    found["neighbor_max"] = found["neighbor_max"][::-1]
    by_family = {"segment": (values, ids, n), "reduce": (x, 1)}
    return {name: found.get(name) or by_family[name.split("_")[0]] for name in CASES}


def prepared(name, args, backend, finish):
    example = CASES[name][0]
    options = {"backend": backend} if example.makes_arrays else {}
    options |= {key: example.kwargs[key] for key in ("k", "q") if key in example.kwargs}
    call = partial(example.fn, *each(lambda x: sl.to(x, backend), args), **options)
    call()
    return lambda: (call(), finish())


def main(options):
    large = int(2e5 * (options.scale or 1))
    sizes, rng = (100, large, 10 * large), np.random.default_rng(options.seed)
    inputs = [arguments(m, rng) for m in sizes]
    finish = lambda: None  # noqa: E731
    if options.gpu:
        finish = importlib.import_module("cupy").cuda.runtime.deviceSynchronize

    def rows(backend):
        for name in CASES:
            if re.search(options.only, name):
                calls = {
                    i: prepared(name, args[name], backend, finish) for i, args in enumerate(inputs)
                }
                seconds = measure.medians(calls, budget=0.05)
                memory = [f"{measure.peak_megabytes(calls[i]):.0f}" for i in (1, 2)]
                growth = f"{seconds[2] / seconds[1]:.0f}"
                yield [name, *map(measure.ms, seconds.values()), growth, " / ".join(memory)]

    for backend in ["cuda"] if options.gpu else ["numpy", "tensorflow"]:
        header = [backend, *(f"{m:,}: ms" for m in sizes), "growth", "MB"]
        measure.print_table(header, rows(backend))
