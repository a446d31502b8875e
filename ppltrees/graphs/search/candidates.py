"""Which parent sets are worth scoring: all the small ones, a beam of larger ones, and those that turn an edge."""

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.progress import report
from ppltrees.graphs.parent_sets import NO_PARENT, Parents, causal_order, edge_shares, family_keys, in_order
from ppltrees.graphs.search.catalogue import Catalogue, extension_scores, with_parent

# Cells counted to try every pair of parents, and then every larger set: some parents matter only together.
MOST_PAIR_WORK = 2 * 10**11
MOST_DEEPER_WORK = 2**31
# The beam gives up on a variable once its sets have fallen this far below its best.
BEAM_PATIENCE = 12.0
MOST_BEAM_WIDTH = 12


def add_small_sets(catalogue: Catalogue) -> None:
    size, budget = catalogue.size, MOST_PAIR_WORK
    children, bases, lowest = np.arange(size), catalogue.smallest_graph, np.zeros(size, dtype=np.int64)
    optional, cost = catalogue.model.allowed & ~catalogue.required.T, catalogue.rows.indicators.size + 2**13 * size
    while budget > 0:
        base, added = np.nonzero(optional[children] & (np.arange(size) >= lowest[:, None]) & (bases[:, -2:-1] < 0))
        if not 0 < len(base) * cost <= budget:
            break
        children, bases = children[base], with_parent(bases[base], added, children[base])
        fit = catalogue.admits(children, bases)
        children, bases, lowest = children[fit], bases[fit], added[fit] + 1
        catalogue.extend(children, bases, "Scoring parent sets")
        budget = min(budget, MOST_DEEPER_WORK) - len(base) * cost


def add_beam(catalogue: Catalogue, graph: Parents) -> None:
    """Grow each variable's best few sets, from among the variables that do not descend from it in `graph`."""
    size, closed = catalogue.size, _descendants(graph)
    width, best = min(MOST_BEAM_WIDTH, 3 + size // 25), catalogue.scores_of(catalogue.smallest_graph)
    children, bases = np.arange(size), catalogue.smallest_graph
    found: list[tuple[Ints, Parents]] = []
    while len(children):
        report("Growing parent sets", len(found))
        scores = extension_scores(catalogue.rows, catalogue.model, children, bases, np.zeros_like(children))
        base, added = np.nonzero(~closed[children] & (scores > best[children, None] - BEAM_PATIENCE))
        children, bases, values = children[base], with_parent(bases[base], added, children[base]), scores[base, added]
        distinct = np.unique(family_keys(children, bases, size), return_index=True)[1]
        ranked = distinct[np.lexsort((-values[distinct], children[distinct]))]
        ranked = ranked[np.arange(len(ranked)) - np.searchsorted(children[ranked], children[ranked]) < width]
        children, bases, values = children[ranked], bases[ranked], values[ranked]
        promising = values > best[children] - BEAM_PATIENCE / 4
        found.append((children[promising], bases[promising]))
        np.maximum.at(best, children, values)
    catalogue.extend(np.concatenate([each[0] for each in found]), np.concatenate([each[1] for each in found]))


def add_reversals(catalogue: Catalogue, graphs: Parents) -> None:
    """What a cause might have for parents if an edge were turned: its effect, with its own parents or the effect's."""
    causes, effects = np.nonzero((edge_shares(graphs) > 0) & catalogue.model.allowed)
    own, theirs = graphs[:, causes], graphs[:, effects]
    theirs = np.where(theirs == causes[:, None], NO_PARENT, theirs)
    bases = in_order(np.concatenate([own, theirs])).reshape(-1, graphs.shape[-1])
    children, added = (np.tile(each, 2 * len(graphs)) for each in (causes, effects))
    fresh = (bases != added[:, None]).all(axis=1) & (bases[:, -1] == NO_PARENT)
    children, bases = children[fresh], with_parent(bases[fresh], added[fresh], children[fresh])
    fit = catalogue.admits(children, bases)
    catalogue.extend(children[fit], bases[fit])


def _descendants(graph: Parents) -> Bools:
    """(variable, its descendant), each counting as its own."""
    reaches = np.eye(len(graph) + 1, len(graph), dtype=bool)
    for child in reversed(causal_order(graph) or []):
        reaches[graph[child]] |= reaches[child]
    return reaches[:-1]
