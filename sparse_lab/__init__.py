"""Sparse tensors and segment reductions, step by step: `import sparse_lab as sl`."""

import importlib
from typing import Any

from .core.limits import settings
from .core.segments import Segments
from .core.tensor import SparseTensor, as_sparse, to
from .ops import operators as _operators
from .ops import random
from .ops.arithmetic import add, maximum, minimum, multiply
from .ops.bags import embedding_bag
from .ops.coalescing import coalesce
from .ops.construct import bucketize, column_ids, empty, from_ragged, merge, ones
from .ops.dense import from_dense, to_dense, top_k
from .ops.duplicates import deduplicate, find_duplicates, mask_rows, unique
from .ops.editing import fill_empty_rows, put, retain
from .ops.guards import assert_greater, greater, safe_divide, safe_mean, where
from .ops.indexing import gather, scatter
from .ops.layouts import ids_from_lengths, ids_from_offsets, offsets_from_ids, sort_by_segment
from .ops.ordering import segment_quantile, segment_rank, segment_sample, segment_top_k
from .ops.products import matmul, sampled_matmul
from .ops.reductions import (
    reduce_all,
    reduce_any,
    reduce_count,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sparse,
    reduce_sum,
)
from .ops.scans import segment_cummax, segment_cummin, segment_cumprod, segment_cumsum
from .ops.segments import (
    rowwise_segment_sum,
    segment_all,
    segment_any,
    segment_argmax,
    segment_argmin,
    segment_count,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_std,
    segment_sum,
    segment_var,
)
from .ops.selecting import take
from .ops.shaping import concat, reshape, transpose
from .ops.softmax import (
    log_softmax,
    segment_log_softmax,
    segment_logsumexp,
    segment_softmax,
    softmax,
)

# Loaded on first use, so that the library imports without ipywidgets and matplotlib.
_VIEWS = {
    "explain": "steps.explain",
    "explain_gradient": "gradient.explain",
    "explain_threads": "threads.explain",
    "playground": "playground.widget",
    "show": "show",
}
_MODULES = {"plot": "views.plot", "recipes": "recipes"}


def __getattr__(name: str) -> Any:
    if name in _VIEWS:
        return getattr(importlib.import_module(f".views.{_VIEWS[name]}", __name__), name)
    if name in _MODULES:
        return importlib.import_module(f".{_MODULES[name]}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_VIEWS, *_MODULES})


def _picture(x: SparseTensor, **options: Any) -> Any:
    return __getattr__("show")(x)._repr_mimebundle_(**options)


# Joined here, because the ops know nothing of the views above them.
SparseTensor._repr_mimebundle_ = _picture  # type: ignore[attr-defined]
