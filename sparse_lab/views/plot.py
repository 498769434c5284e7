"""Matplotlib plots, for data that is too large to draw cell by cell.

Each takes data from any back end, draws on `ax` or on a new figure, and returns the axes.
"""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from sparse_lab.core.checks import check_vector
from sparse_lab.core.segments import Segments, check_ids
from sparse_lab.core.tensor import SparseTensor, is_sparse, to
from sparse_lab.ops.coalescing import coalesce
from sparse_lab.ops.dense import from_dense
from sparse_lab.views.draw.canvas import PALETTE
from sparse_lab.views.draw.text import counted, short, sizes_of

__all__ = ["PALETTE", "graph", "segment_sizes", "spy", "timings"]

MOST_PIXELS = 150  # along one side of a spy plot, so that a lone entry still shows
MOST_BARS = 40
MOST_NODES, MOST_EDGES, MOST_ARROWS = 300, 3000, 300

_BLUE, _GREY = PALETTE[7], "#535c66"
_MARKERS = "osD^vP*"  # seven, so that with eight colours no two of 56 groups look alike
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$5 to $9" is no formula


def spy(x: Any, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Show where a tensor stores entries. If it is large, a pixel counts a block of cells.

    Parameters
    ----------
    x : sparse tensor or array, of any shape
        A stored zero counts. A higher rank than 2 is seen along its last two axes.

    Examples
    --------
    >>> x = sl.SparseTensor([[0, 5], [10**11, 7]], [1, 1], (10**12, 10**12))
    >>> float(spy(x).images[0].get_array().sum())
    2.0
    """
    x = _sparse(x)
    rows, columns = extent = [max(size, 1) for size in ((1, 1) + x.shape)[-2:]]
    block = [-(-size // MOST_PIXELS) for size in extent]
    height, width = (-(-size // side) for size, side in zip(extent, block, strict=True))
    pixels = np.pad(x.indices[:, -2:], ((0, 0), (max(0, 2 - x.ndim), 0))) // block
    counts = np.bincount(pixels @ [width, 1], minlength=height * width).reshape(height, width)

    facts = f"{sizes_of(x.shape)}, {x.nnz:,} stored"
    facts += ", seen along the last two axes" if x.ndim > 2 else ""
    ax = _axes(ax, (5.2, float(np.clip(4.4 * rows / columns, 2.4, 4.6))), title, facts)
    graded = counts.max() > 1
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        cmap=LinearSegmentedColormap.from_list("", [PALETTE[1] if graded else _BLUE, "#00243d"]),
        norm=LogNorm(1, max(2, counts.max())),
        extent=(-0.5, width * block[1] - 0.5, height * block[0] - 0.5, -0.5),
        aspect="equal" if 1 / 4 <= rows / columns <= 4 else "auto",
        interpolation="nearest",
    )
    if graded:
        ticks = np.unique(np.geomspace(1, counts.max(), 5).round())
        bar = ax.figure.colorbar(image, ax=ax, shrink=0.8, ticks=ticks, format="{x:,.0f}")
        bar.minorticks_off()
        bar.set_label(f"entries in a block of {sizes_of(tuple(block))}")
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), xlabel="column", ylabel="row")
    ax.spines[:].set_visible(True)
    _whole_numbers(ax.xaxis, ax.yaxis)
    return ax


def segment_sizes(
    ids: Any,
    num_segments: int | None = None,
    *,
    labels: Any = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Show how many entries the segments have: a bar each, or past 40, a curve by rank.

    Parameters
    ----------
    ids : integer array, Segments or sparse tensor
        The segments of a sparse tensor are its rows.
    num_segments : int, optional
        By default the number of `labels`, or else the largest id plus one.
    labels : sequence, optional
        A name for each bar, or a dict from ids to names.

    Examples
    --------
    >>> [int(bar.get_height()) for bar in segment_sizes([0, 2, 0, 0], 4).patches]
    [3, 0, 1, 0]
    """
    if is_sparse(ids):
        x = _sparse(ids)
        ids, num_segments = x.indices[:, 0], x.shape[0] if num_segments is None else num_segments
    if num_segments is None and labels is not None:
        num_segments = _count(ids, [labels])
    checked = check_ids(to(ids, "numpy"), num_segments)
    ids, n = checked.ids[checked.valid], checked.num_segments
    names = None if labels is None else _one_each(labels, n, "labels", "segment")
    used, sizes = np.unique(ids, return_counts=True)

    facts = f"{counted(ids.size, 'entry', 'entries')} in {counted(n, 'segment')}"
    facts += f": the largest has {sizes.max(initial=0):,}; {n - used.size:,} empty"
    ax = _axes(ax, (6.4, 3.2), title, facts)
    if n <= MOST_BARS:
        heights = np.bincount(ids.ravel().astype(np.int64), minlength=n)
        bars = ax.bar(range(n), heights, color=[_colour(segment) for segment in range(n)])
        ax.bar_label(bars, fmt="{:,.0f}" if n <= 16 else "", padding=2, fontsize=9)
        ax.set(xlabel="" if labels is not None else "segment", ylabel="entries", ymargin=0.12)
        _whole_numbers(ax.xaxis, ax.yaxis)
        if names is not None or n <= 20:
            texts = _texts(range(n) if names is None else names)
            crowded = n * max(map(len, texts), default=0) > 60
            ax.set_xticks(range(n), texts, rotation=90 * crowded, **_LITERAL)
    elif sizes.size:
        # One step for each distinct size: m entries make fewer than sqrt(2m) of them.
        distinct, segments = (part[::-1] for part in np.unique(sizes, return_counts=True))
        ax.stairs(distinct, 1 + np.append(0, segments.cumsum()), baseline=0.7, fill=True, fc=_BLUE)
        ax.set(xscale="log", yscale="log", xlabel="segments, largest first", ylabel="entries")
        ax.set_ylim(0.7, max(10, 1.3 * distinct[0]))
        _engineering(ax.xaxis, ax.yaxis)
    return ax


def graph(
    edges: Any,
    targets: Any = None,
    *,
    groups: Any = None,
    labels: Any = None,
    positions: Any = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a graph, the same way each time. Of a large one, draw the busiest part and say so.

    Parameters
    ----------
    edges, targets
        A square adjacency matrix, sparse or dense, whose larger values get thicker lines; or two
        vectors of node ids, one for each end. Edges get arrows unless all run both ways.
    groups : array, shape [nodes], optional
        The class of each node, as an id or a name. It picks the colour and the shape.
    labels : sequence, length nodes, optional
        By default a small graph's nodes show their ids. This, `groups` and `positions` may also
        be a dict from ids; a node that has no label there keeps its id.
    positions : array, shape [nodes, 2], optional
        By default springs place the nodes.

    Examples
    --------
    >>> graph([0, 1], [1, 2], labels=["a", "b", "c"]).get_title("left")
    '3 nodes, 2 edges'
    """
    given = [x for x in (groups, labels, positions) if x is not None]
    x = _adjacency(edges, targets, given)
    n, ends, weights = x.shape[0], x.indices, np.abs(x.values.astype(np.float64))
    back = np.lexsort(ends.T)
    directed = (ends != ends[back, ::-1]).any() or not np.allclose(weights, weights[back], atol=0)
    if not directed:
        ends, weights = (part[ends[:, 0] <= ends[:, 1]] for part in (ends, weights))
    facts = f"{counted(n, 'node')}, {counted(len(ends), 'edge')}"

    used, degrees = np.unique(ends, return_counts=True)
    busiest = np.sort(used[np.argsort(-degrees, kind="stable")[:MOST_NODES]])
    nodes = np.arange(n) if n <= MOST_NODES else busiest
    drawn = np.flatnonzero(np.isin(ends, nodes).all(axis=1))
    drawn = np.sort(drawn[np.argsort(-weights[drawn], kind="stable")[:MOST_EDGES]])
    if len(nodes) < n or len(drawn) < len(ends):
        facts += f". Drawn: the {len(nodes):,} busiest, with {counted(len(drawn), 'edge')}"
    facts += ". Too many for arrows" if directed and len(drawn) > MOST_ARROWS else ""
    network = nx.DiGraph() if directed else nx.Graph()
    network.add_nodes_from(nodes.tolist())
    network.add_edges_from(pairs := list(map(tuple, ends[drawn].tolist())))

    names = nodes if labels is None else _one_each(labels, n, "labels", "node")[nodes]
    kinds = 0 * nodes if groups is None else _one_each(groups, n, "groups", "node")[nodes]
    if positions is None:
        places = nx.spring_layout(network.to_undirected(), seed=0, method="energy") if n else {}
    else:
        places = dict(zip(nodes, _one_each(positions, n, "positions", "node")[nodes], strict=True))
    ax = _axes(ax, (6.4, 4.8), title, facts)
    ax.set_axis_off()
    size = 260 if len(nodes) <= 50 else 12_000 / len(nodes)
    strength = np.nan_to_num(weights[drawn], posinf=0)
    varied = strength.size and np.ptp(strength) > 0
    widths = 0.3 + 2.7 * strength / strength.max() if varied else 0.8
    lines = {"width": widths, "edge_color": _GREY, "alpha": 0.5, "node_size": size}
    arrows = bool(directed) and len(pairs) <= MOST_ARROWS
    nx.draw_networkx_edges(network, places, pairs, arrows=arrows, ax=ax, **lines)
    _draw_nodes(ax, np.reshape([places[node] for node in nodes], (-1, 2)), kinds, size)
    if labels is not None or len(nodes) <= 50:
        named = dict(zip(network, _texts(names), strict=True))
        busiest_first = sorted(network, key=network.degree, reverse=True)
        _name_nodes(ax, [(named[node], places[node]) for node in busiest_first], size)
    return ax


def timings(
    seconds: Mapping[Any, Any],
    sizes: Any = None,
    *,
    xlabel: str = "entries",
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Compare measured times: a bar for each name or, with `sizes`, a line on log axes.

    Parameters
    ----------
    seconds : mapping from a name to a time, or to a time for each size
        Of repeated times without `sizes`, the bar is the median and a line spans them all.
    sizes : vector, optional

    Examples
    --------
    >>> [text.get_text() for text in timings({"loop": 0.25, "kernel": 0.002}).texts]
    ['250 ms', '2 ms']
    """
    times = {name: np.ravel(to(t, "numpy")).astype(float) for name, t in dict(seconds).items()}
    sizes = None if sizes is None else check_vector(to(sizes, "numpy"), "sizes")
    for name, measured in times.items():
        if not measured.size or (measured < 0).any():
            raise ValueError(f"The times of {name!r} must be seconds, but are {measured}.")
        if sizes is not None:
            _one_each(measured, len(sizes), f"seconds[{name!r}]", "size")
    unit = EngFormatter("s")
    if sizes is None:
        ax = _axes(ax, (6.4, 1.1 + 0.4 * len(times)), title, "shorter is faster")
        for row, measured in enumerate(times.values()):
            median, ends = np.median(measured), (measured.min(), measured.max())
            ax.barh(row, median, color=_colour(row))
            ax.plot(ends, (row, row), color="black", linewidth=1)
            text = unit(float(f"{median:.3g}")) if np.isfinite(median) else "not measured"
            at = (np.nan_to_num(ends[1], posinf=0), row)
            ax.annotate(text, at, (4, 0), textcoords="offset points", va="center")
        ax.set_yticks(range(len(times)), _texts(times), **_LITERAL)
        ax.set(xmargin=0.16, ylim=(len(times) - 0.4, -0.6))
        ax.xaxis.set_major_formatter(unit)
        return ax
    ax = _axes(ax, (6.4, 3.6), title, "lower is faster")
    for row, measured in enumerate(times.values()):
        ax.loglog(sizes, measured, color=_colour(row), marker=_MARKERS[row % len(_MARKERS)])
    _engineering(ax.xaxis)
    _engineering(ax.yaxis, unit="s")
    ax.set_xlabel(xlabel, **_LITERAL)
    ax.grid(alpha=0.25)
    _legend(ax, list(ax.lines)[len(ax.lines) - len(times) :], times)
    return ax


def _sparse(x: Any) -> SparseTensor:
    x = to(x, "numpy")
    return x if is_sparse(x) else from_dense(x)


def _adjacency(edges: Any, targets: Any, given: list[Any]) -> SparseTensor:
    if targets is not None:
        ends = [check_vector(to(end, "numpy"), "Each end", "iu") for end in (edges, targets)]
        _one_each(ends[1], len(ends[0]), "targets", "edge")
        pairs = np.stack(ends, axis=1, dtype=np.int64)
        given = [*given, *(end for end in (edges, targets) if type(end) is Segments)]
        nodes = check_ids(pairs, _count(pairs, given), name="the edges")
        nodes.check()
        edges = SparseTensor(pairs, np.ones(len(pairs)), (nodes.num_segments,) * 2)
    x = _sparse(edges)
    if x.ndim != 2 or x.shape[0] != x.shape[1]:
        raise ValueError(
            f"An adjacency matrix is square, but this has shape {x.shape}. "
            "For a list of edges, pass the two ends apart: graph(sources, targets)."
        )
    return coalesce(x)


def _draw_nodes(ax: Axes, points: np.ndarray, groups: np.ndarray, size: float) -> None:
    sortable = _texts(groups) if groups.dtype == object else groups
    kinds, which = np.unique(sortable, return_inverse=True)
    if len(kinds) > len(PALETTE) * len(_MARKERS):
        raise ValueError(f"groups holds {len(kinds)} different values: too many to tell apart.")
    tones = kinds.tolist() if kinds.dtype.kind in "iu" else range(len(kinds))
    dots = []
    for number, tone in enumerate(tones):
        # A tint with a full outline, as in every other picture, so that text on it can be read.
        (x, y), marker = points[which == number].T, _MARKERS[tone % len(_MARKERS)]
        ax.scatter(x, y, size, "white", marker=marker, zorder=2)
        colours: Any = {"facecolor": (_colour(tone), 0.5), "edgecolor": _colour(tone)}
        dots.append(ax.scatter(x, y, size, marker=marker, zorder=2, **colours))
    if 1 < len(kinds) <= 16:
        _legend(ax, dots, kinds, markerscale=(70 / size) ** 0.5)


def _name_nodes(ax: Axes, labels: list[tuple[str, Any]], size: float) -> None:
    """Write short labels in their nodes and long ones above, unless an earlier one is there."""
    ax.figure.canvas.draw()  # settles where things are
    taken: list[Any] = []
    for text, place in labels:
        offset = (0, 0 if len(text) <= 2 and size > 200 else size**0.5 / 2 + 5)
        look = {"ha": "center", "va": "center", "fontsize": 8, **_LITERAL}
        label = ax.annotate(text, place, offset, textcoords="offset points", **look)
        if (box := label.get_window_extent()).count_overlaps(taken):
            label.remove()
        else:
            taken.append(box)
    if hidden := len(labels) - len(taken):
        note = f"No room for {counted(hidden, 'more label')}."
        ax.text(0, 0, note, transform=ax.transAxes, va="top", fontsize=8, color=_GREY)


def _count(ids: Any, given: list[Any]) -> int | None:
    """Return how many ids there are, by what is given for each. A dict may leave some out."""
    counts = [len(x) for x in given if not isinstance(x, Mapping | Segments)]
    counts += sorted((x.num_segments for x in given if type(x) is Segments), reverse=True)
    keys = [key for x in given if isinstance(x, Mapping) for key in x if isinstance(key, Integral)]
    if counts:
        return counts[0]
    return int(max(*keys, np.max(to(ids, "numpy"), initial=0))) + 1 if keys else None


def _one_each(items: Any, count: int, name: str, noun: str) -> np.ndarray:
    if type(items).__name__ == "Series" and set(items.index) == set(range(count)):
        items = items.sort_index()  # its index holds the ids
    if isinstance(items, Mapping):
        if strays := [key for key in items if key not in range(count)]:
            raise ValueError(f"{name} has the key {strays[0]!r}, but no {noun} has that id.")
        ids = range(count) if name == "labels" else sorted(items)
        items = [items.get(at, str(at)) for at in ids]
    elif isinstance(items, set | frozenset):
        raise TypeError(f"{name} is a set, which has no order. Pass a list, or a dict from ids.")
    array = to(items, "numpy") if hasattr(items, "dtype") else np.array(list(items))
    if array.shape[:1] != (count,):
        raise ValueError(
            f"{name} needs one item for each of {counted(count, noun)}, but has {len(array):,}."
        )
    return array


def _texts(items: Iterable[Any]) -> list[str]:
    texts = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in items]
    return list(map(short, texts))


def _colour(tone: int) -> str:
    return PALETTE[tone % len(PALETTE)]


def _axes(ax: Axes | None, size: tuple[float, float], title: str, facts: str) -> Axes:
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    heading = f"{title}\n{facts}" if title else facts
    ax.set_title(heading, loc="left", fontsize=10, **_LITERAL)
    return ax


def _legend(ax: Axes, handles: list[Any], names: Iterable[Any], **options: Any) -> None:
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    for text in ax.legend(handles, _texts(names), **place, **options).get_texts():
        text.set(**_LITERAL)


def _whole_numbers(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(EngFormatter(sep=""))


def _engineering(*axes: Any, unit: str = "") -> None:
    for axis in axes:
        low, high = axis.get_view_interval()
        labelled = EngFormatter(unit, sep=" " if unit else "")
        axis.set_major_formatter(labelled)
        axis.set_minor_formatter(labelled if high < 6 * low else NullFormatter())
