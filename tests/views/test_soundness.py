"""Where the tracer cannot know what went where, it shows the values and claims nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparse_lab as sl
from tests.views.witness import check_arrows, check_captions, in_a_cell

HELPERS = """
import math

def bump(x):
    x += 1
    return 10

def scale(x, k):
    return x * k

def second(x, k):
    return k

def total_from(n, t):
    for i in range(n, n + 2):
        t = t + i
    return t

def mean(x):
    return x.sum() / len(x)

class Box:
    def __init__(self, a):
        self.a = a

    def clear(self):
        self.a[:] = 0

class Shares:
    w = property(lambda self: self.v, lambda self, v: setattr(self, "v", v / v.sum()))

class Backwards(list):
    def __getitem__(self, at):
        return list.__getitem__(self, -1 - at)
"""


def function(body):
    source = "def f(x, p, m):\n    " + body.replace("\n", "\n    ")
    return in_a_cell(HELPERS + source, pd=pd, sparse=sparse)


def arguments():
    m = np.array([[1.0, 9, 3], [14, 5, 6], [7, 8, 2]])
    return {"x": np.array([3.0, 7, 2]), "p": np.array([1, 0, 1]), "m": m}


def steps_of(body):
    explanation = sl.explain(function(body), **arguments())
    assert explanation.error is None
    assert all(step.svg for step in explanation.steps)
    check_captions(explanation.steps)
    return explanation.steps


def sources_of(name, steps):
    made = [step for step in steps if name in [x.name for x in step.data.outputs]]
    assert made, f"no step shows {name}"
    return {start for start, end in made[-1].arrows if end[0] == name}


NO_CLAIM = [
    "y = np.cumsum(np.ma.masked_greater(x, 4))",
    "y = np.cumsum(pd.Series([3, np.nan, 2]))",
    "y = np.sum(x, where=x > 0)",
    "y = np.take(x, p, out=np.zeros(3))",
    "y = np.unique([np.nan, np.nan, 1], equal_nan=False)",
    "y = np.asarray([16777217.0, x[0]], dtype=np.float32)",
    "y = x + bump(x)",
    "y = total_from(p[0], p[1])",
    "y = Backwards([4, 4])[0]",
    "y, z = {0: x[0], 1: x[1]}",
    "y, z = {'a': x[:1], 'b': x[1:2]}",
    "y = [[1, 2]]\ny[0] += [x[0]]",
    "y = m[:2, :2].copy()[None]\ny[0] @= m[1:, 1:]",
    "y = x.copy()\ny.flat = p",
    "twice = sparse.coo_array((x, (p, p)))\ny = sl.reduce_sum(twice, 1, implicit_zeros=True)",
]


@pytest.mark.parametrize("body", NO_CLAIM)
def test_no_arrow_is_drawn_on_a_guess(body):
    assert not sources_of("y", steps_of(body))


SOURCES = {
    "*_, y = [x[:1], x[1:2]]": {("x[1:2]", (0,))},
    "t = (x[:1], x[1:2]), x[2:]\n(z, _), y = t": {("t[1]", (0,))},
    "t = (x[:1],)\n(y,) = t": {("t[0]", (0,))},
    "y = mean(x)": {("x", (at,)) for at in range(3)},
    "y = np.zeros((2, 2))\nnp.add.at(y, (p[:1], p[1:2]), 1)": {("p[:1]", (0,)), ("p[1:2]", (0,))},
    "b = Box(x)\na = b.a[0]\nb.clear()\ny = a + 1": {("a", ())},
    "big = np.zeros(1200)\nv = big[:2]\na = big[0]\nv[0] = 5\ny = a + 1": {("a", ())},
    "a = np.cumsum(x)[-1]\nx = x[:2]\ny = a + 1": {("a", ())},
}


@pytest.mark.parametrize("body", SOURCES)
def test_arrows_start_where_the_value_was(body):
    assert sources_of("y", steps_of(body)) == SOURCES[body]


@pytest.mark.parametrize(
    "body",
    [
        "o, last = np.zeros(2), 0\nfor g in range(2):\n    first = x[p == g][0]\n"
        "    o[g] = first + last\n    last = first\nreturn o",
        "t = np.zeros((1, 3, 3))\nt[0][:, [0, 1, 2]] += m\nreturn t",
        "return np.take(m, [3, 4, 5])",
        "return sl.to_dense(sl.SparseTensor([[1]], x[:1], (3,)), fill=x[2])[::2]",
    ],
)
def test_arrows_lead_where_nudges_go(body):
    check_captions(check_arrows(function(body), arguments(), "xm").steps)


CAPTIONS = {
    "y = scale(p, p[2])": ("comes from p[1] and p[2].", " more"),
    "y = second(x, 4)": ("y is 4.", "comes from"),
    "a = x[0] - 0.497\ny = round(a)": ("y = 3", "cuts off"),
    "p[0] = (x[0] - 1.004) * 1.5": ("p[0] = 2", "= 3"),
    "t = x[0]\ndef add():\n    nonlocal t\n    t += 1\nadd()": ("Now t is 4", "add() gives"),
    "y = np.asarray(pd.Series(x, [2, 0, 1]))[0] + 1": ("gets the values of", ", [2, 0, 1])[0] is"),
    "b = Shares()\nb.w = x": ("runs", "another name"),
    "s = sl.Segments(p, 2)": ("s.ids gets the values of p:", "p.ids"),
    "b = np.empty(1, object)\nb[0] = []\nb[0].append(5)": ("containers", "b is [[5]]"),
    "np.cumsum(x, out=x)": ("x is [3, 10, 12]", "running sum"),
}


@pytest.mark.parametrize("body", CAPTIONS)
def test_a_caption_says_only_what_is_known(body):
    text = " ".join(step.caption for step in steps_of(body))
    assert CAPTIONS[body][0] in text and CAPTIONS[body][1] not in text
