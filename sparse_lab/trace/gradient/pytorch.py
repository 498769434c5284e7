"""PyTorch's tape. A pin is an edge of its graph, so a change in place makes a new one."""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from sparse_lab.core.tensor import to
from sparse_lab.trace.gradient.tape import Pin


class PyTorchTape:
    """See `Tape`."""

    framework = "PyTorch"

    def __init__(self) -> None:
        self.recording = torch.enable_grad()
        self._edges: dict[Pin, tuple[Any, Any]] = {}  # each with its tensor

    def is_float(self, x: Any) -> bool:  # noqa: D102
        return isinstance(x, torch.Tensor) and x.is_floating_point() and x.layout == torch.strided

    def watch(self, x: Any) -> Any:  # noqa: D102
        return x.detach().requires_grad_().clone()  # a leaf may not be changed in place

    def pin(self, x: Any) -> tuple[Pin, Any]:  # noqa: D102
        if (pin := (x.grad_fn, x.output_nr))[0] is not None:
            self._edges[pin] = torch.autograd.graph.get_gradient_edge(x), x
        return pin, x

    def pull(self, target: Any, gradient: Any, sources: Collection[Any]) -> dict[Pin, np.ndarray]:  # noqa: D102
        if any(tensor._backward_hooks for _, tensor in self._edges.values()):
            raise ValueError("A hook would run at each step, and may change it. Remove the hook.")
        found: dict[Pin, Any] = {target: gradient} if target in sources else {}

        def intercept(edges: Any, sent: Any, _: Any) -> tuple[Any, ...]:
            for edge, x in zip(edges, sent, strict=True):
                if edge in sources and x is not None:
                    found[edge] = found.get(edge, 0) + x.detach().to_dense()
            return tuple(None if e in sources else x for e, x in zip(edges, sent, strict=True))

        waiting, nodes, ends = [target], set(), set()
        with ExitStack() as hooks:
            for edge in waiting:  # grows as it goes
                if edge in sources:
                    ends.add(self._edges[edge][0])
                elif (node := edge[0]) is not None and node not in nodes:
                    nodes.add(node)
                    waiting += node.next_functions
                    hooks.enter_context(node.register_hook(partial(intercept, node.next_functions)))
            if ends and nodes:
                start, like = self._edges[target]
                seed = to(np.array(gradient), "pytorch").to(like)
                torch.autograd.grad([start], [*ends], [seed], retain_graph=True, allow_unused=True)
        return {pin: to(found[pin], "numpy") for pin in sources if pin in found}
