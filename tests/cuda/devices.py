"""The simulated back end as a device of another size, which notes what it launches."""

import contextlib
from typing import NamedTuple

import numpy as np
import pytest

from sparse_lab import backends
from sparse_lab.backends.cuda.simulated import SimArray


class Launched(NamedTuple):
    kernel: object
    args: list
    blocks: int
    threads: int


@contextlib.contextmanager
def device(runs=True, **sizes):
    """Gives the list of launches. Their arrays are flat host copies from before the launch."""
    xp, launches = backends.get("cuda-sim"), []
    really = xp.launch

    def launch(kernel, blocks, *args):
        copies = [x.get().ravel() if isinstance(x, SimArray) else x for x in args]
        launches.append(Launched(kernel, copies, blocks, xp.block))
        counts = name_of(kernel) == "by_ids" and args[1] is None
        if runs or counts or not teamwork(launches[-1:]):  # they steer what follows
            really(kernel, blocks, *args)

    with pytest.MonkeyPatch.context() as patch:
        for name, value in (sizes | {"launch": launch}).items():
            patch.setattr(xp, name, value)
        yield launches


def name_of(kernel):
    return kernel.__qualname__.partition(".")[0]


def teamwork(launches):
    """Those that do not just run a formula."""
    return [launch for launch in launches if launch.kernel.__module__.endswith("kernels")]


def ids_of(layout, size, n, random=None):
    """Skewed ids have about a tenth of the entries on one id, when there are a million ids."""
    random = random or np.random.default_rng(0)
    if layout == "skewed":
        return random.permutation(n)[(n * random.random(size) ** 6).astype(np.int64)]
    if layout == "one segment":
        return np.full(size, n // 2)
    ids = random.integers(0, n, size)
    return np.sort(ids) if layout == "sorted" else ids


LAYOUTS = "shuffled", "sorted", "skewed", "one segment"
