"""A round of message passing, on a drawing of its graph. Points and sizes are x + iy."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

from sparse_lab.trace.steps import Named, TracedStep, row_width
from sparse_lab.views.draw.blocks import Block, label, stack
from sparse_lab.views.draw.canvas import CELL_HEIGHT, Canvas, Look
from sparse_lab.views.draw.router import outline
from sparse_lab.views.draw.text import number
from sparse_lab.views.steps.substeps import Substep
from sparse_lab.views.steps.tones import Tones

MOST_NODES, MOST_EDGES = 10, 20
_NODE, _MESSAGE = complex(52, CELL_HEIGHT), complex(40, 20)
# How far along its edge a message may lie, best first.
_STOPS = sorted((n / 20 for n in range(2, 19)), key=lambda t: abs(t - 0.5))


@dataclass(frozen=True)
class Round:
    """A gather by sender, and the reduction by receiver that its entries go on to."""

    steps: Sequence[TracedStep]  # all of the run's
    gather: TracedStep
    reduce: TracedStep

    def block(self, substep: Substep) -> Block:
        """Draw the graph as it is at one substep."""
        sent, received, step = self.gather.routes[0], self.reduce.routes[0], substep.step
        now, first, last = map(self.steps.index, (step, self.gather, self.reduce))
        nodes = self.reduce.output if now >= last else sent.source
        messages = None if now < first else self.gather.output if now < last else received.source
        senders = dict(zip(sent.targets.tolist(), sent.origins.tolist(), strict=True))
        pairs = zip(received.origins.tolist(), received.targets.tolist(), strict=True)
        edges = [(k, senders[k], receiver) for k, receiver in pairs if k in senders]
        count, focus = len(nodes.data), substep.focus if now in (first, last) else None
        radius = max(112, 27 * count)
        loops = max(sum(edge[1:] == (node, node) for edge in edges) for node in range(count))
        size = complex(2 * radius + 110 + 90 * loops, 2 * radius + 96)
        turns = [cmath.exp(2j * cmath.pi * (node / count - 0.375)) for node in range(count)]

        def draw(canvas: Canvas, x: float, y: float) -> None:
            places = [complex(x, y) + size / 2 + radius * turn for turn in turns]
            curves, labels = [], []
            for n, (k, sender, receiver) in enumerate(edges):
                key, tone = (k, sender) if now < last else (receiver, receiver)
                look: Look = "strong" if key == focus and substep.route in (None, n) else "plain"
                repeats = sum(edge[1:] == (sender, receiver) for edge in edges[:n])
                curves.append(_curve(places[sender], places[receiver], turns[sender], repeats))
                *bends, far, end = curves[-1]
                way = [*bends, far, end + (far - end) / abs(far - end), end]
                canvas.path(outline(way), f"a {look}", tone if messages else None)
                labels += [(_first(messages, k, 2), tone, look, key)] if messages else []
            for spot, (text, tone, look, key) in zip(_spots(curves, places), labels, strict=False):
                at, (w, h) = spot - _MESSAGE / 2, (_MESSAGE.real, _MESSAGE.imag)
                canvas.rect(at.real, at.imag, w, h, "bg")
                canvas.cell(at.real, at.imag, text, tone, look, width=w, height=h, lit_by=[key])
            for node, place in enumerate(places):
                text, at = _first(nodes, node), place - _NODE / 2
                look = "strong" if now == last and node == focus else "plain"
                if now == last and substep.is_waiting(node):
                    text = substep.interim(node * received.width)
                own = node if now >= last else None
                canvas.cell(at.real, at.imag, text, node, look, width=_NODE.real, key=own)
                baseline = place.imag + (30 if turns[node].imag > 0 else -21)
                canvas.text(place.real, baseline, f"node {node}", "note", "middle")

        title = f"In the nodes: {nodes.name}."
        title += f" On the edges: {messages.name}." if messages else ""
        columns = row_width(nodes.array) > 1
        note = label("Only the first number of each row is shown.") if columns else None
        return stack([label(title, room=size.real), Block(size.real, size.imag, draw), note])


def _first(named: Named, row: int, digits: int = 3) -> str:
    return number(named.data[row].flat[0], digits)


def _curve(a: complex, b: complex, outward: complex, repeats: int) -> list[complex]:
    """Return the Bézier points of an edge. It bends to its right, so that its reverse has room."""
    if a == b:  # to the outer side, clear of the other edges and of the node's name
        reach = math.copysign(85 + 60 * repeats, outward.real)
        near, far = a + reach * (1 + 0.6j), a + reach * (1 - 0.6j)
    else:
        bend = (b - a) / abs(b - a) * 1j * (18 + 48 * repeats)
        near, far = a + (b - a) / 3 + bend, b - (b - a) / 3 + bend
    rim = _NODE / 2 + (1 + 1j)
    return [a + (near - a) / _times(near - a, rim), near, far, b + (far - b) / _times(far - b, rim)]


def _spots(curves: list[list[complex]], nodes: list[complex]) -> list[complex]:
    """Slide each message from the middle of its edge until it covers nothing, or the least."""
    spots: dict[int, complex] = {}
    for n, (a, b, c, d) in 3 * list(enumerate(curves)):  # again, to make way for later ones
        taken = [(x, (_NODE + _MESSAGE) / 2) for x in nodes]
        taken += [(x, _MESSAGE) for other, x in spots.items() if other != n]
        on = (a * (1 - t) ** 3 + 3 * t * (1 - t) * (b * (1 - t) + c * t) + d * t**3 for t in _STOPS)
        spots[n] = max(on, key=lambda at: min(1.1, *(_times(at - x, size) for x, size in taken)))
    return list(spots.values())


def _times(way: complex, size: complex) -> float:
    """Return how many times `size` a way measures, across or down, whichever is more."""
    return max(abs(way.real) / size.real, abs(way.imag) / size.imag)


def rounds_in(steps: Sequence[TracedStep], tones: Tones) -> list[Round]:
    """Find each reduction whose entries were gathered from as many nodes as it has segments."""
    found = []
    for at, reduce in enumerate(steps):
        gathers = [x for x in steps[:at] if x.kind == "gather" and not tones.goes_back(x)]
        for gather in gathers[::-1] if reduce.kind == "reduce" and reduce.ids else ():
            table, result = gather.routes[0], reduce.routes[0]
            if not tones.lined_up(gather.output.value, result.source.value):
                continue
            nodes, edges = len(table.source.data), len(gather.output.data)
            whole = all(x.width == row_width(x.source.array) for x in (table, result))
            if not whole or reduce.output.data.shape[:1] != (nodes,):
                continue
            if nodes > MOST_NODES or edges > MOST_EDGES:
                raise ValueError(
                    f"A graph of {nodes:,} nodes and {edges:,} edges is too large to follow: "
                    f"the limits are {MOST_NODES} and {MOST_EDGES}. sl.plot.graph draws more."
                )
            found.append(Round(steps, gather, reduce))
            break
    if not found:
        raise ValueError(
            "No messages are passed here: nothing is gathered from nodes by sender, "
            "and then reduced by receiver into as many nodes."
        )
    return found
