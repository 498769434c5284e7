"""NumPy's everyday functions, as TensorFlow ops."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from .. import dtypes
from ..common import Backend
from ..host import host_array
from ..interface import Array, Shape, Size


def graph() -> Any:
    """The graph that is being built, or None. A branch or a loop's body is a graph of its own."""
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


def under_xla() -> bool:
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def on_the_cpu() -> bool:
    """Whether to use the kernels that XLA or a GPU lacks."""
    return not under_xla() and not tf.config.get_visible_devices("GPU")


def choose(flag: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`tf.cond`, which leaves no trace in a graph if the flag is known already."""
    if tf.is_symbolic_tensor(flag):
        return tf.cond(flag, if_true, if_false)
    return if_true() if flag else if_false()


def is_inexact(x: Any) -> bool:
    return isinstance(x, (tf.Tensor, tf.Variable)) and (x.dtype.is_floating or x.dtype.is_complex)


def vector(sizes: Any) -> Array:
    """A shape as an int64 tensor, whether it mixes ints and tensors or is a tensor already."""
    if tf.is_tensor(sizes) or all(isinstance(size, int) for size in sizes):
        return tf.convert_to_tensor(sizes, tf.int64)
    return tf.stack([tf.convert_to_tensor(size, tf.int64) for size in sizes])


def sizes_of(static: tf.TensorShape, dynamic: Array) -> Shape:
    if static.rank is None:
        raise ValueError(
            "This tensor's rank is unknown. Sizes may be, but give the number of axes, "
            "as in tf.TensorSpec([None, None]) or tf.ensure_shape(x, [None, None])."
        )
    if static.is_fully_defined():
        return tuple(static)
    sizes = tf.unstack(dynamic, static.rank)  # one node, where each index would make four
    return tuple(sizes[axis] if size is None else size for axis, size in enumerate(static))


def ordered_integers(x: Array) -> Array:
    """int64 keys that sort as `x` does in NumPy. TensorFlow's sort is undefined at NaN."""
    if not x.dtype.is_floating:
        return tf.cast(x, tf.int64) + tf.int64.min if x.dtype == tf.uint64 else tf.cast(x, tf.int64)
    x = tf.cast(tf.stop_gradient(x), tf.float64)
    size = tf.bitcast(tf.abs(x), tf.int64)
    return tf.where(tf.math.is_nan(x), tf.int64.max, tf.where(x < 0, -size, size))


def argsort(keys: Array) -> Array:
    keys = ordered_integers(keys)
    length = tf.shape(keys)[-1]
    order = choose(
        tf.reduce_all(keys[..., 1:] >= keys[..., :-1]),
        lambda: tf.broadcast_to(tf.range(length), tf.shape(keys)),
        lambda: tf.math.top_k(-1 - keys, length).indices,  # stable, and cannot overflow
    )
    return tf.cast(tf.ensure_shape(order, keys.shape), tf.int64)


def _alike(a: Any, b: Any) -> list[Array]:
    """Two operands as tensors. A Python number takes the other's dtype, or else NumPy's choice."""
    dtype = next((x.dtype for x in (a, b) if tf.is_tensor(x)), None) or np.result_type(a, b)
    return [tf.convert_to_tensor(x, dtype) for x in (a, b)]


_SAME_NAME = ("exp", "expm1", "log", "log1p", "sqrt", "floor", "erfc")
_FUNCTIONS = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME},
    **{name: getattr(tf, name) for name in ("stack", "transpose", "stop_gradient")},
    "isnan": tf.math.is_nan,
    "isinf": tf.math.is_inf,
    "isfinite": tf.math.is_finite,
    "any": tf.reduce_any,
    "all": tf.reduce_all,
    "abs": lambda x: x if x.dtype.is_unsigned else tf.abs(x),
    "where": lambda condition, a, b: tf.where(condition, *_alike(a, b)),
    "maximum": lambda a, b: tf.maximum(*_alike(a, b)),
    "minimum": lambda a, b: tf.minimum(*_alike(a, b)),
    "concatenate": lambda arrays, axis=0: tf.concat(arrays, axis),
    "broadcast_to": lambda x, shape: tf.broadcast_to(x, vector(shape)),
    "flip": lambda x, axis: tf.reverse(x, [axis]),
    "nonzero": lambda mask: tf.reshape(tf.where(mask), [-1]),
    "cumsum": lambda x: tf.cumsum(tf.cast(x, tf.int64)),
    "copy": tf.convert_to_tensor,  # only a variable can change
    "read_only": tf.convert_to_tensor,
    "vector": vector,
    "argsort": argsort,
}


