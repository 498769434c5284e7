"""Gather, reduce and dot products of gathered rows: each one's gradient is made of the others.

So every pass runs on our kernels, and gradients have gradients.
"""

import functools
import math
from typing import Any

import numpy as np
import torch

from .. import dtypes, get, using, xp
from ..common import per_row
from ..interface import Array, Function, Rows
from .arrays import by_kernels
from .memory import BFLOAT16, on_kernels


def _save(ctx: Any, *tensors: Any, ids: tuple[Any, ...], others: tuple[Any, ...] = ()) -> None:
    """Plain ids are not copied. Saving them makes PyTorch refuse a change before they are read."""
    watched = [x.unchecked for x in ids if x is not None and not (x.lasting or x.is_compressed)]
    ctx.save_for_backward(*tensors, *watched)
    ctx.ids, ctx.count, ctx.scope = ids + others, len(tensors), xp.scope()


def _backward(rule: Function) -> Any:
    """Run `rule(needed, slope, *tensors, *ids)` as part of an op, with what `_save` was given."""

    def backward(ctx: Any, slope: Array) -> Any:
        saved = *ctx.saved_tensors[: ctx.count], *ctx.ids
        job = functools.partial(rule, ctx.needs_input_grad, slope.contiguous(), *saved)
        with using(backend := get("pytorch")):
            slopes = backend.compute_for(ctx.scope, job)[0]
        return *slopes, *[None] * (len(ctx.needs_input_grad) - len(slopes))

    return staticmethod(backward)


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Array, segments: Any) -> Array:
        _save(ctx, ids=(segments,))
        return by_kernels("spread", values, segments).to(values.dtype)

    @_backward
    def backward(needed: Any, slope: Array, segments: Any) -> Any:
        return [segments.sum(slope)]


def reduced(kind: str, rows: Rows, segments: Any, dtype: np.dtype, divisors: Any) -> Array:
    """`Primitives.reduce` on the kernels, with no gradient."""
    made = np.dtype(np.float32) if dtype == BFLOAT16 else dtype
    return xp.astype(by_kernels("reduce", kind, rows, segments, made, divisors), dtype)


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Array, weights: Any, divisors: Any, *rest: Any) -> Array:
        picks, segments, dtype = rest
        totals = reduced("sum", Rows(table, picks, weights), segments, dtype, divisors)
        _, for_weights, for_divisors, *_ = ctx.needs_input_grad
        saved = table if for_weights else None, totals if for_divisors else None
        _save(ctx, *saved, weights, divisors, ids=(picks, segments))
        return totals

    @_backward
    def backward(needed: Any, slope: Array, table: Any, totals: Any, *rest: Any) -> Any:
        weights, divisors, picks, segments = rest
        of_table = of_weights = of_divisors = None
        if divisors is not None:
            is_zero = per_row(divisors == 0, slope)
            shares = slope / torch.where(is_zero, 1, per_row(divisors.double(), slope))
            slope = xp.astype(torch.where(is_zero, 0, shares), dtypes.working(xp.dtype(slope)))
        if needed[0]:
            rows = Rows(slope, segments, None if weights is None else weights.conj())
            of_table = stored(rows) if picks is None else picks.sum(rows)
        if needed[1]:
            of_weights = Dots.apply(slope, table.conj().to(slope.dtype), segments, picks)
            of_weights = of_weights if weights.is_complex() else of_weights.real
        if needed[2]:
            of_divisors = -xp.sum(_matrix(slope * totals.conj()), 1).real
        return of_table, of_weights, of_divisors


class Dots(torch.autograd.Function):
    """For each entry, the dot product of the rows that it picks. Padding gets 0."""

    @staticmethod
    def forward(ctx: Any, a: Array, b: Array, of_a: Any, of_b: Any) -> Array:
        _save(ctx, a, b, ids=(of_a, of_b))
        real = _real(of_a, of_b)
        if real is not None and not (len(a) and len(b)):
            return a.new_zeros(len(real))
        ids = [x if x is None else x.unchecked for x in (of_a, of_b)]
        ids = [x if x is None or real is None else torch.where(real, x, 0) for x in ids]
        dtype = dtypes.working(xp.dtype(a))
        products = by_kernels("dots", _matrix(a), ids[0], _matrix(b), ids[1], dtype).to(a.dtype)
        return products if real is None else torch.where(real, products, 0)

    @_backward
    def backward(needed: Any, slope: Array, a: Array, b: Array, of_a: Any, of_b: Any) -> Any:
        def towards(own: Any, other: Array, picks: Any) -> Array:
            rows = Rows(other.conj(), picks, slope)
            return stored(rows) if own is None else own.sum(rows)

        return (
            towards(of_a, b, of_b) if needed[0] else None,
            towards(of_b, a, of_a) if needed[1] else None,
        )


