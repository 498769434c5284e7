"""Brings any contestant's result into one form, so that all are seen to do the same job."""

import numpy as np

import sparse_lab as sl


def entries(x, shape, xp):
    """The flat places and the values of a sparse result, in order. None if it is dense."""
    if hasattr(x, "to_sparse_coo"):
        if "sparse" not in str(x.layout):
            return None
        x = x.to_sparse_coo()
        coords, values, shape = x._indices(), x._values(), x.shape
    elif hasattr(x, "setdiag"):  # of SciPy or CuPy
        x = x.tocoo()
        coords, values, shape = (x.row, x.col), x.data, x.shape
    elif hasattr(x, "coords"):
        coords, values = x.coords, x.data
    elif hasattr(x, "with_values"):  # ours, or TensorFlow's
        coords, values = xp.asarray(x.indices).T, x.values
    else:
        return None
    coords, values = xp.broadcast_arrays(*map(xp.asarray, coords)), xp.asarray(values).ravel()
    flat = coords[0] if len(coords) == 1 else xp.ravel_multi_index(coords, tuple(shape))
    flat = flat.ravel()
    order = slice(None) if (flat[1:] > flat[:-1]).all() else xp.argsort(flat)
    return flat[order], values[order]


def comparable(op, result, ours, xp):
    """A result as a list of arrays. `ours` is our own."""
    if op == "assert_greater":
        return [xp.asarray(result is None or bool(result))]
    if op == "segment_sample":  # what it draws differs, but not how many
        return [(xp.asarray(result) >= 0).sum(axis=1)]
    if op == "segment_top_k":  # not every peer gives positions
        return [xp.asarray(result[0] if isinstance(result, tuple) else result)]
    if isinstance(ours, sl.SparseTensor):
        found = entries(result, ours.shape, xp)
        if op in ("bucketize", "column_ids", "softmax", "log_softmax"):  # the cells are known
            return [found[1] if found else xp.asarray(result)]
        if op == "sampled_matmul":  # every cell is stored, even where a peer rounds to zero
            return list(found)
        if op == "random.dropout":  # what it keeps differs, but not the count or the sum by much
            return [xp.log(xp.asarray([len(found[1]), float(found[1].sum())]))]
        return [part[found[1] != 0] for part in found]  # some peers store no zeros
    if not isinstance(ours, tuple):
        return [xp.asarray(result)]
    first, second = map(xp.asarray, result)
    if op in ("unique", "find_duplicates"):  # the peers differ in their order
        first = np.array(first.tolist()) if first.dtype.kind in "OT" else first
        return [xp.sort(first), first[second] if op == "unique" else second]
    order = xp.argsort(second) if op == "deduplicate" else slice(None)
    return [first[order], second[order]]


def agree(actual, expected, xp):
    """Loose enough for peers that add up a long segment in float32."""
    actual, expected = actual.ravel(), expected.ravel()
    if actual.shape != expected.shape:
        return False
    if (actual == expected).all():
        return True
    if expected.dtype.kind != "f":
        return False
    usual = abs(expected[xp.isfinite(expected)]).mean()
    # TensorFlow has the largest float where the others have infinity.
    actual, expected = actual.clip(-1e38, 1e38), expected.clip(-1e38, 1e38)
    slack = 5e-3 * max(1, expected.size / 4e6)  # their error grows with the length of a segment
    return bool((abs(actual - expected) <= slack * abs(expected) + 1e-3 * usual).all())


def checker(op, ours, xp):
    """A function that raises unless a result is the same as ours."""
    expected = comparable(op, ours, ours, xp)

    def check(result):
        pairs = zip(comparable(op, result, ours, xp), expected, strict=True)
        if not all(agree(*pair, xp) for pair in pairs):
            raise AssertionError("its result is not the same as sparse_lab's")

    return check
