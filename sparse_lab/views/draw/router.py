"""The way of every arrow: one curve, or a detour between the cells that the curve would cross."""

from collections.abc import Sequence
from itertools import pairwise

Box = tuple[complex, complex]  # two opposite corners. A point is x + iy.
_CLEAR = 2  # how far an arrow keeps from a cell: half the gap between two
_NECK = 7  # the straight stretch before its tip


def route(start: complex, end: complex, across: bool, cells: Sequence[Box]) -> str:
    """Return the SVG path of an arrow that leaves and arrives vertically, unless `across`."""
    way = 1 if across else 1j
    way *= 1 if ((end - start) / way).real > 0 else -1
    tail, tip = start / way, end / way  # from here on, the arrow runs to the right
    cells = [(p / way, q / way) for p, q in cells]
    stops, neck = _stops(tail, tip, cells), tip - _NECK
    # Where a neighbour leaves no room, the arrow uses the corner of its own cell.
    if stops and _at_a_corner(stops[0], tail, cells):
        tail = stops[0] - 10 + (7j if tail.imag > stops[0].imag else -7j)
    if stops and _at_a_corner(stops[-1], tip, cells):
        neck = stops.pop() + 3
        tip = neck + 8 + (8j if tip.imag > neck.imag else -8j)
    curves = [point for a, b in pairwise([tail, *stops, neck]) for point in _curve(a, b)]
    return outline([point * way for point in (tail, *curves, tip)])


def outline(points: Sequence[complex]) -> str:
    """Return the SVG path of Bézier curves, and then of a line to the last point, with a head."""
    way = (points[-1] - points[-2]) / abs(points[-1] - points[-2])
    tail, *curves, tip = map(_written, points)
    back, forth, other = (_written(barb * way) for barb in (-6 + 4j, 6 - 4j, -6 - 4j))
    return f"M{tail}C{' '.join(curves)}L{tip}m{back}l{forth} {other}"


def _at_a_corner(stop: complex, end: complex, cells: Sequence[Box]) -> bool:
    """Tell whether a stop is too near an end to curve to it, and beside the cell of that end."""
    sides = (((p + q) / 2, (q - p) / 2) for p, q in cells)
    return abs((stop - end).real) < _NECK and any(
        abs((end - middle).real) <= abs(half.real) + _CLEAR
        and max(abs((x - middle).imag) for x in (end, stop)) <= abs(half.imag) + 2 * _CLEAR
        for middle, half in sides
    )


def _written(point: complex) -> str:
    return f"{round(point.real, 1) + 0:g} {round(point.imag, 1) + 0:g}"


def _curve(a: complex, b: complex) -> list[complex]:
    """Return the control points and the end of a curve that starts and ends level."""
    middle = (a.real + b.real) / 2
    return [complex(middle, a.imag), complex(middle, b.imag), b]


def _stops(a: complex, b: complex, cells: Sequence[Box]) -> list[complex]:
    """Return the points that lead from `a` to `b` past the cells, those nearest an end first."""
    between = [(p, q) for p, q in cells if a.real < p.real < b.real and a.real < q.real < b.real]
    low, high = sorted([a.imag, b.imag])
    near = [(p, q) for p, q in between if min(p.imag, q.imag) < high and max(p.imag, q.imag) > low]
    (p, q, _), crossed = _curve(a, b), []
    times = [(n / 32, 1 - n / 32) for n in range(33)] if near else []
    samples = [s**3 * a + 3 * s * t * (s * p + t * q) + t**3 * b for t, s in times]
    for p, q in near:
        (left, right), (top, bottom) = sorted([p.real, q.real]), sorted([p.imag, q.imag])
        if any(left < at.real < right and top < at.imag < bottom for at in samples):
            ends = (left - a.real, a.imag, b.imag), (b.real - right, b.imag, a.imag)
            reach, own, other = min(ends)
            aim = own + (other - own) / 1000  # the other end only breaks a tie
            side = top - _CLEAR if aim < (top + bottom) / 2 else bottom + _CLEAR
            crossed.append((reach, left, right, side))
    if not crossed:
        return []
    _, left, right, side = min(crossed)
    enters, leaves = complex(left, side), complex(right, side)
    return [*_stops(a, enters, between), enters, leaves, *_stops(leaves, b, between)]
