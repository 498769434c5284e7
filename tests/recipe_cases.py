"""The table of cases for the recipes, in the same form as that of the ops."""

import numpy as np

import sparse_lab as sl

from .cases import data, ints, sparse
from .recipes import oracle
from .support import ANYTHING, FLOATS, INTEGERS, NUMBERS, REALS, Example, home

CASES: dict[str, list[Example]] = {}
NOT_BOOL = (*FLOATS, *INTEGERS)
EAGER = {"graph": False, "gradient": False}


def case(name, *args, dtypes=REALS, about=None, **kwargs):
    """Add a call of the recipe `name`. `about` holds further fields of the `Example`."""
    fields = {"fn": getattr(sl.recipes, name), "oracle": getattr(oracle, name, None)} | (
        about or {}
    )
    CASES.setdefault(name, []).append(Example(args=args, kwargs=kwargs, dtypes=dtypes, **fields))


FLAT = {"gradient": False}
TABLE = data([[1, 2], [3, -4], [5, 6], [-7, 8]])
PADDED = ints([[0, 2, -1], [-1, -1, -1], [3, 1, 3]])
WORDS = sl.from_dense(PADDED, ignore_value=-1)
case("bag_of_words", TABLE, PADDED)
case("bag_of_words", TABLE, WORDS, weights=WORDS.with_values(data([1, 3, 2, 1, 1])), default_id=1)
case("bag_of_words", TABLE, PADDED, count_padding=True)
case("bag_of_words", TABLE, PADDED + 1 - (PADDED > 2), padding=0, count_padding=True, default_id=2)
case("prune_invalid", ints([[0, -1, 4], [7, 3, -2]]), data([[2, 1, 3], [-1, 5, 4]]))

DESIGN = data([[1, 0], [0, 2], [2, 0], [0, 0], [3, 1], [1, 2]])
for family, y, x in [
    ("linear", [4, 1, 7, 1, 9, 5], sl.from_dense(DESIGN)),
    ("logistic", [1, 0, 0, 0, 1, 1], DESIGN),
    ("poisson", [2, 0, 3, 1, 6, 1], DESIGN),
]:
    # Two solvers agree only as far as both have converged, so compare whole thousandths.
    def thousandths(fit):
        return tuple(np.rint(1000 * home(part)).astype(int) for part in fit)

    def meaning(*args, **kwargs):
        return thousandths(oracle.fit_glm(*args, **kwargs))

    about = EAGER | {"summary": thousandths, "oracle": meaning}
    case("fit_glm", x, data(y), family, l1=0.1, dtypes=("float32", "float64", "int32"), about=about)

FEATURES = data([[-1, 4], [-5, 2], [-3, 6]])
GRAPH = ints([[0, 1, 1], [1, 0, 0], [0, 0, 0]]) > 0
case("neighbor_max", FEATURES, GRAPH)
case("neighbor_max", np.stack([FEATURES, -FEATURES]), sl.from_dense([GRAPH, GRAPH.T]), empty=1)
SCORES = data([[1, 9, 2], [3, 0, 8], [7, 4, 5]])
case("add_top_edges", SCORES, GRAPH, 2, about=FLAT)
BATCH = np.stack([SCORES, SCORES.T])
case("add_top_edges", BATCH, sl.from_dense([GRAPH, GRAPH.T]), 1, per_node=True, about=FLAT)

# In float16 the weights are rounded before they are used, so values of one sign keep it close.
VALUES = data([[[1, 2], [3, 4], [5, 6]], [[7, 8], [2, 1], [4, 3]]])
case("attention", data([[1, 2, 9], [0, 3, 1]]), VALUES[..., 0], lengths=ints([2, 3]))
case("attention", BATCH, VALUES, lengths=ints([3, 1]), exclude_self=True, sentinel=1.0)
GROUPED = {"groups": ints([1, 1]), "num_groups": 3, "sentinel": data([1, 5, 2])}
case("attention", BATCH[:, :2], VALUES, **GROUPED)

TOKENS = data([[1, 2], [3, 4], [5, 6]])
GATES = sparse([((2, 2), 4), ((0, 2), 1), ((1, 0), 2), ((1, 2), 3)], (3, 3))
case("dispatch", TOKENS, GATES)
case("dispatch", TOKENS, SCORES > 2, capacity=2, dtypes=ANYTHING)
case("combine", TABLE, GATES)
case("combine", np.stack([TOKENS[:2], TOKENS[1:], TOKENS[::2]]), GATES, capacity=2)
case("combine", TABLE.reshape(4, 2, 1), GATES, gated=False)

BATCHES = [sl.from_dense(data([[-3, 0, 0, 1]])), sl.from_dense(data([[-5, 2, 0, 4], [0, 7, 0, 2]]))]
for name in ("running_max", "running_min_max"):
    case(name, BATCHES, dtypes=FLOATS, about=EAGER)
    case(name, BATCHES, empty=1, about=EAGER)
    case(name, BATCHES, implicit_zeros=True, about=EAGER)

LABELS, PREDICTIONS = ints([0, 0, 2, 2, 1, 2]), ints([0, 1, 2, 0, 1, 2])
case("confusion_matrix", LABELS, PREDICTIONS, 3, about=FLAT)
case("confusion_matrix", LABELS.reshape(2, 3), PREDICTIONS.reshape(2, 3), 4, weights=SCORES[:2])
# A count of 0 cannot be nudged downwards, so the cases for gradients have none.
CONFUSION, ABSENT = data([[5, 1, 2], [1, 3, 1], [2, 4, 9]]), data([[3, 0, 1], [0, 0, 0], [2, 0, 5]])
for name in ("mean_iou", "dice", "recall", "accuracy"):
    case(name, CONFUSION)
    case(name, ABSENT, **({} if name == "accuracy" else {"per_class": True}), about=FLAT)
