"""The cost of a small call, of a new process, of a busy core, and of our layer over TensorFlow."""

import os
import re
import statistics
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np

import sparse_lab as sl

from . import fixed, measure
from .call import Call
from .inputs import Draw

FIRST_CALL = "import sparse_lab as sl; sl.segment_sum([1.0, 2.0], [0, 0])"
ON_ONE_CORE = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from tests.benchmarks.overheads import large_case_times
print(*large_case_times(%r, %r))
"""


def small_calls():
    from .peers.tensorflow import TensorFlow

    d = Draw(0, 1)
    x, (*bag, weights) = d.tensor(10, (5, 6), positive=True), fixed.bags(d, sizes=(10, 6, 4))
    calls = [
        *(
            Call(f"segment_{kind}", fixed.segments(10, 4, d))
            for kind in ("sum", "max", "mean", "softmax")
        ),
        Call("reduce_max", (x, 1)),
        Call("matmul", (x, np.ones((6, 2), np.float32))),
        Call("embedding_bag", tuple(bag), weights),
    ]
    for call in calls:
        both = {"ours": call.ours(), "theirs": next(TensorFlow().idioms(call))}
        yield [call.op, *(f"{t * 1e6:.1f}" for t in measure.medians(both, most=2000).values())]


def against_unsorted_segment_ops(only, scale):
    import tensorflow as tf

    for race in fixed.LARGE:
        if race.op in ("segment_sum", "segment_max") and only in race.name:
            args, _ = race.call(scale=scale).arguments("tensorflow")
            functions = getattr(sl, race.op), getattr(tf.math, f"unsorted_{race.op}")
            ours, native = measure.medians({fn: partial(fn, *args) for fn in functions}).values()
            yield [race.name, f"{ours / native:.2f}"]


def large_case_times(only, scale):
    times = []
    for race in fixed.LARGE:
        if only in race.name:
            call = race.call(scale=scale).ours()
            call()
            times.append(statistics.median(measure.samples(call, budget=0.5, most=200)))
    return times


@contextmanager
def one_core_busy():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def main(options):
    chosen = options.only, options.scale or 1
    print(measure.processor())
    first = partial(subprocess.run, [sys.executable, "-c", FIRST_CALL], check=True)
    seconds = statistics.median(measure.samples(first, budget=10, most=7))
    print(f"A new process, the import and a first small op: {seconds:.2f} s")
    quiet = large_case_times(*chosen)
    with one_core_busy():
        slowed = {"one core busy": large_case_times(*chosen)}
    if hasattr(os, "sched_setaffinity"):
        output = subprocess.check_output([sys.executable, "-c", ON_ONE_CORE % chosen])
        slowed["limited to one"] = list(map(float, output.split()))
    names = [race.name for race in fixed.LARGE if re.search(options.only, race.name)]
    measure.print_table(
        ["times slower", *slowed],
        (
            [name, *(f"{t[i] / quiet[i]:.1f}" for t in slowed.values())]
            for i, name in enumerate(names)
        ),
    )
    measure.print_table(["ten elements, µs", "sparse_lab", "eager TensorFlow"], small_calls())
    measure.print_table(
        ["on TensorFlow", "time ÷ unsorted_segment_*"], against_unsorted_segment_ops(*chosen)
    )
