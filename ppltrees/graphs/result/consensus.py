"""One graph to stand for the posterior: the links that are more likely than not, each in its likelier direction."""

import math

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.parent_sets import NO_PARENT, causal_order, from_adjacency, in_order
from ppltrees.graphs.prior import MAX_FAMILY_CELLS, MAX_PARENTS
from ppltrees.graphs.scores.tables import Model, Rows
from ppltrees.graphs.search.catalogue import extension_scores

CLEAR_DIRECTION = 0.9
# Rivals that copy one another share a link's probability. An edge with this gain in log score restores the link.
DECISIVE_GAIN = 5.0
LEAST_RIVAL = 0.02


def median_graph(draws: GraphDraws, sizes: Ints, required: Bools) -> Bools:
    """(cause, effect). Unclear directions follow the most typical draw, so that together they add no collider."""
    probabilities, size = draws.edge_probabilities, len(sizes)
    graphs = draws.graphs.reshape(-1, size, draws.graphs.shape[-1])
    agreement = np.vstack([probabilities - 0.5, np.zeros(size)])[graphs, np.arange(size)[:, None]].sum(axis=(1, 2))
    rank = np.argsort(causal_order(graphs[agreement.argmax()]) or [])
    linked = probabilities + probabilities.T
    clear = probabilities > CLEAR_DIRECTION * linked
    follows = (rank[:, None] < rank) & ~clear.T
    wanted = np.argwhere((linked > 0.5) & (clear | follows)).tolist()
    graph, reaches = np.zeros((size, size), dtype=bool), np.eye(size, dtype=bool)
    for edge in sorted(wanted, key=lambda edge: (not required[*edge], not clear[*edge], -linked[*edge])):
        for cause, effect in (edge, edge[::-1]):
            family = [*sizes[graph[:, effect]].tolist(), int(sizes[cause]), int(sizes[effect])]
            fits = len(family) <= MAX_PARENTS + 1 and math.prod(family) <= MAX_FAMILY_CELLS
            if fits and not reaches[effect, cause] and probabilities[cause, effect] > 0:
                _link(graph, reaches, cause, effect)
                break
    return graph


def mended(graph: Bools, draws: GraphDraws, rows: Rows, model: Model, required: Bools) -> Bools:
    """`graph` after the removals that the score favours, and the additions that it favours decisively."""
    graph, size = graph.copy(), len(graph)
    pending = np.arange(size)
    while len(pending):
        parents = from_adjacency(graph)
        family, position = np.nonzero(parents[pending] != NO_PARENT)
        causes, effects = parents[pending[family], position], pending[family]
        smaller = in_order(np.where(parents[effects] == causes[:, None], NO_PARENT, parents[effects]))
        children, bases = np.concatenate([pending, effects]), np.concatenate([parents[pending], smaller])
        scores = extension_scores(rows, model, children, bases, np.where(np.arange(len(bases)) < len(pending), 0, size))
        own = scores[np.arange(len(children)), children]
        gains = scores[: len(pending)] - own[: len(pending), None]
        gains[draws.edge_probabilities.T[pending] < LEAST_RIVAL] = -np.inf
        gains[family, causes] = np.where(required[causes, effects], -np.inf, own[len(pending) :] - own[family])
        gains[~graph.T[pending]] -= DECISIVE_GAIN
        reaches, changed = np.eye(size, dtype=bool), []
        for cause, effect in np.argwhere(graph):
            _link(graph, reaches, cause, effect)
        for effect, gain in zip(pending.tolist(), gains, strict=True):
            cause = int(np.where(reaches[effect], -np.inf, gain).argmax())
            if gain[cause] > 1e-6 and not reaches[effect, cause]:
                changed.append(effect)
                if graph[cause, effect]:
                    graph[cause, effect] = False
                else:
                    _link(graph, reaches, cause, effect)
        pending = np.array(changed, dtype=np.int64)
    return graph


def _link(graph: Bools, reaches: Bools, cause: int, effect: int) -> None:
    graph[cause, effect] = True
    reaches[reaches[:, cause]] |= reaches[effect]
