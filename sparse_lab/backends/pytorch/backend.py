"""The "pytorch" back end: our kernels on the memory of tensors, inside PyTorch's autograd."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import numpy as np

try:
    import ml_dtypes  # noqa: F401
    import torch
except ImportError as error:
    advice = 'The "pytorch" back end needs `pip install torch ml-dtypes`.'
    raise RuntimeError(advice) from error

from .. import xp
from ..interface import Array, Function, Rows, Shape
from . import gradients, sparse
from .arrays import TorchArrays, by_kernels
from .memory import UnsignedOperators, device, is_inexact, kernels, on_kernels

UNSIGNED = {torch.uint8, torch.uint16, torch.uint32, torch.uint64, *map(np.dtype, "BHIQ")}


class PyTorch(TorchArrays):
    name = "pytorch"
    has_gradients = True

    def gather(self, values: Array, ids: Array) -> Array:
        if not _has_slope(values):
            return by_kernels("gather", values, ids).to(values.dtype)
        return self.spread(values, self.group(ids, len(values)))

    def spread(self, values: Array, segments: Any) -> Array:
        return gradients.Gather.apply(values, segments)

    def place(self, values: Array, ids: Array, size: int, fill: Any) -> Array:
        if not (_has_slope(values) or _has_slope(fill)):
            return by_kernels("place", values, ids, size, fill).to(values.dtype)
        out = self.full((size, *values.shape[1:]), fill, self.dtype(values))
        return out.index_put_((ids,), values)

    def reduce(self, kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Any) -> Array:
        table, picks, weights = rows
        if not any(map(_has_slope, (table, weights, divisors))):
            return gradients.reduced(kind, rows, segments, dtype, divisors)
        if kind == "sum":
            return gradients.Sum.apply(table, weights, divisors, picks, segments, dtype)
        if kind == "prod":
            result = gradients.Product.apply(gradients.stored(rows), segments)
        elif weights is None:
            result = gradients.Extreme.apply(table, picks, segments, kind)
        else:
            result = gradients.Extreme.apply(gradients.stored(rows), None, segments, kind)
        if divisors is not None:  # each result is a segment of its own
            each = self.group(self.arange(len(result)), len(result))
            result = self.reduce("sum", Rows(result), each, dtype, divisors)
        return self.astype(result, dtype)

    def fused(self, body: Function) -> Function:
        """Whatever the kernels fuse, where no gradient is needed or we know it."""

        def choose(*args: Any, **kwargs: Any) -> Any:
            if (kernel := fused(kernels())) is body or not all(map(_suits_kernels, args)):
                return body(*args, **kwargs)
            if not any(map(_has_slope, args)):
                return on_kernels(kernel, *args)
            if body.__name__ == "segment_softmax" and args[0].detach().sum().isfinite():
                return gradients.Softmax.apply(*args, kernel)
            return body(*args)

        fused = functools.cache(lambda backend: backend.fused(body))
        return super().fused(body) if hasattr(self, f"fused_{body.__name__}") else choose

    def fused_sampled_matmul(self, _: Any, a: Array, rows: Any, b: Array, columns: Any) -> Array:
        return gradients.Dots.apply(a, b, rows, columns)

    def fused_matmul(self, body: Function, a: Any, b: Any) -> Any:
        """The CPU's product of sparse matrices. They travel there and back as CSR."""
        suits = hasattr(b, "nnz") and a.values.is_cpu
        if not suits or _has_slope(a.values) or _has_slope(b.values):
            return body(a, b)

        def multiply(*factors: Any) -> Any:
            return _as_csr(kernels().fused(body)(*(a.holding_rows(*x, False) for x in factors)))

        return a.holding_rows(*on_kernels(multiply, _as_csr(a), _as_csr(b)), True)

    def trilinear(self, rule: Function, factors: Any, given: Any, result: Array = None) -> Array:
        return gradients.Trilinear.apply(*factors.values(), tuple(factors), rule, given, result)

    def run(self, job: Function, args: Any, kwargs: Any, outermost: bool) -> Any:
        # A call that torch.compile cannot trace, it runs, and tries the functions inside instead.
        run = self._untraced if "torch._dynamo" in sys.modules else self._run
        return run(job, args, kwargs, outermost)

    @functools.cached_property
    def _untraced(self) -> Function:
        return torch.compiler.disable(self._run)  # this would take seconds to import the compiler

    def _run(self, job: Function, args: Any, kwargs: Any, outermost: bool) -> Any:
        given = list(_leaves([*args, *kwargs.values()]))
        layouts = [x.layout for x in given if sparse.is_sparse(x)]
        is_unsigned = any(getattr(x, "dtype", None) in UNSIGNED for x in given)
        with self.beside(given), UnsignedOperators() if is_unsigned else nullcontext():
            result, as_csr = job(*args, **kwargs), layouts[:1] == [torch.sparse_csr]
            return sparse.exported(result, as_csr) if outermost else result

    def beside(self, arrays: Sequence[Any]) -> AbstractContextManager[Any]:
        return _working_on(_device_of(list(_leaves(arrays))))

    def import_sparse(self, x: Any) -> tuple[Array, Array, Shape] | None:
        return sparse.imported(x) if sparse.is_sparse(x) else None

    def scope(self) -> torch.device:
        return device.get()

    def compute_for(self, scope: Any, compute: Callable[[], Any]) -> tuple[Any, bool]:
        with _working_on(scope):
            return compute(), True


def _working_on(place: torch.device) -> ExitStack:
    modes = ExitStack()
    modes.callback(device.reset, device.set(place))
    if torch.is_autocast_enabled(place.type):  # the rules decide the dtypes
        modes.enter_context(torch.autocast(place.type, enabled=False))
    if torch.is_inference_mode_enabled():  # what is kept may serve a training step later
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.no_grad())
    return modes


def _has_slope(x: Any) -> bool:
    """Whether autograd follows `x`. A tangent counts, so that forward mode is refused, not lost."""
    return is_inexact(x) and (
        (x.requires_grad and torch.is_grad_enabled())
        or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
    )


def _as_csr(x: Any) -> tuple[Any, ...]:
    rows, entries = x.segments(0), (x.segments(1).ids, x.values)
    in_order = entries if rows.is_sorted else [xp.gather(it, rows.order) for it in entries]
    return rows.offsets, *in_order, x.shape[1]


def _suits_kernels(x: Any) -> bool:
    return not hasattr(x, "pattern") and getattr(x, "dtype", None) is not torch.bfloat16


def _leaves(items: Iterable[Any]) -> Iterator[Any]:
    for x in items:
        if type(x) not in (list, tuple):
            yield x
        elif not set(map(type, x)) <= {int, float, bool}:
            yield from _leaves(x)


def _device_of(given: list[Any]) -> torch.device:
    """As in PyTorch, a scalar on the CPU may accompany tensors anywhere."""
    found = {x.device for x in given if isinstance(x, torch.Tensor) and (x.ndim or not x.is_cpu)}
    ours = (getattr(x, "pattern", x) for x in given if getattr(x, "backend", "") == PyTorch.name)
    found.update(x._scope for x in ours)
    if len(found) > 1:
        raise TypeError(f"The tensors are on {sorted(map(str, found))}. Move them to one device.")
    place = found.pop() if found else device.get()
    if place.type not in ("cpu", "cuda"):
        raise TypeError(f"There are kernels for the CPU and CUDA, but not {place}. Use x.cpu().")
    return place
