"""NumPy, or CuPy in its place."""

from .base import Cells, along, is_ours, is_sparse
from .dense import Dense
from .order import Sorter
from .segments import Way

UFUNCS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


class NumPy(Dense, Sorter):
    def ways(self, values, s, empty):
        xp = self.xp

        def blank(kind, values, n):
            return xp.full((n, *values.shape[1:]), self.start(kind, values), values.dtype)

        def at(kind, values, ids, n):
            getattr(xp, UFUNCS[kind]).at(out := blank(kind, values, n), ids, values)
            return out

        def reduceat(kind, values, offsets):
            reduce, full = getattr(xp, UFUNCS[kind]).reduceat, offsets[1:] > offsets[:-1]
            if full.all():
                return reduce(values, offsets[:-1])
            out = blank(kind, values, s.n)
            out[full] = reduce(values, offsets[:-1][full])
            return out

        yield from self.by_offsets(s, tuple(UFUNCS), reduceat)
        if s.ids is not None:
            yield Way(tuple(UFUNCS), at)
            if values.ndim == 1 and values.dtype.kind == "f":
                yield Way(("sum",), lambda _, values, ids, n: xp.bincount(ids, values, n))

    def argsort(self, keys):
        return self.xp.argsort(keys, kind="stable")

    def segment_sample(self, s, k, seed, weights=None):
        def draw():
            luck = self.xp.random.default_rng(seed).random(len(s.ids))
            return self.best(luck if weights is None else self.xp.log(luck) / weights, s.ids, s, k)

        yield draw

    def scatter(self, values, s, fill=0, drop_invalid=False):
        def write():
            out = self.xp.full((s.n + 1, *values.shape[1:]), fill, values.dtype)
            out[s.ids.clip(-1, s.n) if drop_invalid else s.ids] = values
            return out[:-1]

        yield write

    def rowwise_segment_sum(self, values, ids, n):
        xp, size = self.xp, len(ids) * n
        yield lambda: xp.bincount((ids + xp.arange(0, size, n)[:, None]).ravel(), values.ravel())

    def ids_from_lengths(self, lengths):
        yield lambda: self.repeat(self.xp.arange(len(lengths)), lengths)

    def ids_from_offsets(self, offsets):
        yield lambda: self.repeat(self.xp.arange(len(offsets) - 1), self.xp.diff(offsets))

    def offsets_from_ids(self, s):
        """The ids may come in any order, so a search must first see that they are sorted."""
        xp, ids = self.xp, s.ids
        yield lambda: xp.pad(xp.bincount(ids, minlength=s.n).cumsum(), (1, 0))
        if s.is_sorted:
            yield lambda: (bool((ids[1:] >= ids[:-1]).all()), self.offsets(s, ids))[1]

    def sort_by_segment(self, values, s):
        def sort():  # 16-bit keys get a radix sort
            order = self.xp.argsort(s.ids.astype("uint16") if s.n < 2**16 else s.ids, kind="stable")
            return values[order], s.ids[order]

        yield sort

    def unique(self, x):
        if x.dtype.kind not in "OU":  # sorting strings takes seconds
            yield self.timed(lambda x: self.xp.unique(x, return_inverse=True), x)

    def find_duplicates(self, x):
        def find():
            values, inverse, counts = self.xp.unique(x, return_inverse=True, return_counts=True)
            return values[counts > 1], self.xp.flatnonzero((counts > 1)[inverse])

        yield find

    def mask_rows(self, rows, ids, drop):
        def mask():
            kept = self.xp.flatnonzero(self.xp.isin(ids, drop, invert=True))
            return self.rows_at(rows, kept), ids[kept]

        yield mask

    def from_dense(self, x):
        def cells():
            flat = self.xp.flatnonzero(x != 0)
            return Cells(self.xp.divmod(flat, x.shape[1]), x.ravel()[flat])

        yield cells

    def to_dense(self, x, fill=0):
        if is_ours(x):
            yield self.writing(lambda: self.xp.full(x.shape, fill, x.dtype), x)

    def put(self, target, updates):
        if not is_sparse(target):
            yield self.writing(target.copy, updates)

    def writing(self, blank, x):
        flat, values = self.xp.ravel_multi_index(tuple(x.indices.T), x.shape), x.values

        def write():
            (out := blank()).ravel()[flat] = values
            return out

        return write

    def transpose(self, x, axes=(1, 0)):
        """Like us, it ends with the coordinates in one array."""
        if is_ours(x):
            indices, values = x.indices, x.values
            yield lambda: Cells(indices[:, list(axes)].T, values)
            yield lambda: Cells(self.xp.stack([indices[:, a] for a in axes]), values)

    def reshape(self, x, shape):
        (rows, columns), values = x.indices.T.copy(), x.values

        def cells():
            flat = rows * x.shape[1] + columns
            new_rows = flat // shape[1]
            return Cells(self.xp.stack([new_rows, flat - new_rows * shape[1]]), values)

        yield cells

    def matmul(self, a, b):
        if not is_sparse(a) and not is_sparse(b):
            yield lambda: a @ b

    def sampled_matmul(self, a, b, pattern):
        cells = pattern.tocoo().coords if hasattr(pattern, "tocoo") else pattern.indices.T
        yield lambda: Cells(cells, self.xp.einsum("ik,ik->i", a[cells[0]], b.T[cells[1]]))

    def reduce_sparse(self, x, kind, axis, keepdims=False, implicit_zeros=False):
        offsets = along(x, axis, self.xp)[1].offsets

        def cells(dense):
            stored = self.xp.flatnonzero(offsets[1:] > offsets[:-1])
            return Cells([stored], dense()[stored])

        for dense in self.reduce(kind, x, axis, keepdims, implicit_zeros):
            yield lambda dense=dense: cells(dense)

    def top_k(self, x, k):
        xp, rows = self.xp, self.xp.arange(len(x))[:, None]

        def cells():
            columns = xp.argpartition(x, -k, axis=1)[:, -k:]
            return Cells((rows, columns), xp.take_along_axis(x, columns, 1))

        yield cells