class TensorFlowArrays(Backend):
    def __init__(self) -> None:
        vars(self).update(_FUNCTIONS)

    def asarray(self, x: Any) -> Array:
        if isinstance(x, (tf.Tensor, tf.Variable)):
            return x
        if isinstance(x, tf.SparseTensor):
            raise TypeError(
                f"Expected a dense tensor, but got a sparse one of shape {x.shape}. "
                "Pass its .values, or sl.to_dense(x)."
            )
        if type(x).__module__.startswith("keras") and hasattr(x, "trainable"):
            value = x.value  # a keras.Variable is not a tf.Variable, but holds one
            if isinstance(x._value, tf.Variable) and value.dtype != x._value.dtype:
                value.cast_from = x._value  # under mixed precision: see `gather`
            return value
        if any(tf.is_tensor(item) for item in (x[:1] if isinstance(x, (list, tuple)) else [x])):
            return tf.convert_to_tensor(x)
        array = host_array(x)
        if dtypes.family(array.dtype) == "t":
            raise TypeError(f"TensorFlow has no {array.dtype}. Convert with .astype(np.int64).")
        is_text = dtypes.family(array.dtype) == "s"
        return tf.constant(array.astype(object), tf.string) if is_text else tf.constant(array)

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x.numpy(), self.dtype(x))  # one string, as bytes, would lose a last NUL

    def dtype(self, x: Array) -> np.dtype:
        return np.dtype(x.dtype.as_numpy_dtype)

    def shape(self, x: Array, any_rank: bool = False) -> Shape:
        if x.shape.is_fully_defined():
            return tuple(x.shape)
        sizes = tf.shape(x, tf.int64)
        return sizes if any_rank and x.shape.rank is None else sizes_of(x.shape, sizes)

    def astype(self, x: Array, dtype: Any) -> Array:
        x = self.asarray(x)
        if self.dtype(x) == dtype:
            return x
        if x.dtype == tf.bool and np.dtype(dtype).kind == "c":  # no direct cast
            x = tf.cast(x, tf.float32)
        return tf.cast(x, dtype)

    def reshape(self, x: Array, shape: Sequence[Size]) -> Array:
        sizes = vector(shape)
        # Even an idle reshape would make the gradient of an embedding table dense.
        same = x.shape.is_fully_defined() and np.array_equal(tf.get_static_value(sizes), x.shape)
        return x if same else tf.reshape(x, sizes)

    def arange(self, n: Size, dtype: Any = np.int64) -> Array:
        return tf.cast(tf.range(tf.convert_to_tensor(n, tf.int64)), dtype)

    def full(self, shape: Sequence[Size], value: Any, dtype: Any) -> Array:
        fill = self.astype(value, dtype) if tf.is_tensor(value) else np.array(value, dtype)
        return tf.broadcast_to(self.asarray(fill), vector(shape))

    def sum(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        total = tf.reduce_sum(self.astype(x, dtypes.widest(self.dtype(x))), axis, keepdims)
        return self.astype(total, dtypes.reduced("sum", self.dtype(x)))

    def matmul(self, a: Array, b: Array) -> Array:
        if a.dtype.is_floating or a.dtype.is_complex:
            return tf.matmul(a, b)
        return tf.cast(tf.matmul(tf.cast(a, tf.int64), tf.cast(b, tf.int64)), a.dtype)

    def searchsorted(self, boundaries: Array, x: Array) -> Array:
        edges, row = (tf.reshape(it, [1, -1]) for it in (boundaries, x))
        found = tf.raw_ops.UpperBound(sorted_inputs=edges, values=row, out_type=tf.int64)
        return tf.reshape(found, tf.shape(x))

    def random(self, seed: Any) -> Any:
        if seed is None:
            key = tf.random.uniform([2], maxval=2**62, dtype=tf.int64)
        else:
            key = tf.stack([tf.cast(self.asarray(seed), tf.int64), tf.constant(0, tf.int64)])

        def draw(distribution: Callable[..., Array], shape: Sequence[Size]) -> Array:
            nonlocal key
            key = key + [0, 1]
            return distribution(vector(shape), key, dtype=tf.float64)

        return SimpleNamespace(
            random=functools.partial(draw, tf.random.stateless_uniform),
            standard_normal=functools.partial(draw, tf.random.stateless_normal),
        )
