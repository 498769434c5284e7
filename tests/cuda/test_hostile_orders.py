"""The library's kernels in the orders most likely to show a race, whole and with a part cut out."""

import inspect
import re
from types import ModuleType

import numpy as np
import pytest

import sparse_lab as sl
from sparse_lab.backends.cuda import backend, formulas, fused, kernels
from sparse_lab.simulator import KernelError, orders
from sparse_lab.simulator.scheduler import Launch

from ..support import call
from .devices import device

# 33 entries are the fewest that reach a second warp. Ids 0 and 60 want the same shared slot.
RISING, ONE_ID, RIVALS = np.arange(1.0, 34), np.zeros(33, int), np.array([0] * 32 + [60])
MIXED, IDS = np.array([2.0, -3, 5, 7, np.nan, 13, -17, 19, 23, -29, 31, 37]), np.arange(12) % 3
CASES = {
    "sum": (64, sl.segment_sum, RISING, ONE_ID),
    "sum of rivals": (64, sl.segment_sum, RISING, RIVALS),
    "prod": (64, sl.segment_prod, np.full(33, 2.0), ONE_ID),
    "max": (64, sl.segment_max, RISING, ONE_ID),
    "max of negatives": (64, sl.segment_max, RISING - 99, ONE_ID),
    "min": (64, sl.segment_min, 99 - RISING, ONE_ID),
    "min of negatives": (64, sl.segment_min, -RISING, ONE_ID),
    "two blocks' sum": (2, sl.segment_sum, MIXED, IDS),
    "two blocks' max": (2, sl.segment_max, MIXED, IDS),
    "two blocks' min": (2, sl.segment_min, MIXED, IDS),
    "two blocks' prod": (2, sl.segment_prod, np.arange(1, 13), IDS),
    "teams' sum": (2, sl.segment_sum, RISING[:20], sl.Segments.from_lengths([9, 11])),
    "two tiles' sum": (2, sl.segment_sum, RISING[:14], sl.Segments.from_lengths([3, 11])),
    "rows' sum": (4, sl.segment_sum, RISING[:32].reshape(16, 2), sl.Segments.from_lengths([7, 9])),
    "teams' softmax": (2, sl.segment_softmax, RISING[:16], sl.Segments.from_lengths([8, 8])),
}


def survives(block, op, values, ids):
    """Whether every hostile order of the op's last launch leaves the CPU's result."""
    with device(block=block, most_blocks=2, piece=16) as launches:
        try:
            call("cuda-sim", op, values, ids)
        except KernelError:
            return False
    launch, expected = Launch(*launches[-1], max_lines=None), op(values, ids).ravel()
    return all(
        run.error is None and np.allclose(next(iter(run.arrays.values())), expected, equal_nan=True)
        for run in orders.hostile_runs(launch, orders.never_written(launch))
    )


@pytest.mark.parametrize("case", CASES)
def test_every_order_gives_the_cpu_s_result(case):
    assert survives(*CASES[case])


SOURCE = inspect.getsource(kernels)
GUARDS = list(re.finditer(r"cuda\.(?:atomic\.(\w+)|syncthreads)", SOURCE))
UNGUARDED = """
def plain_None():
    pass

def plain_add(array, i, value):
    array[i] += value

def plain_max(array, i, value):
    array[i] = max(array[i], value)

def plain_min(array, i, value):
    array[i] = min(array[i], value)

def plain_cas(array, i, expected, value):
    found = array[i]
    if found == expected:
        array[i] = value
    return found
"""


def module_of(source):
    module = ModuleType(kernels.__name__)
    module.__package__ = kernels.__package__
    exec(source + UNGUARDED, vars(module))
    return module


def with_source(source, monkeypatch):
    for user in (backend, fused):
        monkeypatch.setattr(user, "kernels", module_of(source))


def test_the_stand_ins_are_right_but_for_races(monkeypatch):
    """Otherwise a mutant below could fail for the wrong reason."""
    with_source(SOURCE.replace("cuda.atomic.", "plain_"), monkeypatch)
    for _, op, values, ids in list(CASES.values())[:7]:
        with device(block=1, most_blocks=1):
            assert call("cuda-sim", op, values, ids).get().tolist() == op(values, ids).tolist()


# For each atomic and barrier of the source, in its order, the case that needs it.
NEEDED_BY = ["sum", "prod", "max of negatives", "max", "min of negatives", "min"]
NEEDED_BY += ["sum", "sum of rivals", "sum", "teams' sum", "teams' sum", "two tiles' sum"]


@pytest.mark.parametrize(("guard", "case"), list(zip(GUARDS, NEEDED_BY, strict=True)))
def test_no_atomic_and_no_barrier_can_be_spared(guard, case, monkeypatch):
    with_source(f"{SOURCE[: guard.start()]}plain_{guard[1]}{SOURCE[guard.end() :]}", monkeypatch)
    assert not survives(*CASES[case])


# The formulas in which threads meet. Each case gives its arguments, and what it must leave.


def claiming(keys):
    """In a table of two slots, every pair of these keys wants the same one."""
    args = [np.full(2, -1, np.int32), 2, np.zeros(2, np.int32), np.array(keys), 1]
    return "claim_slot", args, lambda firsts: {*firsts} - {-1} == {keys.index(k) for k in keys}


TIED = [np.array([9]), 2, np.ones(2), np.zeros(2, int), None, np.ones(1)]
PAIRS = [np.zeros(1), 2, *[np.zeros(2, int)] * 2, np.ones(2), np.arange(2), np.zeros(1, int)]
MEETINGS = [
    ("cuda.atomic.cas", "plain_cas", claiming([0, 2])),
    ("cuda.atomic.min", "(lambda *_: 0)", claiming([5, 5])),
    ("keep_lowest(", "plain_min(", ("note_winner", TIED, lambda firsts: firsts[0] == 0)),
    ("cuda.atomic.add", "plain_add", ("add_pairs", [*PAIRS, np.ones(1), 1], lambda x: x[0] == 2)),
]


@pytest.mark.parametrize(("atomic", "plain", "case"), MEETINGS)
def test_a_formula_is_right_in_every_order_and_needs_its_atomic(atomic, plain, case):
    name, args, holds = case

    def survives(source):
        module, spare = module_of(source), [None] * (formulas.ARGUMENTS + 2 - len(args))
        launch = Launch(module.visit(getattr(module, name)), args + spare, 2, 1, max_lines=None)
        runs = orders.hostile_runs(launch, orders.never_written(launch))
        return all(run.error is None and holds(run.arrays["out"].tolist()) for run in runs)

    source = inspect.getsource(formulas)
    assert source.count("cuda.atomic.") == 3, "a new atomic needs a case"
    assert survives(source)
    assert not survives(source.replace(atomic, plain))
