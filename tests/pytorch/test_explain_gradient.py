"""`explain_gradient` of PyTorch functions, against finite differences and its own gradient."""

import subprocess
import sys

import numpy as np
import pytest

import sparse_lab as sl
from tests.views import gradient_programs as programs
from tests.views.svg import Drawing, every_step

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

IN_PLACE = [
    "lib.zeros(4, dtype=lib.float64); {v}.index_add_(0, {i}, {a})",
    "lib.zeros(4, dtype=lib.float64).scatter_reduce(0, {i}, {a} + x, 'mean', include_self=False)",
    "{a} + 0; {v}[1] = {b}[2]",
    "{a} + 0; {v}[1:3] *= 3",
    "{a} + 0; half = {v}[:2]; half += {b}[2:]",
    "{a} + 0; {v} += {b}",
    "{a}[{i}]",
    "{a}.unbind(); {v} = lib.stack({v}[::-1]) * {v}[0]",
]


@pytest.mark.parametrize("lines", [programs.SMOOTH, IN_PLACE], ids=["ops", "in place"])
@pytest.mark.parametrize("seed", programs.SEEDS)
def test_generated_programs_against_finite_differences(seed, lines):
    fn, x, source = programs.program(seed, torch, torch.tensor, lines)
    programs.check_against_nudges(fn, x, torch.tensor, source)


@pytest.mark.parametrize("seed", programs.SEEDS)
def test_generated_trouble_is_blamed_only_if_it_arrives(seed):
    fn, x, source = programs.program(seed, torch, torch.tensor, programs.TROUBLE)
    programs.check_blame(fn, x, torch.tensor, source)


def totals(x, ids):
    out = torch.zeros(2)
    out.index_add_(0, ids, x)
    return out


def test_a_change_in_place_is_a_step_with_arrows():
    x = torch.tensor([1.0, 2, 3])
    backwards = sl.explain_gradient(totals, x, torch.tensor([1, 0, 1]), upstream=[5, 7])
    assert torch.equal(backwards.result, torch.tensor([7.0, 5, 7])) and not x.requires_grad
    step = backwards.steps[1]
    assert "a segment sum is a gather: x[0] and x[2] went into out[1]" in step.caption
    assert Drawing(step.svg).links("grad out", "grad x") == [(0, 1), (1, 0), (1, 2)]


def one_where(a, b):
    return torch.where(b != 0, a / b, 0)


def test_the_story_of_one_where_is_the_same():
    backwards = sl.explain_gradient(one_where, [6, 6], torch.tensor([2.0, 0]))
    assert "which is ∞, was not taken, so it gets 0" in backwards.steps[1].caption
    assert backwards.steps[2].alarm and "a[1] gets 0 × ∞ = NaN" in backwards.steps[2].caption
    assert np.isnan(backwards.result[1])


def test_a_module_is_followed_and_its_weights_are_left_alone():
    layer, x = torch.nn.Linear(2, 3), torch.ones(2, 2, requires_grad=True)
    with torch.no_grad():
        backwards = sl.explain_gradient(layer, x)
    assert layer.weight.grad is None and x.grad is None
    assert torch.allclose(backwards.result, torch.autograd.grad(layer(x).sum(), x)[0])
    assert len(backwards.steps[1].arrows) == 12


def test_ops_open_and_sparse_tensors_keep_their_form():
    x = sl.to(sl.from_dense([[3.0, 0, 3], [0, -2, -5]]), "pytorch")
    backwards = sl.explain_gradient(lambda x: 2 * sl.reduce_max(x, axis=1), x)
    assert sl.to_dense(backwards.result).tolist() == [[1, 0, 1], [0, 2, 0]]
    assert any("tie for the maximum, 3" in step.caption for step in every_step(backwards.steps))
    own = sl.explain_gradient(lambda x: torch.sparse.sum(x * 3), x)
    assert sl.to_dense(own.result).tolist() == [[3, 0, 3], [0, 3, 3]]
    table = torch.ones(3, 1)
    bags = sl.explain_gradient(sl.embedding_bag, table, [2, 2], [0, 1], weights=[2.0, 3])
    assert bags.result.tolist() == [[0], [0], [5]]


def overwrites(x):
    y = x.exp()
    y += 1
    return y


def test_where_a_gradient_stops_is_named():
    backwards = sl.explain_gradient(lambda x: 1 + x.detach(), torch.ones(2))
    assert backwards.result is None and "It stops at x.detach()" in backwards.steps[-1].caption
    backwards = sl.explain_gradient(overwrites, torch.ones(2))
    assert "It stops at x.exp(). PyTorch raises RuntimeError" in backwards.steps[-1].caption


def test_tensorflow_is_not_imported():
    script = (
        "import sys, torch, sparse_lab as sl\n"
        "assert sl.explain_gradient(lambda x: torch.square(x), [3]).result.tolist() == [6]\n"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_trouble_made_through_a_view_is_blamed_on_its_own_line():
    def f(x):
        y = x.clone()
        head = y[:2]
        head.sqrt_()
        other = torch.ones(3)
        return other * y

    assert "started in head.sqrt_()" in sl.explain_gradient(f, torch.zeros(3)).steps[-1].caption


def test_the_cells_that_lose_a_maximum_were_read():
    steps = sl.explain_gradient(lambda m: m.max(dim=0)[0], torch.eye(2)).steps
    assert "is the maximum" in steps[1].caption and "never read" not in steps[1].caption


def test_a_hook_is_refused():
    def f(x):
        y = x * 2
        y.register_hook(lambda gradient: gradient.clamp(max=0.5))
        return y * 3

    with pytest.raises(ValueError, match="Remove the hook"):
        sl.explain_gradient(f, torch.ones(2))


def test_an_overwritten_entry_is_not_said_to_go_into_its_cell():
    def f(x):
        out = torch.zeros(2)
        out[torch.tensor([1, 0, 1])] = x
        return out

    caption = sl.explain_gradient(f, torch.tensor([3.0, 5, 7])).steps[1].caption
    assert caption.startswith("Gradient × slope comes back from out[")


def test_no_arrow_goes_back_to_a_cell_that_was_written_over():
    def f(x):
        y = x.clone()
        y[x < 0] = 0
        return y

    arrows = sl.explain_gradient(f, torch.tensor([3.0, -5, 7])).steps[1].arrows
    assert [cell for _, (_, cell) in arrows] == [(0,), (2,)]