case("predict_classes", data([[1, 3, 2], [0, -1, -4]]))
case("predict_classes", data([[[2], [-1]]]))
TRUTH, CHANCES = ints([1, 0, 1, 0, 1]), data([0.9, 0.6, 0.5, 0, 1])
case("precision_recall_counts", TRUTH, CHANCES, num_thresholds=5, dtypes=FLOATS, about=FLAT)
SO_FAR = ints(np.arange(12).reshape(4, 3))
case(
    "precision_recall_counts",
    TRUTH > 0,
    CHANCES,
    SO_FAR,
    num_thresholds=3,
    dtypes=FLOATS,
    about=FLAT,
)

REFERENCE = data([1, 2, 7, 8])
case("box_overlap", data([[0, 0, 2, 4], [3, 3, 4, 9], [8, 9, 9, 10]]), REFERENCE, dtypes=NOT_BOOL)
case("box_overlap", data([[2, 3, 2, 5]]), REFERENCE, about=FLAT)
case("inverse_max_dcg", data([[3, 2, 1], [1, 4, 2]]), topn=2)
case("inverse_max_dcg", data([[3, 2, 0], [0, 0, 0]]), about=FLAT)
case("gini_impurity", data([[2, 2], [5, 1]]))
case("gini_impurity", data([[5, 0], [0, 0]]), about=FLAT)

case("beta_mode", data([2, 0.5, 3]), data([5, 3, 4]), dtypes=FLOATS)
case("beta_mode", data([2, 1, 1]), data([5, 1, 3]), about=FLAT)
case("dirichlet_mode", data([[2, 2, 3], [0.5, 3, 5]]), dtypes=FLOATS)
case("dirichlet_mode", data([[1, 2, 3], [1, 1, 1]]), about=FLAT)
case("student_t_mean", data([5, 0.5, 3]), data([3, 2, -1]), dtypes=FLOATS)
case("student_t_variance", data([5, 1.5, 0.5]), data([2, 2, 2]), dtypes=FLOATS)
case("student_t_variance", data([5, 2, 1]), 2, about=FLAT)
case("ndtr", data([-10, -1, 0, 2]))
case("softplus_inverse", data([0.01, 0.5, 1, 30]), dtypes=FLOATS)

WEIGHTS = data([[1, -4, 100], [-2, 6, 3]])
case("magnitude_mask", WEIGHTS, 0.5)
case("magnitude_mask", WEIGHTS, 0.5, previous=7.0, decay=0.5)
case("shortlist", data([3, 9, 1, 5]), ints([10, 11, 12, 10]), 2)
case("shortlist", data([5, 2]), ints([13, 11]), 3, (data([9, 3, 1]), ints([11, 10, 12])))
# Class 1 is the scarcest for its target and keeps everything, and class 2 is not wanted.
CLASSES = ints([0, 0, 1, 0, 2, 0, 1, 2])
SAMPLED = FLAT | {
    "summary": lambda kept: np.bincount(CLASSES[home(kept)], minlength=3)[1:],
    "oracle": lambda *_, **__: ints([2, 0]),
}
case("rejection_sample", CLASSES, data([1, 1, 0]), seed=0, about=SAMPLED)
case("tril_ids", 3, dtypes=("float64",), about=FLAT | {"makes_arrays": True, "exact_dtype": True})

case("gcd", data([12, 0, 35, 17]), data([-18, 7, 0, 5]), dtypes=INTEGERS, about=EAGER)
case("collatz_steps", data([1, 6, 3, 8]), dtypes=INTEGERS, about=EAGER)
MATRICES = data([[[1, 1], [1, 0]], [[2, 0], [1, -1]], [[0, 1], [3, 1]]])
case("matrix_power", MATRICES, ints([6, 0, 3]), dtypes=NUMBERS, about={"graph": False})

ROWS, ROW_IDS = data([[1, 2], [3, -4], [5, 6]]), ints([3, 0, 3])
case("lars_step", TABLE[0], TABLE[1], trust=0.5)
case("lars_step", TABLE, ROWS, TABLE[::-1].copy(), ids=ROW_IDS, trust=0.5, weight_decay=0.1)
for name in ("lamb_step", "radam_step"):
    case(name, TABLE[0], TABLE[1], 0, 0, 1, learning_rate=0.1)
    case(name, TABLE, ROWS, TABLE + 1, abs(TABLE), 7, ids=ROW_IDS, learning_rate=0.1)
case("linear_schedule", data([1, 3, 5, 9, 20]), 1.0, 10, warmup_steps=4, floor=0.1)


def mean_gradient(gradients):
    accumulator = sl.recipes.GradientAccumulator()
    for rows, ids in gradients:
        accumulator.add(rows, ids, step=0)
    return accumulator.take()


ACCUMULATED = EAGER | {"fn": mean_gradient, "oracle": oracle.mean_gradient}
case("GradientAccumulator", [(ROWS, ROW_IDS), (TABLE[:2], ints([5, 0]))], about=ACCUMULATED)

EXAMPLES = {name: cases[0] for name, cases in CASES.items()}