class Trilinear(torch.autograd.Function):
    """`Primitives.trilinear`, whose factors `x` and `y` have the `numbers` i and j."""

    @staticmethod
    def forward(ctx: Any, x: Array, y: Array, numbers: Any, rule: Function, *rest: Any) -> Array:
        (i, j), (given, result) = numbers, rest
        _save(ctx, x, y, ids=(), others=(i, j, rule, given))
        if result is not None:
            return result.detach()
        job = np.errstate(all="ignore")(lambda x, y, given: rule(3 - i - j, {i: x, j: y}, *given))
        return on_kernels(job, x, y, given).to(x.dtype)

    @_backward
    def backward(needed: Any, slope: Array, x: Array, y: Array, *others: Any) -> Any:
        i, j, rule, given = others
        return [
            xp.trilinear(rule, {3 - i - j: slope, k: other.conj()}, given) if wanted else None
            for wanted, k, other in ((needed[0], j, y), (needed[1], i, x))
        ]


class Extreme(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Array, picks: Any, segments: Any, kind: str) -> Array:
        best = reduced(kind, Rows(table, picks), segments, xp.dtype(table), None)
        _save(ctx, table, best, ids=(picks, segments))
        return best

    @_backward
    def backward(needed: Any, slope: Array, table: Array, best: Array, *ids: Any) -> Any:
        picks, segments = ids
        rows = stored(Rows(table.detach(), picks))
        won = (rows == segments.spread(best.detach())) | rows.isnan()
        if (real := _real(picks, segments)) is not None:
            won &= per_row(real, won)
        shares = (slope.double() / segments.sum(won).clamp(min=1)).to(slope.dtype)
        slopes = torch.where(won, segments.spread(shares), 0)  # 0 even of an infinite share
        return [slopes if picks is None else picks.sum(slopes)]


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Array, segments: Any) -> Array:
        _save(ctx, values, ids=(segments,))
        return reduced("prod", Rows(values), segments, xp.dtype(values), None)

    @_backward
    def backward(needed: Any, slope: Array, values: Array, segments: Any) -> Any:
        values = xp.astype(values, dtypes.widest(xp.dtype(values)))
        if segments.padded:
            values = torch.where(per_row(segments.valid, values), values, 1)
        whole = segments.prod(values)
        can_divide = ((whole != 0) & whole.isfinite()).all()
        others = segments.spread(whole) / values if can_divide else _others(values, segments)
        return [segments.spread(slope) * others.conj()]


def _others(values: Array, segments: Any) -> Array:
    """The product of the rest of each entry's segment, where a division could not undo one."""
    order, longest = segments.order, xp.bounds(segments.counts)[1]
    values, ids, positions = values[order], segments.ids[order], xp.arange(segments.size)

    def neighbour(x: Array, step: int) -> Array:
        same = (positions.roll(step) == positions - step) & (ids.roll(step) == ids)
        return torch.where(per_row(same, x), x.roll(step, 0), 1)

    def beyond(side: int) -> Array:
        """Each turn doubles the number of neighbours in a product."""
        turns = range(longest.bit_length())
        return functools.reduce(
            lambda x, k: x * neighbour(x, side << k), turns, neighbour(values, side)
        )

    return xp.place(beyond(1) * beyond(-1), order, segments.size, 0)


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Array, segments: Any, kernel: Function) -> Array:
        weights = on_kernels(kernel, values, segments)
        _save(ctx, weights, ids=(segments,))
        return weights

    @_backward
    def backward(needed: Any, slope: Array, weights: Array, segments: Any) -> Any:
        if torch.is_grad_enabled():
            return [_softmax_slope(slope, weights, segments)]
        # After an op of its own, PyTorch's threads spin, and take the cores from our next kernel.
        return [on_kernels(_softmax_slope, slope, weights, segments)]


def _softmax_slope(slope: Array, weights: Array, segments: Any) -> Array:
    return weights * (slope - segments.spread(segments.sum(slope * weights)))


def stored(rows: Rows) -> Array:
    """The array that `rows` stands for."""
    table, picks, weights = rows
    values = table if picks is None else picks.spread(table)
    return values if weights is None else values * per_row(weights, values)


def _real(*all_segments: Any) -> Any:
    """Which entries are padding in none of them. None if there is no padding."""
    masks = [x.valid for x in all_segments if x is not None and x.padded]
    return functools.reduce(torch.logical_and, masks) if masks else None


def _matrix(rows: Array) -> Array:
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))
