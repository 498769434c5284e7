"""Subscripts and operators against dense NumPy, and against SciPy, on generated inputs."""

import operator

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sparse_lab as sl
from sparse_lab import backends
from sparse_lab.backends.cpu.backend import kernels
from sparse_lab.core import tensor
from sparse_lab.ops import products

from .. import oracle
from ..support import NUMBERS, REALS, assert_same, home, retyped
from .test_properties import ANY_FLOAT, FINITE, SMALL, dense, shapes, tensors

X = sl.from_dense(DENSE := np.array([[1.0, 0, 2], [0, 0, 0], [0, -3, 4]]))
FAR = 10**15
FEWER = settings(max_examples=settings().max_examples // 3)


def on(backend, x):
    if isinstance(x, tuple):
        return tuple(on(backend, item) for item in x)
    if isinstance(x, sl.SparseTensor):
        return sl.SparseTensor(sl.to(x.indices, backend), sl.to(x.values, backend), x.shape)
    return sl.to(x, backend) if isinstance(x, np.ndarray) else x


def assert_is(result, backend, values, stored):
    assert isinstance(result, sl.SparseTensor) and result.backend == backend
    assert_same(result, oracle.cells_of(np.asarray(values), np.asarray(stored)), exact_dtype=True)


@st.composite
def laid_out(draw, shape=shapes(0, 4)):  # noqa: B008
    """A tensor in one of the forms that a pattern can have."""
    x = draw(tensors(shape, dtypes=("float64", "int64")))
    forms = [x, sl.coalesce(x), sl.coalesce(x.T).T, sl.reshape(x, x.shape)]
    if x.ndim == 2:
        forms += [sl.as_sparse(x.to_scipy().asformat(form)) for form in ("csr", "csc")]
    return draw(st.sampled_from(forms))


@st.composite
def keys(draw, shape):
    """Any mix of integers, slices, id arrays that broadcast, masks, None and an ellipsis."""
    block, items, axis = draw(shapes(1, 2)), [], 0
    while axis < len(shape):
        size, kind = shape[axis], draw(st.sampled_from(["slice", "ids", "ids", "int", "mask"]))
        axis += 1
        if kind == "mask":
            more = draw(st.integers(0, len(shape) - axis))
            items.append(
                draw(arrays.arrays(bool, shape[axis - 1 : axis + more], fill=st.nothing()))
            )
            axis += more
        elif kind == "slice" or not size:
            end = st.none() | st.integers(-5, 5)
            items.append(slice(draw(end), draw(end), draw(st.sampled_from([None, 2, -1, -2, 7]))))
        elif kind == "int":
            items.append(draw(st.integers(-size, size - 1)))
        else:
            own = [draw(st.sampled_from([n, 1])) for n in block[draw(st.integers(0, 1)) :]]
            ids = st.integers(-size, size - 1)
            items.append(draw(arrays.arrays("int32", tuple(own), elements=ids, fill=st.nothing())))
    i, j = sorted(draw(st.integers(0, len(items))) for _ in range(2))
    items = draw(st.sampled_from([items, items[:j], [*items[:i], ..., *items[j:]]]))
    for extra in draw(st.lists(st.sampled_from([None, None, None, True, False]), max_size=2)):
        items.insert(draw(st.integers(0, len(items))), extra)
    return tuple(items)


@given(st.data(), laid_out())
def test_subscripts_are_numpys(backend, data, x):
    there = x if backend == "numpy" else on(backend, x)
    for _ in range(4):  # the later ones use what the tensor has kept
        key = data.draw(keys(x.shape))
        try:
            expected = np.asarray(oracle.to_dense(x)[key])
        except IndexError:
            with pytest.raises(IndexError):
                there[key]
            continue
        result = there[on(backend, key) if data.draw(st.booleans()) else key]
        if expected.ndim:
            assert_is(result, backend, expected, oracle.stored(x)[key])
        else:
            assert_same(result, expected, exact_dtype=True)


@FEWER
@given(st.data(), tensors(arrays.array_shapes(min_dims=3, max_dims=3, max_side=3), SMALL))
def test_subscripts_of_huge_shapes(backend, data, x):
    """The same cells, moved far apart."""
    huge = on(backend, sl.SparseTensor(x.indices * FAR, x.values, [n * FAR for n in x.shape]))
    ids = [data.draw(arrays.arrays(int, 4, elements=st.integers(-n, n - 1))) for n in x.shape]
    every, back = slice(None, None, FAR), slice(-FAR, None, -FAR)
    for key, small in [
        ((every, back, every), np.s_[:, ::-1]),
        (tuple(i * FAR for i in ids), tuple(ids)),
        ((ids[0] * FAR, back, ids[2] * FAR), np.s_[ids[0], ::-1, ids[2]]),
        (np.ix_(*(i * FAR for i in ids)), np.ix_(*ids)),
        ((0, every, -FAR), np.s_[0, :, -1]),
    ]:
        assert_is(huge[key], backend, oracle.to_dense(x)[small], oracle.stored(x)[small])
    assert huge[1:, ::-1].shape == (x.shape[0] * FAR - 1, *huge.shape[1:])
    assert_same(huge[::-1, None][::-1, 0], huge)
    assert_same(huge * huge.T.T, oracle.coalesce(home(huge * huge)))


def test_a_batch_reads_only_its_rows(backend, monkeypatch):
    rng, xp = np.random.default_rng(0), backends.get(backend)
    for height in (100, FAR):
        rows = rng.integers(0, 100, 400)
        x = on(backend, sl.SparseTensor(np.stack([rows, rows % 7], 1), np.ones(400), (height, 7)))
        x[[0]]
        with monkeypatch.context() as patch:
            sizes = []
            for name in ("gather", "argsort", "nonzero", "cumsum", "expand", "ravel", "count"):

                def noted(*args, original=getattr(xp, name), sizes=sizes):  # noqa: B008
                    sizes.append(len(result := original(*args)))
                    return result

                patch.setattr(xp, name, noted)
            for key in ([3, 5], slice(3, 5), slice(5, 1, -2), 3):
                assert x[key].nnz == np.isin(rows, np.arange(100)[key]).sum()
        assert 0 < max(sizes) < 30


def test_other_kinds_of_subscript(backend):
    x = on(backend, X)
    for key in (
        pd.Series([2, 0], [7, 8]),
        pd.Series([True, False, True]),
        range(2),
        [],
        np.uint8(2),
    ):
        assert_is(x[key], backend, DENSE[key], DENSE[key] != 0)
    assert_same(sl.to_dense(x[x > 1]), DENSE[DENSE > 1])
    assert_same([sl.to_dense(row) for row in x], list(DENSE))
    assert sl.from_dense(["", "b"])[-1] == "b"


BINARY = ["mul", "truediv", "pow", "sub", "add", "eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("name", BINARY)
@FEWER
@given(
    st.data(),
    arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3),
)
def test_operators_are_numpys_or_refuse_to_densify(backend, name, data, both):
    function, ordered = getattr(operator, name), name in ("lt", "le", "gt", "ge", "pow")
    dtypes, elements = (REALS, ANY_FLOAT) if ordered else (NUMBERS, FINITE)
    x = data.draw(tensors(both.input_shapes[0], SMALL, dtypes))
    other = data.draw(
        tensors(both.input_shapes[1] if name == "mul" else x.shape, SMALL, dtypes[::-1])
        | dense(both.input_shapes[1], elements, dtypes[::-1])
        | st.sampled_from([0, 2, 0.5, True, np.float32(3), np.int8(2), np.float64(-1)])
    )
    step = data.draw(st.sampled_from([1, 1, -1]))
    is_sparse = isinstance(other, sl.SparseTensor)
    cells = oracle.to_dense(x), oracle.to_dense(other) if is_sparse else other
    operands = on(backend, (x, other))[::step]
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(function(*cells[::step]))
            gaps = function(*(x.dtype.type(0), other.dtype.type(0) if is_sparse else other)[::step])
    except (TypeError, ValueError):  # minus for bools, and negative powers of integers
        gaps = 1
    if name in ("add", "sub") and not is_sparse and isinstance(other, np.ndarray):
        gaps = 1
    if name == "truediv":
        gaps = is_sparse or step < 0
    if backend == "tensorflow" and name in BINARY[5:] and step < 0 and type(other) is np.ndarray:
        gaps = 1  # TensorFlow's comparisons never hand over to the operand on their right
    if np.any(gaps) or (name == "pow" and (is_sparse or step < 0)):
        with pytest.raises((TypeError, ValueError)):
            function(*operands)
        return
    stored = oracle.stored(x)
    if is_sparse:
        stored = stored & oracle.stored(other) if name == "mul" else stored | oracle.stored(other)
    stored = expected if name in BINARY[5:] else np.broadcast_to(stored, expected.shape)
    if expected.dtype == np.int8 and x.dtype == bool and name == "pow":
        return  # NumPy's dtype here depends on its version
    result = function(*operands)
    assert_is(result, backend, expected, stored)


@given(tensors(shapes(0, 4), FINITE, NUMBERS), st.sampled_from(["bool", "int64", "float32"]))
def test_one_operand(backend, x, dtype):
    there, cells, stored = on(backend, x), oracle.to_dense(x), oracle.stored(x)
    for function in (abs, operator.attrgetter("T"), *([operator.neg] * (x.dtype != bool))):
        mask = stored.T if isinstance(function, operator.attrgetter) else stored
        assert_is(function(there), backend, function(cells), mask)
    if x.dtype.kind != "c":
        assert_is(there.astype(dtype), backend, cells.astype(dtype), stored)


@pytest.mark.parametrize("form", ["csr_array", "csc_array", "coo_array", "csr_matrix"])
def test_scipy_and_pandas_on_either_side(form):
    other = getattr(scipy.sparse, form)(DENSE.T)
    for name in ("mul", "add", "sub", "matmul", "ne", "lt", "gt"):
        function = getattr(operator, name)
        assert_same(sl.to_dense(function(X, other)), function(DENSE, DENSE.T))
        assert_same(sl.to_dense(function(other, X)), function(DENSE.T, DENSE))
    for a, b in ((X, other), (other, X)):
        with pytest.raises(TypeError, match=r"\(x != y\).nnz == 0"):
            a == b  # noqa: B015
    for factor in (pd.Series([1.0, 2, 3]), [1, 2, 3], np.ones((3, 1)), np.float32(2)):
        expected = scipy.sparse.csr_array(DENSE).multiply(np.asarray(factor)).toarray()
        assert_same([sl.to_dense(X * factor), sl.to_dense(factor * X)], [expected] * 2)


def test_missing_cells_stay_missing_and_repeats_add_up_first(backend):
    x = on(backend, sl.SparseTensor([[0], [0]], [2.0, -1.0], (2,)))
    odd = sl.from_dense([0, np.nan])
    for result, first in [
        (x * np.inf, np.inf),
        (x * [1, np.nan], 1),
        (x / 0, np.inf),
        (x * odd, 0),
        (abs(x), 1),
        (x**2, 1),
        (sum([x, x]), 2),
        ((x > 0) & (x > 0.5) | (x < 0), True),
    ]:
        assert home(sl.to_dense(result)).tolist() == [first, 0]


@pytest.mark.parametrize(
    ("code", "error", "says"),
    [
        ("x + 1", TypeError, r"x.with_values\(x.values \+ 1\).*sl.to_dense\(x\) \+ 1"),
        ("1 - x", TypeError, r"1 - sl.to_dense\(x\)"),
        ("np.ones(3) + x", TypeError, "sl.from_dense"),
        ("1 / x", TypeError, "would fill the missing cells"),
        ("x ** 0", ValueError, "would fill the missing cells"),
        ("x == x", TypeError, "x != y"),
        ("x == 0", ValueError, "x != y"),
        ("x < 1", ValueError, "x >= y"),
        ("x == None", TypeError, "None"),
        ("np.array_equal(x, x)", TypeError, "x != y"),
        ("np.dot(x, x)", TypeError, "x @ y"),
        ("np.sum(x, axis=0)", TypeError, "sl.reduce_sum"),
        ("np.linalg.norm(x)", TypeError, "sl.to_dense.*x.to_scipy"),
        ("scipy.sparse.coo_array(x)", TypeError, "x.to_scipy"),
        ("x.sum(axis=1)", AttributeError, r"no sum. Write sl.reduce_sum\(x, axis\)"),
        ("x.tocsr()", AttributeError, r"x.to_scipy\(\).tocsr\(\)"),
        ("scipy.sparse.csr_array(x)", ValueError, "unrecognized.*SparseTensor"),
        ("bool(x)", ValueError, "neither true nor false"),
        ("1 in x", TypeError, "container|iterable"),
        ("x * np.ones(2)", ValueError, r"\(3, 3\) and \(2,\) do not broadcast"),
        ("x[3]", IndexError, "3 is out of range for axis 0"),
        ("x[:, [0, -4]]", IndexError, "-4 is out of range for axis 1"),
        ("x[np.array([2**64 - 1], 'uint64')]", IndexError, "out of range"),
        ("x[0.5]", IndexError, "float64"),
        ("x[0, 0, 0]", IndexError, "3 axes"),
        ("x[[True]]", IndexError, "mask of shape"),
        ("x[::0]", ValueError, "step"),
        ("sl.take(x, [-1])", ValueError, "outside the range"),
        ("x.__setitem__(0, 1)", TypeError, "sl.put"),
    ],
)
def test_errors_say_what_to_write(backend, code, error, says):
    with pytest.raises(error, match=says):
        eval(code, {"x": on(backend, X), "np": np, "scipy": scipy, "sl": sl})


def test_other_libraries_names_are_absent_and_their_advice_runs():
    assert all(hasattr(X, name) for name in dir(X))
    for name, message in tensor._INSTEAD.items():
        assert not hasattr(X, name) and not hasattr(sl.SparseTensor, name)
        code = message.partition("Write ")[2][:-1].partition(", after")[0].replace("(x, ...)", "")
        eval(code, {"sl": sl, "np": np, "x": abs(X), "y": X, "axis": 0, "p": 2, "backend": "numpy"})


def test_hash_length_and_truth():
    assert {X: 1, X.T: 2}[X] == 1
    assert len(X[:2]) == 2
    assert X[:1, :1] and not X[1:2, :1]


# Products of two sparse tensors


def matrix(rng, height, width, lengths, dtype="float32"):
    rows = rng.permutation(np.arange(height).repeat(rng.choice(lengths, height)))
    cells = np.stack([rows, rng.integers(0, width, len(rows))], axis=1)
    return sl.SparseTensor(
        cells, retyped(rng.integers(-3, 4, len(rows)) * 1.0, dtype), (height, width)
    )


def assert_is_scipys_product(result, a, b):
    met = (x.with_values(np.ones(x.nnz)).to_scipy() for x in (a, b))
    met, product = operator.matmul(*met).tocoo(), (a.to_scipy() @ b.to_scipy()).tocsr()
    met.sum_duplicates()
    np.testing.assert_array_equal(home(result).indices, np.stack(met.coords, axis=1))
    np.testing.assert_array_equal(home(result).values, product[met.coords], strict=True)


@pytest.mark.parametrize("roomy", [1 << 23, 500])
@pytest.mark.parametrize("width", [50, 5_000, 300_000])
def test_the_cpus_product_for_short_long_and_crowded_rows(width, roomy, three_threads, monkeypatch):
    monkeypatch.setattr(kernels("rows"), "ROOMY", roomy)
    monkeypatch.setattr(backends.get("numpy"), "large", 2000)
    monkeypatch.setattr(products, "few_enough", lambda *_: True)  # so the columns stay far apart
    rng = np.random.default_rng(width)
    a, b = matrix(rng, 60, 90, [0, 1, 2, 3, 90]), matrix(rng, 90, width, [0, 1, 3, 9, 20, 200])
    assert_is_scipys_product(a @ b, a, b)
    ids = rng.integers(0, 90, 50)
    for x in (b, sl.coalesce(b), sl.coalesce(b)):
        for _ in range(2):
            assert not (x[ids].to_scipy() - b.to_scipy().tocsr()[ids]).count_nonzero()


@pytest.mark.parametrize("width", [4, FAR])
def test_a_product_goes_block_by_block(backend, width, monkeypatch):
    monkeypatch.setattr(products, "MOST_PAIRS", 40)
    rng, sizes = np.random.default_rng(0), []
    a, b = matrix(rng, 12, 9, [0, 2, 5]), matrix(rng, 9, 4, [0, 3, 6])
    wide = sl.SparseTensor(b.indices * [1, width // 4], b.values, (9, width))
    added_up = products._added_up
    monkeypatch.setattr(products, "_added_up", lambda x: sizes.append(x.nnz) or added_up(x))
    assert_is_scipys_product((on(backend, a) @ wide)[:, :: width // 4], a, b)
    assert len(sizes) > 1 and max(sizes) <= 40 + 12 * 4 // 4  # and a quarter of the result


def test_repeats_in_one_row_make_no_more_pairs(backend, monkeypatch):
    monkeypatch.setattr(products, "MOST_PAIRS", 40)
    sizes, added_up = [], products._added_up
    monkeypatch.setattr(products, "_added_up", lambda x: sizes.append(x.nnz) or added_up(x))
    a = sl.SparseTensor([[0, 0]] * 30, np.float32([2**30, 1, -(2**30)] * 10), (1, 1))
    b = sl.from_dense(np.float32([range(1, 9)]))
    product = home(sl.to_dense(on(backend, a) @ b))
    assert product.dtype == np.float32 and product.tolist() == [list(range(10, 90, 10))]
    assert max(sizes, default=0) <= 8


def test_a_huge_product_is_refused(backend, monkeypatch):
    monkeypatch.setattr(sl.settings, "max_result_bytes", 1 << 20)
    column = on(backend, sl.from_dense(np.ones((3000, 1), "float32")))
    with pytest.raises(ValueError, match="over 100 times its inputs"):
        column @ column.T


@given(
    st.data(),
    arrays.mutually_broadcastable_shapes(
        signature="(m,k),(k,p)->(m,p)", min_side=0, max_side=3, max_dims=2
    ),
)
def test_sampled_matmul(backend, data, both):
    a, b = (data.draw(dense(shape, FINITE, NUMBERS)) for shape in both.input_shapes)
    pattern = data.draw(tensors(both.result_shape))
    result = sl.sampled_matmul(*on(backend, (a, b, pattern)))
    assert_same(result, oracle.sampled_matmul(a, b, pattern), exact_dtype=True)
    in_order = list(dict.fromkeys(map(tuple, pattern.indices.tolist())))
    assert list(map(tuple, home(result).indices.tolist())) == in_order
