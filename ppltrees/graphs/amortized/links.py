"""Hidden causes drawn beside each graph of causes, and the graphs of dependence that the two make together.

A variable depends on its causes, on the earlier variables that it is confounded with, and on their causes
(Tian and Pearl, 2002).
"""

from dataclasses import replace

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.amortized.acyclic import even_points
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER, GraphDraws
from ppltrees.graphs.parent_sets import (
    NO_PARENT,
    Parents,
    adjacency_of,
    causal_order,
    from_adjacency,
    joined,
    most_typical,
)


def with_hidden_links(causes: GraphDraws, beside: Floats, alone: Floats, random: np.random.Generator) -> GraphDraws:
    """The chance of a hidden cause is `beside` for an edge, (cause, effect), and `alone` for a pair that has none."""
    edges, count = causes.edge_probabilities, len(causes.flat)
    uncaused, with_edge = (1 - edges - edges.T).clip(0), edges * beside
    confounded = (with_edge + with_edge.T + uncaused * alone).clip(max=1)
    pairs = np.argwhere(np.triu(confounded > 0.5 / count))
    first, second = pairs[np.argsort(-confounded[tuple(pairs.T)], kind="stable")].T
    graphs, kinds, points = [], [], even_points(len(pairs), count, random).T
    for parents, rank, point in zip(causes.flat, _ranks(causes), points, strict=True):
        graph, hidden = adjacency_of(parents), np.zeros(edges.shape, dtype=bool)
        earlier, later = np.where(rank[first] < rank[second], (first, second), (second, first))
        hidden[earlier, later] = point < np.where(graph[earlier, later], beside[earlier, later], alone[earlier, later])
        graphs.append(from_adjacency(graph | hidden | _upstream(graph, hidden))[None])
        kinds.append(np.select([graph & hidden, graph, hidden], [BOTH, CAUSE, HIDDEN], NEITHER).astype(np.int8))
    flat = joined(graphs)
    links = np.take_along_axis(np.array(kinds).swapaxes(1, 2), flat.astype(np.intp), axis=2) * (flat != NO_PARENT)
    whole = causes.with_graphs(flat, edges)
    return replace(
        whole,
        links=links.reshape(whole.graphs.shape),
        confounder_probabilities=confounded,
        link_probabilities=(edges + edges.T + uncaused * alone).clip(max=1),
    )


def _upstream(graph: Bools, hidden: Bools) -> Bools:
    """(cause of a confounded variable, the later one that it is confounded with)"""
    upstream = np.zeros_like(graph)
    for earlier, later in np.argwhere(hidden):
        upstream[:, later] |= graph[:, earlier]
    return upstream


def _ranks(causes: GraphDraws) -> Floats:
    """(draws, variables): a causal order of each draw. All are near one order, so that they share their families."""
    graphs: Parents = causes.flat
    count, size = graphs.shape[:2]
    usual = np.argsort(causal_order(most_typical(graphs, causes.edge_probabilities)) or [])
    # A variable moves to just after its last parent. The fraction of its usual place breaks ties.
    ranks, step = np.tile(np.append(usual * 1.0, -1), (count, 1)), 1 / (size + 1)
    while True:
        after_parents = ranks[np.arange(count)[:, None, None], graphs].max(axis=-1) + step
        if (after_parents <= ranks[:, :size]).all():
            return np.asarray(ranks[:, :size] + usual * step / size)
        ranks[:, :size] = np.maximum(ranks[:, :size], after_parents)
