"""The cost of a small call, of a new process, of a busy core, and of our layer over TensorFlow."""

import os
import statistics
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np

import sparse_lab as sl

from . import measure, peers, races

FIRST_CALL = "import sparse_lab as sl; sl.segment_sum([1.0, 2.0], [0, 0])"
ON_ONE_CORE = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from tests.benchmarks.overheads import large_case_times
print(*large_case_times(%r))
"""


def small_calls():
    rng = np.random.default_rng(0)
    x = races.tensor(rng, 10, (5, 6))
    cases = [
        *(
            races.segments(f"segment_{op}", 10, 4, rng, 1)
            for op in ("sum", "max", "mean", "softmax")
        ),
        ("reduce_max", {"x": x, "axis": 1}),
        ("matmul", {"x": x, "dense": np.ones((6, 2), np.float32)}),
        races.bags(rng, 1, sizes=(10, 6, 4)),
    ]
    for op, given in cases:
        calls = [next(peers.ours(op, given, "numpy")), next(peers.tensorflow(op, given))]
        seconds = measure.medians(dict(enumerate(calls)), most=2000)
        yield [op, *(f"{value * 1e6:.1f}" for value in seconds.values())]


def against_unsorted_segment_ops():
    import tensorflow as tf

    for name, case in races.LARGE.items():
        if name.startswith(("segment sum", "segment max")):
            op, given = case(np.random.default_rng(0), 1)
            args = tf.constant(given["values"]), tf.constant(given["ids"]), given["n"]
            calls = (
                partial(getattr(sl, op), *args),
                partial(getattr(tf.math, f"unsorted_{op}"), *args),
            )
            ours, native = measure.medians(dict(enumerate(calls))).values()
            yield [name, f"{ours / native:.2f}"]


def large_case_times(only):
    times = []
    for name, case in races.LARGE.items():
        if only in name:
            call = next(peers.ours(*case(np.random.default_rng(0), 1), "numpy"))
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
    print(measure.processor())
    first = partial(subprocess.run, [sys.executable, "-c", FIRST_CALL], check=True)
    seconds = statistics.median(measure.samples(first, budget=10, most=7))
    print(f"A new process, the import and a first small op: {seconds:.2f} s")
    quiet = large_case_times(options.only)
    with one_core_busy():
        slowed = {"one core busy": large_case_times(options.only)}
    if hasattr(os, "sched_setaffinity"):
        output = subprocess.check_output([sys.executable, "-c", ON_ONE_CORE % options.only])
        slowed["limited to one"] = list(map(float, output.split()))
    names = [name for name in races.LARGE if options.only in name]
    measure.print_table(
        ["times slower", *slowed],
        (
            [name, *(f"{t[i] / quiet[i]:.1f}" for t in slowed.values())]
            for i, name in enumerate(names)
        ),
    )
    measure.print_table(["ten elements, µs", "sparse_lab", "eager TensorFlow"], small_calls())
    measure.print_table(
        ["on TensorFlow", "time ÷ unsorted_segment_*"], against_unsorted_segment_ops()
    )
