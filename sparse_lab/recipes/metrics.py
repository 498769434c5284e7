"""Classification metrics. Each starts as a count by id."""

import math
from typing import Any

import numpy as np

import sparse_lab as sl

from ..backends import dtypes, xp
from ..backends.interface import Array, Function, Size
from ..core.checks import INTEGERS, REALS, check_array, check_count, check_same
from ..core.limits import INT64, check_size
from ..core.op import bookkeeping, op, recipe
from ..core.segments import check_ids
from .checks import (
    check_classes,
    check_each,
    check_floats,
    check_not_negative,
    check_paired,
    check_rank,
)

PAIRED = "Each label needs one of {name}, but labels has shape {first} and {name} {second}."


def _of_predictions(
    body: Function, /, labels: Any, predictions: Any, num_classes: Any, *, weights: Any = None
) -> Array:
    n = check_count(num_classes, "num_classes")
    columns = {"labels": labels, "predictions": predictions}
    columns = {name: check_classes(x, n, name) for name, x in columns.items()}
    if weights is not None:
        columns["weights"] = check_array(weights, "weights", REALS)
    vectors = check_paired(PAIRED, **columns)
    check_size((n, n), INT64, "Count the pairs with sl.ones and sl.coalesce.", vectors[0])
    return body(n, *vectors)


@op(_of_predictions)
def confusion_matrix(n: Size, labels: Array, predictions: Array, weights: Array = None) -> Array:
    """Count how often each class was predicted as each class.

    Parameters
    ----------
    labels, predictions : integer or bool arrays, or Segments, of the same shape
    num_classes : int
    weights : real array, of that shape, optional
        What each example counts for. By default 1.

    Returns
    -------
    array, shape [num_classes, num_classes]
        Rows are labels, columns are predictions. int64, unless the weights are floats.

    Examples
    --------
    >>> sl.recipes.confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1], 2)
    array([[1, 1],
           [0, 2]])
    """
    cells = labels * n + predictions
    if weights is None:
        return xp.reshape(sl.segment_count(cells, n * n), (n, n))
    return xp.reshape(sl.segment_sum(weights, cells, n * n), (n, n))


def _by_class(body: Function, /, matrix: Any, *, per_class: bool = False) -> Array:
    """The frame of the scores that each class has.

    Parameters
    ----------
    matrix : real array, shape [classes, classes]
        From `confusion_matrix`: rows are labels, columns are predictions.
    per_class : bool
        Give each class's score, with 0 for a class that the mean leaves out.

    Returns
    -------
    float array, shape [], or [classes] with `per_class`
    """
    dtype, matrix = check_confusion(matrix)
    return xp.astype(body(matrix, per_class), dtype)


@op(_by_class)
def mean_iou(matrix: Array, per_class: bool) -> Array:
    """Intersection over union, averaged over the classes that were labelled or predicted.

    >>> sl.recipes.mean_iou([[3, 0, 0], [0, 0, 0], [0, 0, 5]])
    array(1.)
    """
    correct = _diagonal(matrix)
    union = xp.sum(matrix, 1) + xp.sum(matrix, 0) - correct
    iou = sl.safe_divide(correct, union)
    return iou if per_class else sl.safe_mean(iou, union != 0)


@op(_by_class)
def dice(matrix: Array, per_class: bool) -> Array:
    """The Dice score, or F1, averaged over the classes that were labelled or predicted.

    >>> sl.recipes.dice([[1, 1], [0, 2]], per_class=True).round(3)
    array([0.667, 0.8  ])
    """
    mentions = xp.sum(matrix, 1) + xp.sum(matrix, 0)
    score = sl.safe_divide(2 * _diagonal(matrix), mentions)
    return score if per_class else sl.safe_mean(score, mentions != 0)


@op(_by_class)
def recall(matrix: Array, per_class: bool) -> Array:
    """The share of a class's examples that were found, averaged over the classes that have any.

    >>> sl.recipes.recall([[1, 1], [0, 2]])
    array(0.75)
    """
    examples = xp.sum(matrix, 1)
    found = sl.safe_divide(_diagonal(matrix), examples)
    return found if per_class else sl.safe_mean(found, examples != 0)


@recipe
def accuracy(matrix: Any) -> Array:
    """The share of all examples that were predicted correctly, or 0 if there are none.

    Parameters
    ----------
    matrix : real array, shape [classes, classes]
        From `confusion_matrix`.

    Returns
    -------
    float array, shape []

    Examples
    --------
    >>> sl.recipes.accuracy([[1, 1], [0, 6]])
    array(0.875)
    """
    dtype, matrix = check_confusion(matrix)
    return xp.astype(sl.safe_divide(xp.sum(_diagonal(matrix)), xp.sum(matrix)), dtype)


def _of_logits(body: Function, /, logits: Any) -> tuple[Array, Array]:
    """Gives the body float64 logits, with a row for each class and a column for each example."""
    dtype, logits = check_floats(logits=logits)
    shape = xp.shape(logits)
    message = (
        "logits must have shape (examples, classes), or (examples, 1) for a binary head, "
        "but has shape {shape}."
    )
    xp.require(len(shape) >= 2 and shape[-1] > 0, message, shape=shape)
    *examples, width = shape
    gained = 1 // width  # one column of zeros for a binary head, and else none
    logits = xp.concatenate([xp.full((*examples, gained), 0, np.float64), logits], axis=-1)
    columns = xp.transpose(xp.reshape(logits, (math.prod(examples), gained + width)))
    probabilities, classes = body(columns)
    probabilities = xp.reshape(xp.transpose(probabilities), xp.shape(logits))
    return xp.astype(probabilities, dtype), xp.reshape(classes, examples)


