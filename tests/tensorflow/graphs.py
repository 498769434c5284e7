"""Turns a case of the table into a function of tensors, to trace or to differentiate."""

import itertools

import tensorflow as tf

import sparse_lab as sl

from ..support import each, retyped


def as_function(example, dtype="float64"):
    """A function of the example's arrays alone, and those arrays as tensors."""
    tensors = []
    example.mapped(lambda x: tensors.append(sl.to(retyped(x, dtype), "tensorflow")))
    extra = {"backend": "tensorflow"} if example.makes_arrays else {}

    def function(*given):
        supply = itertools.chain(given)
        args, kwargs = each(lambda _: next(supply), (example.args, example.kwargs))
        return example.fn(*args, **kwargs, **extra)

    return function, tensors


def unknown_sizes(x):
    spec = tf.SparseTensorSpec if isinstance(x, tf.SparseTensor) else tf.TensorSpec
    return spec([None] * x.shape.rank, x.dtype)


def traced(example, dtype="float64"):
    """The example as one graph for all sizes, and its tensors."""
    function, tensors = as_function(example, dtype)
    signature = [unknown_sizes(x) for x in tensors]
    return tf.function(function, input_signature=signature, autograph=False), tensors
