"""Exercises of lesson 13, on graphs and attention."""

import numpy as np

import sparse_lab as sl
from sparse_lab.course import exercise


def some_edges(rng, size):
    n = size // 2 + 2
    return rng.integers(0, n, size), rng.integers(0, n, size), n


def some_graph(rng, size):
    senders, receivers, n = some_edges(rng, size)
    return rng.integers(-9, 10, (n, 2)).astype(float), senders, receivers


def sends_backwards(features, senders, receivers):
    """The messages travel backwards. Gather by `senders`, and reduce by `receivers`."""
    return sl.segment_mean(features[receivers], senders, len(features))


def loses_the_last_nodes(features, senders, receivers):
    """Nodes at the end that receive nothing have vanished. Say how many nodes there are."""
    return sl.segment_mean(features[senders], receivers)


@exercise(
    cases=[([[2.0], [4.0], [9.0]], [0, 2, 1], [1, 1, 0])],
    random=some_graph,
    mistakes=[sends_backwards, loses_the_last_nodes],
    hints=[
        "There is one message for each edge: `features[senders]`.",
        "The segments are the receivers, and there are `len(features)` of them.",
    ],
)
def neighbor_mean(features, senders, receivers):
    messages = features[senders]
    return sl.segment_mean(messages, receivers, len(features))


def some_graphs(rng, size):
    node_counts = rng.integers(1, 5, size // 3 + 2)
    edge_counts = rng.integers(0, 3, len(node_counts))
    edge_counts[-1] += 1
    limits = np.repeat(node_counts, edge_counts)[:, None]
    return rng.integers(0, limits, (len(limits), 2)), edge_counts, node_counts


def shifts_past_itself(edges, edge_counts, node_counts):
    """Each graph is shifted by its own nodes too. Count only those of the graphs before it."""
    return edges + np.repeat(np.cumsum(node_counts), edge_counts)[:, None]


def shifts_by_edges(edges, edge_counts, node_counts):
    """This shifts by the number of earlier edges. It is the nodes that are being numbered."""
    return edges + np.repeat(np.cumsum(edge_counts) - edge_counts, edge_counts)[:, None]


@exercise(
    cases=[([[0, 2], [0, 1], [1, 0]], [1, 2], [3, 2])],
    random=some_graphs,
    mistakes=[shifts_past_itself, shifts_by_edges],
    hints=[
        "`sl.ids_from_lengths(edge_counts)` says which graph each edge belongs to.",
        "A graph's first node comes after all the nodes of the graphs before it: a running sum.",
        "Gather each edge's shift by its graph, and add it to both columns.",
    ],
)
def join_graphs(edges, edge_counts, node_counts):
    graph = sl.ids_from_lengths(edge_counts)
    first_node = np.cumsum(node_counts) - node_counts
    return edges + first_node[graph][:, None]


def some_scores(rng, size):
    _, receivers, n = some_edges(rng, size)
    return rng.integers(-3, 4, size).astype(float), receivers, n


def has_no_sentinel(scores, receivers, n):
    """These weights add up to 1 for each receiver, so the sentinel has taken no share."""
    return sl.segment_softmax(scores, receivers, n)


def overflows(scores, receivers, n):
    """`np.exp` overflows on large scores. Let `sl.segment_softmax` do the shifting."""
    return np.exp(scores) / (1 + sl.segment_sum(np.exp(scores), receivers, n))[receivers]


def keeps_the_sentinels(scores, receivers, n):
    """The sentinels' own weights are still on the end. Return only those of the edges."""
    return sl.segment_softmax(np.r_[scores, np.zeros(n)], np.r_[receivers, np.arange(n)], n)


@exercise(
    cases=[([0.0, 0.0, 0.0], [0, 1, 1], 2), ([1000.0, 1000.0, -1000.0], [0, 0, 1], 2)],
    random=some_scores,
    mistakes=[has_no_sentinel, overflows, keeps_the_sentinels],
    banned=["sl.recipes.attention"],
    hints=[
        "A sentinel is one more entry in each segment. Add `n` entries with `np.concatenate`.",
        "Their scores are `np.zeros(n)`, and their ids are `np.arange(n)`.",
        "Take the segment softmax of everything, and cut the last `n` weights off.",
    ],
)
def sentinel_weights(scores, receivers, n):
    all_scores = np.concatenate([scores, np.zeros(n)])
    all_ids = np.concatenate([receivers, np.arange(n)])
    return sl.segment_softmax(all_scores, all_ids, n)[: len(scores)]


def some_journey(rng, size):
    senders, receivers, n = some_edges(rng, size)
    return int(senders[0]), senders, receivers, n


def one_round(start, senders, receivers, n):
    """One round reaches only the start's own neighbours. Repeat until nothing changes."""
    hops = np.where(np.arange(n) == start, 0, np.inf)
    return np.minimum(hops, sl.segment_min(hops[senders] + 1, receivers, n))


def forgets_what_it_knew(start, senders, receivers, n):
    """Each round throws away what a node knew. Keep the smaller of its old and new distance."""
    hops = np.where(np.arange(n) == start, 0, np.inf)
    for _ in range(n):
        hops = sl.segment_min(hops[senders] + 1, receivers, n)
    return hops


@exercise(
    cases=[(0, [0, 1], [1, 2], 4), (11, np.arange(1, 12), np.arange(11), 12)],
    random=some_journey,
    mistakes=[one_round, forgets_what_it_knew],
    hints=[
        "Begin with 0 at `start` and `np.inf` everywhere else.",
        'Each edge carries the offer "my distance plus 1". Which reduction picks the best offer?',
        "A node keeps its old distance if that is smaller. No path needs more than `n` rounds.",
    ],
)
def hops_from(start, senders, receivers, n):
    hops = np.full(n, np.inf)
    hops[start] = 0
    for _ in range(n):
        offers = sl.segment_min(hops[senders] + 1, receivers, n)
        hops = np.minimum(hops, offers)
    return hops
