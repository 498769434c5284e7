"""The rows of the race: the table of cases at a large size, with one factor changed at a time.

The base case has float32 values and shuffled int32 ids, 40 to a segment, or is our own coalesced
matrix with 20 entries to a row. To race a new op, add a `race` here and an idiom in `peers/`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

import sparse_lab as sl

from ..cases import CASES
from . import fixed
from .call import Race

RACES = list(fixed.LARGE)
EQUAL_ROWS = "no peer draws the same number of places in every row"
NO_PEER = {  # an op, or an op and one of its options
    "empty": "there are no entries to time",
    "reduce_count implicit_zeros": "no peer has it: the answer is the length of the axis",
    **{
        f"segment_{kind} {option}": "the frame sees to it, and then the same kernel runs"
        for kind in ("cumsum", "std", "quantile")
        for option in ("axis", "drop_invalid")
    },
    "random.normal": EQUAL_ROWS,
    "random.mask": EQUAL_ROWS,
    "random.salt_pepper": EQUAL_ROWS,
}
ON_THE_HOST = {"Series", "CSR", "CSC", "COO", "strings", "dates", "lists", "repeated ids"}


def race(op, make, *factors, **options):
    """Add a row. `make` gets a `Draw`, and then the factors, which also name the row."""
    name = ", ".join([op, *factors, *(f"{key}={value}" for key, value in options.items())])
    on_gpu = ON_THE_HOST.isdisjoint(factors)
    RACES.append(Race(name, op, lambda d: make(d, *factors), options, on_gpu))


def vary(op, make, *factors, **options):
    """Add a row for each factor. "" is the base case."""
    for factor in factors:
        race(op, make, *filter(None, [factor]), **options)


def kinds(family):
    return [op.removeprefix(family) for op in CASES if op.startswith(family)]


def pick(factors, choices, default):
    """The first factor that is among the choices, or its meaning if they are a dict."""
    found = next((factor for factor in factors if factor in choices), None)
    return default if found is None else choices[found] if isinstance(choices, dict) else found


def series(x):
    import pandas as pd

    return pd.Series(x)


def ids_of(d, m, factors, pattern="shuffled", each=40):
    forms = ("ids alone", "Segments", "from_offsets", "from_lengths")
    form = pick(factors, forms, "ids")
    pattern = pick(factors, ("shuffled", "sorted", "power-law"), pattern)
    n = pick(factors, {"few segments": 16, "very many": m, "some empty": m // 4}, m // each + 1)
    s = d.ids(m, n, "sorted" if form.startswith("from") else pattern, form=form)
    if form == "ids alone":
        return replace(s, n=int(s.ids.max()) + 1)
    return d.padded(s) if "padded" in factors else s


def rows_of(d, factors):
    """Wide rows are fewer, to keep the run short: they hold four times `m` numbers."""
    return pick(factors, {"narrow rows": (d.m // 2, 4), "wide rows": (d.m // 16, 64)}, (d.m,))


def segments(d, *factors, kind="sum"):
    values = d.normal(*rows_of(d, factors))
    if kind in ("any", "all"):
        values = values > (2 if kind == "any" else -2)
    elif kind in ("prod", "cumprod"):
        values = 1 + values / 10  # products that underflow would time the processor's slow path
    elif "integers" in factors:
        values = d.below(1000, d.m)
    s = ids_of(d, len(values), factors)
    return (series(values), replace(s, ids=series(s.ids))) if "Series" in factors else (values, s)


def just_ids(d, *factors):
    return [ids_of(d, d.m, factors)]


def lookups(d, *factors):
    m, *width = rows_of(d, factors)
    return d.normal(m // 10 + 1, *width), ids_of(d, m, factors, each=11).ids


def writes(d, *factors):
    m, *width = rows_of(d, factors)
    s = d.ids(m, m + m // 4, "shuffled" if "repeated ids" in factors else "distinct")
    return d.normal(m, *width), d.padded(s) if "padded" in factors else s


def keys(d, *factors):
    kind = pick(factors, ("strings", "dates", "floats"), "integers")
    x = d.keys(kind, d.m if "very many" in factors else d.m // 40)
    return [series(x) if "Series" in factors else x]


def gradient(d):
    return d.normal(d.m // 2, 8), d.ids(d.m // 2, d.m // 4, "power-law", "int64").ids


def bags(d, *factors):
    table = d.normal(words := d.m // 20, 4 if "narrow rows" in factors else 32)
    ids = d.ids(d.m, words, dtype="int64")
    ids = d.padded(ids) if "padded words" in factors else ids
    options = {"weights": d.uniform(d.m)} if "weights" in factors else {}
    return table, ids.ids, ids_of(d, d.m, factors, "sorted", each=20), options


def tensor(d, *factors, positive=False):
    side = d.m // 20
    shapes = {
        "rank 3": (60, d.m // 4, 50),
        "a quarter full": (d.m // 50, 200),
        "short rows": (d.m // 2, side),
        "many repeats": (d.m // 400, 100),
        "batched": (4, side // 4, side),
    }
    form = pick(factors, ("shuffled", "power-law", "CSR", "CSC", "COO"), "coalesced")
    return d.tensor(d.m, pick(factors, shapes, (side, side)), form, positive)


def one(d, *factors):
    return [tensor(d, *factors)]


def two(d, *factors):
    form = pick(factors, ("CSR", "CSC"), "coalesced")
    return [d.tensor(d.m // 2, (d.m // 100, 1000), form) for _ in range(2)]


def product(d, *factors):
    if "× sparse" in factors:  # three entries to a row, so the result has three times as many
        form = pick(factors, ("CSR",), "coalesced")
        return [d.tensor(d.m // 2, (d.m // 6, d.m // 6), form, positive=True) for _ in range(2)]
    x, side = tensor(d, *factors), d.m // 20
    if "dense × sparse" in factors:
        return d.normal(16, side), x
    shapes = {"× vector": (side,), "× 4 columns": (side, 4), "× batch": (3, side, 8)}
    return x, d.normal(*pick(factors, shapes, (side, 32)))


def crowded(d, _):
    """2,000 by 2,000 at 15%, once the draws of one cell have added up."""
    side = max(round(2000 * min(d.scale**0.5, d.scale ** (1 / 3))), 2)  # the pairs grow as a cube
    return [d.tensor(int(0.1625 * side**2), (side, side), positive=True) for _ in range(2)]


def documents(d, *factors):
    """`X @ X.T`, where a few words are in most of the documents."""
    n, words = max(round(1580 * d.scale**0.5), 2), 2**20 if "hashed" in factors else 8000
    cells = d.xp.stack([d.below(n, 60 * n), d.ids(60 * n, words, "power-law").ids], axis=1)
    x = sl.coalesce(sl.SparseTensor(cells, 1 + d.uniform(60 * n), (n, words)))
    return x, sl.coalesce(sl.transpose(x))


def batch(d, *factors):
    x = tensor(d, *factors)
    return x, d.below(x.shape[0], 256 if "256 rows" in factors else x.shape[0] // 4)


def scaling(d, *factors):
    x = tensor(d, *factors)
    return x, d.normal(x.shape[0], 1) if "× column" in factors else d.normal(x.shape[1])


def samples(d, *factors):
    x, width = tensor(d, *factors), 8 if "narrow rows" in factors else 64
    return d.normal(x.shape[0], width), d.normal(x.shape[1], width).T, x


def scores(d, *factors):
    """Those of one row are distinct, since the peers break ties as they like."""
    width = 10_000 if "long rows" in factors else 100
    x = d.below(2**24 // width, d.m // width + 1, width) * width + d.xp.arange(width)
    return [x.astype("float32")]


def stored(d):
    return (x := tensor(d)), d.uniform(x.nnz) < 0.5


def places(d):
    x = tensor(d)
    return x.indices[d.shuffler.permutation(x.nnz)], x.shape


def examples(d, _):
    return *d.ragged(np.arange(d.m) * 7919 % 100_003, d.normal(d.m)), 100_003


def overwritten(d, _):
    target, updates = two(d)
    return sl.to_dense(target), updates


vary("gather", lookups, "", "wide rows", "power-law")
vary("scatter", writes, "", "repeated ids")
race("scatter", writes, "narrow rows", "padded", fill=1, drop_invalid=True)

ORDER = {  # each kind's options, and its factors beside the base case
    "cumsum": ({}, "sorted", "few segments", "wide rows"),
    "cumprod": ({},),
    "cummax": ({},),
    "cummin": ({},),
    "var": ({}, "sorted", "few segments", "wide rows"),
    "std": ({"ddof": 1},),
    "rank": ({}, "sorted", "few segments"),
    "quantile": ({"q": 0.5}, "sorted", "few segments", "Segments"),
    "top_k": ({"k": 3}, "few segments"),
}
for kind, (options, *factors) in ORDER.items():
    vary(f"segment_{kind}", partial(segments, kind=kind), "", *factors, **options)
race("segment_cumsum", segments, "Segments", exclusive=True)
vary("segment_sample", just_ids, "", "power-law", k=10, seed=3)
race(
    "segment_sample",
    lambda d, _: [*just_ids(d), {"weights": 1 + d.uniform(d.m)}],
    "weights",
    k=10,
    seed=3,
)

for kind in kinds("segment_"):
    if kind in (*ORDER, "sample"):
        continue
    op, make = f"segment_{kind}", partial(segments, kind=kind)
    if kind == "count":
        vary(op, just_ids, "", "power-law")
        continue
    if kind not in ("sum", "max", "mean", "softmax"):  # these are among the fixed rows
        race(op, make)
    if kind not in ("sum", "max"):
        race(op, make, "wide rows")
    if "softmax" in kind:
        race(op, make, "narrow rows", joint=True)
    else:
        race(op, make, "padded", "some empty", empty=1, drop_invalid=True)
race("segment_sum", segments, "padded", drop_invalid=True)
vary("segment_sum", segments, "narrow rows", "integers", "Segments", "from_offsets")
race("segment_sum", segments, "wide rows", "Segments")
vary("segment_max", segments, "power-law", "very many", "ids alone", "from_lengths")
vary("segment_mean", segments, "sorted", "few segments", "Series", "Segments")
vary("segment_argmax", partial(segments, kind="argmax"), "sorted")
vary("segment_softmax", segments, "sorted", "few segments", "very many", "Segments")
race("rowwise_segment_sum", lambda d: (d.normal(n := d.m // 100, 100), d.below(10, n, 100), 10))

race("ids_from_lengths", lambda d: [d.below(41, d.m // 20)])
race("ids_from_offsets", lambda d: [ids_of(d, d.m, ["from_offsets"], each=20).offsets])
vary("offsets_from_ids", just_ids, "sorted")
vary("sort_by_segment", segments, "", "few segments")
vary("unique", keys, "strings", "dates", "floats", "very many")
race("unique", keys, "strings", "Series")
race("find_duplicates", keys, "very many")
race("deduplicate", gradient)
race("mask_rows", lambda d: (*gradient(d), d.below(d.m // 4, d.m // 40)))

vary("embedding_bag", bags, "shuffled", "narrow rows", "from_offsets")
race("embedding_bag", bags, combine="mean")
race("embedding_bag", bags, combine="max")
race("embedding_bag", bags, "padded words", combine="mean", drop_invalid=True)
for combine in ("sum", "mean", "sqrtn"):
    race("embedding_bag", bags, "weights", combine=combine)

race("from_dense", lambda d, *factors: [sl.to_dense(tensor(d, *factors))], "a quarter full")
race("to_dense", one, "a quarter full", "CSR")
race("to_dense", one, "a quarter full", fill=1)
race("ones", places)
race("column_ids", one)
race("from_ragged", lambda d, _: d.ragged(d.normal(d.m)), "lists")
race("merge", examples, "lists")
race("bucketize", lambda d: (d.normal(d.m // 10, 10), d.xp.sort(d.normal(15))))
race("coalesce", one, "shuffled", "many repeats")
race("retain", stored)
race("fill_empty_rows", one, "short rows", value=1)
race("put", two)
race("put", overwritten, "dense target")
vary("transpose", one, "", "CSR")
race("transpose", one, "rank 3", axes=(1, -1, 0))
race("reshape", one, "a quarter full", shape=(-1, 50))
for factors, axis in [((), 0), ((), 1), (("CSR",), 0)]:
    race("concat", lambda d, *factors: [two(d, *factors)], *factors, axis=axis)
race("add", two, "CSC")
race("maximum", two)
race("minimum", two, "CSR")

vary("matmul", product, "× vector", "× 4 columns", "× sparse", "dense × sparse")
vary("matmul", product, "power-law", "batched", "× batch", "CSR")
for form in ("CSR", "CSC", "COO"):
    race("matmul", product, form, "× vector")
race("matmul", product, "CSR", "× sparse")
race("matmul", lambda d, _: (d.normal(d.m // 256, 256), d.normal(256, 64)), "both dense")
race("matmul", crowded, "15% full")
vary("matmul", documents, "documents", "hashed")
vary("take", batch, "", "256 rows")
race("take", batch, "columns", axis=1)
race(
    "take",
    lambda d, _: (x := tensor(d), d.padded(d.ids(d.m // 80, len(x))).ids),
    "padded",
    drop_invalid=True,
)
vary("multiply", scaling, "× row", "× column")
race("multiply", scaling, "CSR", "× row")
race("multiply", two)
vary("sampled_matmul", samples, "", "narrow rows", "CSR")

for kind in kinds("reduce_"):
    if kind != "sparse":
        race(f"reduce_{kind}", one, axis=1)
        race(f"reduce_{kind}", one, "rank 3", axis=(0, -1), keepdims=True, empty=1)
    if kind not in ("sparse", "count"):
        race(f"reduce_{kind}", one, axis=0, implicit_zeros=True)
vary("reduce_sum", one, "CSR", "CSC", "COO", axis=1)
race("reduce_max", one, "CSR", axis=0, implicit_zeros=True)
race("reduce_sparse", one, "short rows", kind="max", axis=1)
race("reduce_sparse", one, "rank 3", kind="mean", axis=(0, -1), keepdims=True, implicit_zeros=True)
vary("softmax", one, "", "CSR")
race("softmax", one, axis=0)
race("log_softmax", one, axis=1)
race("top_k", scores, k=5)
race("top_k", scores, "long rows", k=100)
race("random.dropout", lambda d: [tensor(d, positive=True)], rate=0.5, seed=3)

race("safe_divide", lambda d: (d.normal(d.m), d.below(5, d.m).astype("float32")))
race("safe_mean", lambda d: (d.normal(n := d.m // 50, 50), d.uniform(n, 50) < 0.5), axis=1)
race("where", lambda d: (d.uniform(d.m) < 0.5, d.normal(d.m), d.normal(d.m)))
race("greater", lambda d: (d.normal(d.m), d.normal(d.m)))
race("assert_greater", lambda d: (1 + d.uniform(d.m), d.uniform(d.m) / 2))