@op(_of_logits)
def predict_classes(logits: Array) -> tuple[Array, Array]:
    """Turn logits into probabilities, and pick the likeliest class. Of equals the first wins.

    Parameters
    ----------
    logits : real array, shape [*examples, classes]
        With one column it is a binary head: the logit of class 1, against 0 for class 0.

    Returns
    -------
    probabilities : float array, shape [*examples, classes], or [*examples, 2] for a binary head
    classes : int64 array, shape [*examples]

    Examples
    --------
    >>> probabilities, classes = sl.recipes.predict_classes([[2.0]])
    >>> probabilities.round(2), classes
    (array([[0.12, 0.88]]), array([1]))
    """
    one_segment = xp.full(xp.shape(logits)[:1], 0, np.int64)
    return sl.segment_softmax(logits, one_segment, 1), sl.segment_argmax(logits, one_segment, 1)


def _of_scores(
    body: Function, /, labels: Any, scores: Any, counts: Any = None, *, num_thresholds: int = 201
) -> Array:
    n = int(check_count(num_thresholds, "num_thresholds"))
    xp.require(n >= 2, "num_thresholds must be at least 2, for 0 and 1, but is {n}.", n=n)
    if isinstance(labels, sl.Segments):
        labels = check_ids(labels, 2, name="labels")
    elif xp.dtype(labels := check_array(labels, "labels", REALS)) != np.bool_:
        check_each(labels, (labels == 0) | (labels == 1), "labels must be 0 or 1")
    scores = check_array(scores, "scores", REALS)
    check_size((4, n), INT64, "Use fewer thresholds.", scores)
    scores = xp.astype(scores, dtypes.inexact(xp.dtype(scores)))
    check_each(scores, (scores >= 0) & (scores <= 1), "scores must be probabilities from 0 to 1")
    labels, scores = check_paired(PAIRED, labels=labels, scores=scores)
    counts = xp.full((4, n), 0, np.int64) if counts is None else counts
    counts = xp.astype(check_array(counts, "counts", INTEGERS), np.int64)
    check_same(xp.shape(counts), (4, n), "counts must have shape {second}, but has {first}.")
    # Rounded as the scores are, so that a float32 score of 0.7 reaches the threshold 0.7.
    thresholds = xp.astype(xp.arange(n, np.float64) / (n - 1), xp.dtype(scores))
    scores, thresholds = xp.astype(scores, np.float64), xp.astype(thresholds, np.float64)
    return body(xp.astype(labels, np.int64), scores, counts, thresholds, n)


@op(_of_scores)
def precision_recall_counts(
    labels: Array, scores: Array, counts: Array, thresholds: Array, n: int
) -> Array:
    """Count hits and misses at evenly spaced thresholds, adding to those of earlier batches.

    An example is predicted positive at threshold i if its score is at least
    `i / (num_thresholds - 1)`. The counts are integers: float32 would stop counting at 2**24.

    Parameters
    ----------
    labels : array of bools, or of 0 and 1, or Segments, of any shape
    scores : real array from 0 to 1, of the same shape
    counts : integer array, shape [4, num_thresholds], optional
        What the call for the previous batch returned.
    num_thresholds : int

    Returns
    -------
    int64 array, shape [4, num_thresholds]
        True positives, false positives, false negatives and true negatives.

    Examples
    --------
    >>> counts = None
    >>> for labels, scores in [([1, 0], [0.9, 0.6]), ([1, 0], [0.4, 0.1])]:
    ...     counts = sl.recipes.precision_recall_counts(labels, scores, counts)
    >>> tp, fp, fn, tn = counts
    >>> sl.safe_divide(tp, tp + fp)[[0, 50, 150]].round(2)
    array([0.5 , 0.67, 1.  ])
    """
    buckets = xp.searchsorted(thresholds, scores) - 1
    histogram = sl.segment_count(labels * n + buckets, 2 * n)
    negatives, positives = histogram[:n], histogram[n:]
    missed = xp.cumsum(positives) - positives
    rejected = xp.cumsum(negatives) - negatives
    found, false_alarms = xp.sum(positives) - missed, xp.sum(negatives) - rejected
    return counts + xp.stack([found, false_alarms, missed, rejected])


def _diagonal(matrix: Array) -> Array:
    n = xp.shape(matrix)[0]
    return sl.gather(xp.reshape(matrix, (-1,)), xp.arange(n) * (n + 1))


@bookkeeping
def check_confusion(matrix: Any) -> tuple[np.dtype, Array]:
    """The dtype of the result, and a square matrix of counts in float64."""
    dtype, matrix = check_floats(matrix=matrix)
    shape = xp.shape(matrix)
    check_rank(shape, "matrix", "classes, classes")
    check_same(shape, shape[::-1], "A confusion matrix is square, but this has shape {first}.")
    check_not_negative(matrix, "matrix")
    return dtype, matrix
