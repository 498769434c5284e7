"""The race covers the table of cases, and our side of each row runs."""

import inspect

import numpy as np
import pytest

import sparse_lab as sl

from ..cases import CASES
from . import traffic, verify
from .peers.base import Cells
from .peers.numpy import NumPy
from .peers.scipy import SciPy
from .races import NO_PEER, RACES

TINY = 0.002


def uses(op, fn, args, kwargs):
    """The op, each optional argument that the call gives, and which word it gives for one."""
    signature = inspect.signature(fn)
    yield op
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        if signature.parameters[name].default is not inspect.Parameter.empty:
            yield f"{op} {name}={value}" if isinstance(value, str) else f"{op} {name}"


def test_every_op_and_option_has_a_race_or_a_reason():
    wanted = {use for op in CASES for c in CASES[op] for use in uses(op, c.fn, c.args, c.kwargs)}
    calls = [race.call(scale=TINY) for race in RACES]
    raced = {use for call in calls for use in uses(call.op, call.fn, *call.arguments())}
    excused = {use for use in wanted if use in NO_PEER or use.split()[0] in NO_PEER}
    assert wanted - raced == excused
    assert NO_PEER.keys() <= wanted


def test_names_are_distinct_and_sizes_come_from_the_seed():
    assert len({race.name for race in RACES}) == len(RACES)
    race = next(race for race in RACES if race.name == "greater")
    sizes = [len(race.call(seed, TINY).args[0]) for seed in (0, 0, 1)]
    assert sizes[0] == sizes[1] != sizes[2]
    assert all(1e6 * TINY <= size <= 4e6 * TINY for size in sizes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the peers' log(0) and x / 0
@pytest.mark.parametrize("race", RACES, ids=lambda race: race.name)
def test_our_side_runs_and_agrees_with_numpy_and_scipy(race):
    call = race.call(scale=TINY)
    result = call.ours()()
    assert traffic.least_bytes(call, result, np) > 0
    check = verify.checker(race.op, result, np)
    for peer in (NumPy, SciPy):
        for idiom in peer().idioms(call):
            check(idiom())


@pytest.mark.parametrize(
    "wrong",
    [Cells([[0, 1], [1, 1]], [5, 7]), Cells([[0, 1], [1, 0]], [5, 7.1]), Cells([[0], [1]], [5])],
)
def test_a_wrong_result_is_caught(wrong):
    check = verify.checker("from_dense", sl.from_dense([[0, 5.0], [7, 0]]), np)
    check(Cells([[1, 0], [0, 1]], [7, 5]))
    with pytest.raises(AssertionError):
        check(wrong)


def test_a_sampled_product_that_rounds_to_zero_still_agrees():
    ours = sl.sampled_matmul([[1.0]], [[1e-9, 5.0]], sl.from_dense([[1, 1]]))
    check = verify.checker("sampled_matmul", ours, np)
    check(Cells([[0, 0], [0, 1]], [0.0, 5.0]))
    with pytest.raises(AssertionError):
        check(Cells([[0, 0], [0, 1]], [1e-9, 0.0]))
